import socket
import sys

import pytest

from raddle.backend.launch import EPILOGUE, PORT_FILE, LaunchSpec, WorkerProcess


@pytest.mark.parametrize(
    ("worker", "first", "status", "said"),
    [(0, 0, 0, "worker\nfirst x\nsecond\n"), (0, 5, 5, "worker\nfirst x\n"), (3, 0, 3, "worker\n")],
)
def test_epilogues_follow_only_a_success_and_can_undo_it(tmp_path, worker, first, status, said):
    scripts = {"b": "echo second >&2", "a": f"echo first $OURS; exit {first}"}
    files = {f"{EPILOGUE}{name}.sh": (None, text.encode()) for name, text in scripts.items()}
    spec = LaunchSpec(("sh", "-c", f"echo worker; exit {worker}"), {"OURS": "x"}, files)
    assert (
        WorkerProcess(spec, cwd=tmp_path, stdout=tmp_path / "said", stderr=tmp_path / "said").wait() == status
    )
    assert (tmp_path / "said").read_text() == said


def test_a_port_that_the_worker_has_used_does_not_fail_its_epilogue(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    use = f"""from socket import *
server = create_server(("127.0.0.1", {port})); client = create_connection(("127.0.0.1", {port}))
server.accept()[0].close(); client.recv(1)"""
    files = {f"{EPILOGUE}a.sh": (None, b"true"), PORT_FILE: (None, b"%d" % port)}
    spec = LaunchSpec((sys.executable, "-c", use), {}, files)
    assert WorkerProcess(spec, cwd=tmp_path, stdout=tmp_path / "out", stderr=tmp_path / "out").wait() == 0

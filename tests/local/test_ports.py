"""Real processes that listen on the ports that they are given."""

import os
import socket
import sys
from contextlib import ExitStack

import pytest

from raddle import Application, Local, UnplaceableError, events
from raddle.backend.launch import PORT_FILE, LaunchSpec, WorkerProcess

SERVE = """
import os, socket
server = socket.create_server(("127.0.0.1", int(os.environ["RADDLE_PORT"])))
print("listening")
while True:
    server.accept()[0].sendall(os.environ["RADDLE_WORKER"].encode())
"""

ADD_RANKS = """
import os, socket, sys
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
first = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if (rank, os.environ["RADDLE_ATTEMPT"]) == (2, "0"):
    sys.exit(3)
if rank == 0:
    server = socket.create_server(first)
    print(sum(server.accept()[0].recv(1)[0] for _ in range(size - 1)))
while rank:
    with socket.socket() as link:
        if link.connect_ex(first) == 0:
            link.sendall(bytes([rank]))
            break
    os.sched_yield()
"""


def test_a_worker_whose_port_is_taken_is_replaced_with_no_failure():
    with Application("ports") as app, ExitStack() as squatters:
        service = app.add_service("w", [sys.executable, "-c", SERVE], count=1, port=True)
        service.wait_ready(timeout="1m")
        next_port = 20000 + (service.workers()[0].port - 19999) % 12000
        squatters.enter_context(socket.create_server(("127.0.0.1", next_port)))
        service.scale(2)
        end = next(app.events(events.WorkerEnded, timeout="1m"))
        assert (end.worker.port, end.outcome.cause, end.outcome.application_fault) == (
            next_port,
            "port_taken",
            False,
        )
        service.wait_ready(timeout="1m")
        for worker in service.workers():
            while "listening" not in service.logs(worker):
                assert service.status().ready == 2
            with socket.create_connection(("127.0.0.1", worker.port)) as link:
                assert link.recv(99).decode() == worker.name
        assert service.status().failures == 0


@pytest.mark.parametrize(("is_taken", "status"), [(True, 98), (False, 1)])
def test_a_port_that_is_taken_after_the_start_explains_the_workers_failure(tmp_path, is_taken, status):
    os.mkfifo(gate := tmp_path / "gate")
    with socket.create_server(("127.0.0.1", 0)) as finder:
        port = finder.getsockname()[1]
    spec = LaunchSpec(("sh", "-c", "cat gate; exit 1"), private_files={PORT_FILE: (None, b"%d" % port)})
    worker = WorkerProcess(spec, cwd=tmp_path, stdout=tmp_path / "out", stderr=tmp_path / "err")
    with ExitStack() as squatters:
        with gate.open("w"):
            if is_taken:
                squatters.enter_context(socket.create_server(("127.0.0.1", port)))
        assert worker.wait() == status


def test_a_gang_meets_at_its_first_rank_again_after_a_failure():
    with Application("gang") as app:
        gang = app.add_job("w", [sys.executable, "-c", ADD_RANKS], count=4, together=True)
        gang.join(timeout="2m")
        [first] = [worker for worker in gang.workers() if worker.rank == 0]
        assert (gang.logs(first), first.attempt) == ("6\n", 1)
        assert [end.outcome.exit_status for end in gang.ended() if end.outcome.application_fault] == [3]


def test_a_gang_of_more_processes_than_the_machine_may_run_says_so():
    with Application("gang", on=Local(max_processes=3)) as app:
        gang = app.add_job("w", ["true"], count=4, together=True)
        with pytest.raises(UnplaceableError, match="limited to 3 processes"):
            gang.join(timeout="1m")

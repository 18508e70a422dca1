"""Launching, signalling and stopping containers on real node managers, and reading their logs."""

import os
import shutil
from pathlib import Path

import pytest

import raddle.yarn
from raddle import ClusterError, InputError
from raddle.backend.launch import LARGEST_LAUNCH
from raddle.yarn import LaunchSpec, LocalResource, MasterSpec, Shipment
from yarn.driving import SLEEP, Heartbeats, connections, eventually, running, said, wait_until_asleep
from yarn.workers import command_line

pytestmark = pytest.mark.yarn

HOSTILE = [
    "",
    "a  b",
    "$HOME",
    "`id`",
    "$(id)",
    "'\"\\\n",
    "<LOG_DIR> <CPS> {{PWD}}",
    os.fsdecode(bytes(range(1, 256))),
]


def run(master, spec):
    beats = Heartbeats(master)
    [container] = beats.get()
    master.start(container, spec)
    return container, beats.exit_of(container)


def test_arguments_and_variables_of_any_bytes_arrive_unchanged(master, tmp_path):
    env = {f"v.{index}" if index % 2 else f"V{index}": value for index, value in enumerate(HOSTILE)}
    script = 'cat /proc/$$/environ >"$0/env"; printf "%s\\0" "$@" >"$0/arguments"'
    _, ended = run(master, LaunchSpec(("sh", "-c", script, str(tmp_path), *HOSTILE), env))
    assert ended.status == 0
    assert (tmp_path / "arguments").read_bytes().split(b"\0")[:-1] == list(map(os.fsencode, HOSTILE))
    arrived = dict(
        entry.split("=", 1) for entry in os.fsdecode((tmp_path / "env").read_bytes()).split("\0")[:-1]
    )
    assert arrived.items() >= env.items()
    assert arrived["CONTAINER_ID"] == ended.container


def test_secrets_arrive_privately_and_stay_out_of_yarns_logs(yarn, master):
    script = (
        'stat -c %a "$KEY" "$RADDLE_FILES" "$HADOOP_TOKEN_FILE_LOCATION"; wc -c <"$KEY"; echo "$LOG_DIRS"'
    )
    spec = LaunchSpec(("sh", "-c", script, "hunter2"), {"PASSWORD": "hunter2"}, {"key": ("KEY", b"hunter2")})
    container, _ = run(master, spec)
    *facts, log_dir = master.containers.read_log(container, "stdout").split()
    assert facts == ["600", "700", "600", "7"]
    logs = [*Path(log_dir).iterdir(), yarn.log_file]
    assert "launch_container.sh" in [path.name for path in logs]
    assert not [path for path in logs if b"hunter2" in path.read_bytes()]


def test_a_launch_at_the_size_limit_arrives_and_one_past_it_is_refused(master, tmp_path):
    def spec(content):
        return LaunchSpec(("sh", "-c", f'cp "$BIG" {tmp_path}'), private_files={"big": ("BIG", content)})

    content = os.urandom(LARGEST_LAUNCH - (len(spec(bytes(10**7)).encode()) - 10**7))
    container, ended = run(master, spec(content))
    assert ended.status == 0
    assert (tmp_path / "big").read_bytes() == content
    with pytest.raises(InputError, match="16,777,217 bytes, and on YARN the limit is 16 MiB"):
        master.start(container, spec(content + b"!"))


def test_a_worker_starts_with_clean_signals_and_no_input(master):
    script = "grep -E '^Sig(Blk|Ign)' /proc/self/status; readlink /proc/self/fd/0"
    container, _ = run(master, LaunchSpec(("sh", "-c", script)))
    _, blocked, _, ignored, stdin = master.containers.read_log(container, "stdout").split()
    assert (int(blocked, 16), int(ignored, 16) % 2**31, stdin) == (0, 0, "/dev/null")


def test_a_missing_program_ends_127_and_yarns_diagnostics_name_it(master):
    _, ended = run(master, LaunchSpec(("no-such-program",)))
    assert ended.status == 127
    assert "raddle: cannot run no-such-program" in ended.diagnostics


def test_starting_twice_starts_one(master, tmp_path):
    beats = Heartbeats(master)
    [container] = beats.get()
    for _ in range(2):
        master.start(container, LaunchSpec(("sh", "-c", f"echo ran >>{tmp_path}/runs")))
    assert beats.exit_of(container).status == 0
    master.start(container, SLEEP)
    assert (tmp_path / "runs").read_text() == "ran\n"


def test_a_signal_is_a_notice_and_a_stop_ends_every_process(master):
    script = "trap 'echo noticed' TERM; sleep 600 & echo $!; echo ready; while :; do wait; done"
    beats = Heartbeats(master)
    [container] = beats.get()
    master.start(container, LaunchSpec(("sh", "-c", script)))
    eventually(lambda: said(master, container, "ready"))
    deaf = master.containers.read_log(container, "stdout").split()[0]
    eventually(lambda: command_line(deaf) == b"sleep\x00600\x00")
    master.containers.signal(container)
    eventually(lambda: said(master, container, "noticed"))
    assert command_line(deaf) == b"sleep\x00600\x00"
    assert master.containers.poll_exits([container]) == []

    master.containers.stop(container)
    assert beats.exit_of(container).status == -105
    eventually(lambda: not command_line(deaf))
    master.containers.stop(container)


def test_stopping_what_never_started_is_no_error_and_a_release_ends_it(master):
    beats = Heartbeats(master)
    [container] = beats.get()
    master.containers.stop(container)
    beats.send(releases=[container])
    assert beats.exit_of(container).status == -100


def test_a_stop_gives_the_exit_only_once_the_node_has_ended_the_container(master):
    running_one, done = Heartbeats(master).get(2)
    master.start(running_one, SLEEP)
    wait_until_asleep(master, running_one)
    master.start(done, LaunchSpec(("true",)))
    eventually(lambda: master.containers.poll_exits([done]))
    assert master.containers.stop(done).status == 0

    assert master.containers.stop(running_one) is None
    assert eventually(lambda: master.containers.stop(running_one)).status == -105


def test_shipped_files_and_archives_are_localised(yarn, pool, tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/inner").write_text("packed\n")
    (tmp_path / "plain 100%").write_text("plain\n")
    archive = Path(shutil.make_archive(tmp_path / "env", "gztar", tmp_path / "tree"))

    def resource(path, **fields):
        return LocalResource(
            f"file://{path}", path.stat().st_size, path.stat().st_mtime_ns // 10**6, **fields
        )

    shipment = Shipment({"env": resource(archive, archive=True), "data": resource(tmp_path / "plain 100%")})
    pool.create("main", MasterSpec(yarn.conf_dir, shipment=shipment))
    container, ended = run(pool["main"], LaunchSpec(("cat", "env/inner", "data")))
    assert ended.status == 0, ended.diagnostics
    assert pool["main"].containers.read_log(container, "stdout") == "packed\nplain\n"


def test_containers_that_ended_long_ago_are_forgotten_but_their_logs_are_found(master, monkeypatch):
    monkeypatch.setattr("raddle.yarn.containers._ENDED_KEPT", 1)
    old, new = (run(master, LaunchSpec(("echo", word)))[0] for word in ("old", "new"))
    assert list(master.containers._containers) == [new]
    assert master.containers.read_log(old, "stdout") == "old\n"


def test_only_the_nodes_called_last_keep_a_connection(yarn, master, monkeypatch):
    monkeypatch.setattr("raddle.yarn.containers.CONNECTED_NODES", 2)
    beats = Heartbeats(master)
    containers = [container for node in yarn.nodes for container in beats.get(2, node)]
    before = connections(yarn)
    for container in containers:
        master.containers.stop(container)
    assert len(connections(yarn) - before) == 2


def test_logs_are_exact_while_running_and_after_the_application_has_ended(yarn, pool, master, tmp_path):
    text = "é <b>\n\nEnd of LogType:stdout\nLogLength:1\nLogContents:\nno newline"
    on, application = yarn.conf_dir, master.application_id
    done, _ = run(master, LaunchSpec(("sh", "-c", 'printf %s "$0"; echo oops >&2', text)))
    [live, unstarted] = Heartbeats(master).get(2)
    master.start(live, LaunchSpec(("sh", "-c", 'printf %s "$0"; exec sleep 600', text)))
    eventually(lambda: said(master, live, "no newline") and live in running(yarn))
    assert [master.containers.read_log(done, "stdout", tail) for tail in (0, 7, 10**6)] == [
        "",
        "newline",
        text,
    ]

    found = {log.container: log for log in raddle.yarn.logs(application, on)}
    assert [(found[name].stdout, found[name].stderr) for name in (done, live)] == [
        (text, "oops\n"),
        (text, ""),
    ]
    assert (found[unstarted].stdout, found[unstarted].error) == ("", None)

    pool.finish("main")
    eventually(lambda: not yarn.containers())
    assert raddle.yarn.logs(application, on) == [found[done], found[live]]

    shutil.rmtree(tmp_path / "cache")  # As on another machine.
    assert raddle.yarn.logs(application, on, done) == [found[done]]
    assert raddle.yarn.logs(application, on) == [found[done], found[live]]
    with pytest.raises(ClusterError, match="no node has the logs"):
        raddle.yarn.logs(application, on, unstarted)
    with pytest.raises(InputError, match="is not a container of"):
        raddle.yarn.logs(application, on, "container_1_0001_01_000001")


def test_an_application_that_has_ended_without_a_container_says_that_it_has_no_logs(yarn, pool, master):
    pool.finish("main")
    with pytest.raises(ClusterError, match="Name a container"):
        raddle.yarn.logs(master.application_id, yarn.conf_dir)

import itertools
import json
import os
import re
import signal
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from raddle import Application

EXAMPLE = "--nodes examples/nodes.csv --near examples/fsck.txt -n 4 --max-per-node 1"
FAILS_ONCE = 'echo "result $RADDLE_ATTEMPT"; [ $RADDLE_ATTEMPT = 1 ] || { echo "disk full" >&2; exit 3; }'


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """The folder in which the command keeps its workers' output."""
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    return folder


@pytest.fixture
def one_node(tmp_path):
    (tmp_path / "nodes").write_text("host,cores\nonly,1\n")
    return tmp_path / "nodes"


def test_the_example_reaches_the_planned_locality_and_leaves_nothing(raddle, temporary):
    plan = json.loads(raddle(f"plan {EXAMPLE} --json").stdout)
    done = raddle(f"run {EXAMPLE} --", sys.executable, "examples/work.py")
    assert done.returncode == 0, done.stderr
    assert sorted(re.findall(r"^worker \d of 4 on (\S+): 6 blocks", done.stdout, re.M)) == sorted(
        plan["hosts"]
    )
    assert len(re.findall(r"^raddle: \S+ worker-\d on \S+ (started|succeeded)$", done.stderr, re.M)) == 8
    assert f"24 blocks: {plan['node_local']} node-local" in done.stderr.splitlines()[-1]
    assert "virtual" in done.stderr
    assert "\x1b" not in done.stderr
    assert not list(temporary.iterdir())


def test_without_nodes_the_cluster_is_the_blocks_hosts(raddle):
    result = json.loads(raddle("run --near examples/fsck.txt -n 12 --memory 1t --json true").stdout)
    assert (result["blocks"], result["node_local"], result["unmatched_blocks"]) == (24, 24, 0)
    assert all(host.startswith("192.0.2.") for host in result["hosts"])


def test_excluded_hosts_get_no_worker(raddle):
    done = raddle("run -n 3 --exclude node1,NODE2,node4,ndoe3 -- printenv RADDLE_HOST")
    assert "not in the cluster: ndoe3" in done.stderr
    assert done.stdout == "node3\n" * 3


def test_blocks_that_match_no_node_are_counted(raddle, one_node):
    done = raddle("run --near examples/fsck.txt -n 1 --nodes", one_node, "true")
    assert "24 remote; 24 matched no node\n" in done.stderr


def test_arguments_and_variables_arrive_unchanged(raddle, monkeypatch):
    monkeypatch.setenv("HERE", "mine")
    words = ["--json", "--", "", "$HOME `id` *", "-n", "two\nlines"]
    script = 'printf "%s|" "$A" "$HERE" "$@"'
    done = raddle("run -n 1 --env HERE --env", "A=x=$y z", "--", "sh", "-c", script, "sh", *words)
    assert done.stdout.split("|") == ["x=$y z", "mine", *words, ""]


@pytest.mark.parametrize("on", ["local", "east=local"], ids=["alone", "in a federation"])
def test_output_reaches_a_pipe_whole_and_byte_for_byte(tmp_path, on):
    (tmp_path / "data").write_bytes(content := bytes(range(256)) * 1000)
    command = [sys.executable, "-m", "raddle", "run", "--on", on, "-n", "3", "cat", tmp_path / "data"]
    assert subprocess.check_output(command) == content * 3


def test_closed_streams_do_not_fail_the_job():
    command = [sys.executable, "-m", "raddle", "run", "-n", "1", "echo", "result"]
    assert subprocess.call(["sh", "-c", 'exec "$@" >&- 2>&-', "sh", *command]) == 0


def test_a_retry_does_not_repeat_its_result(raddle):
    done = raddle("run -n 1 sh -c", FAILS_ONCE)
    assert (done.returncode, done.stdout) == (0, "result 1\n")
    assert re.search(r"worker-0 on node\d exited .*3: disk full\n", done.stderr)


def test_json_lists_every_attempt(raddle):
    result = json.loads(raddle("run -n 1 --json sh -c", FAILS_ONCE).stdout)
    fields = "index", "attempt", "cause", "exit_status", "stdout", "stderr"
    assert [tuple(map(each.get, fields)) for each in result["attempts"]] == [
        (0, 0, "exited", 3, "result 0\n", "disk full\n"),
        (0, 1, "succeeded", 0, "result 1\n", ""),
    ]
    assert (result["succeeded"], result["error"]) == (True, None)
    assert result["hosts"] == {result["attempts"][1]["host"]: 1}


def test_a_failed_job_says_why_and_keeps_the_output(raddle):
    done = raddle("run -n 1 --json sh -c", "echo half; echo broken >&2; exit 7")
    result = json.loads(done.stdout)
    assert (done.returncode, result["succeeded"]) == (1, False)
    assert result["error"].endswith("standard error:\nbroken")
    assert done.stderr.endswith(" broken\n")
    kept = Path(re.search("is kept in (.*)", done.stderr)[1])
    assert {log.read_text() for log in kept.glob("*.stdout")} == {"half\n"}


@pytest.mark.parametrize(
    ("options", "message"), [("--memory 1t", "1024 GiB.*128 GiB"), ("--where os=plan9", "12 lack os=plan9")]
)
def test_workers_that_can_never_be_placed_fail_at_once(raddle, temporary, options, message):
    done = raddle(f"run --nodes examples/nodes.csv -n 1 {options} true")
    assert (done.returncode, done.stdout) == (1, "")
    assert re.search(message, done.stderr, re.DOTALL), done.stderr
    assert not list(temporary.iterdir())


@pytest.mark.parametrize(
    ("nodes", "message"),
    [('{"nodes": null}', "has no nodes"), ("host,cores,used cores\nn1,4,4", "of 1 node, 1 ")],
)
def test_a_local_cluster_that_is_empty_or_full_is_not_waited_for(raddle, tmp_path, nodes, message):
    (tmp_path / "nodes").write_text(nodes)
    done = raddle("run -n 1 --json --nodes", tmp_path / "nodes", "true")
    assert done.returncode == 1
    assert message in json.loads(done.stdout)["error"]


def test_the_timeout_does_not_count_running_time(raddle, monkeypatch):
    def add_job_and_let_days_pass(app, *arguments, **options):
        job = add_job(app, *arguments, **options)
        job.wait_ready()
        monkeypatch.setattr(Application, "now", property(lambda _: timedelta(days=next(days))))
        return job

    add_job, days = Application.add_job, itertools.count()
    monkeypatch.setattr(Application, "add_job", add_job_and_let_days_pass)
    assert raddle("run -n 1 --timeout 1h true").returncode == 0


def test_the_timeout_ends_a_wait_with_the_explanation(raddle, one_node):
    done = raddle("run -n 2 --timeout 1s --nodes", one_node, "sleep", "600")
    assert done.returncode == 1
    assert re.search(r"no worker started for 1 ?s.*\n.* of 2 workers", done.stderr), done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-n 1", "command after --"),
        ("-n 1 --", "command after --"),
        ("-- true", "required: -n"),
        ("-n 1 no-such-program", "there is no program 'no-such-program'"),
        ("-n 1 examples/nodes.csv", "name its interpreter"),
        ("-n 1 --timeout 5 true", "--timeout needs a number and a unit"),
        ("-n 1 --env =1 true", "needs a name"),
        ("-n 1 --env NOT_SET_HERE true", "is not set here"),
        ("-n 1 --exclude n\udcff true", "is not UTF-8"),
        ("-n 1 --resource \udcff=1 true", "is not UTF-8"),
        ("-n 1 --near= true", "expected the path of a file"),
        ("-n 1 --queue etl true", "add --on yarn"),
        ("-n 1 --on absent true", "a folder with yarn-site.xml"),
        ("-n 1 --on a=absent --on b=absent true", "a folder with yarn-site.xml"),
    ],
    ids=ascii,
)
def test_bad_input_gets_one_message_and_status_2(raddle, temporary, arguments, message):
    done = raddle(f"run {arguments}")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert not list(temporary.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda each: each.name)
def test_a_signal_ends_the_workers_and_sets_the_status(started, tmp_path, number):
    os.mkfifo(fifo := tmp_path / "alive")
    process = started("run -n 1 --json sh -c", 'exec sleep 600 > "$0"', fifo)
    with fifo.open() as alive:
        process.send_signal(number)
        assert alive.read() == ""
    stdout, stderr = process.communicate()
    assert process.returncode == 128 + number
    assert json.loads(stdout)["error"] == f"stopped by {number.name}"
    assert "Traceback" not in stderr


@pytest.mark.parametrize(("seconds_later", "is_dropped"), [(1, True), (3, False)])
def test_only_a_prompt_repeat_of_a_signal_is_dropped(raddle, monkeypatch, seconds_later, is_dropped):
    def close_after_a_repeat(app, error):
        try:
            signal.raise_signal(signal.SIGTERM)
            dropped.append(True)
        finally:
            close(app, error)

    close, dropped = Application.close, []
    times = itertools.chain([0, 0], itertools.repeat(seconds_later))
    monkeypatch.setattr("raddle.cli.interrupts.time", SimpleNamespace(monotonic=lambda: next(times)))
    monkeypatch.setattr("raddle.cli.run._follow", lambda *_: signal.raise_signal(signal.SIGTERM))
    monkeypatch.setattr(Application, "close", close_after_a_repeat)
    assert raddle("run -n 1 sleep 600").returncode == 128 + signal.SIGTERM
    assert bool(dropped) == is_dropped


def test_a_terminal_gets_a_bar_in_place_of_routine_lines(on_a_terminal):
    shown = on_a_terminal("run -n 1 sh -c", r'printf "\033]0;title\007"; ' + FAILS_ONCE)
    assert re.search(r"\[[ #-]{20}\] \d:\d\d:\d\d  1 \w+.* of 1", shown)
    screen = [line.rpartition("\r\x1b[K")[2] for line in shown.split("\r\n")]
    screen = [line for line in screen if not line.startswith(("raddle: waiting", " "))]  # On a slow machine.
    assert screen[1].endswith("disk full")
    assert screen[2] == r"\x1b]0;title\x07result 1"
    assert screen[3].startswith("raddle: 1 worker succeeded in")
    assert screen[4:] == [""]


def test_a_driver_that_is_a_worker_does_not_hand_on_its_own_blocks(raddle, monkeypatch):
    monkeypatch.setenv("RADDLE_BLOCKS", "the-drivers-own.json")
    assert raddle("run -n 1 -- sh -c", 'echo "${RADDLE_BLOCKS-unset}"').stdout == "unset\n"


def test_a_file_system_that_gives_no_tokens_is_refused(raddle):
    assert "no token for s3a://bucket" in raddle("run -n 1 --file-system s3a://bucket -- true").stderr

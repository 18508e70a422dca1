"""``raddle run --follow``, and what else helps someone who reads a run later."""

import re
import sys
from datetime import UTC, datetime, timedelta

import pytest

from raddle import ClusterError, EventLog
from raddle.cli.lines import Lines
from raddle.local.manager import LocalManager


def test_a_line_is_shown_with_its_worker_before_the_worker_ends(started):
    running = started(
        "run -n 1 --follow --", sys.executable, "-c", "import time; print('hi'); time.sleep(600)"
    )
    assert running.stdout.readline() == "worker-0 | hi\n"


def test_every_attempt_is_shown_once_and_before_its_end_is_told(raddle):
    script = 'printf "out $RADDLE_ATTEMPT"; echo "err $RADDLE_ATTEMPT" >&2; [ $RADDLE_ATTEMPT = 1 ]'
    done = raddle("run -n 1 --follow sh -c", script)
    assert (done.returncode, done.stdout) == (0, "worker-0 | out 0\nworker-0 (attempt 1) | out 1\n")
    assert re.search(
        r"worker-0 \| err 0\n.* exited .*\(attempt 1\) \| err 1\n.* succeeded\n", done.stderr, re.S
    )


def test_output_that_cannot_be_followed_fails_the_run(raddle, monkeypatch):
    def refuse(*_):
        raise ClusterError("HTTP 403")

    monkeypatch.setattr(LocalManager, "stream_log", refuse)
    done = raddle("run -n 1 --follow echo hi")
    assert (done.returncode, done.stderr.count("HTTP 403")) == (1, 1)
    assert "was not delivered: worker-0" in done.stderr


def test_followed_output_does_not_control_a_terminal(on_a_terminal):
    shown = on_a_terminal("run -n 1 --follow printf", r"\033]0;title\007\377\r\n")
    assert "worker-0 | \\x1b]0;title\\x07\\xff\r\n" in shown


def test_workers_never_share_a_line_or_split_a_character(capfd):
    first, second = Lines("a"), Lines("b")
    first.write("stdout", b"caf\xc3")
    second.write("stdout", b"one\ntw")
    first.write("stdout", b"\xa9\n")
    for each in first, second, second:
        each.close()
    assert capfd.readouterr().out == "b | one\na | café\nb | tw\n"


def test_progress_in_a_pipe_has_times_and_the_events_can_be_kept(raddle, tmp_path):
    before = datetime.now(UTC) - timedelta(seconds=2)
    done = raddle("run -n 2 --events", tmp_path / "events", "true")
    times = [datetime.fromisoformat(line.split()[1]) for line in done.stderr.splitlines()]
    assert len(times) >= 6
    assert all(before <= time <= datetime.now(UTC) for time in times)
    assert str(EventLog.read(tmp_path / "events")[-1]) == "worker succeeded"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run -n 1 --follow --json true", "give one of them"),
        ("run -n 1 --events /absent/events true", "cannot write the events to /absent/events"),
        ("run -n 1 --viewer bob, true", "a viewer is"),
        ("logs application_1_0001 --follow --json", "cannot --follow"),
        ("logs application_1_0001 --events --tail 1", "takes no other option"),
        ("logs application_1_0001 --tail -1", "tail must be a whole number"),
        ("logs application_1_0001 --worker 3", "as in worker-0"),
        ("logs application_1_0001 --worker w-0 --container container_1_0001_01_000001", "not both"),
    ],
)
def test_options_that_cannot_be_met_are_refused(raddle, arguments, message):
    done = raddle(arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr

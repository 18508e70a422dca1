"""Following logs as they grow."""

import random
import sys
import time

import pytest

from raddle import Application, InputError, UnreachableError
from raddle.backend.log_reads import keep_last_lines
from raddle.backend.manager import NoLogError
from raddle.backend.tails import Tail, Tails


class Container:
    """Is both the source and the sink."""

    def __init__(self, lines=None):
        self.logs, self.shown = {"stdout": b"", "stderr": b""}, {"stdout": b"", "stderr": b""}
        self.has_ended = self.is_closed = False
        self.fault = None
        self.tail, self.tails = Tail("c", self, lines), Tails()
        self.tails.add(self.tail, "node", self.read, lambda: self.has_ended)

    def read(self, stream, start):
        for at in range(start, len(self.logs[stream]), 7):
            yield self.logs[stream][at : at + 7]
        if self.fault and stream == "stderr":
            raise self.fault

    def write(self, stream, data):
        self.shown[stream] += data

    def close(self):
        self.is_closed = True

    def step(self):
        self.tails.hurry(self.tail)
        assert list(self.tails.poll(wait=True)) == [self.tail]


def test_each_byte_comes_once_whenever_reads_break_off():
    container, rng = Container(), random.Random(1)
    for _ in range(200):
        container.logs[rng.choice(["stdout", "stderr"])] += rng.randbytes(rng.randrange(100))
        container.fault = rng.choice([None, UnreachableError("cut")])
        container.step()
        assert container.fault or container.shown == container.logs
    container.has_ended, container.fault = True, None
    container.step()
    assert (container.shown, container.is_closed, list(container.tails)) == (container.logs, True, [])


def test_words_written_just_before_the_end_is_noticed_are_not_lost():
    def ends_now():
        container.logs["stdout"] = b"last"
        return True

    container = Container()
    container.tails.add(container.tail, "node", container.read, ends_now)
    container.step()
    assert container.shown["stdout"] == b"last"


@pytest.mark.parametrize("anew", [b"b\n", b"bbbb\n", b"bbbbbbbb\n"])
def test_a_log_that_is_overwritten_is_shown_from_its_start(anew, caplog):
    container = Container()
    for container.logs["stderr"] in b"aaaa\n", anew:
        container.step()
    assert container.shown["stderr"] == b"aaaa\n" + anew
    assert "overwritten" in caplog.text


def test_only_what_was_there_at_first_is_cut_to_its_last_lines():
    early, late = Container(lines=1), Container(lines=1)
    late.fault = NoLogError("not started")
    late.step()
    late.fault = None
    for container in early, late:
        for more in b"1\n2\n", b"3\n4\n":
            container.logs["stdout"] += more
            container.step()
    assert (early.shown["stdout"], late.shown["stdout"]) == (b"2\n3\n4\n", b"1\n2\n3\n4\n")


@pytest.mark.parametrize("lines", [0, 1, 2, 5, 100])
def test_last_lines_are_those_of_tail(tmp_path, lines, monkeypatch):
    monkeypatch.setattr("raddle.backend.log_reads.LOG_PIECE_BYTES", 4)
    rng = random.Random(lines)
    for size in range(60):
        (path := tmp_path / "log").write_bytes(text := bytes(rng.choices(b"ab\n", k=size)))
        keep_last_lines(path, lines)
        assert path.read_bytes() == b"".join(text.splitlines(keepends=True)[-lines:] if lines else [])


def test_a_python_workers_print_can_be_read_while_it_runs_and_from_any_byte(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    script = "import os, time; print('early'); os.write(2, b'printed'); time.sleep(600)"
    with Application("prompt", on="local") as app:
        for env, shown in [({}, b"rly\n"), ({"PYTHONUNBUFFERED": ""}, b"")]:
            service = app.add_service(f"w{len(env)}", [sys.executable, "-c", script], count=1, env=env)
            service.wait_ready(timeout="2m")
            while not service.logs(0, "stderr"):
                time.sleep(0.02)
            assert b"".join(service.stream_logs(0, start=2)) == shown
            assert b"".join(service.stream_logs(0, start=99)) == b""
        with pytest.raises(InputError, match="not both"):
            service.stream_logs(0, start=1, tail=1)


@pytest.mark.parametrize("fault", [None, UnreachableError("silent")])
def test_a_retry_waits_for_the_attempt_before_it_unless_that_cannot_be_read(fault):
    first, retry, tails = Container(), Container(), Tails()
    first.fault = fault
    tails.add(retry.tail, "other node", retry.read, lambda: True, "w-0", 1)
    tails.add(first.tail, "node", first.read, lambda: first.has_ended, "w-0", 0)
    assert list(tails.poll(wait=True)) == [first.tail]
    if not fault:
        assert retry.tail not in list(tails.poll(wait=True))
        first.has_ended = True
        tails.hurry(first.tail)
        assert list(tails.poll(wait=True)) == [first.tail]
    assert retry.tail in list(tails.poll(wait=True))

"""Commands that have no heartbeat ride out a manager's absence."""

import socket
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from raddle import Application, UnreachableError, yarn
from raddle.testing import YarnCluster
from raddle.yarn import patience
from raddle.yarn.settings import Settings


@pytest.fixture
def clock(monkeypatch):
    """Time passes only in the pauses between tries."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(patience, "time", clock)
    return clock


def site(folder, **values):
    rows = (
        f"<property><name>yarn.resourcemanager.{k}</name><value>{v}</value></property>"
        for k, v in values.items()
    )
    (folder / "yarn-site.xml").write_text(f"<configuration>{''.join(rows)}</configuration>")
    return folder


def away():
    raise UnreachableError("refused")


@pytest.mark.parametrize(
    ("values", "watching", "has_answered", "seconds"),
    [
        (None, True, False, 20),
        (None, True, True, 900),
        ({}, False, False, 120),
        ({}, True, False, 900),
        ({"connect.max-wait.ms": 5000}, True, True, 5),
    ],
)
def test_how_long_a_manager_may_be_away(clock, tmp_path, caplog, values, watching, has_answered, seconds):
    on = "127.0.0.1:1" if values is None else site(tmp_path, **values)
    waiter = patience.Patience(Settings.read(on), watching=watching)
    if has_answered:
        waiter.call(lambda: None)
    with pytest.raises(UnreachableError, match="refused"):
        waiter.call(away)
    assert (clock.now, caplog.text.count("refused; trying again for")) == (seconds, 1)


def test_a_site_that_wants_no_wait_gets_the_error_at_once(clock, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        on = site(tmp_path, **{"address": f"127.0.0.1:{closed.getsockname()[1]}", "connect.max-wait.ms": 0})
        with pytest.raises(UnreachableError, match="cannot reach the ResourceManager"):
            yarn.applications(on)
    assert clock.now == 0


@pytest.mark.yarn
def test_commands_ride_out_a_restart(tmp_path):
    def start(*words):
        command = [sys.executable, "-m", "raddle", *words, "--on", cluster.conf_dir]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = processes.enter_context(subprocess.Popen(command, text=True, **pipes))
        processes.callback(process.kill)
        return process

    script = f"echo 1; until [ -e {tmp_path}/gate ]; do sleep 0.1; done; echo 2; exec sleep 600"
    with YarnCluster(2, recovery=True) as cluster, ExitStack() as processes:
        app, other = (processes.enter_context(Application(name, on=cluster.conf_dir)) for name in "ab")
        app.add_service("w", ["sh", "-c", script], count=1)
        following, waiting = start("logs", app.id, "--follow"), start("status", app.id, "--wait")
        assert following.stdout.readline() == "w-0 | 1\n"
        other.wait_registered()

        cluster.kill_manager()
        asking = [start("status", app.id), start("kill", other.id), start("list"), start("plan", "-n", "2")]
        for process in following, waiting, *asking:
            assert any("trying again" in line for line in process.stderr)
        (tmp_path / "gate").touch()
        assert following.stdout.readline() == "w-0 | 2\n"
        cluster.restart_manager()
        answers = [process.stdout.read() for process in asking]
        assert [process.wait() for process in asking] == [0] * 4
        for answer, expected in zip(
            answers, [app.id, "is killed", app.id, "2 of 2 workers fit"], strict=True
        ):
            assert expected in answer

        assert (following.poll(), waiting.poll()) == (None, None)
        app.close()
        assert (following.stdout.read(), following.wait(), waiting.wait()) == ("", 0, 0)

"""``list``, ``status`` and ``logs`` on a real YARN, as from another machine than the driver's."""

import json
import re
import sys

import pytest

from raddle import Application, Resources, hosts
from raddle.yarn import roster
from yarn.driving import eventually

pytestmark = pytest.mark.yarn

# Each attempt writes, waits for its gate, and writes again. The first attempt of w-1 fails.
GATED = """
import os, sys, time
name = os.environ["RADDLE_WORKER"] + "." + os.environ["RADDLE_ATTEMPT"]
print("before", name)
while not os.path.exists(sys.argv[1]):
    time.sleep(0.05)
print(*range(30000), sep="\\n")
print("after", name, end="")
print("aside", name, file=sys.stderr)
sys.exit(name == "w-1.0")
"""


def written_by(name):
    return "\n".join([f"before {name}", *map(str, range(30000)), f"after {name}"])


@pytest.fixture(autouse=True)
def elsewhere(yarn, monkeypatch, tmp_path):
    """The drivers keep no notes of where their containers ran."""
    monkeypatch.setenv("HADOOP_CONF_DIR", str(yarn.conf_dir))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("raddle.yarn.containers.note_container", lambda *_: None)


def test_logs_are_followed_across_a_retry_and_found_by_worker_afterwards(raddle, started, tmp_path):
    with Application("gated", on="yarn") as app:
        job = app.add_job("w", [sys.executable, "-c", GATED, tmp_path / "gate"], count=2)
        both, one = started(f"logs {app.id} --follow"), started(f"logs {app.id} --follow --worker w-1")
        early = sorted(both.stdout.readline() for _ in range(2))
        assert early == ["w-0 | before w-0.0\n", "w-1 | before w-1.0\n"]
        assert one.stdout.readline() == "before w-1.0\n"
        (tmp_path / "gate").touch()
        lines = early + [both.stdout.readline() for _ in range(3 * 30002 - 2)]
        job.join(timeout="2m")
        late = started(f"logs {app.id} --follow --tail 1")
        last_lines = sorted(late.stdout.readline() for _ in range(3))

    names = {"w-0": "w-0.0", "w-1": "w-1.0", "w-1 (attempt 1)": "w-1.1"}
    for prefix, name in names.items():
        own = [line.removeprefix(f"{prefix} | ") for line in lines if line.startswith(f"{prefix} | ")]
        assert "".join(own) == written_by(name) + "\n"
    assert last_lines == sorted(f"{prefix} | after {name}\n" for prefix, name in names.items())
    assert "before w-1.0\n" + one.stdout.read() == written_by("w-1.0") + written_by("w-1.1")
    assert (both.stdout.read(), late.stdout.read()) == ("", "")
    assert "\nw-1 (attempt 1) | aside w-1.1\n" in both.stderr.read()
    assert [each.wait() for each in (both, one, late)] == [0, 0, 0]

    logs = json.loads(raddle(f"logs {app.id} --json").stdout)
    assert [(log["worker"], log["attempt"], log["stdout"]) for log in logs] == [
        (name[:3], int(name[4]), written_by(name)) for name in names.values()
    ]
    done = raddle(f"logs {app.id} --worker w-1 --tail 2")
    assert done.stdout == "29999\nafter w-1.029999\nafter w-1.1"
    assert re.search(r"^raddle: w-1 \(attempt 1\) on \S+, in container_\w+\naside w-1.1$", done.stderr, re.M)
    for follow in "", "--follow":
        done = raddle(f"logs {app.id} --worker w-2 {follow}")
        assert (done.returncode, done.stdout) == (1, "")
        assert f"no logs of w-2 were found in {app.id}; there are those of w-0, w-1" in done.stderr
    assert "Only a submitted driver" in raddle(f"logs {app.id} --events").stderr


def test_a_container_that_signs_no_roster_is_followed_by_its_id(started, monkeypatch):
    monkeypatch.setattr(roster, "signing", lambda spec, _master: spec)
    with Application("older", on="yarn") as app:
        service = app.add_service("w", ["sh", "-c", "echo hello; exec sleep 600"], count=1)
        service.wait_ready(timeout="2m")
        [worker], following = service.workers(), started(f"logs {app.id} --follow")
        assert following.stdout.readline() == f"{worker.container} | hello\n"
    assert following.wait() == 0


def test_status_counts_the_workers_and_says_why_some_wait(raddle, yarn, monkeypatch):
    def waiting(count):
        seen = json.loads(raddle(f"status {app.id} --json").stdout)
        return (seen["running"], seen["waiting"]) == (2, count) and seen

    with Application("crowded\x1b[2J", on="yarn") as app:
        size, where = Resources(cores=1, memory="4g"), hosts(yarn.hosts[0])
        app.add_service("w", ["sleep", "600"], count=5, size=size, where=where)
        seen = eventually(lambda: waiting(3))
        [why] = seen["why"]
        assert re.match(r"3 containers of .*4 GiB on 1 chosen host: 0 of 3 workers fit", why)
        assert seen["limits"][0] == {
            "holder": "the queue default",
            "label": "",
            "limit": {"memory": 32768},
            "used": {"memory": 8192},
        }
        [holder] = [each for each in seen["holders"] if app.id in each["applications"]]
        assert (holder["user"], holder["used"]["memory"]) == (seen["user"], 8192)
        shown = raddle(f"status {app.id}").stdout
        assert "\nworkers       2 running, 3 waiting\n" in shown
        assert "the queue default: 8 GiB of 32 GiB" in shown
        assert "crowded\\x1b[2J" in shown

        by_address = json.loads(raddle(f"status {app.id} --json --on {yarn.address}").stdout)
        assert (by_address["running"], by_address["waiting"]) == (2, None)
        assert "web port is not known" in by_address["notes"][0]

        with monkeypatch.context() as patch:
            patch.setattr(
                "raddle.yarn.waiting._wants", lambda *_: None
            )  # As a web server with no login has it.
            withheld = json.loads(raddle(f"status {app.id} --json").stdout)
        assert (withheld["waiting"], withheld["limits"]) == (None, seen["limits"])
        assert "does not take this user for a viewer" in withheld["notes"][0]

        row = next(row.split("\t") for row in raddle("list").stdout.splitlines() if app.id in row)
        assert (row[1], row[4:6]) == ("crowded\\x1b[2J", ["running", "2"])
    assert app.id not in raddle("list --json").stdout
    assert json.loads(raddle("list --all --json").stdout)[0]["id"] == app.id


@pytest.mark.parametrize(("error", "status"), [(None, 0), (ValueError(), 1), (KeyboardInterrupt(), 1)])
def test_waiting_ends_with_the_applications_own_status(raddle, error, status):
    app = Application("awaited", on="yarn")
    app.wait_registered(timeout="2m")
    app.close(error)
    assert raddle(f"status {app.id} --wait").returncode == status
    assert raddle(f"status {app.id}").returncode == 0


def test_run_shows_lines_while_its_workers_run(started, tmp_path):
    running = started("run --on yarn -n 1 --follow --", sys.executable, "-c", GATED, tmp_path / "gate")
    assert running.stdout.readline() == "worker-0 | before worker-0.0\n"
    (tmp_path / "gate").touch()
    rest = written_by("worker-0.0").splitlines()[1:]
    assert running.stdout.read() == "".join(f"worker-0 | {line}\n" for line in rest)
    assert running.wait() == 0

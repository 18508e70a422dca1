"""What ``status`` and ``logs`` know of a driver inside the cluster. Its nodes are this machine."""

import json
import sys
from types import SimpleNamespace

import pytest

from raddle import EventLog, Resources, events, submit
from raddle.yarn.managed.exits import describe_exit, exit_status_of
from yarn.driving import eventually

DRIVER = """\
import os, pathlib, sys, time, raddle
gates, attempt = pathlib.Path(sys.argv[1]), int(os.environ["CONTAINER_ID"].split("_")[-2])
def wait_for(name):
    while not (gates / name).exists():
        time.sleep(0.05)
print("hello from", attempt)
wait_for("begin")
with raddle.Application("watched", on="yarn") as app:
    work = ["sh", "-c", "until [ -e $0/end ]; do sleep 0.1; done", str(gates)]
    job = app.add_job("w", work, count=3, where=raddle.max_per_node(1))
    if attempt == 1:
        wait_for("die")
        os.kill(os.getppid(), 9)
    job.join()
sys.exit(3)
"""


@pytest.mark.parametrize(
    ("final_status", "diagnostics", "status"),
    [
        ("succeeded", "", 0),
        ("failed", f"Attempt recovered after RM restart{describe_exit(3)} {describe_exit(4)}", 3),
        ("failed", describe_exit(-9), 137),
        ("failed", describe_exit(-40), 168),
        ("failed", "The driver could not be started: No such file or directory.", 127),
        ("failed", describe_exit(256), 1),
        ("failed", "Application expired", 1),
        ("killed", describe_exit(3), 1),
    ],
)
def test_the_drivers_exit_status_is_read_back(final_status, diagnostics, status):
    assert exit_status_of(SimpleNamespace(final_status=final_status, diagnostics=diagnostics)) == status


@pytest.mark.yarn
@pytest.mark.kerberos
@pytest.mark.usefixtures("secure_yarn")
def test_what_the_driver_knows_is_shown_through_the_loss_of_its_container(raddle, started, tmp_path):
    def seen():
        return json.loads(raddle(f"status {application} --json").stdout)

    pytest.importorskip("hdfs_native")
    (tmp_path / "driver.py").write_text(DRIVER)
    options = {"environment": f"python://{sys.executable}", "size": Resources(cores=1, memory="1g")}
    application = submit(["python", tmp_path / "driver.py", tmp_path], **options)
    try:
        following = started(f"logs {application} --follow")
        assert following.stdout.readline() == "driver | hello from 1\n"
        eventually(lambda: seen()["notes"] == ["The driver runs, and has no group of workers at present."])
        (tmp_path / "begin").touch()
        eventually(lambda: [group["workers"] for group in seen()["groups"]] == ["2 ready, 1 pending of 3"])
        now = seen()
        assert (now["running"], now["waiting"], now["notes"]) == (2, 1, [])
        assert now["why"][0].startswith("w: 2 of 3 workers fit")
        (tmp_path / "die").touch()
        assert following.stdout.readline() == "driver (attempt 1) | hello from 2\n"
        (tmp_path / "end").touch()
        assert raddle(f"status {application} --wait").returncode == 3
        assert (following.stdout.read(), following.wait()) == ("", 0)
    finally:
        raddle(f"kill {application}")

    assert raddle(f"logs {application} --worker driver").stdout == "hello from 1\nhello from 2\n"
    (tmp_path / "events").write_text(raddle(f"logs {application} --events").stdout)
    log = EventLog.read(tmp_path / "events")
    for kind in events.WorkerStarted, events.WorkerEnded:
        assert {each.worker.name for each in log if isinstance(each, kind)} == {"w-0", "w-1", "w-2"}
    assert [each.time for each in log] == sorted(each.time for each in log)

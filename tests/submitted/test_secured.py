"""A submitted driver under Kerberos has tokens, and no ticket."""

import sys
from pathlib import Path

import hdfs_native
import pytest

import raddle
import raddle.yarn
from yarn.driving import eventually

pytestmark = [pytest.mark.yarn, pytest.mark.kerberos]

DRIVER = """\
import os, sys, raddle
shared, host = sys.argv[1:]
with raddle.Application("squares", on="yarn") as app:
    where, output = raddle.hosts(host), "hdfs:///tmp/squares"
    job = app.add_job("w", ["python", "work.py", shared], count=3, where=where, output=output)
    next(app.events(raddle.events.WorkerEnded))
    open(f"{shared}/seen", "w").close()
    job.join()
sys.exit("gssapi" in sys.modules)
"""
WORK = """\
import os, sys, time, raddle.worker
index = int(os.environ["RADDLE_INDEX"])
with open(f"{sys.argv[1]}/runs", "a") as runs:
    runs.write(f"{index}\\n")
while not os.path.exists(f"{sys.argv[1]}/end-{index}"):
    time.sleep(0.1)
with raddle.worker.open_output(f"part-{index}") as file:
    file.write(b"%d" % index**2)
"""


def test_a_job_outlives_the_ticket_and_its_drivers_node(secure_yarn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("driver.py").write_text(DRIVER)
    Path("work.py").write_text(WORK)
    Path("runs").touch()
    first, second = secure_yarn.hosts
    application_id = raddle.submit(
        ["python", "driver.py", tmp_path, first],
        files=["work.py"],
        environment=f"python://{sys.executable}",
        where=raddle.hosts(second),
    )

    def held():
        return [each for each in secure_yarn.containers() if each.application == application_id]

    def is_over():
        return application_id not in [each.id for each in secure_yarn.applications()]

    def wait(condition):
        eventually(lambda: condition() or is_over(), 300)
        assert condition(), secure_yarn.applications(ended=True)[-1]

    try:
        Path(secure_yarn.env["KRB5CCNAME"].removeprefix("FILE:")).unlink()
        wait(lambda: len(Path("runs").read_text().split()) == 3)
        assert len(held()) == 4  # There is no stand-in.
        Path("end-0").touch()
        wait(Path("seen").exists)

        secure_yarn.kill_node(second)
        Path("seen").unlink()
        Path("end-1").touch()  # No driver is there to hear of it.
        wait(lambda: len(held()) == 1)
        secure_yarn.recommission(second)
        wait(Path("seen").exists)
        Path("end-2").touch()
        eventually(lambda: is_over() and not held(), 300)
        secure_yarn.kinit()
        hdfs = hdfs_native.Client()
        assert not any(application_id in each.path for each in hdfs.list_status("/user/alice/.raddle"))
    finally:
        secure_yarn.kinit()
        secure_yarn.recommission(second)
        ended = raddle.yarn.kill(application_id)
    assert (ended.final_status, sorted(Path("runs").read_text().split())) == ("succeeded", ["0", "1", "2"])
    names = sorted(Path(each.path).name for each in hdfs.list_status("/tmp/squares"))
    assert names == ["_SUCCESS", "_logs", "part-0", "part-1", "part-2"]
    assert [hdfs.read(f"/tmp/squares/{name}").read() for name in names[2:]] == [b"0", b"1", b"4"]

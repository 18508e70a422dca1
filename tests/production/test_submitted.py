"""A submitted driver needs neither the client nor its own first node."""

import json
import os
import subprocess

import pytest

from yarn.driving import eventually

pytestmark = pytest.mark.yarn

DRIVER = """\
import os, sys, time, raddle
with raddle.Application("squares", on="yarn") as app:
    job = app.add_job("w", ["python", "work.py"], count=3, where=raddle.hosts(sys.argv[1]), output=sys.argv[2])
    next(app.events(raddle.events.WorkerEnded))
    open("/tmp/squares/seen", "w").close()
    while not os.path.exists("/tmp/squares/close") and job.status().succeeded < 3:
        time.sleep(0.1)
"""
WORK = """\
import os, time, raddle.worker
index = int(os.environ["RADDLE_INDEX"])
with open("/tmp/squares/runs", "a") as runs:
    runs.write(f"w-{index}\\n")
while not os.path.exists(f"/tmp/squares/end-{index}"):
    time.sleep(0.1)
with raddle.worker.open_output(f"part-{index}") as file:
    file.write(b"%d" % index**2)
"""
LOOK = """\
import json, sys, hdfs_native
hdfs = hdfs_native.Client()
found = {each.path.rpartition("/")[2]: each for each in hdfs.list_status(sys.argv[1])}
output = {name: hdfs.read(each.path).read().decode() if each.length else "" for name, each in found.items()}
print(json.dumps([output, [each.path for each in hdfs.list_status("/user/alice/.raddle")]]))
"""
EVERYONE = ["w-0", "w-1", "w-2"]


class Run:
    """The workers are on the first node, and the driver begins on the second."""

    def __init__(self, site, venv, folder, where):
        pytest.importorskip("hdfs_native")
        self.site, self.venv, self.output = site, venv, f"/user/alice/{folder.name}"
        self.workers, self.driver = (site.disk(host) / "tmp/squares" for host in site.hosts[:2])
        for shared in self.workers, self.driver:
            shared.mkdir(exist_ok=True)
            shared.chmod(0o777)
            for file in shared.iterdir():
                file.unlink()
        (folder / "driver.py").write_text(DRIVER)
        (folder / "work.py").write_text(WORK)
        command = ["python", folder / "driver.py", site.hosts[0], f"hdfs://{self.output}"]
        options = ["--file", folder / "work.py", "--driver-where", where]
        self.id = self.on_client("raddle", "submit", *options, "--", *command).strip()

    def on_client(self, program, *arguments):
        return subprocess.check_output(
            self.site.on_client(self.venv / "bin" / program, *arguments), text=True
        )

    def runs(self):
        return sorted((self.workers / "runs").read_text().split()) if (self.workers / "runs").exists() else []

    def drivers_said(self):
        logs = (
            log
            for host in self.site.hosts
            for log in self.site.disk(host).glob(f"data/*/logs/{self.id}/*_000001/stderr")
        )
        return "".join(log.read_text() for log in logs)

    def wait(self, condition):
        eventually(lambda: condition() or not self.site.applications(), 300)
        assert condition(), (self.site.applications(ended=True)[-1], self.drivers_said())

    def end_first_worker(self):
        self.wait(lambda: self.runs() == EVERYONE)
        (self.workers / "end-0").touch()
        self.wait((self.driver / "seen").exists)

    def check_exact(self):
        eventually(lambda: not self.site.applications() and not self.site.containers(), 300)
        self.site.mend_links()
        ended = self.site.applications(ended=True)[-1]
        assert (ended.final_status, self.runs()) == ("SUCCEEDED", EVERYONE), ended
        output, staged = json.loads(self.on_client("python", "-c", LOOK, self.output))
        assert output == {"part-0": "0", "part-1": "1", "part-2": "4", "_SUCCESS": "", "_logs": ""}
        assert not any(self.id in path for path in staged)


# It costs much, so the plain site gets it only in a run that sets the number of nodes.
@pytest.mark.parametrize(
    "site",
    [
        pytest.param("secured_site", marks=pytest.mark.kerberos),
        *["plain_site"] * ("RADDLE_SITE_NODES" in os.environ),
    ],
    indirect=True,
)
def test_a_job_outlives_its_client_and_its_drivers_node(site, raddle_venv, tmp_path):
    second = site.hosts[1]
    run = Run(site, raddle_venv, tmp_path, f"hosts({second})")
    for host in "manager", "namenode", "kdc", *site.hosts:
        site.cut_link("client", host)
    run.end_first_worker()

    site.kill_node(second)
    (run.workers / "end-1").touch()  # No driver is there to hear of it.
    run.wait(lambda: len(site.containers()) == 1)
    (run.driver / "seen").unlink()
    site.recommission(second)
    run.wait((run.driver / "seen").exists)
    (run.workers / "end-2").touch()
    run.check_exact()


def test_an_attempt_that_is_cut_off_and_lives_on_harms_nothing(plain_site, raddle_venv, tmp_path):
    site, (first, second, *_) = plain_site, plain_site.hosts
    site.kill_node(first)
    run = Run(site, raddle_venv, tmp_path, "not(label(none))")
    run.wait(site.containers)
    site.recommission(first)
    run.end_first_worker()

    site.cut_link(second, "manager")
    site.expire(run.id)
    (run.workers / "end-1").touch()
    run.wait((run.workers / "seen").exists)
    (run.driver / "close").touch()  # The first attempt would stop the last worker, and discard the output.
    run.wait(
        lambda: any(words in run.drivers_said() for words in ("closing waits", "attempt 2 has the journal"))
    )
    site.mend_links()
    (run.workers / "end-2").touch()
    run.check_exact()


# It costs as much again, and needs just two nodes.
test_an_attempt_that_is_cut_off_and_lives_on_harms_nothing.__test__ = (
    os.environ.get("RADDLE_SITE_NODES") == "2"
)

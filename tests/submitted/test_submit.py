"""Drivers that run inside a real cluster. Its nodes are this machine, so a test and a driver talk through files."""

import os
import signal
import subprocess
import sys
import textwrap
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import hdfs_native
import pytest

import raddle
import raddle.yarn
from raddle.base.errors import JournalError
from raddle.cli import main
from raddle.driver.recovery.hdfs_journal import HdfsJournal
from raddle.hadoop.locator import configuration_of
from raddle.hadoop.sasl import login_name
from raddle.testing import YarnCluster
from raddle.testing.layout import as_nodes
from raddle.yarn.client import Client
from raddle.yarn.settings import Settings
from yarn.driving import eventually

pytestmark = pytest.mark.yarn

INSTALLED = f"python://{sys.executable}"
SMALL = raddle.Resources(cores=1, memory="1g")

PRELUDE = """\
import datetime, os, pathlib, sys, time
import raddle
shared = pathlib.Path(sys.argv[1])
attempt = int(os.environ["CONTAINER_ID"].split("_")[-2])
def tell(name, text=""):
    (new := shared / f"{name}.new").write_text(str(text))
    new.rename(shared / name)
def wait_for(name):
    while not (shared / name).exists():
        time.sleep(0.05)
def refusal(call):
    try:
        call()
    except raddle.InputError as error:
        return error
# A worker notes that it has started, and succeeds once it is told to.
SCRIPT = "echo $RADDLE_WORKER >>$0/runs; until [ -e $0/end-$RADDLE_WORKER ]; do sleep 0.1; done"
WORK = ["sh", "-c", SCRIPT, str(shared)]
"""


@pytest.fixture(scope="module")
def _cluster(hadoop_classpath):
    kinds = [{"attributes": {"life": "spot"}}, {"attributes": {"life": "steady"}}, {"label": "CORE"}]
    settings = {
        "yarn.resourcemanager.am.max-attempts": 5,
        "yarn.scheduler.capacity.root.full.maximum-applications": 0,
    }
    nodes = [replace(node, **kind) for node, kind in zip(as_nodes(3, "node"), kinds, strict=True)]
    with YarnCluster(
        nodes, hdfs=True, queues={"default": 90, "full": 10}, recovery=True, settings=settings
    ) as cluster:
        yield cluster


@pytest.fixture
def cluster(_cluster, monkeypatch, tmp_path):
    """A spot node, a steady one, and one labelled CORE. The queue `full` takes no application."""
    monkeypatch.setenv("HADOOP_CONF_DIR", str(_cluster.conf_dir))
    monkeypatch.chdir(tmp_path)
    yield _cluster
    for application in _cluster.applications():
        raddle.yarn.kill(application.id)
    eventually(lambda: not _cluster.containers())


def submit(code, **options):
    Path("driver.py").write_text(PRELUDE + textwrap.dedent(code))
    return raddle.submit(
        ["python", "driver.py", Path.cwd()], **{"environment": INSTALLED, "size": SMALL} | options
    )


def command(capfd, words, *more):
    status = main([*words.split(), *map(str, more)])
    return subprocess.CompletedProcess(words, status, *capfd.readouterr())


def told(application_id, name):
    """What the driver tells under that name. A driver that ends without doing so fails the test at once."""
    eventually(lambda: Path(name).exists() or raddle.yarn.status(application_id).ended)
    assert Path(name).exists(), stderr_of(application_id)
    return Path(name).read_text()


def stderr_of(application_id):
    return "".join(log.stderr for log in raddle.yarn.logs(application_id))


def end_of(application_id):
    eventually(lambda: raddle.yarn.status(application_id).ended)
    return raddle.yarn.status(application_id)


def attempts(application_id):
    with closing(Client(Settings.read("yarn"))) as client:
        return client.report(application_id).current_application_attempt_id.attempt_id


def staged(application_id=""):
    """The names in an application's staging folder, or those of all such folders."""
    try:
        found = hdfs_native.Client().list_status(f"/user/{login_name()}/.raddle/{application_id}".rstrip("/"))
        names = [Path(each.path).name for each in found]
    except FileNotFoundError:
        return []
    return [name for name in names if application_id or name.startswith("application_")]


def runs():
    return sorted(Path("runs").read_text().split()) if Path("runs").exists() else []


def test_the_script_runs_inside_with_its_files_and_leaves_nothing(cluster, capfd):
    Path("work.py").write_text("print('shipped')")
    Path("driver.py").write_text(
        PRELUDE
        + textwrap.dedent("""
        with raddle.Application("etl", on="yarn", files=["work.py"], queue="other") as app:
            job = app.add_job("w", [sys.executable, "work.py"], count=2)
            job.join()
            script = pathlib.Path("launch_container.sh").read_text()
            tell("seen", [app.id, job.logs(1), os.environ["KEY"], "hush" in script, sys.argv[2] in script])
        """)
    )
    options = "--name nightly --tag t --env KEY=hush --file work.py --environment"
    done = command(capfd, f"submit {options} {INSTALLED} -- python driver.py", Path.cwd(), "pass word")
    [application_id] = done.stdout.splitlines()
    assert (done.returncode, done.stderr) == (0, "")
    assert told(application_id, "seen") == str([application_id, "shipped\n", "hush", False, False])
    status = end_of(application_id)
    assert (status.final_status, status.name, status.tags) == ("succeeded", "nightly", ("t",))
    assert [each.id for each in cluster.applications(ended=True)][-1] == application_id
    eventually(lambda: not cluster.containers())
    assert staged() == []


def test_workers_get_the_files_that_the_script_makes(cluster):
    application_id = submit("""
        pathlib.Path("made.txt").write_text("made")
        with raddle.Application("etl", on="yarn", files=["made.txt"]) as app:
            job = app.add_job("w", ["sh", "-c", "cat made.txt; ls driver.py || true"])
            job.join()
            tell("seen", job.logs(0))
        """)
    assert told(application_id, "seen") == "made"


@pytest.mark.parametrize(
    ("program", "final_status", "diagnostics"),
    [
        (["true"], "succeeded", ""),
        (["sh", "-c", "exit 3"], "failed", "The driver exited with status 3."),
        (["sh", "-c", "kill -9 $$"], "failed", "The driver was ended by SIGKILL."),
        (["absent"], "failed", "The driver could not be started: No such file or directory."),
    ],
)
def test_the_exit_status_is_final_even_with_no_application(cluster, program, final_status, diagnostics):
    application_id = raddle.submit(program, environment=INSTALLED)
    status = end_of(application_id)
    assert (status.final_status, status.diagnostics, attempts(application_id)) == (
        final_status,
        diagnostics,
        1,
    )
    eventually(lambda: not staged())


def test_closing_gives_all_back_but_only_the_exit_ends_the_application(cluster):
    application_id = submit("""
        with raddle.Application("first", on="yarn") as app:
            app.add_service("s", WORK, count=1).wait_ready()
            big = app.add_service("big", WORK, count=3, size=raddle.Resources(cores=1, memory="7g"))
            big.wait_ready(1)
            detaching = refusal(app.detach)
        with raddle.Application("here") as local:
            local.add_job("w", ["true"]).join()
        tell("refused", f"{detaching}\\n{refusal(lambda: raddle.Application('second', on='yarn'))}")
        wait_for("go")
        raise ValueError("a secret")
        """)
    detaching, second = told(application_id, "refused").splitlines()
    assert "cannot detach" in detaching
    assert f"has one application, {application_id}" in second
    eventually(lambda: len(cluster.containers()) == 1)
    assert [(each.state, each.pending) for each in cluster.applications()] == [("RUNNING", 0)]
    Path("go").touch()
    status = end_of(application_id)
    assert (status.final_status, status.diagnostics) == ("failed", "The driver exited with status 1.")


def test_later_attempts_take_the_workers_over_and_run_none_again(cluster):
    application_id = submit(
        """
        tell(f"began-{attempt}", os.environ["RADDLE_FILES"])
        if attempt == 2:
            wait_for("never")
        with raddle.Application("etl", on="yarn") as app:
            if attempt == 3:
                tell("different", refusal(lambda: app.add_job("w", WORK, count=4, env={"A": "secret"})))
            service = app.add_service("s", WORK, count=0)
            job = app.add_job("w", WORK, count=3)
            if attempt == 1:
                service.scale(1)
                next(app.events(raddle.events.WorkerEnded))
                tell("bootstrap", pathlib.Path(f"/proc/{os.getppid()}/stat").read_text().split()[5])
            job.wait_ready()
            tell(f"service-{attempt}", [each.name for each in service.workers()])
            job.join()
        tell(f"closed-{attempt}")
        if attempt == 3:
            wait_for("never")
        """,
        where="label(CORE)",
    )
    everyone = ["s-0", "w-0", "w-1", "w-2"]
    eventually(lambda: runs() == everyone)
    Path("end-w-0").touch()
    os.kill(int(told(application_id, "bootstrap")), signal.SIGTERM)  # As a node does to preempt it.

    # One succeeds while the script has yet to make its application, and that attempt is lost too.
    told(application_id, "began-2")
    Path("end-w-1").touch()
    eventually(lambda: any(name.startswith("exits-") for name in staged(application_id)))
    cluster.expire(application_id)

    different = told(application_id, "different")
    assert "another group w, which differs in env, count" in different
    assert "secret" not in different
    assert told(application_id, "service-3") == "['s-0']"
    cluster.restart_manager()
    Path("end-w-2").touch()
    told(application_id, "closed-3")
    assert runs() == everyone

    cluster.expire(application_id)
    assert (end_of(application_id).final_status, attempts(application_id)) == ("succeeded", 4)
    assert [name for name in runs() if name.startswith("w")] == everyone[1:]


def test_a_driver_winds_nothing_up_while_the_manager_is_silent(cluster):
    application_id = submit("""
        import logging
        class Telling(logging.Handler):
            def emit(self, record):
                if "closing waits" in record.getMessage():
                    tell("waiting")
        logging.getLogger("raddle").addHandler(Telling())
        policy = raddle.Policy(give_up_after="5s" if attempt == 1 else None)
        with raddle.Application("etl", on="yarn", policy=policy) as app:
            app.add_service("s", ["sh", "-c", "echo $$ >>$0/runs; exec sleep 600", shared], count=1).wait_ready()
            app.wait_registered()
            tell(f"ready-{attempt}", os.getpid())
            lost = next(app.events(raddle.events.ManagerLost))
            if attempt == 1:
                list(app.events())
            while app.now - lost.time < datetime.timedelta(seconds=3):  # An answer counts for a moment.
                time.sleep(0.1)
        """)
    driver = Path("/proc", told(application_id, "ready-1"))
    [worker] = eventually(runs)
    try:
        cluster.kill_manager()
        eventually(lambda: not driver.exists())  # Giving up ends only the attempt.
        cluster.restart_manager()
        told(application_id, "ready-2")
        cluster.kill_manager()
        eventually(Path("waiting").exists)
        assert (runs(), Path("/proc", worker).exists()) == ([worker], True)
    finally:
        cluster.restart_manager()
    assert end_of(application_id).final_status == "succeeded"


def test_dask_starts_anew_with_the_next_attempts_scheduler(cluster):
    pytest.importorskip("distributed")
    application_id = submit(
        """
        from distributed import Client
        from raddle.dask import RaddleCluster
        options = {"worker_memory": "1g", "worker_class": "distributed.Worker", "dashboard_address": None}
        with RaddleCluster(on="yarn", n_workers=1, **options) as dask, Client(dask) as client:
            tell(f"result-{attempt}", [dask.app_id, client.submit(pow, 2, attempt).result()])
            if attempt == 1:
                wait_for("never")
        """
    )
    assert told(application_id, "result-1") == str([application_id, 2])
    cluster.expire(application_id)
    assert told(application_id, "result-2") == str([application_id, 4])
    assert end_of(application_id).final_status == "succeeded"


@pytest.mark.parametrize(("option", "node"), [("--driver-where life=steady", 1), ("--driver-label CORE", 2)])
def test_the_driver_has_its_own_size_and_place(cluster, capfd, option, node):
    done = command(capfd, f"submit {option} --driver-memory 3g --environment {INSTALLED} -- sleep 600")
    assert done.returncode == 0, done.stderr
    [container] = eventually(cluster.containers)
    assert (container.host, container.size.memory_mib) == (cluster.hosts[node], 3072)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--driver-where life=none -- true", 2, "no node can hold a driver"),
        ("--driver-label GPU -- true", 2, "no node can hold a driver"),
        ("--driver-where max_per_node(1) -- true", 2, "YARN cannot place a driver"),
        ("--driver-where notin,node,zk -- true", 2, "YARN cannot place a driver"),
        ("--driver-memory 1t -- true", 2, "more than the largest container"),
        ("--on local -- true", 2, "one YARN cluster"),
        ("-- python absent.py", 2, "there is no script absent.py"),
        ("--file hdfs:///absent -- python driver.py", 2, "there is no file hdfs://"),
        ("--file broken -- python driver.py", 2, "cannot ship"),
        ("--queue absent -- python driver.py", 1, "unknown queue"),
        ("--queue full -- python driver.py", 1, "cannot accept submission"),
    ],
)
def test_a_refusal_is_one_message_and_leaves_nothing(cluster, capfd, words, status, message):
    Path("driver.py").touch()
    Path("broken").mkdir()
    Path("broken/link").symlink_to("nowhere")
    done = command(capfd, f"submit --environment {INSTALLED} {words}")
    assert (done.returncode, done.stdout, done.stderr.count("raddle: ")) == (status, "", 1)
    assert message in done.stderr
    assert (cluster.applications(), staged()) == ([], [])


def test_a_detached_job_runs_on_bare_nodes_and_its_failure_is_final(cluster, capfd):
    Path("word").write_text("shipped")
    run = f"run --detach --on yarn -n 2 --file word --env A=b --driver-environment {INSTALLED} -- sh -c"
    done = command(capfd, run, 'echo "$(cat word)-$A-$RADDLE_INDEX" >>$0/runs', Path.cwd())
    [application_id] = done.stdout.splitlines()
    assert end_of(application_id).final_status == "succeeded"
    assert runs() == ["shipped-b-0", "shipped-b-1"]

    status = end_of(command(capfd, run, "exit 5").stdout.strip())
    assert (status.final_status, attempts(status.id)) == ("failed", 1)
    assert "GroupFailedError" in status.diagnostics


def test_a_later_attempt_commits_what_workers_wrote_under_earlier_ones(cluster):
    application_id = submit(
        """
        with raddle.Application("etl", on="yarn") as app:
            tell("relative", refusal(lambda: app.add_job("w", WORK, output="out")))
            job = app.add_job("w", WORK, count=2, output=shared / "out")
            if attempt == 1:
                next(app.events(raddle.events.WorkerEnded))
                tell("bootstrap", pathlib.Path(f"/proc/{os.getppid()}/stat").read_text().split()[5])
            tell(f"added-{attempt}")
            job.join()
        """
    )
    eventually(lambda: runs() == ["w-0", "w-1"])
    Path("end-w-0").touch()
    os.kill(int(told(application_id, "bootstrap")), signal.SIGTERM)
    told(application_id, "added-2")
    Path("end-w-1").touch()
    assert end_of(application_id).final_status == "succeeded", stderr_of(application_id)
    assert sorted(path.name for path in Path("out").rglob("*")) == [
        "_SUCCESS",
        "_logs",
        "stdout-00000",
        "stdout-00001",
    ]
    assert "is in the driver's container" in told(application_id, "relative")


def test_a_detached_job_has_an_output_which_is_checked_before_it_is_submitted(cluster, capfd):
    run = (
        f"run --detach --on yarn -n 1 --output hdfs:///detached --driver-environment {INSTALLED} -- echo said"
    )
    assert end_of(command(capfd, run).stdout.strip()).final_status == "succeeded"
    assert hdfs_native.Client().read("/detached/_logs/stdout-00000").read() == b"said\n"
    refused = command(capfd, run)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "is not empty: it has _SUCCESS" in refused.stderr


def test_killing_a_detached_job_removes_its_unfinished_output(cluster, capfd):
    run = f"run --detach --on yarn -n 1 --output hdfs:///killed --driver-environment {INSTALLED} -- sh -c"
    application_id = command(capfd, run, f"touch {Path.cwd()}/began; sleep 600").stdout.strip()
    told(application_id, "began")
    files = hdfs_native.Client()
    assert [each.path for each in files.list_status("/killed")] == ["/killed/_temporary"]
    raddle.yarn.kill(application_id)
    assert (list(files.list_status("/killed")), staged()) == ([], [])


class SupersededError(Exception):
    pass


def test_a_journal_that_is_taken_over_shuts_its_last_writer_out(cluster):
    def superseded(why):
        raise SupersededError(why)

    def journal(attempt):
        return HdfsJournal("hdfs:///fenced", configuration_of("yarn"), attempt, superseded)

    hdfs_native.Client().mkdirs("/fenced")
    first = journal(1)
    assert first.read() == []
    first.write({"whole": 1})
    first.write({"change": 2})
    second = journal(2)
    for _ in "adding to its log", "beginning a new one":
        with pytest.raises(SupersededError, match="attempt 2"):
            first.write({"late": 3})
    with pytest.raises(SupersededError):
        journal(1)
    assert second.read() == [{"whole": 1}, {"change": 2}]

    second.write({"whole": 4})
    with hdfs_native.Client().create("/fenced/journal-2/log-9") as cut_short:
        cut_short.write(b"0000")
    assert journal(3).read() == [{"whole": 4}]
    with hdfs_native.Client().create("/fenced/journal-3/log-10") as damaged:
        damaged.write(b"00000000 {}\n")
    with pytest.raises(JournalError, match="checksum"):
        journal(4).read()

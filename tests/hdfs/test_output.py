"""Workers on real YARN read their shares from HDFS, and their output is committed there."""

import gzip
import os
import re
import signal
import subprocess
import sys
from contextlib import closing

import pytest

import raddle
from raddle import Application, GroupFailedError, InputError, Policy, UnreachableError, worker
from raddle.cli import main
from raddle.driver.output.hdfs_store import HdfsStore, folder_mode
from raddle.hadoop.configuration import Configuration
from raddle.hadoop.locator import configuration_of
from raddle.hdfs import locate
from raddle.hdfs.namenode import FileSystem, NameNode
from yarn.driving import eventually

hdfs_native = pytest.importorskip("hdfs_native")
on_yarn = pytest.mark.yarn

COPY = """
import os, raddle.worker
with raddle.worker.open_output(f"copy/part-{os.environ['RADDLE_INDEX']}") as file:
    file.writelines(f"{line}\\n".encode() for line in raddle.worker.lines())
print("attempt", os.environ["RADDLE_ATTEMPT"])
raise SystemExit(os.environ["RADDLE_INDEX"] + os.environ["RADDLE_ATTEMPT"] == "10")
"""
# With no Python that has hdfs-native, and no `hdfs`, a node cannot keep the standard output itself.
BARE = {"PATH": "/usr/bin:/bin", "PYTHONHOME": os.devnull}


def files_in(path):
    client = hdfs_native.Client()
    files = (each.path for each in client.list_status(path, recursive=True) if not each.isdir)
    return {name.removeprefix(f"{path}/"): client.read(name).read().decode() for name in files}


def names_in(path):
    configuration = configuration_of("yarn")
    with closing(NameNode(FileSystem.of("hdfs:///", configuration)[0], configuration)) as name_node:
        return [entry.path.decode() for entry in name_node.list(path, locations=False)]


@on_yarn
@pytest.mark.parametrize("cluster", ["ha_hdfs", pytest.param("secure_yarn", marks=pytest.mark.kerberos)])
def test_each_line_is_copied_once_and_none_passes_through_the_driver(
    cluster, request, tmp_path, monkeypatch, capfd
):
    lines = [f"línea {n} " + "x" * (n * 37 % 900) for n in range(60)]
    (tmp_path / "a ?#%20.txt").write_text("\r\n".join(lines[:30]))
    (tmp_path / "b.gz").write_bytes(gzip.compress("\n".join(lines[30:]).encode(), 0))
    near = request.getfixturevalue(cluster).put(tmp_path, "/lines", block_bytes=512)
    monkeypatch.setattr("raddle.driver.output.results.Results._stdout", None)
    out = "/tmp/copied ?#%20"
    command = ["run", "--on", "yarn", "-n", "3", "--near", near, "--output", f"hdfs://{out}", "--"]
    assert main([*command, sys.executable, "-c", COPY]) == 0
    assert capfd.readouterr().out == ""
    assert names_in(out) == ["_SUCCESS", "_logs", "copy"]
    files = files_in(out)
    assert sorted("".join(files[f"copy/part-{n}"] for n in range(3)).splitlines()) == sorted(lines)
    assert [files[f"_logs/stdout-0000{n}"] for n in range(3)] == ["attempt 0\n", "attempt 1\n", "attempt 0\n"]


@on_yarn
def test_parquet_rows_come_once_and_a_replaced_file_is_an_error(ha_hdfs, tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(arrow.table({"id": range(1000)}), tmp_path / "table", row_group_size=70)
    blocks = locate(ha_hdfs.put(tmp_path, "/table", block_bytes=1024))
    shares = [worker.batches(blocks[index::3]) for index in range(3)]
    assert sorted(id_ for share in shares for batch in share for id_ in batch["id"].to_pylist()) == [
        *range(1000)
    ]
    ha_hdfs.put(tmp_path, "/table", block_bytes=1024)
    with pytest.raises(
        worker.WorkerError, match="hdfs://testcluster/table/table has changed since it was listed"
    ):
        next(worker.batches(blocks))


@on_yarn
def test_a_driver_that_is_killed_in_a_commit_finishes_it_after_attach(ha_hdfs):
    driver = f"""
import os, raddle
from raddle.driver.output.hdfs_store import HdfsStore

def rename_and_die(store, source, target, rename=HdfsStore.rename):
    rename(store, source, target)
    if "_temporary" not in target:
        os.kill(os.getpid(), 9)

HdfsStore.rename = rename_and_die
app = raddle.Application("dying", on="yarn")
print(app.id, flush=True)
command = ["sh", "-c", "echo $RADDLE_INDEX.$RADDLE_ATTEMPT"]
app.add_job("w", command, count=3, env={BARE}, output="hdfs:///tmp/resumed").join()
"""
    died = subprocess.run([sys.executable, "-c", driver], stdout=subprocess.PIPE, text=True)
    assert died.returncode == -signal.SIGKILL
    assert (names_in("/tmp/resumed"), names_in("/tmp/resumed/_logs")) == (
        ["_logs", "_temporary"],
        ["stdout-00000"],
    )
    ha_hdfs.failover_hdfs()
    with Application.attach(died.stdout.strip(), timeout="3m") as app:
        app.groups["w"].join(timeout="3m")
        assert names_in("/tmp/resumed") == ["_SUCCESS", "_logs"]
    assert files_in("/tmp/resumed") == {"_SUCCESS": ""} | {
        f"_logs/stdout-0000{n}": f"{n}.0\n" for n in range(3)
    }


@on_yarn
def test_a_node_with_hadoops_own_client_keeps_the_standard_output(
    ha_hdfs, hadoop_classpath, tmp_path, monkeypatch
):
    java = f"java -XX:TieredStopAtLevel=1 -Xmx128m -cp '{hadoop_classpath}':\"$HADOOP_CONF_DIR\""
    (tmp_path / "hdfs").write_text(f'#!/bin/sh\nshift; exec {java} org.apache.hadoop.fs.FsShell "$@"')
    (tmp_path / "hdfs").chmod(0o755)
    monkeypatch.setattr("raddle.driver.output.results.Results._stdout", None)
    env = BARE | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    with Application("shell", on="yarn") as app:
        app.add_job("w", ["echo", "said"], env=env, output="hdfs:///tmp/by the shell").join(timeout="3m")
    assert files_in("/tmp/by the shell") == {"_SUCCESS": "", "_logs/stdout-00000": "said\n"}


@on_yarn
def test_a_job_that_fails_or_is_killed_leaves_nothing(ha_hdfs):
    out = "hdfs:///tmp/abandoned"
    app = Application("failing", on="yarn", policy=Policy(max_attempts=1))
    with pytest.raises(GroupFailedError):
        app.add_job("fails", ["false"], output=out).join(timeout="3m")
    assert names_in("/tmp/abandoned") == []
    app.add_job("stays", ["sleep", "600"], output=out).wait_ready(timeout="3m")
    with pytest.raises(InputError, match="hdfs://testcluster/tmp/abandoned is not empty"):
        app.add_job("refused", ["true"], output=out)
    application_id = app.detach()
    assert names_in("/tmp/abandoned") == ["_temporary"]
    raddle.yarn.kill(application_id)
    assert names_in("/tmp/abandoned") == []


@on_yarn
def test_a_commit_waits_out_an_outage(ha_hdfs, monkeypatch, caplog):
    rename, failures = HdfsStore.rename, [UnreachableError("the NameNode is away")]

    def flaky(store, source, target):
        if target.endswith("_SUCCESS") and failures:
            raise failures.pop()
        rename(store, source, target)

    monkeypatch.setattr(HdfsStore, "rename", flaky)
    with Application("patient") as app:
        app.add_job("w", [sys.executable, "-c", ""], output="hdfs:///tmp/patient").join(timeout="3m")
    assert names_in("/tmp/patient") == ["_SUCCESS", "_logs"]
    assert "waits: the NameNode is away" in caplog.text


@on_yarn
@pytest.mark.kerberos
def test_a_job_that_outlives_the_ticket_is_committed(secure_yarn, tmp_path, monkeypatch):
    script = "import os, sys, time\nwhile not os.path.exists(sys.argv[1]): time.sleep(0.05)"
    with Application("long", on="yarn") as app:
        job = app.add_job("w", [sys.executable, "-c", script, tmp_path / "go"], output="hdfs:///tmp/late")
        job.wait_ready(timeout="3m")
        subprocess.run(["kdestroy"], check=True)
        app._results._jobs[job]._store._name_node._rpc.disconnect()
        (tmp_path / "go").touch()
        job.join(timeout="3m")
        secure_yarn.kinit()
    assert names_in("/tmp/late") == ["_SUCCESS", "_logs"]


@on_yarn
def test_files_left_in_a_working_folder_are_reported_once(ha_hdfs, tmp_path, caplog):
    (tmp_path / "shipped.txt").touch()
    with Application("tidy", on="yarn", files=[tmp_path / "shipped.txt"]) as app:
        app.add_job("tidy", ["sh", "-c", "mkdir empty; touch tmp/scratch"]).join(timeout="3m")
        assert app._results._left_files._queues.wait(180)
        assert caplog.text == ""
        app.add_job("w", ["sh", "-c", "mkdir d; touch d/a model.bin"], count=3).join(timeout="3m")
        eventually(lambda: caplog.text)
    [message] = caplog.messages
    assert re.match(
        r"w-\d left 'd', 'model.bin' in its working folder, and YARN has removed .* output=", message
    )


@pytest.mark.parametrize(
    ("umask", "mode"), [("022", 0o755), ("0077", 0o700), ("u=rwx,g=rx,o=", 0o750), ("a=rx,u=rwx", 0o755)]
)
def test_folders_have_the_sites_umask(umask, mode):
    assert folder_mode(Configuration({"fs.permissions.umask-mode": umask}, "the test")) == mode

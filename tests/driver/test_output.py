"""A job's output folder, on this machine. tests/hdfs/test_output.py has HDFS, and a driver that dies."""

import logging
import shutil
import sys
import threading
from pathlib import Path

import pytest

import raddle
from raddle import GroupFailedError, InputError, OutputError, Policy, WaitTimeoutError, worker
from raddle.cli import main
from raddle.driver.output.folder import OutputFolder
from raddle.driver.output.stores import LocalStore
from raddle.worker import WorkerError
from yarn.driving import eventually


@pytest.fixture
def app():
    with raddle.Application("writing", policy=Policy(backoff="1ms")) as app:
        yield app


@pytest.fixture
def out(tmp_path):
    return tmp_path / "new" / "the 'out' $folder"


def sh(script):
    return ["sh", "-c", script]


def tree(folder):
    """Each file's text, and None for an empty folder."""
    leaves = (path for path in folder.rglob("*") if not (path.is_dir() and any(path.iterdir())))
    return {str(path.relative_to(folder)): path.read_text() if path.is_file() else None for path in leaves}


def test_only_the_successful_attempts_files_and_standard_output_appear(app, out):
    script = """
import os, raddle.worker
index, attempt = os.environ["RADDLE_INDEX"], os.environ["RADDLE_ATTEMPT"]
raddle.worker.open_output(f"day=1/part-{index}").write(attempt.encode())
print("attempt", attempt)
if (index, attempt) == ("1", "0"):
    raddle.worker.open_output("wrong").close()
    raise SystemExit(3)
"""
    app.add_job("w", [sys.executable, "-c", script], count=2, output=out).join(timeout="2m")
    assert tree(out) == {
        "day=1/part-0": "0",
        "day=1/part-1": "1",
        "_logs/stdout-00000": "attempt 0\n",
        "_logs/stdout-00001": "attempt 1\n",
        "_SUCCESS": "",
    }


def test_workers_that_use_one_name_each_keep_their_file(app, out, caplog):
    script = 'cd "$RADDLE_OUTPUT"; echo $RADDLE_INDEX | tee a.csv.gz own-$RADDLE_INDEX >_SUCCESS'
    app.add_job("w", sh(script), count=2, output=f"file://{out}").join(timeout="1m")
    written = {name: text for name, text in tree(out).items() if not name.startswith("_logs")}
    assert written == {
        "a-00000.csv.gz": "0\n",
        "a-00001.csv.gz": "1\n",
        "own-0": "0\n",
        "own-1": "1\n",
        "_SUCCESS": "",
    }
    assert "several workers wrote a.csv.gz, so each has its number: a-00000.csv.gz" in caplog.text


def test_files_that_cannot_be_merged_are_kept_and_get_no_success(out):
    script = 'cd "$RADDLE_OUTPUT"; if [ $RADDLE_INDEX = 0 ]; then touch a; else mkdir a; touch a/b; fi'
    with raddle.Application("writing") as app:
        job = app.add_job("w", sh(script), count=2, output=out)
        with pytest.raises(OutputError, match=r"two workers have written a; .* under _temporary"):
            job.join(timeout="1m")
    assert app._final_status[0] == "failed"
    assert [path.name for path in out.iterdir()] == ["_temporary"]
    assert len(list(out.glob("_temporary/*/*/a"))) == 2


def test_files_that_were_removed_before_the_commit_get_no_success(app, out):
    script = 'test $RADDLE_INDEX = 0 || until test -e "$0"; do sleep 0.05; done'
    job = app.add_job("w", [*sh(script), out.parent / "go"], count=2, output=out)
    eventually(lambda: job.status().succeeded)
    assert app._results._queues.wait(60)
    shutil.rmtree(*out.glob("_temporary/*/0-0"))
    (out.parent / "go").touch()
    with pytest.raises(OutputError, match="which had the files of w-0, has been removed"):
        job.join(timeout="1m")
    assert not (out / "_SUCCESS").exists()


def test_a_job_that_fails_leaves_nothing_and_can_be_run_again(app, out):
    failing = app.add_job(
        "a", sh('touch "$RADDLE_OUTPUT/$RADDLE_INDEX"; exit $RADDLE_INDEX'), count=2, output=out
    )
    with pytest.raises(GroupFailedError):
        failing.join(timeout="1m")
    assert tree(out) == {}
    app.add_job("b", ["true"], output=out).join(timeout="1m")
    assert tree(out) == {"_logs/stdout-00000": "", "_SUCCESS": ""}


def test_an_attempt_that_is_stopped_or_closed_leaves_nothing(app, out):
    job = app.add_job("w", sh('touch "$RADDLE_OUTPUT/half"; exec sleep 600'), output=out)
    eventually(lambda: len(list(out.rglob("half"))) == 1)
    job.stop("w-0")
    eventually(lambda: len(list(out.rglob("half"))) == 2)
    assert [path.name for path in out.iterdir()] == ["_temporary"]
    app.close()
    assert tree(out) == {}


def test_a_job_that_keeps_going_keeps_its_successes_but_gets_no_success(app, out):
    script = sh('touch "$RADDLE_OUTPUT/$RADDLE_INDEX"; exit $RADDLE_INDEX')
    job = app.add_job("w", script, count=2, output=out, keep_going=True, policy=Policy(max_attempts=1))
    with pytest.raises(GroupFailedError):
        job.join(timeout="1m")
    assert tree(out) == {"0": "", "_logs/stdout-00000": ""}


def test_a_job_that_is_cancelled_leaves_nothing(app, out):
    script = sh('touch "$RADDLE_OUTPUT/$RADDLE_INDEX"; test $RADDLE_INDEX = 0 || exec sleep 600')
    job = app.add_job("w", script, count=2, output=out, keep_going=True)
    eventually(lambda: job.status().succeeded and list(out.glob("_temporary/*/1-0/1")))
    job.cancel()
    with pytest.raises(raddle.GroupCancelledError):
        job.join(timeout="1m")
    assert tree(out) == {}


def test_the_folder_of_a_cancelled_job_can_be_taken_at_once(app, out):
    for _ in range(20):
        app.add_job("w", ["true"], output=out, where=raddle.hosts("absent")).cancel()
    app.add_job("w", sh('touch "$RADDLE_OUTPUT/new"'), output=out).join(timeout="1m")
    assert {"new", "_SUCCESS"} <= tree(out).keys()


def test_only_the_round_in_which_a_whole_gang_succeeded_appears(app, out):
    script = """cd "$RADDLE_OUTPUT"; echo $RADDLE_ATTEMPT >rank-$RANK; test $RANK$RADDLE_ATTEMPT = 10 || exit 0
        until test -e ../*-0/_logs/stdout-*; do sleep 0.05; done; exit 1"""
    app.add_job("w", sh(script), count=2, output=out, together=True).join(timeout="2m")
    assert [(out / f"rank-{rank}").read_text() for rank in range(2)] == ["1\n", "1\n"]


def test_join_and_close_wait_for_the_commit(app, out, monkeypatch):
    may_move, rename = threading.Event(), LocalStore.rename
    monkeypatch.setattr(LocalStore, "rename", lambda *arguments: may_move.wait() and rename(*arguments))
    job = app.add_job("w", ["true"], output=out)
    next(app.events(raddle.events.GroupSucceeded, timeout="1m"))
    with pytest.raises(WaitTimeoutError, match="its output is being committed"):
        job.join(timeout="0s")
    closing = threading.Thread(target=app.close)
    closing.start()
    may_move.set()
    closing.join()
    assert (out / "_SUCCESS").exists()
    job.join(timeout="0s")


def test_a_commit_that_is_cut_short_at_any_step_is_finished_by_another(tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def dying(operation):
        def call(*arguments, **keywords):
            if next(steps, None) is None:
                raise Killed
            operation(*arguments, **keywords)

        return call

    for name in "make_folder", "write", "rename", "remove", "remove_if_empty":
        monkeypatch.setattr(LocalStore, name, dying(getattr(LocalStore, name)))
    winners = [raddle.Worker(f"w-{n}", "w", n, 1, "succeeded", "host", "", "c", None) for n in range(2)]
    whole = {"same-00000": "0-1", "same-00001": "1-1", "d/0": "0-1", "d/1": "1-1", "_SUCCESS": ""}
    whole |= {"_logs/stdout-00000": "said", "_logs/stdout-00001": "said"}
    for last in range(100):
        steps, out = iter(range(100)), tmp_path / str(last)
        (folder := OutputFolder.named(out, [])).take()
        for index, attempt in (0, 0), (0, 1), (1, 1), (1, 2):
            (place := Path(folder.place_of(index, attempt))).joinpath("d").mkdir()
            for name in "same", f"d/{index}":
                (place / name).write_text(place.name)
        steps, was_killed = iter(range(last)), False
        try:
            folder.commit(winners, lambda _: [b"said"], is_whole=True)
        except Killed:
            was_killed = True
            assert not (out / "_SUCCESS").exists()
        steps = iter(range(100))
        OutputFolder(folder.claim, []).commit(winners, lambda _: [b"said"], is_whole=True)
        assert tree(out) == whole, f"killed after {last} steps"
        if not was_killed:
            break
    assert 15 < last < 99


def test_a_folder_that_is_not_empty_is_refused(app, out, tmp_path):
    app.add_job("first", ["sleep", "600"], output=out)
    (tmp_path / "file").touch()
    for output, message in [
        (out, "is that of a job which is running"),
        (tmp_path, "is not empty: it has file"),
        (tmp_path / "file", "is a file"),
        ("s3://bucket/out", "a folder of this machine or an hdfs:// URL"),
        ("hdfs:/out", "a folder of this machine or an hdfs:// URL"),
        ("", "expected the path of output"),
    ]:
        with pytest.raises(InputError, match=message):
            app.add_job("second", ["true"], output=output)
    assert list(app.groups) == ["first"]


def test_a_job_that_is_refused_does_not_keep_the_folder(app, out):
    with pytest.raises(InputError, match="env cannot set RADDLE_OUTPUT"):
        app.add_job("w", ["true"], output=out, env={"RADDLE_OUTPUT": "elsewhere"})
    assert tree(out) == {}


def test_the_command_keeps_standard_output_and_passes_on_standard_error(out, capfd):
    command = ["run", "-n", "1", "--output", str(out), "--", *sh("echo result; echo warning >&2")]
    assert main(command) == 0
    printed = capfd.readouterr()
    assert (printed.out, (out / "_logs/stdout-00000").read_text()) == ("", "result\n")
    assert "warning\n" in printed.err
    assert f"their files are in {out}" in printed.err
    assert main(command) == 2
    assert "is not empty" in capfd.readouterr().err


def test_a_simulation_writes_nothing_and_says_so(out, caplog):
    with (
        caplog.at_level(logging.WARNING),
        raddle.Application("s", on=raddle.Simulation(raddle.Cluster.virtual())) as app,
    ):
        app.add_job("w", ["true"], output=out)
    assert "no use for output" in caplog.text
    assert not out.exists()


def test_a_function_is_sent_to_dask(app):
    with pytest.raises(InputError, match="To map a function over values, use Dask"):
        app.add_job("w", print)


@pytest.mark.parametrize("name", ["", ".", "/etc/a", "../a", "a/../../b", "_SUCCESS", "_temporary/a"])
def test_a_worker_writes_only_inside_its_own_place(tmp_path, monkeypatch, name):
    monkeypatch.setenv("RADDLE_OUTPUT", str(tmp_path))
    with pytest.raises(WorkerError, match="needs a name inside the folder"):
        worker.open_output(name)


def test_a_worker_is_told_why_it_cannot_write(tmp_path, monkeypatch):
    monkeypatch.delenv("RADDLE_OUTPUT", raising=False)
    with pytest.raises(WorkerError, match="a job that has output="):
        worker.open_output("a")
    monkeypatch.setenv("RADDLE_OUTPUT", str(tmp_path))
    worker.open_output("a").close()
    with pytest.raises(WorkerError, match="has already written a"):
        worker.open_output("a")
    monkeypatch.setenv("RADDLE_OUTPUT", str(tmp_path / "gone"))
    with pytest.raises(WorkerError, match="the job is over"):
        worker.open_output("day=1/a")
    assert not (tmp_path / "gone").exists()


def test_an_attempt_whose_last_bytes_cannot_be_written_has_failed(app, out):
    script = """
import os, raddle.worker
file = raddle.worker.open_output("a")
file.write(b"all")
if os.environ["RADDLE_ATTEMPT"] == "0":
    os.dup2(os.open("/dev/full", os.O_WRONLY), file.fileno())
"""
    app.add_job("w", [sys.executable, "-c", script], output=out).join(timeout="2m")
    assert (out / "a").read_text() == "all"


def test_an_attempt_whose_standard_output_cannot_be_kept_has_failed(app, out):
    job = app.add_job(
        "w", sh('echo $RADDLE_ATTEMPT; test $RADDLE_ATTEMPT = 1 || touch "$RADDLE_OUTPUT/_logs"'), output=out
    )
    job.join(timeout="1m")
    assert (out / "_logs/stdout-00000").read_text() == "1\n"

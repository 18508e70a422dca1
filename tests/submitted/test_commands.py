"""What is settled before a cluster is called: the script to ship, the options, and which groups are the same."""

import sys
from pathlib import Path

import pytest

import raddle
import venvs
from raddle.cli import main
from raddle.driver.submitted.inherited import Inherited
from raddle.driver.submitted.submit import _with_script


@pytest.fixture(autouse=True)
def _scripts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    venvs.write(tmp_path, {"jobs/a.py": "", "run.sh": "", "plain.sh": ""})
    Path("run.sh").chmod(0o755)


@pytest.mark.parametrize(
    ("given", "inside", "shipped"),
    [
        ("python jobs/a.py jobs/a.py", "python ./a.py jobs/a.py", ["a.py"]),
        (f"{sys.executable} -u -X dev -Wignore jobs/a.py", "python -u -X dev -Wignore ./a.py", ["a.py"]),
        ("python3 -um jobs.a run.sh", "python3 -um jobs.a run.sh", []),
        ("python -c pass", "python -c pass", []),
        ("bash -o pipefail plain.sh", "bash -o pipefail ./plain.sh", ["plain.sh"]),
        ("bash -euo pipefail plain.sh", "bash -euo pipefail ./plain.sh", ["plain.sh"]),
        ("sh -ec true", "sh -ec true", []),
        ("./run.sh", "./run.sh", ["run.sh"]),
        ("python /on/the/nodes.py", "python /on/the/nodes.py", []),
        ("hostname run.sh", "hostname run.sh", []),
    ],
)
def test_the_script_is_shipped_and_no_other_argument(given, inside, shipped):
    words, files = _with_script(given.split(), {}, "env")
    assert (" ".join(words), list(files)) == (inside, shipped)


@pytest.mark.parametrize(
    ("given", "inside"),
    [
        ("env/bin/python jobs/a.py", "python ./a.py"),
        ("{here}/env/bin/python3 jobs/a.py", "python3 ./a.py"),
        ("env/bin/tool.py go", "tool.py go"),
    ],
)
def test_a_program_of_the_shipped_environment_goes_by_its_name(given, inside, monkeypatch):
    venvs.write(Path("env"), {"bin/tool.py": ""})
    monkeypatch.setattr("raddle.driver.submitted.submit.hand_over", lambda _on, process, *_: process.command)
    assert raddle.submit(given.format(here=Path.cwd()).split(), environment="env") == tuple(inside.split())


def test_a_script_in_a_shipped_folder_stays_there():
    files = {"jobs": str(Path("jobs").absolute())}
    assert _with_script(["python", "jobs/a.py"], files, "env") == (("python", "jobs/a.py"), files)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("submit", "give the driver's command"),
        ("submit -- ./plain.sh", "not executable"),
        ("submit -- run.sh", "not a program on PATH"),
        ("submit -- other/bin/python jobs/a.py", "other/bin/python would not be in the driver's container"),
        ("submit --driver-memory 0m -- true", "more than 0"),
        ("submit --environment bare -- true", "lacks raddle and hdfs_native"),
        ("run -n 1 --detach -- true", "--detach needs one real cluster"),
        ("run -n 1 --on yarn --detach --json -- true", "leave out --json"),
        ("run -n 1 --on yarn --detach --follow -- true", "leave out --follow"),
        ("run -n 1 --on yarn --detach --env YARN_CONTAINER_RUNTIME_TYPE=docker -- true", "no Docker"),
        ("run -n 1 --driver-label CORE -- true", "add --detach"),
    ],
)
def test_bad_input_is_refused_before_any_cluster_is_called(words, message, capsys):
    if "bare" in words:
        venvs.create("bare")
    assert main(words.replace("submit", "submit --on yarn").split()) == 2
    printed = capsys.readouterr()
    assert (printed.out, message in printed.err) == ("", True), printed.err


def test_a_jobs_replicas_may_move_but_its_data_may_not_change():
    def job(name, near):
        return app.add_job(name, ["scan"], near=near)

    with raddle.Application("a", on=raddle.Simulation(2)) as app:
        old = job("w", [["n1"], ["n2"]])
        old.cancel()
        (moved := job("w", [["n2"], ["n2"]])).cancel()
        (grown := job("w", [["n1"], ["n2"], ["n2"]])).cancel()
    assert Inherited([old]).claim(moved._definition, 1) is old
    with pytest.raises(raddle.InputError, match="differs in data"):
        Inherited([old]).claim(grown._definition, 1)


def test_a_cancelled_service_starts_anew_unless_another_has_its_name():
    with raddle.Application("a", on=raddle.Simulation(2)) as app:
        (first := app.add_service("s", ["one"])).cancel()
        (again := app.add_service("s", ["one"])).cancel()
        other = app.add_service("s", ["two"])
    assert Inherited([first, again]).claim(first._definition, 0) is None
    inherited = Inherited([first, other])
    assert [inherited.claim(each._definition, 0) for each in (first, other, other)] == [first, other, None]

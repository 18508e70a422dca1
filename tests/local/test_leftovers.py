"""What local workers write is kept, and nothing else is."""

import subprocess
import sys
from pathlib import Path

import pytest

from raddle import Application, GroupFailedError, Local
from raddle.cli import main

SHIPPED = ["note.txt", "data", "helper.py"]


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("note.txt").write_text("note")
    Path("helper.py").touch()
    Path("data/empty").mkdir(parents=True)
    Path("data/input").write_text("input")
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    return folder


def contents(folder):
    return {path.name: path.read_text() for path in folder.rglob("*") if path.is_file() or path.is_symlink()}


def run(*command):
    local = Local()
    with Application("test", on=local, files=SHIPPED) as app:
        app.add_job("w", command).join()
    return local.work_folder


@pytest.mark.parametrize(
    ("script", "name"),
    [
        ("echo weights > model.bin", "model.bin"),
        ("mkdir -p .out/deep; echo weights > .out/deep/model.bin", "model.bin"),
        ("echo weights > data/empty/model.bin", "model.bin"),
        ("rm note.txt; echo weights > note.txt", "note.txt"),
        ("chmod u+w data/input; echo weights > data/input", "input"),
    ],
    ids=["new", "in a new folder", "in a shipped folder", "in a link's place", "over a shipped file"],
)
def test_what_a_worker_wrote_is_kept_and_named(script, name, caplog):
    folder = run("sh", "-c", script)
    Application("next").close()
    assert contents(folder) == {name: "weights\n"}
    [message] = caplog.messages
    assert Path(*message.partition("kept in ")[2].split(": ")).read_text() == "weights\n"


def test_what_a_failed_worker_wrote_is_kept(temporary):
    with pytest.raises(GroupFailedError), Application("test", files=SHIPPED) as app:
        app.add_job("w", ["sh", "-c", "echo half > checkpoint; exit 1"]).join()
    assert contents(temporary)["checkpoint"] == "half\n"


def test_a_folder_with_nothing_new_goes(caplog, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    Path("data/module.py").touch()
    folder = run(sys.executable, "-c", "import helper, data.module; open('note.txt').read()")
    assert (folder.exists(), caplog.messages) == (False, [])


def test_a_kept_folder_goes_once_it_has_been_emptied():
    folder = run("touch", "model.bin")
    [container] = folder.iterdir()
    container.rename("result")
    Application("next").close()
    assert not folder.exists()


@pytest.mark.parametrize(
    ("script", "kept"), [("echo weights > model.bin", {"model.bin": "weights\n"}), (":", {})]
)
def test_clearing_up_after_a_killed_driver_spares_what_its_workers_wrote(temporary, caplog, script, kept):
    driver = (
        "import os, sys, raddle\n"
        f"app = raddle.Application('killed', files={SHIPPED})\n"
        "app.add_job('w', ['sh', '-c', sys.argv[1]]).join()\n"
        "os.kill(os.getpid(), 9)"
    )
    assert subprocess.call([sys.executable, "-c", driver, script]) == -9
    Application("next").close()
    assert contents(temporary) == kept
    assert len(list(temporary.glob("raddle-work-*"))) == len(caplog.messages) == len(kept)


def test_the_folder_of_a_killed_driver_of_the_first_release_goes(temporary):
    (copies := temporary / "raddle-scratch-k3x9/parcels").mkdir(parents=True)
    (copies / "note.txt").write_text("note")
    Application("next").close()
    assert not copies.parent.exists()


def test_the_command_says_where_the_files_are(capfd):
    assert main(["run", "-n", "1", "--file", "note.txt", "sh", "-c", "echo weights > model.bin"]) == 0
    place = capfd.readouterr().err.partition("are kept in ")[2].splitlines()[0]
    assert Path(*place.split(": ")).read_text() == "weights\n"

"""Reading journals. journals/ has one of each format, as its release wrote it: never change them."""

import base64
import errno
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from raddle import Application, InputError, JournalError, Resources
from raddle._core import allocator as core
from raddle.driver.recovery.journal import Journal, discard
from raddle.driver.recovery.saved import Saved
from raddle.driver.recovery.writer import JournalWriter

STORED = {each.parent.name: each for each in Path(__file__).parent.glob("journals/*/*")}


@pytest.fixture
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setenv("RADDLE_STATE_DIR", str(tmp_path))
    stored = STORED[getattr(request, "param", "format-2")]
    return shutil.copytree(stored, tmp_path / stored.name)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "lock"}


def read(folder):
    journal = Journal.open(folder.name)
    try:
        return Saved.read(journal)
    finally:
        journal.release()


@pytest.fixture
def saved(folder):
    return read(folder)


def restored(saved):
    allocator = core.Allocator(saved.policy._to_core(), [core.SiteSpec()], core.LogBuffer(), 0)
    for each in saved.definitions:
        allocator.add_group(timedelta(0), each.to_core(), 1, each.blocks and each.blocks._core)
    allocator.restore(timedelta(0), saved.log, False)
    allocator.check_invariants()
    return allocator


def writer_of(saved, journal):
    """Each of its saves repeats all the records."""
    return JournalWriter(lambda first: replace(saved, definitions=saved.definitions[first:]), journal)


@pytest.mark.parametrize("folder", ["format-1", "format-2"], indirect=True)
def test_every_format_opens(saved):
    scan, cache = saved.definitions
    assert (saved.submission.name, saved.submission.tags) == ("etl", ["nightly"])
    assert saved.policy.locality_wait == timedelta(seconds=90)
    assert (scan.is_job, len(scan.blocks), scan.process.env) == (True, 4, {"MODE": "full"})
    assert scan.process.private_files["key"] == (None, b"\0\xff")
    assert (cache.is_job, cache.check_in, cache.size) == (False, True, Resources(cores=2, memory="5g"))
    allocator = restored(saved)
    assert [worker.state.name for worker in allocator.workers(0)] == ["succeeded", "ready"]
    assert [worker.state.name for worker in allocator.workers(1)] == ["starting", "pending"]
    records = allocator.take_changes(True)
    assert list(records.groups[0].worker_of) == [0, 1, 0, 1]
    assert [([ask.id for ask in each.asks], each.excluded) for each in records.sites] == [
        ([131073], ["127.17.1.2"])
    ]


def test_a_user_with_no_home_runs_without_a_journal(saved, monkeypatch, caplog):
    monkeypatch.setenv("RADDLE_STATE_DIR", "~no-such-user/state")
    writer_of(saved, None).save()
    assert "runs on, but cannot be attached to" in caplog.text


def test_no_repr_shows_what_a_manager_needs_to_attach(saved):
    [remembered] = saved.remembered.values()
    assert remembered["token"] not in repr([saved, replace(saved.submission, remembered=remembered)])


@pytest.mark.parametrize("folder", ["format-1"], indirect=True)
def test_nothing_of_format_1_is_lost_when_it_is_migrated(saved, folder):
    files = contents(folder)
    old = json.loads(files["state.json"])["state"]
    writer = writer_of(saved, Journal.open(folder.name))
    writer.save()
    writer.close(remove=False)
    assert set(contents(folder)) == {"state.json", "log"}

    new = json.loads((folder / "log").read_bytes()[9:])
    assert old["policy"].items() <= new["policy"].items()  # Later releases have more settings.
    assert old["submission"].items() <= new["submission"].items()
    assert new["remembered"] == old["remembered"]
    for before, cluster, site in zip(old["sites"], new["clusters"], new["sites"], strict=True):
        assert (before | {"next_ask": old["next_ask"]}).items() <= (cluster | site).items()
    for before, definition, group in zip(old["groups"], new["definitions"], new["groups"], strict=True):
        assert json.loads(files[before.pop("recipe")]).items() <= definition.items()
        assert files[before.pop("worker_of")] == base64.b64decode(group["worker_of"])
        assert before.items() <= group.items()


def test_an_entry_that_was_cut_short_is_left_out(folder):
    log = (folder / "log").read_bytes()
    (folder / "log").write_bytes(log[:-1])
    assert restored(read(folder)).status(0).succeeded == 0  # The last entry had that success.


def test_a_long_log_is_written_anew(saved, folder):
    writer, sizes = writer_of(saved, Journal.open(folder.name)), []
    for _ in range(1200):
        writer.save()
        sizes.append((folder / "log").stat().st_size)
    writer.close(remove=False)
    assert (sizes.count(sizes[0]), max(sizes) < 1.1 * 2**20) == (2, True)
    assert restored(read(folder)).status(0).succeeded == 1


def largest(folder):
    return max(folder.glob("[!s]*"), key=lambda path: path.stat().st_size)


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("folder", ["format-1", "format-2"], indirect=True)
@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.write_bytes(state.read_bytes()[:10]),
        lambda state: state.write_bytes(b""),
        lambda state: state.write_bytes(b"\xff\xfe\0"),
        lambda state: state.write_text("[]"),
        lambda state: [
            edit(path, '"succeeded": true', '"succeeded": false') for path in state.parent.glob("[sl]*")
        ],
        lambda state: state.unlink(),
        lambda state: largest(state.parent).unlink(),
        lambda state: largest(state.parent).write_text("{}"),
    ],
)
def test_a_damaged_journal_is_named_and_left_as_it_is(folder, damage):
    damage(folder / "state.json")
    before = contents(folder)
    for _ in range(2):  # The first try must not keep the lock.
        with pytest.raises(JournalError, match=f"{folder} is damaged"):
            Application.attach(folder.name)
    assert contents(folder) == before


def test_a_later_format_asks_for_a_later_release(folder):
    (folder / "state.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(JournalError, match="has format 3"):
        Application.attach(folder.name)


def test_a_held_journal_is_neither_opened_nor_discarded(folder):
    held = Journal.open(folder.name)
    with pytest.raises(JournalError, match="another driver"):
        Application.attach(folder.name)
    discard(folder.name)
    assert folder.exists()
    held.release()
    discard(folder.name)
    assert not folder.exists()


def test_a_released_journal_is_free_while_a_starting_child_still_has_its_descriptor(folder):
    held = Journal.open(folder.name)
    with os.fdopen(os.dup(held._lock)):
        held.release()
        Journal.open(folder.name).release()


def test_a_forked_child_leaves_the_journal_locked(folder):
    code = "import os, sys; from raddle.driver.recovery.journal import Journal; held = Journal.open(sys.argv[1]);"
    code += "os.fork() or os._exit(0); os.wait(); Journal.open(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", code, folder.name], capture_output=True, text=True)
    assert "another driver" in done.stderr


@pytest.mark.parametrize("bad", ["../etc", "local_1234", "", 7])
def test_only_an_application_id_names_a_journal(bad):
    with pytest.raises(InputError, match="application_1_0001"):
        Application.attach(bad)


def test_the_folder_is_synced_after_each_rename(saved, monkeypatch):
    steps = []
    for name in "replace", "rename":
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda old, new, real=real: (real(old, new), steps.append(Path(new))))
    monkeypatch.setattr(os, "fsync", lambda file: steps.append(Path(f"/proc/self/fd/{file}").readlink()))
    journal = Journal.create("application_1_0001")
    journal.write({})
    state = journal.folder / "state.json"
    journal.rename("application_1_0002")
    journal.release()
    assert steps[-4:] == [state, state.parent, journal.folder, journal.folder.parent]


@pytest.mark.parametrize(("removable", "may_act"), [(True, True), (False, False)])
def test_a_decision_that_cannot_be_saved_waits_unless_the_journal_is_gone(
    saved, folder, monkeypatch, removable, may_act
):
    def fail(*_, **__):
        raise OSError(errno.EIO, "Input/output error")

    writer = writer_of(saved, Journal.open(folder.name))
    assert writer.save()
    with monkeypatch.context() as broken:
        broken.setattr("raddle.driver.recovery.journal._write_through", fail)
        if not removable:
            broken.setattr(os, "unlink", fail)
        assert writer.save() == may_act
        with pytest.raises(JournalError, match="Input/output error"):
            writer.check_usable()
    assert writer.save()
    assert folder.exists() != removable
    writer.close(remove=True)

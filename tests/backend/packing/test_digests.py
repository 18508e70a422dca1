"""A layer's name follows its content, and an archive has the content of its name."""

import errno
import hashlib
import io
import os
import sys
from pathlib import Path

import pytest

import venvs
from raddle import InputError
from raddle.backend.packing import digests, progress
from raddle.backend.packing.digests import digest_of
from raddle.backend.packing.layer import Layer


@pytest.fixture
def layer(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    venvs.write(tmp_path, {"code/pkg/a.py": "one", "code/pkg/b.py": "two"})
    monkeypatch.chdir(tmp_path / "code/pkg")
    return Layer("code", "the code", trees={"": tmp_path / "code"})


@pytest.fixture
def settled(monkeypatch):
    """Has files count as old enough for their times to be trusted."""
    monkeypatch.setattr(digests, "_SETTLED_AFTER_NS", -(10**12))


@pytest.fixture
def reads(monkeypatch):
    seen, original = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda file, kind: seen.append(file) or original(file, kind))
    return seen


def edit_and_set_the_time_back():
    before = Path("a.py").stat()
    while Path("a.py").stat().st_ctime_ns == before.st_ctime_ns:  # The file system's clock has coarse ticks.
        Path("a.py").write_text("uno")
        os.utime("a.py", ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.usefixtures("settled")
@pytest.mark.parametrize(
    "change",
    [
        edit_and_set_the_time_back,
        lambda: Path("a.py").rename("c.py"),
        lambda: Path("a.py").unlink(),
        lambda: Path("empty").mkdir(),
        lambda: Path("link").symlink_to("a.py"),
    ],
)
def test_any_change_gives_another_digest(layer, change):
    before = digest_of(layer)
    change()
    assert digest_of(layer) != before


@pytest.mark.usefixtures("settled")
def test_files_are_read_again_only_if_they_may_have_changed(layer, reads):
    first = digest_of(layer)
    venvs.write(".", {"__pycache__/a.cpython-311.pyc": ""})
    assert (digest_of(layer), len(reads)) == (first, 2)
    os.utime("a.py", (0, 0))
    assert (digest_of(layer), len(reads)) == (first, 4)


def test_the_times_of_a_file_that_has_just_changed_are_not_trusted(layer, reads, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_AFTER_NS", 10**15)
    assert digest_of(layer) == digest_of(layer)
    assert len(reads) == 4


@pytest.mark.usefixtures("settled")
def test_a_damaged_or_missing_cache_costs_only_time(layer, tmp_path, monkeypatch):
    first = digest_of(layer)
    [memo] = (tmp_path / "cache/raddle/digests").iterdir()
    memo.write_bytes(b"\xff")
    assert digest_of(layer) == first
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    assert digest_of(layer) == first


@pytest.fixture
def archives():
    return pytest.importorskip("raddle.backend.packing.archives", exc_type=ImportError)


def test_a_layer_that_changes_before_it_is_packed_is_not_kept_under_its_old_name(layer, archives):
    digest = digest_of(layer)
    Path("a.py").write_text("changed")
    with (
        pytest.raises(InputError, match="the code changed while"),
        archives.packed(layer, digest, lambda: None),
    ):
        pass


def test_a_full_disk_is_named(layer, archives, monkeypatch):
    class Full(io.FileIO):
        def write(self, data):
            if self.tell() > 100:
                raise OSError(errno.ENOSPC, "No space left")
            return super().write(data)

    Path("large").write_bytes(os.urandom(4 * 2**20))
    digest, sink = digest_of(layer), archives._Sink
    with Full("../../full", "w") as file:
        monkeypatch.setattr(archives, "_Sink", lambda _: sink(file))
        with (
            pytest.raises(InputError, match="No space left; set TMPDIR"),
            archives.packed(layer, digest, int),
        ):
            pass


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_step_has_a_bar_only_on_a_terminal(monkeypatch, is_terminal):
    for name in "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_SHOWN_AFTER_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
    screen.isatty = lambda: is_terminal
    with progress.progress("packing [red]", 4 * 2**20, lambda: None) as advance:
        advance(2**20)
        assert progress.is_under_way()
    assert not progress.is_under_way()
    shown = screen.getvalue()
    assert ("packing [red]" in shown and "1.0/4.0 MiB" in shown) if is_terminal else not shown

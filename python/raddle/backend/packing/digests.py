"""Names a layer by its content, and reads that content only when a file may have changed."""

import hashlib
import marshal
import os
import re
import stat
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from raddle.backend.packing.layer import Entry, Layer, naming_files
from raddle.backend.packing.progress import progress

# A file that changed this lately could change again within the same tick of its file system's clock.
_SETTLED_AFTER_NS = 2 * 10**9
_REMEMBERED_SECONDS = 30 * 24 * 3600


def digest_of(layer: Layer, check: Callable[[], None] = lambda: None) -> str:
    """32 hex digits that stand for the names and bytes of its files. `check` may raise, to break off.

    The answer is remembered under every file's size, inode and times. One of those is the time of the inode's last
    change, which no program can set back.
    """
    if layer.digest:
        return layer.digest
    settled = time.time_ns() - _SETTLED_AFTER_NS
    entries = layer.entries()
    written = sorted(layer.written.items())
    stamps = [(each.target, *_stamp(each.status)) for each in entries]
    memo = _memos() / hashlib.sha256(marshal.dumps((written, stamps), 2)).hexdigest()
    with suppress(OSError, ValueError):
        if re.fullmatch("[0-9a-f]{32}", known := memo.read_text()):
            return known
    digest = hashlib.sha256(marshal.dumps((written, _read(layer, entries, check)), 2)).hexdigest()[:32]
    if all(stat.S_ISDIR(each.status.st_mode) or each.status.st_ctime_ns < settled for each in entries):
        with suppress(OSError):  # Without a cache, each run reads the files.
            _remember(memo, digest)
    return digest


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    """A folder has none, since its times change whenever Python caches bytecode in it."""
    if stat.S_ISDIR(status.st_mode):
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read(layer: Layer, entries: Sequence[Entry], check: Callable[[], None]) -> list[tuple[str, str | bytes]]:
    contents: list[tuple[str, str | bytes]] = []
    total = sum(each.status.st_size for each in entries)
    with naming_files(), progress(f"reading {layer.label}", total, check) as advance:
        for target, source, status in entries:
            if stat.S_ISREG(status.st_mode):
                with Path(source).open("rb", buffering=0) as file:
                    contents.append((target, hashlib.file_digest(file, "sha256").digest()))
            else:
                contents.append(
                    (target, str(Path(source).readlink()) if stat.S_ISLNK(status.st_mode) else "")
                )
            advance(status.st_size)
    return contents


def _memos() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (never raises)
    return Path(cache, "raddle", "digests")


def _remember(memo: Path, digest: str) -> None:
    memo.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    memo.write_text(digest)
    for other in memo.parent.iterdir():
        if time.time() - other.stat().st_mtime > _REMEMBERED_SECONDS:
            other.unlink()

"""This machine's files, cut into blocks."""

import os
import re
import stat
from pathlib import Path

from raddle.base.errors import InputError
from raddle.hadoop.file_search import Entry, find_files
from raddle.model.blocks import LOCAL, Blocks, BlocksBuilder, File

BLOCK_BYTES = 32 * 2**20
"""As Hadoop cuts local files."""

_URL = re.compile(r"file:(?://(?:localhost)?(?=/)|(?!//))(/.*)", re.IGNORECASE | re.DOTALL)


def local_path(url: str) -> str:
    """The path in a ``file:`` URL. As in an ``hdfs://`` one, ``?``, ``#`` and ``%`` are part of it."""
    if (match := _URL.fullmatch(url)) is None or "\0" in url:
        raise InputError(f"a URL of this machine's files looks like file:///absolute/path, got {url!r}")
    return match[1]


def locate_local(url_glob: str, block_bytes: int = BLOCK_BYTES) -> Blocks:
    """The blocks of the files that a URL names, by the rules of `raddle.hdfs.locate`. They have no hosts.

    A file that links lead to by several paths comes once, under the first.
    """
    blocks, seen = BlocksBuilder(), set[str]()
    try:
        for path, _ in find_files(local_path(url_glob), _list, "this machine's files"):
            status = Path(path).stat()
            if not stat.S_ISREG(status.st_mode):
                raise InputError(f"{path} is not a regular file, so it cannot be cut into blocks")
            if (real := os.path.realpath(path)) in seen:
                continue
            seen.add(real)
            file = File(path, LOCAL, status.st_size, status.st_mtime_ns // 10**6)
            for offset in range(0, status.st_size, block_bytes):
                blocks.add([], path=file, offset=offset, length=min(block_bytes, status.st_size - offset))
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    return blocks.build()


def _list(path: str, _: bool) -> list[Entry]:
    folder = Path(path)
    if not folder.is_dir():
        if not os.path.lexists(path):
            raise FileNotFoundError(path)
        return [Entry("", False, None)]
    if folder.is_symlink() and any(map(folder.samefile, folder.parents)):
        return []  # The link leads back to a folder that is being searched.
    with os.scandir(path) as entries:
        return sorted(Entry(entry.name, entry.is_dir(), None) for entry in entries)

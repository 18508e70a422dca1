"""Writes a layer as a tar.gz file, with conda-pack's writer, which compresses on several cores."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from raddle.backend.environments import DIGEST
from raddle.backend.packing.digests import digest_of
from raddle.backend.packing.layer import Layer, naming_files
from raddle.backend.packing.progress import progress
from raddle.backend.scratch import Scratch
from raddle.base.errors import InputError
from raddle.base.extras import needing

with needing("hdfs", "packing an environment"):
    from conda_pack.formats import archive

_MOST_THREADS = 8


@contextmanager
def packed(layer: Layer, digest: str, check: Callable[[], None]) -> Iterator[Path]:
    """A temporary archive of the layer, whose content has `digest`. `check` may raise, to break off."""
    scratch = Scratch("packing")
    try:
        with naming_files(), (path := scratch.path / "layer.tar.gz").open("wb", buffering=0) as file:
            _write(layer, digest, _Sink(file), scratch.path, check)
        if digest_of(layer, check) != digest:
            raise InputError(f"{layer.label} changed while raddle was packing the environment; try again")
        yield path
    finally:
        scratch.remove()


def _write(layer: Layer, digest: str, sink: "_Sink", scratch: Path, check: Callable[[], None]) -> None:
    entries = layer.entries()
    total = sum(each.status.st_size for each in entries)
    threads = min(len(os.sched_getaffinity(0)), _MOST_THREADS)
    (blank := scratch / "blank").touch(0o700)  # It lends its mode to the files that have no source.
    with (
        progress(f"packing {layer.label}", total, check) as advance,
        archive(sink, None, "", "tar.gz", compress_level=1, n_threads=threads) as tar,
    ):
        for target, source, status in entries:
            if target != DIGEST:
                tar.add(source, target)
            if not layer.is_own and stat.S_ISDIR(status.st_mode):
                for cached in _bytecode(source):
                    with suppress(FileNotFoundError):
                        tar.add(str(cached), f"{target}/__pycache__/{cached.name}")
            sink.check()
            advance(status.st_size)
        for target, content in (layer.written | {DIGEST: digest.encode()}).items():
            tar.add_bytes(str(blank), content, target)
    sink.check()


def _bytecode(folder: str) -> list[Path]:
    """The folder's bytecode, so that nodes need not compile. Python checks it, so the digest leaves it out."""
    return [path for path in Path(folder).glob("__pycache__/*.pyc") if ".opt-" not in path.name]


class _Sink:
    """Keeps an error for `check`. conda-pack writes from a thread, whose death would hang it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._error: OSError | None = None

    def write(self, data: bytes) -> None:
        try:
            while data and self._error is None:
                data = data[self._file.write(data) :]
        except OSError as error:
            self._error = error

    def flush(self) -> None:
        pass

    def check(self) -> None:
        if self._error:
            raise InputError(
                f"cannot pack the environment in {self._file.name}: {self._error.strerror}; set TMPDIR"
            )

"""Reads logs from many nodes at once, so that none waits for another."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from raddle.backend.manager import LOG_PIECE_BYTES, Stream
from raddle.base.errors import RaddleError, UnreachableError
from raddle.base.threads import Queues

STREAMS: tuple[Stream, ...] = "stdout", "stderr"

_NODES_AT_ONCE = 256  # Each takes a socket and a file, and many processes may have only 1,024.

Key = TypeVar("Key")


class SilentNodeError(UnreachableError):
    """A node let a whole time-out pass without a word."""


class LogReads(Generic[Key]):
    """Runs reads in the background, in order for each node. One thread adds them and takes their results.

    When a node cannot be reached, the reads that wait for it fail too, so that it costs one time-out.
    """

    def __init__(self) -> None:
        self._added = self._untaken = 0
        self._results: SimpleQueue[tuple[Key, Exception | None]] = SimpleQueue()
        self._queues = Queues("raddle-logs", _NODES_AT_ONCE)
        self._unreachable: dict[Hashable, tuple[int, Exception]] = {}  # By node: `_added` then, and why.

    def add(self, node: Hashable, key: Key, read: Callable[[], object]) -> None:
        """Have `read` called. Its result comes under `key`."""
        self._added += 1
        self._untaken += 1
        self._queues.put(node, partial(self._read, node, key, read, self._added))

    def results(self, *, wait: bool) -> Iterator[tuple[Key, Exception | None]]:
        """Each read that has ended, with its error. With `wait`, all of them, even those added meanwhile."""
        while self._untaken and (wait or not self._results.empty()):
            key, error = self._results.get()
            self._untaken -= 1
            if not isinstance(error, RaddleError | OSError | None):
                raise error
            yield key, error

    def cancel(self) -> None:
        """Drop the reads that have not begun."""
        self._untaken -= self._queues.cancel()

    def _read(self, node: Hashable, key: Key, read: Callable[[], object], number: int) -> None:
        last_to_fail, error = self._unreachable.get(node, (0, None))
        if number > last_to_fail:
            error = None
            try:
                read()
            except Exception as failure:
                error = failure
            if isinstance(error, UnreachableError):
                self._unreachable[node] = self._added, error
        self._results.put((key, error))


def log_path(folder: Path, container: str, stream: str) -> Path:
    """Where a folder of logs has one of them. The local backend's is laid out the same."""
    return folder / f"{container}.{stream}"


def save_logs(
    folder: Path, container: str, source: Callable[[Any], Iterator[bytes]], names: Sequence[str] = STREAMS
) -> None:
    """Write all of these logs of a container into `folder`, or none. `source` gives one by its name.

    Going through files lets a node be read at its own pace, and keeps a read that breaks off out of a result.
    """
    try:
        for stream in names:
            with log_path(folder, container, stream).open("wb") as file:
                file.writelines(source(stream))
    except Exception as error:
        remove_logs(folder, container, names)
        if isinstance(error, OSError):
            raise RaddleError(f"cannot hold the logs in {folder}: {error.strerror}; set TMPDIR") from None
        raise


def remove_logs(folder: Path, container: str, names: Sequence[str] = STREAMS) -> None:
    """Undo `save_logs`."""
    for stream in names:
        log_path(folder, container, stream).unlink(missing_ok=True)


def keep_last_lines(path: Path, lines: int) -> None:
    """Cut a file down as ``tail -n`` would."""
    with path.open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        start, end = 0 if lines else size, size - 1  # The last byte begins no line.
        while lines and end > 0:
            begin = file.seek(max(0, end - LOG_PIECE_BYTES))
            before, *after = file.read(end - begin).rsplit(b"\n", lines)
            lines, end = lines - len(after), begin
            start = 0 if lines else begin + len(before) + 1
        if start:
            for position in range(start, size, LOG_PIECE_BYTES):
                piece = os.pread(file.fileno(), LOG_PIECE_BYTES, position)
                os.pwrite(file.fileno(), piece, position - start)
            file.truncate(size - start)


def pieces_of(path: Path, start: int = 0) -> Iterator[bytes]:
    """A file's bytes, from `start` on. It is open only while they are taken."""
    with path.open("rb") as file:
        file.seek(start)
        while piece := file.read(LOG_PIECE_BYTES):
            yield piece

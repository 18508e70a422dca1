"""Opens a listed file, wherever it is, and checks that it is still the one that was listed.

Local files and HDFS are opened directly, because fsspec reads ``?``, ``#`` and ``::`` in their names as syntax.
"""

import functools
import io
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from raddle.worker.errors import WorkerError, needed
from raddle.worker.share import Block

CHUNK_BYTES = 2**20

_State = tuple[int, int | None]  # A file's size, and when it last changed.


class Source(io.RawIOBase):
    """A file of `size` bytes, whose reads are never short before its end."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self.size, self._fetch, self._position = size, fetch, 0

    def at(self, offset: int, count: int) -> bytes:
        """The bytes at `offset`."""
        count = min(count, self.size - offset)
        data = self._fetch(offset, count) if count > 0 else b""
        if len(data) < count:
            raise EOFError("it has become shorter")
        return data

    def readinto(self, buffer: Any) -> int:
        """Fill `buffer` from the present position."""
        data = self.at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Move the position."""
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readable(self) -> bool:
        """True."""
        return True

    seekable = readable


def in_hdfs(url: str) -> tuple[Any, str]:
    """The client for an ``hdfs://`` URL, and the path. It finds the site files and tokens that a worker is given."""
    authority, _, path = url.partition("://")[2].partition("/")
    return _hdfs_client(authority, os.getpid()), f"/{path}"


@functools.cache
def _hdfs_client(authority: str, _process: int) -> Any:
    return needed("hdfs_native", "HDFS").Client(f"hdfs://{authority}")


@contextmanager
def opened(url: str, listed: Block) -> Iterator[Source]:
    """The file. It is checked before and after it is read, and any error in between is made to name it."""

    def check(state: _State) -> None:
        size, modified = state
        if listed.file_size not in (None, size):
            change = f"it had {listed.file_size:,} bytes, and has {size:,}"
        elif listed.modified not in (None, modified):
            change = "it has been written to or replaced"
        else:
            return
        raise WorkerError(f"{url} has changed since it was listed: {change}")

    try:
        with ExitStack() as stack:
            fetch, state = _open(url, stack)
            check(before := state())
            try:
                yield Source(fetch, before[0])
            except Exception:
                check(state())  # That would be the cause.
                raise
            check(state())
    except WorkerError:
        raise
    except FileNotFoundError:
        raise WorkerError(f"{url} has gone since it was listed, or this node cannot see it") from None
    except Exception as error:  # Each file system and each codec has errors of its own.
        raise WorkerError(f"cannot read {url}: {error}") from error


def _open(url: str, stack: ExitStack) -> tuple[Callable[[int, int], bytes], Callable[[], _State]]:
    """A function for the bytes at an offset, and one for the file's state now."""
    scheme, _, path = url.partition("://")
    if scheme == "hdfs":
        client, path = in_hdfs(url)
        reader = client.read(path)

        def hdfs_state() -> _State:
            status = client.get_file_info(path)  # It leaves out a block that is being written.
            return max(status.length, len(reader)), status.modification_time

        return reader.read_range, hdfs_state

    def local_state() -> _State:
        status = Path(path).stat()
        return status.st_size, status.st_mtime_ns // 10**6

    if scheme == "file":
        stack.callback(os.close, descriptor := os.open(path, os.O_RDONLY))
        return lambda offset, count: os.pread(descriptor, count, offset), local_state

    file_system, name = needed("fsspec", f"reading {url}").url_to_fs(url)
    file = stack.enter_context(file_system.open(name))

    def fetch(offset: int, count: int) -> bytes:
        file.seek(offset)
        return bytes(file.read(count))

    return fetch, lambda: (file_system.size(name), None)

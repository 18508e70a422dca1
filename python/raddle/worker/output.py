"""An attempt's own place in its job's output folder."""

import atexit
import gc
import io
import os
import sys
import traceback
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from raddle.worker.errors import WorkerError, needed
from raddle.worker.files import CHUNK_BYTES, in_hdfs

OUTPUT_VARIABLE = "RADDLE_OUTPUT"
SUCCESS, TEMPORARY, LOGS = "_SUCCESS", "_temporary", "_logs"

_unclosed: list[BinaryIO] = []


def open_output(name: str) -> BinaryIO:
    """Open a new binary file, which appears in the job's ``output=`` as `name` if this attempt succeeds.

    `name` may have folders, as in ``day=1/counts.csv``. A file that is left open is closed when Python exits,
    after any text, gzip or Parquet writer around it.
    """
    if not (folder := os.environ.get(OUTPUT_VARIABLE)):
        raise WorkerError("this process has no output folder: run it in a job that has output= or --output")
    path = PurePosixPath(name)
    if path.is_absolute() or not path.parts or ".." in path.parts or path.parts[0] in (SUCCESS, TEMPORARY):
        raise WorkerError(
            f"an output file needs a name inside the folder, other than {SUCCESS} and {TEMPORARY}; got {name!r}"
        )
    try:
        file = (_create_in_hdfs if folder.startswith("hdfs://") else _create_here)(folder, path)
    except FileExistsError:
        raise WorkerError(f"this attempt has already written {name}") from None
    except FileNotFoundError:
        raise WorkerError(f"there is no {folder}: the job is over, or this node cannot see it") from None
    if not _unclosed:
        atexit.register(_close_all, os.getpid())
    _unclosed[:] = [*(each for each in _unclosed if not each.closed), file]
    return file


# Neither of these makes the attempt's folder. So an attempt that outlives its job can leave nothing.
def _create_here(folder: str, path: PurePosixPath) -> BinaryIO:
    for parent in reversed(path.parents[:-1]):
        Path(folder, parent).mkdir(exist_ok=True)
    return Path(folder, path).open("xb")


def _create_in_hdfs(folder: str, path: PurePosixPath) -> BinaryIO:
    client, root = in_hdfs(folder)
    permission = client.get_file_info(root).permission  # The driver gave it the site's umask.
    for parent in reversed(path.parents[:-1]):
        client.mkdirs(f"{root}/{parent}", permission, create_parent=False)
    options = needed("hdfs_native", "HDFS").WriteOptions(
        permission=permission & 0o666, overwrite=False, create_parent=False
    )
    return io.BufferedWriter(_HdfsFile(client.create(f"{root}/{path}", options)), CHUNK_BYTES)


class _HdfsFile(io.RawIOBase):
    """Gives hdfs-native's writer the position and the single close that Python's files have."""

    def __init__(self, writer: Any) -> None:
        self._writer, self._written = writer, 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        count: int = self._writer.write(bytes(data))
        self._written += count
        return count

    def tell(self) -> int:
        return self._written

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._writer.close()


def _close_all(process: int) -> None:
    """Python would hide a failure to write the last bytes, and the attempt would succeed without them."""
    try:
        if os.getpid() == process:
            _close_from_outside([file for file in _unclosed if not file.closed], set())
    except Exception:
        traceback.print_exc()
        sys.stderr.flush()
        os._exit(1)


def _close_from_outside(files: list[Any], seen: set[int]) -> None:
    """Close the writers that hold these files first, since they may still have bytes for them."""
    if not files:
        return
    seen.update(map(id, files))
    holders = gc.get_referrers(*files)
    holders += gc.get_referrers(*(each for each in holders if isinstance(each, dict)))  # As attributes.
    writers = {id(each): each for each in holders if id(each) not in seen and _closes_itself(type(each))}
    _close_from_outside(list(writers.values()), seen)
    for file in files:
        file.close()


def _closes_itself(kind: type) -> bool:
    """Whether Python is about to close such an object anyway. gzip's inner stream holds its owner, and is not one."""
    is_writer = all(hasattr(kind, name) for name in ("__del__", "__exit__", "close"))
    return is_writer and kind.__name__ != "_WriteBufferStream"

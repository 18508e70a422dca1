"""Working folders for local workers, laid out as a NodeManager would."""

import shutil
import subprocess
import tempfile
import threading
import zipfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from raddle.backend.packing.layer import Layer
from raddle.backend.scratch import Scratch
from raddle.backend.shipping import ShippedFile
from raddle.base.errors import ApplicationEndedError, InputError
from raddle.local import leftovers


class Workspace:
    """One read-only copy of an application's shipped files, and for each container a folder of links to it.

    With no shipped files, workers share the folder that the driver was in when this was made. What a worker writes
    is never removed.

    Attributes:
        folder: That which the workers share, or else that which holds theirs.
    """

    def __init__(self, files: Sequence[ShippedFile]) -> None:
        try:
            self._files, self._cwd = files, Path.cwd()
        except FileNotFoundError:
            raise InputError("local workers start in the current folder, which has been deleted") from None
        self._scratch = Scratch("work", leftovers.clear)
        self._folder = self._scratch.path
        self.folder = self._folder if files else self._cwd
        self._copies = self._folder / leftovers.COPIES
        self._filling = threading.Lock()
        self._closed = False
        leftovers.begin(self._folder)

    def fill(self) -> None:
        """Copy, download and unpack the shipped files."""
        with self._filling:
            try:
                for shipped in self._files:
                    if self._closed:
                        raise ApplicationEndedError("the application has been closed")
                    _fetch(shipped, self._copies / shipped.name)
                if not self._closed:
                    leftovers.take_inventory(self._folder)
            except (OSError, zipfile.BadZipFile) as error:
                raise InputError(f"cannot ship the application's files: {error}") from None

    def enter(self, container: str) -> Path:
        """A new container's working folder."""
        if not self._files:
            return self._cwd
        (folder := self._folder / container).mkdir()
        for shipped in self._files:
            (folder / shipped.name).symlink_to(self._copies / shipped.name)
        return folder

    def leave(self, container: str) -> None:
        """Remove the folder of a container whose processes have ended, unless they wrote in it."""
        if self._files:
            leftovers.clear_container(self._folder / container)

    def close(self) -> None:
        """Remove all that the workers did not write, and say where the rest is."""
        self._closed = True
        with self._filling:
            self._scratch.remove()


def _fetch(shipped: ShippedFile, target: Path) -> None:
    if target.exists():  # From a try that could not reach HDFS for a later shipped file.
        return
    target.parent.mkdir(exist_ok=True)
    if isinstance(shipped.source, Layer):
        shipped.source.place(target)
        return
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        copy = Path(scratch, "copy")
        with copy.open("wb") as file:
            if isinstance(shipped.source, str):
                import_module("raddle.hdfs.transfer").download(shipped.source, file)
            else:
                shipped.write_to(file)
        if shipped.suffix:
            _unpack(copy, shipped.suffix, target)
        else:
            copy.rename(target)
    for path in (target, *target.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o700 if path.is_dir() else 0o500)


def _unpack(archive: Path, suffix: str, target: Path) -> None:
    target.mkdir()
    if suffix == ".zip":
        shutil.unpack_archive(archive, target, "zip")
        return
    command = ["tar", "--extract", "--no-same-owner", f"--file={archive}", f"--directory={target}"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if done.returncode:
        raise OSError(f"{target.name} could not be unpacked: {done.stderr.strip()[-1000:]}")

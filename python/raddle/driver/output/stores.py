"""The few operations that a commit needs of a file system. This is the contract, and the local one."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol


class Store(Protocol):
    """A file system. Paths are absolute. Each operation may be repeated, and raises OSError or RaddleError."""

    prefix: str
    """What comes before a path when it is shown, or given to a worker."""

    def entries(self, folder: str) -> dict[str, bool] | None:
        """Map each entry's name to whether it is a folder. None for a missing path; a file has one nameless entry."""

    def make_folder(self, path: str, *, parents: bool) -> None:
        """Make a folder, unless it is there."""

    def write(self, path: str, pieces: Iterable[bytes] | None = None) -> None:
        """Write a file, by default an empty one, in place of any other."""

    def rename(self, source: str, target: str) -> None:
        """Move a file in one step, to a name that is free."""

    def remove(self, path: str) -> None:
        """Remove a folder and all in it, if it is there."""

    def remove_if_empty(self, path: str) -> None:
        """Remove a folder, if it is there and holds nothing."""

    def close(self) -> None:
        """Drop any connections."""


class LocalStore:
    """This machine's files. `Store` says what each method does."""

    prefix = ""

    def entries(self, folder: str) -> dict[str, bool] | None:
        """A link counts as a file."""
        try:
            with os.scandir(folder) as found:
                return {entry.name: entry.is_dir(follow_symlinks=False) for entry in found}
        except FileNotFoundError:
            return None
        except NotADirectoryError:
            return {"": False}

    def make_folder(self, path: str, *, parents: bool) -> None:
        """Make the folder, under this process's umask."""
        Path(path).mkdir(parents=parents, exist_ok=True)

    def write(self, path: str, pieces: Iterable[bytes] | None = None) -> None:
        """Write the file, under this process's umask."""
        with Path(path).open("wb") as file:
            file.writelines(pieces or ())

    def rename(self, source: str, target: str) -> None:
        """The system's own call would replace the target."""
        if os.path.lexists(target):
            raise FileExistsError(f"{target} is there already")
        Path(source).rename(target)

    def remove(self, path: str) -> None:
        """Links in it are not followed."""
        if os.path.lexists(path):
            shutil.rmtree(path)

    def remove_if_empty(self, path: str) -> None:
        """Remove the folder if it is empty, in one atomic step."""
        with suppress(OSError):
            Path(path).rmdir()

    def close(self) -> None:
        """There are none."""

"""A part of an environment that changes by itself: its files, and what is left out of them."""

import logging
import os
import posixpath
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from raddle.base.errors import InputError

logger = logging.getLogger(__name__)

_CLUTTER = re.compile(
    r"__pycache__|\.(git|hg|svn|tox|nox|venv|ipynb_checkpoints|(mypy|pytest|ruff)_cache)|\..*\.sw[op]"
)
_CREDENTIALS = re.compile(
    r"\.(env|env\..*|envrc|netrc|pgpass|pypirc|git-credentials|condarc|mambarc|ssh|aws|azure|kube|gnupg)"
    r"|pip\.conf|uv\.toml|id_(rsa|dsa|ecdsa|ed25519)|krb5cc_.*|.*\.keytab"
)


class Entry(NamedTuple):
    """A file, link or folder of this machine, and where it goes in a layer."""

    target: str
    source: str
    status: os.stat_result


@dataclass
class Layer:
    """Files that a node unpacks in one folder. Targets are paths in that folder, and "" is the folder itself.

    Attributes:
        name: That of its link in a worker's folder.
        label: What messages call it.
        is_own: Whether it is code that the user edits, and not what an installer wrote.
        trees: By target, the files and folders of this machine.
        written: By target, files whose content is given here. They win over `trees`.
        omitted: The targets in `trees` that are left out.
        digest: That of its content, if it is known without reading.
    """

    name: str
    label: str
    is_own: bool = False
    trees: dict[str, Path] = field(default_factory=dict)
    written: dict[str, bytes] = field(default_factory=dict)
    omitted: set[str] = field(default_factory=set)
    digest: str | None = None
    _warned: set[str] = field(default_factory=set, repr=False)

    def entries(self) -> list[Entry]:
        """All that `trees` holds now, each folder before its content."""
        found: dict[str, Entry] = {}
        with naming_files():
            for target, source in self.trees.items():
                self._walk(target, os.path.realpath(source), (), found)
        return [found[target] for target in sorted(found) if target]

    def place(self, folder: Path) -> None:
        """Lay it out on this machine. The user's own code is copied, and what is installed is only linked."""
        with naming_files():
            if self.is_own:
                for target, source, status in self.entries():
                    _with_parent(folder / target)
                    if stat.S_ISDIR(status.st_mode):
                        (folder / target).mkdir()
                    else:
                        shutil.copy(source, folder / target, follow_symlinks=False)
            else:
                changed = {
                    str(above) for each in (*self.written, *self.omitted) for above in Path(each).parents
                }
                for target, tree in self.trees.items():
                    self._link(target, tree.resolve(), folder, changed | {""})
            for target, content in self.written.items():
                _with_parent(folder / target).write_bytes(content)
                (folder / target).chmod(0o700)
            folder.mkdir(exist_ok=True)

    def _walk(self, target: str, source: str, above: tuple[int, ...], found: dict[str, Entry]) -> None:
        """`above` has the inodes of the folders that led here, so that a link to one of them is not followed."""
        if self._leaves_out(target, source):
            return
        status = os.lstat(source)
        if stat.S_ISLNK(status.st_mode):
            real = os.path.realpath(source)
            if not os.path.lexists(real) or os.lstat(real).st_ino in above:
                return
            if not self._stays_a_link(target, source):
                source, status = real, os.lstat(real)
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            found[target] = Entry(target, source, status)
        elif stat.S_ISDIR(status.st_mode) and not (self.is_own and is_environment(Path(source))):
            found[target] = Entry(target, source, status)
            inside, above = target and f"{target}/", (*above, status.st_ino)
            for name in os.listdir(source):  # noqa: PTH208 (paths as objects would double the time)
                self._walk(inside + name, f"{source}/{name}", above, found)

    def _link(self, target: str, source: Path, folder: Path, changed: set[str]) -> None:
        if self._leaves_out(target, str(source)):
            return
        place = _with_parent(folder / target)
        if source.is_symlink() and self._stays_a_link(target, str(source)):
            place.symlink_to(source.readlink())
        elif target in changed and source.is_dir():
            for path in source.iterdir():
                self._link(posixpath.join(target, path.name), path, folder, changed)
        elif re.fullmatch(r"bin/python[0-9.t]*", target):  # Python would follow a link back to the original.
            shutil.copy(source, place)
        else:
            place.symlink_to(source)

    def _leaves_out(self, target: str, source: str) -> bool:
        name = target.rpartition("/")[2]
        if target in self.omitted or target in self.written or _CLUTTER.fullmatch(name):
            return True
        if not _CREDENTIALS.fullmatch(name):
            return False
        if self.is_own and source not in self._warned:
            self._warned.add(source)
            logger.warning(
                "%s may hold credentials, so it is not shipped; private_files= can send it", source
            )
        return True

    def _stays_a_link(self, target: str, source: str) -> bool:
        """Whether the link leads to the same thing once the layer has been moved."""
        leads_to = posixpath.normpath(posixpath.join(posixpath.dirname(target), Path(source).readlink()))
        if "" not in self.trees or leads_to.startswith(("/", "../")) or leads_to in self.omitted:
            return False
        return os.path.realpath(self.trees[""] / leads_to) == os.path.realpath(source)


def is_environment(folder: Path) -> bool:
    """Whether the folder is a venv or a conda environment."""
    return (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()


@contextmanager
def naming_files() -> Iterator[None]:
    """Make the error for a file that cannot be read or written one that names it."""
    try:
        yield
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise InputError(f"cannot pack the environment: {where}{error.strerror or error}") from None


def _with_parent(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path

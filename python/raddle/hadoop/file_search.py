"""Which files a glob names, by Hadoop's rules, in any file system."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from raddle.base.errors import InputError
from raddle.hadoop.globs import Step, expand

_HIDING = ("_", ".")


class Entry(NamedTuple):
    """A file or folder in a listing. `status` is whatever its file system says of it."""

    name: str
    is_folder: bool
    status: Any


Lister = Callable[[str, bool], Iterable[Entry]]
"""Gives a folder's entries in order of name, or a file's own nameless entry, or raises FileNotFoundError.

Its second argument says whether the files' statuses will be used.
"""

_Found = Iterator[tuple[str, Any]]


def find_files(glob: str, lister: Lister, file_system: str) -> _Found:
    """The path and status of each file that `glob` names, once. It is an error if nothing matches."""
    search, seen = _Search(lister), set[str]()
    for alternative in expand(glob):
        for path, status in search.files(alternative):
            if path not in seen:
                seen.add(path)
                yield path, status
    if not search.matched:
        raise InputError(f"nothing in {file_system} matches {glob}")


class _Search:
    """Lists each folder once, and asks for statuses only in those whose files can match."""

    def __init__(self, lister: Lister) -> None:
        self._list = lister
        self.matched = False

    def files(self, glob: str) -> _Found:
        steps = [Step.parse(part) for part in posixpath.normpath(glob).split("/") if part]
        return self._follow("/", steps, folders_only=glob.endswith("/"))

    def _follow(self, path: str, steps: Sequence[Step], *, folders_only: bool) -> _Found:
        while steps and steps[0].pattern is None:
            path, steps = posixpath.join(path, steps[0].text), steps[1:]
        with suppress(FileNotFoundError):  # It may also have gone since its parent was listed.
            if not steps:
                yield from self._under(path)
                self.matched = True
                return
            step, rest = steps[0], steps[1:]
            takes_files = not (rest or folders_only)
            for entry in self._list(path, takes_files):
                if not (entry.name and step.pattern and step.pattern.match(entry.name)):
                    continue
                if _is_hidden(entry) and not step.text.startswith(_HIDING):
                    continue
                if entry.is_folder:
                    yield from self._follow(posixpath.join(path, entry.name), rest, folders_only=folders_only)
                elif takes_files:
                    self.matched = True
                    yield posixpath.join(path, entry.name), entry.status

    def _under(self, path: str) -> _Found:
        for entry in self._list(path, True):
            if _is_hidden(entry):
                continue
            child = posixpath.join(path, entry.name) if entry.name else path
            if entry.is_folder:
                with suppress(FileNotFoundError):
                    yield from self._under(child)
            else:
                yield child, entry.status


def _is_hidden(entry: Entry) -> bool:
    is_partition = entry.is_folder and entry.name.startswith("_") and "=" in entry.name
    return entry.name.startswith(_HIDING) and not is_partition

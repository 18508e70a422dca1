"""Which files a glob names, by Hadoop's rules, in any file system."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from raddle.base.errors import InputError
from raddle.hadoop.globs import Step, expand

_HIDING = ("_", ".")
_BATCH = 1000  # So many entries are looked over at a time, for the folders that come next.


class Entry(NamedTuple):
    """A file or folder in a listing. `status` is whatever its file system says of it."""

    name: str
    is_folder: bool
    status: Any


Lister = Callable[[str, bool], Iterable[Entry]]
"""Gives a folder's entries in order of name, or a file's own nameless entry, or raises FileNotFoundError.

Its second argument says whether the files' statuses will be used.
"""

Foresight = Callable[[Sequence[tuple[str, bool]]], object]
"""Is told the arguments of a `Lister`'s next calls. These come in order, and before those of which it heard earlier."""

_Found = Iterator[tuple[str, Any]]


def find_files(glob: str, lister: Lister, file_system: str, foresee: Foresight = lambda _: None) -> _Found:
    """The path and status of each file that `glob` names, once. It is an error if nothing matches."""
    search, seen = _Search(lister, foresee), set[str]()
    for alternative in expand(glob):
        for path, status in search.files(alternative):
            if path not in seen:
                seen.add(path)
                yield path, status
    if not search.matched:
        raise InputError(f"nothing in {file_system} matches {glob}")


class _Visit(NamedTuple):
    """A path to list, and what of the glob is left. With no steps left, all files under it are wanted."""

    path: str
    steps: Sequence[Step]
    takes_files: bool

    @classmethod
    def of(cls, path: str, steps: Sequence[Step], *, folders_only: bool) -> "_Visit":
        """Steps without a wildcard need no listing."""
        while steps and steps[0].pattern is None:
            path, steps = posixpath.join(path, steps[0].text), steps[1:]
        return cls(path, steps, not steps or (len(steps) == 1 and not folders_only))

    def wants(self, entry: Entry) -> bool:
        if not self.steps:
            return not _is_hidden(entry)
        step = self.steps[0]
        if not (entry.name and step.pattern and step.pattern.match(entry.name)):
            return False
        return (entry.is_folder or self.takes_files) and (
            not _is_hidden(entry) or step.text.startswith(_HIDING)
        )


class _Search:
    """Lists each folder once, and asks for statuses only in those whose files can match."""

    def __init__(self, lister: Lister, foresee: Foresight) -> None:
        self._list, self._foresee = lister, foresee
        self.matched = False

    def files(self, glob: str) -> _Found:
        steps = [Step.parse(part) for part in posixpath.normpath(glob).split("/") if part]
        folders_only = glob.endswith("/")
        return self._visit(_Visit.of("/", steps, folders_only=folders_only), folders_only=folders_only)

    def _visit(self, visit: _Visit, *, folders_only: bool) -> _Found:
        prefix = posixpath.join(visit.path, "")
        with suppress(FileNotFoundError):  # It may also have gone since its parent was listed.
            wanted = filter(visit.wants, self._list(visit.path, visit.takes_files))
            while batch := list(islice(wanted, _BATCH)):
                below = {
                    name: _Visit.of(prefix + name, visit.steps[1:], folders_only=folders_only)
                    for name, is_folder, _ in batch
                    if is_folder
                }
                self._foresee([(each.path, each.takes_files) for each in below.values()])
                for name, is_folder, status in batch:
                    if is_folder:
                        yield from self._visit(below[name], folders_only=folders_only)
                    else:
                        self.matched = True
                        yield prefix + name if name else visit.path, status
            self.matched |= not visit.steps


def _is_hidden(entry: Entry) -> bool:
    """A partition's folder, such as ``_day=1``, is not."""
    name = entry.name
    return name.startswith(_HIDING) and not (entry.is_folder and name.startswith("_") and "=" in name)

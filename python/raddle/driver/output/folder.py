"""A job's output folder, by Hadoop's convention. It decides nothing: it is told which attempts succeeded.

    OUT/_temporary/CLAIM/INDEX-ATTEMPT/    one attempt's files, with its standard output under _logs/
    OUT/_temporary/CLAIM/_shared/NAME      several workers wrote a file of this name
    OUT/_temporary/CLAIM/_moving           all is checked, and files have begun to move into OUT
    OUT/_moved-CLAIM                       all have moved; once _temporary has gone, this becomes _SUCCESS

The folder itself records how far a commit has come, so one that was cut short is finished by doing it again.
"""

import logging
import os
import posixpath
import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from raddle.base.arguments import as_path
from raddle.base.errors import InputError, RaddleError
from raddle.driver.definition import Claim
from raddle.driver.output.stores import LocalStore, Store
from raddle.hadoop.locator import configuration_of
from raddle.inputs.local_files import local_path
from raddle.model.workers import Worker
from raddle.worker.output import LOGS, SUCCESS, TEMPORARY

logger = logging.getLogger("raddle")

_SHARED, _MOVING = "_shared", "_moving"

Tokens = Callable[[], Iterable[Any]]
Stdout = Callable[[Worker], Iterable[bytes]]


def stdout_name(index: int) -> str:
    """Where in the folder a worker's standard output is kept. Spark and Hive skip such a name."""
    return f"{LOGS}/stdout-{index:05d}"


class OutputFolder:
    """The folder of a claim. Making one does no network I/O.

    Args:
        clusters: Whose site files an ``hdfs://`` URL is read with, as for ``near=``.
    """

    def __init__(self, claim: Claim, clusters: Sequence[str], tokens: Tokens = tuple) -> None:
        self._store, self._path = _store_of(claim.folder, clusters, tokens)
        self.claim = claim._replace(folder=self._store.prefix + self._path)
        self._work = f"{self._path}/{TEMPORARY}/{claim.token}"
        self._moved = f"_moved-{claim.token}"

    @classmethod
    def named(cls, output: str | os.PathLike[str], clusters: Sequence[str]) -> "OutputFolder":
        """A user's ``output=``, with a new claim that has yet to be taken."""
        return cls(Claim(_absolute(output), secrets.token_hex(6)), clusters)

    def take(self) -> None:
        """Make the claim good. The folder must be missing or empty."""
        try:
            self._take()
        except OSError as error:
            raise InputError(f"cannot make the output folder {self}: {error.strerror}") from None

    def __str__(self) -> str:
        return self.claim.folder

    def place_of(self, index: int, attempt: int) -> str:
        """Make an attempt's folder, and return it as the worker is to name it."""
        path = self._attempt(index, attempt)
        self._store.make_folder(path, parents=False)
        return self._store.prefix + path

    def keep_stdout(self, worker: Worker, stdout: Stdout) -> None:
        """Copy a successful attempt's standard output, if its node had no means to."""
        attempt = self._attempt(worker.index, worker.attempt)
        if self._store.entries(target := f"{attempt}/{stdout_name(worker.index)}") is None:
            self._store.make_folder(f"{attempt}/{LOGS}", parents=False)
            self._store.write(f"{attempt}.stdout", stdout(worker))
            self._store.rename(f"{attempt}.stdout", target)

    def commit(self, succeeded: Sequence[Worker], stdout: Stdout, *, is_whole: bool) -> None:
        """Move in the files of these attempts, and remove all others. If `is_whole`, ``_SUCCESS`` comes last."""
        present = self._store.entries(self._path) or {}
        if SUCCESS in present and TEMPORARY not in present:
            return
        if self._moved not in present:
            if (work := self._store.entries(self._work)) is None and not is_whole:
                return
            if _MOVING not in (work or {}):
                self._check(succeeded, work or {}, stdout)
                self._store.write(f"{self._work}/{_MOVING}")
            self._move(succeeded)
            if is_whole:
                self._store.write(f"{self._path}/{self._moved}")
        self.discard()
        if is_whole:
            self._store.rename(f"{self._path}/{self._moved}", f"{self._path}/{SUCCESS}")

    def discard(self) -> None:
        """Remove the files of all attempts that have not been moved in."""
        self._store.remove(self._work)
        self._store.remove_if_empty(f"{self._path}/{TEMPORARY}")

    def close(self) -> None:
        """Drop any connections."""
        self._store.close()

    def _take(self) -> None:
        present = self._store.entries(self._path) or {}
        if "" in present:
            raise InputError(f"the output {self} is a file, where a folder is needed")
        # A submitted driver may have died just after it took the folder.
        if not present or (list(present) == [TEMPORARY] and self._store.entries(self._work) == {}):
            self._store.make_folder(self._work, parents=True)
            if list(self._store.entries(f"{self._path}/{TEMPORARY}") or ()) == [self.claim.token]:
                return
            self.discard()  # Another job is taking it at this moment.
        if set(present) <= {TEMPORARY}:
            raise InputError(
                f"the output folder {self} is not empty: its {TEMPORARY} is that of a job which is running, or "
                "whose driver has died. Attach to that job, or remove the folder"
            )
        raise InputError(
            f"the output folder {self} is not empty: it has {min(present)}. Remove it, or name another"
        )

    def _attempt(self, index: int, attempt: int) -> str:
        return f"{self._work}/{index}-{attempt}"

    def _check(self, succeeded: Sequence[Worker], work: Iterable[str], stdout: Stdout) -> None:
        """Leave only these attempts' folders, and make sure that all their files can move."""
        wanted = {self._attempt(worker.index, worker.attempt): worker for worker in succeeded}
        present = {f"{self._work}/{name}" for name in work if re.fullmatch(r"\d+-\d+", name)}
        for missing in sorted(wanted.keys() - present):
            raise RaddleError(f"{missing}, which had the files of {wanted[missing].name}, has been removed")
        for other in present - wanted.keys():
            self._store.remove(other)
        written = []
        for folder, worker in wanted.items():
            names = set(self._files(folder))
            if stdout_name(worker.index) not in names:
                self.keep_stdout(worker, stdout)
            written += [(name, worker.index) for name in names]
        shared = {name for name, count in Counter(name for name, _ in written).items() if count > 1}
        targets = Counter(_numbered(name, index) if name in shared else name for name, index in written)
        folders = {str(parent) for target in targets for parent in PurePosixPath(target).parents}
        for clash in sorted(target for target, count in targets.items() if count > 1 or target in folders):
            raise RaddleError(f"two workers have written {clash}; give their files different names")
        for name in shared:
            self._store.make_folder(
                posixpath.dirname(marker := f"{self._work}/{_SHARED}/{name}"), parents=True
            )
            self._store.write(marker)
        if shared:
            name, index = min(each for each in written if each[0] in shared)
            logger.warning(
                "several workers wrote %s, so each has its number: %s", name, _numbered(name, index)
            )

    def _move(self, succeeded: Sequence[Worker]) -> None:
        shared, folders = set(self._files(f"{self._work}/{_SHARED}")), {self._path}
        for worker in succeeded:
            attempt = self._attempt(worker.index, worker.attempt)
            for name in self._files(attempt):
                target = f"{self._path}/{_numbered(name, worker.index) if name in shared else name}"
                if (folder := posixpath.dirname(target)) not in folders:
                    self._store.make_folder(folder, parents=True)
                    folders.add(folder)
                self._store.rename(f"{attempt}/{name}", target)

    def _files(self, folder: str, prefix: str = "") -> Iterator[str]:
        """The names of all files under `folder`, but for the markers of a tool that committed inside it."""
        for name, is_folder in (self._store.entries(folder) or {}).items():
            if prefix or name not in (SUCCESS, TEMPORARY):
                yield from (
                    self._files(f"{folder}/{name}", f"{prefix}{name}/") if is_folder else [prefix + name]
                )


def _numbered(name: str, index: int) -> str:
    """``a/b.csv.gz`` becomes ``a/b-00007.csv.gz``, so that its format can still be told."""
    folder, slash, base = name.rpartition("/")
    stem, dot, suffixes = base[1:].partition(".")
    return f"{folder}{slash}{base[0]}{stem}-{index:05d}{dot}{suffixes}"


def _absolute(output: str | os.PathLike[str]) -> str:
    if isinstance(output, str) and output.lower().startswith("file:/"):
        output = local_path(output)
    if isinstance(output, str) and re.match(r"[A-Za-z][\w+.-]*:/", output):
        if not output.lower().startswith("hdfs://"):
            raise InputError(f"output is a folder of this machine or an hdfs:// URL, got {output!r:.200}")
        return output
    return str(as_path(output, "output").resolve())


def _store_of(folder: str, clusters: Sequence[str], tokens: Tokens) -> tuple[Store, str]:
    if folder.startswith("/"):
        return LocalStore(), folder
    from raddle.driver.output.hdfs_store import HdfsStore  # It loads protobuf, which only HDFS needs.
    from raddle.hdfs.namenode import FileSystem

    file_system, path, configuration = FileSystem.among(
        folder, [*map(configuration_of, clusters or ["yarn"])]
    )
    return HdfsStore(file_system, configuration, tokens), posixpath.normpath("/" + path.lstrip("/"))

"""A submitted driver's journal. It is in HDFS, so it outlives the node, and each attempt shuts out the one before.

The folder bears the number of the attempt that owns it. Renaming it keeps an earlier attempt from making a file there,
and recovering a file's lease keeps that attempt from adding to it.
"""

import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from raddle.base.errors import JournalError, UnreachableError
from raddle.driver.recovery.journal import SHORTEST_REWRITE, Entry, entries_in, line_of
from raddle.hadoop.configuration import Configuration
from raddle.hdfs import transfer
from raddle.hdfs.namenode import FileSystem
from raddle.yarn.client import polls

_TAKE_OVER_SECONDS = 600.0
_FAULTS = OSError, RuntimeError  # As hdfs-native raises them.


class HdfsJournal:
    """Making one takes the journal over. `raddle.driver.recovery.journal.Journal` says what each method does.

    Args:
        parent: The URL of the application's staging folder.
        configuration: The cluster's.
        attempt: Ours.
        superseded: Called with the reason, once it is plain that the journal is no longer ours.
    """

    def __init__(
        self, parent: str, configuration: Configuration, attempt: int, superseded: Callable[[str], NoReturn]
    ) -> None:
        file_system, self._parent = FileSystem.of(parent, configuration)
        self._client = transfer.own_client(file_system, configuration)
        self._attempt, self._superseded = attempt, superseded
        self._folder = f"{self._parent}/journal-{attempt}"
        self._file: transfer.FileWriter | None = None
        self._room = 0
        self._logs: list[int] = []  # The numbers of those that may exist, in order.
        fault = "a log's lease has not been recovered"
        try:
            for _ in polls(time.monotonic() + _TAKE_OVER_SECONDS, "the journal"):
                try:
                    if self._take_over():
                        return
                except _FAULTS as error:
                    fault = _reason(error)
        except UnreachableError:
            raise JournalError(f"cannot take over the journal in {parent}: {fault}") from None

    def read(self) -> list[Entry]:
        """The entries of the newest log that has any. None if no attempt has saved anything."""
        for number in reversed(self._logs):
            try:
                with self._client.read(self._path(number)) as file:
                    log = file.read() if len(file) else b""
            except _FAULTS as error:
                raise JournalError(f"cannot read the journal {self._folder}: {_reason(error)}") from None
            if b"\n" in log:
                return entries_in(log, self.damaged)
        return []

    @property
    def needs_rewrite(self) -> bool:
        """Whether the next entry must be whole."""
        return self._room <= 0

    def write(self, entry: Entry) -> None:
        """Return once the entry is on the DataNodes' disks. A whole one begins a new log."""
        line, room, self._room = line_of(entry), self._room, 0
        try:
            if room <= 0 or self._file is None:
                self._close_file()
                self._logs.append(max(self._logs, default=0) + 1)
                self._file = self._client.create(self._path(self._logs[-1]), transfer.private_file())
            self._file.write(line)
            self._file.hsync()
            while len(self._logs) > 1:
                self._client.delete(self._path(self._logs[0]))
                del self._logs[0]
        except _FAULTS as error:
            self._check_still_ours()
            raise JournalError(_reason(error)) from None
        self._room = room - len(line) if room > 0 else max(len(line), SHORTEST_REWRITE)

    def rename(self, application_id: str) -> None:
        """The application keeps its id."""

    def damaged(self, why: str) -> JournalError:
        """The error for a journal that cannot be used."""
        return JournalError(f"the journal {self._folder} is damaged: {why}")

    def remove(self) -> None:
        """Refuse: with no journal, the next attempt would run every worker again."""
        raise PermissionError

    def close(self, *, remove: bool) -> None:
        """Close the journal. Whatever `remove` says, it stays until the staging folder goes with the driver's exit."""
        self._close_file()

    def _take_over(self) -> bool:
        """Try to take the journal. Returns whether it is now ours, and no other attempt can write to it."""
        latest = max(self._numbers(self._parent, "journal"), default=None)
        if latest is None:
            self._client.mkdirs(self._folder, 0o700)
        elif latest > self._attempt:
            self._superseded(f"attempt {latest} has the journal")
        elif latest < self._attempt:
            self._client.rename(f"{self._parent}/journal-{latest}", self._folder)
        self._logs = self._numbers(self._folder, "log")
        closed = [self._client.recover_lease(self._path(number)) for number in self._logs]
        return all(closed)

    def _check_still_ours(self) -> None:
        with suppress(*_FAULTS):
            if (latest := max(self._numbers(self._parent, "journal"), default=-math.inf)) > self._attempt:
                self._superseded(f"attempt {latest} has the journal")

    def _numbers(self, folder: str, kind: str) -> list[int]:
        found = (re.search(f"/{kind}-([0-9]+)$", each.path) for each in self._client.list_status(folder))
        return sorted(int(match[1]) for match in found if match)

    def _path(self, number: int) -> str:
        return f"{self._folder}/log-{number}"

    def _close_file(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with suppress(*_FAULTS):
                file.close()


def _reason(error: Exception) -> str:
    return str(error).partition("\n\tat ")[0]

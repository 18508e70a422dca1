"""Writes an application's events to a file as they happen."""

import contextlib
import logging
import os
from collections.abc import Sequence
from datetime import datetime
from functools import partial

from raddle.base.arguments import as_path
from raddle.base.errors import InputError
from raddle.base.mailbox import Mailbox
from raddle.driver.event_log import line_of
from raddle.events import Event

logger = logging.getLogger("raddle")


class Recorder:
    """Writes events to a file from its own thread, so a slow disk delays no heartbeat and a kill loses few.

    Attributes:
        mailbox: Does the writing. Join it after `close`.
    """

    def __init__(self, path: str | os.PathLike[str], began: datetime | None, *, append: bool) -> None:
        self.mailbox = Mailbox(threaded=began is not None)
        self._path, self._began = as_path(path, "a file for the events"), began
        self._unwritten = bytearray()  # Kept while the disk is full.
        self._has_warned = False
        try:
            if append and self._ends_in_mid_line():
                self._unwritten += b"\n"
            self._file = self._path.open("ab" if append else "wb", buffering=0)
        except OSError as error:
            raise InputError(f"cannot write the events to {self._path}: {error.strerror}") from None

    def add(self, events: Sequence[Event]) -> None:
        """Have them written. Call it with the runner's lock held."""
        self.mailbox.post(partial(self._write, events))

    def close(self) -> None:
        """Have the file closed, once all is written. Call it with the runner's lock held."""
        self.mailbox.post(self._finish)
        self.mailbox.close()

    def _ends_in_mid_line(self) -> bool:
        if not self._path.is_file() or not self._path.stat().st_size:
            return False
        with self._path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read() != b"\n"

    def _write(self, events: Sequence[Event]) -> None:
        self._unwritten += "".join(line_of(event, self._began) for event in events).encode()
        try:
            while self._unwritten:
                del self._unwritten[: self._file.write(self._unwritten)]
        except OSError as error:
            if not self._has_warned:
                logger.warning("cannot write the events to %s for now: %s", self._path, error.strerror)
            self._has_warned = True

    def _finish(self) -> None:
        self._write([])
        if lost := self._unwritten.count(b"\n"):
            logger.error("%s lacks the last %d events", self._path, lost)
        with contextlib.suppress(OSError):
            self._file.close()

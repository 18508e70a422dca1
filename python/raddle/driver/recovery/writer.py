"""Keeps the journal ahead of what the cluster has been told."""

import contextlib
import errno
import logging
import threading
from collections.abc import Callable

from raddle.base.errors import JournalError
from raddle.driver.recovery.journal import Journal, Store
from raddle.driver.recovery.saved import Saved

logger = logging.getLogger("raddle")


class JournalWriter:
    """Saves an application's state. Threads that need the same state saved share one write.

    A stale journal would run finished workers again. So one that cannot be written is removed, and if that fails
    too, the cluster must wait for it.

    Args:
        capture: Gives what has changed since it was last called, with the definitions from the one numbered; or
            for None, everything. It gives None while there is nothing that could be attached to.
        journal: One that has been taken over. Otherwise the first save makes one.

    Attributes:
        why_stuck: Set while the journal can be neither written nor removed.
        begun: How many saves have begun.
    """

    def __init__(self, capture: Callable[[int | None], Saved | None], journal: Store | None) -> None:
        self.why_stuck: str | None = None
        self.begun = 0
        self._capture = capture
        self._lock = threading.Lock()  # Taken before the runner's, never after.
        self._journal = journal
        self._definitions = 0  # How many the journal has.
        self._remembered: object = None
        self._stopped: str | None = None

    def save(self, begun: int | None = None) -> bool:
        """Save all that has been decided, or all that had been when `begun` had the value given.

        If this returns false, try again before acting on it. Until then nothing may be launched, and no manager
        may be told that its news has arrived.
        """
        with self._lock:
            if not self._stopped and (self.why_stuck or begun in (None, self.begun)):
                self.begun += 1
                is_whole = self._journal is None or self._journal.needs_rewrite
                if saved := self._capture(None if is_whole else self._definitions):
                    self._write(saved, is_whole=is_whole)
            return self.why_stuck is None

    def check_usable(self) -> None:
        """Raise unless another driver could take over."""
        if why := self._stopped or self.why_stuck:
            raise JournalError(
                f"the application cannot be detached: no driver could take it over, because {why}"
            )

    def close(self, *, remove: bool) -> None:
        """Save no more, and delete the journal or leave it to another driver."""
        with self._lock:
            self._stopped = self._stopped or "it has been closed"
            if journal := self._journal:
                self._journal = None
                journal.close(remove=remove)

    def _write(self, saved: Saved, *, is_whole: bool) -> None:
        entry = saved.opening() | saved.changes() if is_whole else saved.changes()
        if is_whole or saved.remembered != self._remembered:
            entry["remembered"] = self._remembered = saved.remembered
        self._definitions = len(saved.definitions) + (0 if is_whole else self._definitions)
        application_id = next(iter(saved.remembered.values()))["application_id"]
        try:
            self._journal = self._journal or Journal.create(application_id)
            if entry:
                self._journal.write(entry)
            self._journal.rename(application_id)
        except (OSError, JournalError) as error:
            why = f"the journal cannot be written ({error})"
            if self._remove_after(error):
                self._stopped, self.why_stuck = f"{why}; set RADDLE_STATE_DIR", None
                logger.warning("%s runs on, but cannot be attached to: %s", application_id, self._stopped)
            elif self.why_stuck is None:
                self.why_stuck = why
                logger.warning("%s keeps its workers, but starts no more while %s", application_id, why)
        else:
            if self.why_stuck:
                logger.warning("%s carries on: the journal can be written again", application_id)
            self.why_stuck = None

    def _remove_after(self, error: Exception) -> bool:
        """Returns whether there is no journal now."""
        if self._journal and getattr(error, "errno", None) != errno.EROFS:
            with contextlib.suppress(OSError):
                self._journal.remove()
                self._journal = None
        return self._journal is None

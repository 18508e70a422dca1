"""Riding out a ResourceManager's restart or failover, for callers that have no heartbeat to do it."""

import logging
import math
import time
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

from raddle._core.cluster import describe_duration
from raddle.base.errors import UnreachableError
from raddle.yarn.settings import RM, Settings

logger = logging.getLogger(__name__)

_TYPED_SECONDS = 20  # An address that was typed in and does not answer is most likely wrong.
_QUESTION_SECONDS = 120
_WATCH_SECONDS = 900  # Hadoop's own default.
_PAUSE_SECONDS = 1.0

Result = TypeVar("Result")


class Patience:
    """How long a manager may be away: what the site's ``connect.max-wait.ms`` says, if it does.

    Args:
        settings: The cluster's.
        watching: Whether the caller waits for an application's end, and not just for one answer.

    Attributes:
        was_tried: Whether the manager has been away.
    """

    def __init__(self, settings: Settings, *, watching: bool = False) -> None:
        self.was_tried = False
        self._settings, self._watching = settings, watching
        self._has_answered = False
        self._give_up_at: float | None = None

    def call(self, ask: Callable[[], Result]) -> Result:
        """What `ask` returns, once the manager answers it. It must be safe to repeat."""
        while True:
            try:
                answer = ask()
            except UnreachableError as error:
                self.bear(error)
                time.sleep(_PAUSE_SECONDS)
            else:
                self.answered()
                return answer

    def bear(self, error: UnreachableError) -> None:
        """Take a failed call, and raise its error if the manager has now been away for too long."""
        if self._give_up_at is None:
            seconds = self._seconds()
            self._give_up_at, self.was_tried = time.monotonic() + seconds, True
            if seconds:
                limit = "" if seconds == math.inf else f" for {describe_duration(timedelta(seconds=seconds))}"
                logger.warning("%s; trying again%s, in case it is restarting", error, limit)
        if time.monotonic() >= self._give_up_at:
            raise error

    def answered(self) -> None:
        """Take a call that got through."""
        if self._give_up_at is not None:
            logger.warning("the ResourceManager answers again")
        self._has_answered, self._give_up_at = True, None

    def _seconds(self) -> float:
        usual = _WATCH_SECONDS if self._watching else _QUESTION_SECONDS
        if not (
            self._has_answered or self._settings.is_from_files or len(self._settings.client_addresses) > 1
        ):
            usual = _TYPED_SECONDS
        ms = self._settings.configuration.get_int(f"{RM}connect.max-wait.ms", usual * 1000)
        return math.inf if ms < 0 else min(ms, 2**40) / 1000

"""Displays in a notebook that are redrawn as their group changes."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from IPython.display import DisplayHandle, display

from raddle.base.threads import start_thread
from raddle.display.card import Card
from raddle.display.group_card import ending_of, group_card
from raddle.display.notebook import REDRAW_SECONDS, REPEAT_SECONDS, expiry, is_in_notebook
from raddle.driver.groups import Group

logger = logging.getLogger("raddle")

_SHARE_OF_A_CORE = 0.02  # A large group is redrawn less often, so as to take no more.


def show(group: Any, draw: Callable[[], Card] | None = None) -> None:
    """Display a group, or a card that `draw` makes around it.

    A terminal cannot redraw, and a simulation stands still, so both get a snapshot.
    """
    runner = group._runner
    if runner.is_virtual or not is_in_notebook():
        display((draw() if draw else group_card(group)).bundle(), raw=True)
        return
    with runner.lock:
        live = runner.displays.setdefault((group, draw), _Display(group, draw or partial(group_card, group)))
    live.show()


class _Display:
    """All outputs that show one card. They have one id, so that one thread redraws them all."""

    def __init__(self, group: Group, draw: Callable[[], Card]) -> None:
        self._group, self._draw, self._handle = group, draw, DisplayHandle()
        self._lock = threading.Lock()  # Guards what follows, and keeps an older card from replacing a newer.
        self._card: Card | None = None
        self._sent_at = 0.0
        self._pause = REDRAW_SECONDS
        self._is_followed = False
        self._caught_up_with: object = None

    def show(self) -> None:
        """Add an output to the running cell."""
        with self._lock:
            self._send(card := self._draw(), self._handle.display)
            if card.as_of and not self._is_followed:
                self._is_followed = True
                start_thread("raddle-display", self._follow)

    def catch_up(self) -> None:
        """Redraw before the caller's cell ends.

        That the thread has sent the same card is not enough: nbconvert drops what comes between two cells.
        """
        group = self._group
        state = group.status(), ending_of(group), group._runner.has_left
        if state != self._caught_up_with:
            self._redraw(at_once=True)
            self._caught_up_with = state

    def _follow(self) -> None:
        goes_on = True
        while goes_on:
            time.sleep(self._pause)
            goes_on = self._redraw(at_once=False)

    def _redraw(self, *, at_once: bool) -> bool:
        """Returns whether the card can still change. A fault in a display must not fail a wait or a close."""
        with self._lock:
            try:
                began, card = time.thread_time(), self._draw()
                self._pause = max(REDRAW_SECONDS, (time.thread_time() - began) / _SHARE_OF_A_CORE)
                is_due = time.monotonic() >= self._sent_at + REPEAT_SECONDS
                if at_once or is_due or card.as_of is None or card != self._card:
                    self._send(card, self._handle.update)
            except Exception:
                logger.exception("the display of %s could not be redrawn", self._group.name)
                return False
            return card.as_of is not None

    def _send(self, card: Card, how: Callable[..., None]) -> None:
        self._card, self._sent_at = card, time.monotonic()
        how(replace(card, expires_after=expiry(self._pause)).bundle(), raw=True)

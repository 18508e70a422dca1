"""Ends the applications that are still open when their process does."""

import contextlib
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Protocol

from raddle.base.errors import RaddleError
from raddle.base.threads import start_thread

logger = logging.getLogger("raddle")

_SIGNALS = signal.SIGTERM, signal.SIGHUP


class Terminated(SystemExit):
    """Unwinds the main thread after a signal that would have ended the process at once."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self._name = signal.Signals(number).name

    def __str__(self) -> str:
        return self._name


class Endable(Protocol):
    """The part of an application that this module needs."""

    def close(self, error: BaseException | None = None) -> None:
        """End it."""

    def detach(self) -> str:
        """Leave it running."""


_open: dict[Endable, None] = {}
_ending: list[threading.Thread] = []


def watch(application: Endable) -> None:
    """End `application` with the process. Signals that the program handles itself are left to it."""
    _open[application] = None
    _swap_handlers(signal.SIG_DFL, _on_signal)


def forget(application: Endable) -> None:
    """Stop watching an application that has ended."""
    _open.pop(application, None)
    if not _open:
        _swap_handlers(_on_signal, signal.SIG_DFL)


def _swap_handlers(old: object, new: Callable[[int, FrameType | None], None] | signal.Handlers) -> None:
    if threading.current_thread() is threading.main_thread():
        for number in _SIGNALS:
            if signal.getsignal(number) == old:
                signal.signal(number, new)


def _on_signal(number: int, frame: FrameType | None) -> None:
    """Close on a thread, since the main one may hold any lock; then die of the signal after all."""
    signal.signal(number, signal.SIG_DFL)

    def close_and_die() -> None:
        try:
            _end_all(Terminated(number))
        finally:
            os.kill(os.getpid(), number)

    _ending.append(start_thread("raddle-exit", close_and_die))
    # An exception on the way into or out of a `with` leaves its lock held, and the closing would wait for ever.
    if frame is None or frame.f_code.co_name not in ("__enter__", "__exit__"):
        raise Terminated(number)


def _end_all(error: BaseException | None) -> None:
    for application in list(_open):
        if _kernel_is_restarting():
            with contextlib.suppress(RaddleError):
                application.detach()
        try:
            application.close(error)
        except RaddleError as failure:
            logger.error("%s", failure)


def _kernel_is_restarting() -> bool:
    """Whether this is a notebook's kernel, and another is about to take its place."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    farewell = getattr(getattr(shell, "kernel", None), "_shutdown_message", None)
    return bool(farewell and farewell["content"].get("restart"))


def at_exit() -> None:
    """End what is still open. The package has this called when Python exits."""
    for thread in _ending:
        thread.join()
    # At a prompt, the last exception is one that the user has moved on from.
    _end_all(None if hasattr(sys, "ps1") else getattr(sys, "last_value", None))


def _disown() -> None:
    """A forked child's exit must not end its parent's applications."""
    _open.clear()
    _ending.clear()
    _swap_handlers(_on_signal, signal.SIG_DFL)


os.register_at_fork(after_in_child=_disown)

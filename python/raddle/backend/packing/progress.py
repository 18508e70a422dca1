"""The bar that shows an environment being read, packed and uploaded."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from raddle.base.shown import progress_bar

logger = logging.getLogger(__name__)

_SHOWN_AFTER_SECONDS = 0.5

_steps: set[object] = set()
_drawing = threading.Lock()  # A federation's members pack at once, and there is room for one bar.


def is_under_way() -> bool:
    """Whether this process is at work on an environment. That time is no wait for a cluster."""
    return bool(_steps)


@contextmanager
def under_way() -> Iterator[None]:
    """Count the block as work on an environment."""
    _steps.add(step := object())
    try:
        yield
    finally:
        _steps.remove(step)


@contextmanager
def progress(doing: str, total: int, check: Callable[[], None]) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes the bytes just done, and calls `check`.

    A step that lasts gets a bar on a terminal's standard error or in a notebook, and a line in the log.
    """
    show_at, done = time.monotonic() + _SHOWN_AFTER_SECONDS, 0
    show: Callable[[int], None] | None = None

    def advance(count: int) -> None:
        nonlocal done, show
        check()
        done += count
        if show is None and time.monotonic() >= show_at:
            show = shown.enter_context(_bar(doing, total))
        if show is not None:
            show(done)

    with under_way(), ExitStack() as shown:
        yield advance


@contextmanager
def _bar(doing: str, total: int) -> Iterator[Callable[[int], None]]:
    logger.info("%s: %.0f MiB", doing, total / 2**20)
    if not _drawing.acquire(blocking=False):
        yield lambda _: None
        return
    try:
        with progress_bar(doing, total, in_bytes=True) as update:
            yield update
    finally:
        _drawing.release()

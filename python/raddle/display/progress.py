"""A progress bar, on a terminal's standard error or in a notebook. It is gone when the work ends."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime, timedelta
from typing import Any

from raddle._core.cluster import describe_duration
from raddle.base.units import describe_bytes
from raddle.display.card import BLUE, GREY, Card, Share
from raddle.display.notebook import REDRAW_SECONDS, expiry, is_in_notebook

Update = Callable[[int], None]


def bar(doing: str, total: int, in_bytes: bool) -> AbstractContextManager[Update]:
    """Gives a function that takes how much of `total` is done."""
    return (_in_notebook if is_in_notebook() else _on_terminal)(doing, total, in_bytes)


@contextmanager
def _in_notebook(doing: str, total: int, in_bytes: bool) -> Iterator[Update]:
    from IPython.display import DisplayHandle

    handle: Any = DisplayHandle()
    began, drawn_at = time.monotonic(), -math.inf
    amount = describe_bytes if in_bytes else "{:,}".format
    at_first: int | None = None

    def update(done: int) -> None:
        nonlocal drawn_at, at_first
        if (now := time.monotonic()) < drawn_at + REDRAW_SECONDS:
            return
        send, at_first = (handle.display, done) if at_first is None else (handle.update, at_first)
        title = f"{doing}: {amount(done)} of {amount(total)}"
        if at_first < done < total:
            left = math.ceil((now - began) * (total - done) / (done - at_first))
            title += f", about {describe_duration(timedelta(seconds=left))} left"
        shares = [Share("", done, BLUE), Share("", max(0, total - done), GREY)]
        card = Card(title, shares=shares, as_of=datetime.now().astimezone(), expires_after=expiry())
        drawn_at = now
        send(card.bundle(), raw=True)

    try:
        yield update
    finally:
        if at_first is not None:
            handle.update({"text/plain": ""}, raw=True)


@contextmanager
def _on_terminal(doing: str, total: int, in_bytes: bool) -> Iterator[Update]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True) if in_bytes else progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not console.is_interactive,
    ) as shown:
        task = shown.add_task("".join(filter(str.isprintable, doing)), total=total)
        yield lambda done: shown.update(task, completed=done)

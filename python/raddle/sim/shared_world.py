"""One simulated world, and the drivers that take turns in it."""

import threading
from collections.abc import Callable
from datetime import timedelta

from raddle._core import sim as core
from raddle.base.errors import InputError


class SharedWorld:
    """Moves time on for all drivers at once, whichever of them waits.

    Attributes:
        core: Use it only with `lock` held, since its steps release the GIL.
        lock: Also every driver's.
        listeners: By driver, what takes its news after each step.
        waiters: The condition and the deadline of each task that awaits something.
        is_in_model: Whether a step is asking a model what a worker does.
    """

    def __init__(self, world: core.World, seed: int) -> None:
        self.core, self.seed = world, seed
        self.lock = threading.RLock()
        self.listeners: dict[int, Callable[[], None]] = {}
        self.waiters: list[tuple[Callable[[], bool], timedelta]] = []
        self.is_in_model = False

    def check_between_steps(self) -> None:
        """Refuse what would move time while it is being moved."""
        if self.is_in_model:
            raise InputError("a model runs inside a step: it cannot wait or close, and its faults need at=")

    def step(self, until: timedelta) -> bool:
        """Do the next thing that is due by `until`. If there is none, move the clock there and return false."""
        self.check_between_steps()
        stepped = self.core.step(until)
        for listen in list(self.listeners.values()):
            listen()
        return stepped

    def advance(self, by: timedelta) -> None:
        """Let so much time pass."""
        with self.lock:
            end = self.core.now() + by
            while self.step(end):
                pass

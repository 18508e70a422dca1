"""How events reach the driver's code without holding up heartbeats."""

import weakref
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any, Generic, Self, TypeVar, cast

from raddle._core.cluster import describe_duration
from raddle.base.mailbox import Mailbox
from raddle.driver.errors import WaitTimeoutError
from raddle.driver.recorder import Recorder
from raddle.driver.runner import Runner
from raddle.events import Event

HISTORY_LENGTH = 10_000

E = TypeVar("E", bound=Event)


class Subscribers:
    """An application's callbacks and iterators. The runner's lock guards it."""

    def __init__(self, *, threaded: bool) -> None:
        self.history: deque[Event] = deque(maxlen=HISTORY_LENGTH)
        self.closed = False
        self.forgotten = 0  # The events that `history` no longer has.
        self._recorders: list[Recorder] = []
        self._threaded = threaded
        self._callbacks: dict[Mailbox, tuple[Callable[[Event], object], tuple[type[Event], ...]]] = {}
        self._streams: weakref.WeakSet[EventStream[Any]] = weakref.WeakSet()
        self._unposted: deque[Event] = deque()

    def add(self, callback: Callable[[Event], object], kinds: tuple[type[Event], ...]) -> Mailbox:
        """Subscribe a callback. Returns what `remove` takes."""
        mailbox = Mailbox(threaded=self._threaded)
        self._callbacks[mailbox] = callback, kinds
        return mailbox

    def record(self, recorder: Recorder) -> None:
        """Give a recorder the history, and all later events."""
        recorder.add(list(self.history))
        if self.closed:
            recorder.close()
        else:
            self._recorders.append(recorder)

    def close_recorders(self) -> list[Mailbox]:
        """End the recorders' threads, once they have written every event. Returns them."""
        recorders, self._recorders = self._recorders, []
        for recorder in recorders:
            recorder.close()
        return [recorder.mailbox for recorder in recorders]

    def remove(self, mailbox: Mailbox) -> None:
        """Unsubscribe a callback. It still gets the events that have already happened."""
        if self._callbacks.pop(mailbox, None):
            mailbox.close()

    def publish(self, events: list[Event]) -> None:
        """Hand out events. Those that a callback causes under virtual time come after all of these."""
        self.forgotten += max(0, len(self.history) + len(events) - HISTORY_LENGTH)
        self.history += events
        for recorder in self._recorders:
            recorder.add(events)
        for stream in self._streams:
            stream._queue += (event for event in events if isinstance(event, stream._kinds))
        self._unposted += events
        while self._unposted:
            event = self._unposted.popleft()
            for mailbox, (callback, kinds) in list(self._callbacks.items()):
                if isinstance(event, kinds):
                    mailbox.post(partial(callback, event))

    def close(self) -> list[Mailbox]:
        """End the iterators and the callbacks' threads, once they have had every event. Returns the latter."""
        self.closed = True
        mailboxes = list(self._callbacks)
        for mailbox in mailboxes:
            self.remove(mailbox)
        return mailboxes


class EventStream(Generic[E]):
    """Iterates over an application's events, with ``for`` or ``async for``, until the application ends."""

    def __init__(
        self,
        runner: Runner,
        subscribers: Subscribers,
        kinds: tuple[type[Event], ...],
        timeout: timedelta | None,
    ) -> None:
        self._runner, self._subscribers, self._kinds, self._timeout = runner, subscribers, kinds, timeout
        with runner.lock:
            self._queue = deque(event for event in subscribers.history if isinstance(event, kinds))
            subscribers._streams.add(self)

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> E:
        return self._take(self._runner.wait(self._can_take, self._timeout), StopIteration)

    async def __anext__(self) -> E:
        return self._take(await self._runner.wait_async(self._can_take, self._timeout), StopAsyncIteration)

    def _can_take(self) -> bool:
        return bool(self._queue) or self._subscribers.closed or self._runner.error is not None

    def _take(self, in_time: bool, end: type[Exception]) -> E:
        if not in_time:
            names = " or ".join(kind.__name__ for kind in self._kinds)
            raise WaitTimeoutError(
                f"no {names} came within {describe_duration(self._timeout or timedelta())}"
            )
        if not self._queue:
            raise end
        return cast(E, self._queue.popleft())

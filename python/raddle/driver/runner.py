"""What stands between an application and its cluster, real or simulated."""

import copy
import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, ClassVar

from raddle._core import allocator as core
from raddle._core import cluster as core_cluster
from raddle._core.cluster import describe_duration
from raddle.backend.launch import LaunchSpec
from raddle.backend.manager import FinalStatus, Stream, Submission
from raddle.base.errors import ApplicationEndedError
from raddle.base.mailbox import Mailbox
from raddle.base.shown import LiveDisplay
from raddle.driver.definition import GroupDefinition
from raddle.model.blocks import Blocks
from raddle.model.policy import Policy
from raddle.model.resources import Resources

logger = logging.getLogger("raddle")

CoreHint = core_cluster.Blocks | core.HostCounts | None

_EXPLAIN_GRACE_AFTER = timedelta(seconds=5)


@dataclass(frozen=True)
class Context:
    """What a runner is given by its application. A value for ``on=`` makes one in ``_runner(context)``.

    Attributes:
        policy: For the allocator.
        submission: For the managers.
        launch_spec: The process for a launch action.
        deliver: Takes the allocator's events. It is called with the lock held, and does not block.
    """

    policy: Policy
    submission: Submission
    launch_spec: Callable[[core.Action], LaunchSpec]
    deliver: Callable[[list[core.Event]], None]


class Runner(ABC):
    """Owns an allocator, tells it the time, and carries out what it decides.

    Attributes:
        allocator: Use it only with `lock` held, and change it only inside `step`.
        sites: The sites' names, by number.
        addresses: The ``on=`` of each site that is a real cluster.
        definitions: The groups' definitions, by number.
        error: Why the application is over, once it is closed or every site has ended it.
        has_left: Whether this driver has closed or detached, so that it will learn nothing more.
        has_detached: Whether it has left the workers running.
        displays: Those in a notebook that follow its groups. `lock` guards it.
        log_lines: Those that `log` has yet to write. Close it when the application is over.
    """

    is_virtual: ClassVar[bool] = False
    """Whether time moves only inside waits. Callbacks then run inside `flush`, and not on threads."""

    def __init__(self, context: Context, sites: list[core.SiteSpec], seed: int) -> None:
        self.context = context
        self.sites = tuple(site.name for site in sites)
        self.addresses: list[str] = []
        self.lock = threading.RLock()  # Ctrl-C inside a Condition's `with` would leave it held.
        self.definitions: list[GroupDefinition] = []
        self.error: Exception | None = None
        self.has_left = self.has_detached = False
        self.displays: dict[object, LiveDisplay] = {}
        self.log_lines = Mailbox(threaded=not self.is_virtual)
        self._log = core.LogBuffer()
        self._log.take(logger.getEffectiveLevel())
        self.allocator = core.Allocator(context.policy._to_core(), sites, self._log, seed)

    @contextmanager
    def step(self) -> Iterator[timedelta]:
        """Hold the lock and give the time, for calls that change the allocator; then act on what follows."""
        with self.lock:
            try:
                yield self.now()
            finally:
                self.flush()

    def add_group(self, definition: GroupDefinition, count: int, near: CoreHint) -> int:
        """Inside a `step`. Returns the group's number."""
        number = self.allocator.add_group(self.now(), definition.to_core(), count, near)
        self.definitions.append(definition)
        return number

    def close(self, status: FinalStatus, diagnostics: str) -> None:
        """Give the workers their grace, and then `finish`. An interrupt cuts the grace short."""

        def have_stopped() -> bool:
            return not self.allocator.is_in_grace()

        try:
            with self.step() as now:
                self.allocator.close(now, True)
            if not self.wait(have_stopped, None if self.is_virtual else _EXPLAIN_GRACE_AFTER):
                policies = (each.policy or self.context.policy for each in self.definitions)
                limit = describe_duration(max(policy._to_core().grace for policy in policies))
                logger.warning("workers have up to %s to stop; Ctrl-C kills them now", limit)
                self.wait(have_stopped, None)
        finally:
            with self.step() as now:
                self.allocator.close(now, False)
            try:
                self.finish(status, diagnostics)
            finally:
                self.has_left = True
                self.redraw()

    def redraw(self) -> None:
        """Bring the displays up to date, before a call returns to a notebook's cell. Call it without the lock."""
        with self.lock:
            displays = list(self.displays.values())
        for display in displays:
            display.catch_up()

    def _take_finish(self, unconfirmed: Container[str]) -> None:
        """Tell the allocator that the application is over, and which sites have not confirmed that."""
        with self.step() as now:
            for site, name in enumerate(self.sites):
                self.allocator.finished(now, site, name not in unconfirmed)

    def check_open(self) -> None:
        """Raise `error`, if there is one."""
        if isinstance(self.error, ApplicationEndedError):
            raise copy.copy(self.error)
        if self.error is not None:
            raise ApplicationEndedError(str(self.error)) from self.error

    def flush(self) -> None:
        """Pass on the allocator's log and events. A subclass adds the actions, and wakes waiters."""
        for level, message in self._log.take(logger.getEffectiveLevel()):
            self.log(level, message)
        if self.error is None and (why := self.allocator.why_ended()) is not None:
            self.error = ApplicationEndedError(why)
        if events := self.allocator.take_events():
            self.publish(events)

    def log(self, level: int, message: object) -> None:
        """Log while `lock` is held. A handler may be slow, or be formatting a group, which needs the lock."""
        if logger.isEnabledFor(level):
            self.log_lines.post(partial(logger.log, level, "%s", message))

    def publish(self, events: list[core.Event]) -> None:
        """Hand events to the application."""
        self.context.deliver(events)

    def set_tracking_url(self, url: str) -> None:  # noqa: B027 (by default there is no page)
        """As `Manager.set_tracking_url`, at every site."""

    def expect_hosts(self, hosts: Sequence[str]) -> None:  # noqa: B027 (simulated hosts have no other names)
        """Have these names tied to nodes by the next listing, as those of replicas are. It does not block."""

    def limits_reached(self) -> list[str]:
        """Notes on what holds workers back that the allocator cannot see."""
        return []

    def is_real(self, site: int) -> bool:
        """Whether a site is a YARN cluster, and not this machine or a simulation."""
        return False

    def hdfs_tokens(self) -> list[Any]:
        """The newest delegation tokens that workers get, at every site."""
        return []

    def save(self) -> bool:
        """Save all that has been decided, if there is a journal. Returns false if that fails."""
        return True

    def warn_of_unused_arguments(self) -> None:
        """Name what only YARN has a use for. It is not refused, so that one program runs on every backend."""
        names = ["queue", "tags", "tracking_url", "file_systems", "viewers", "application_type"]
        names += ["files", "environment"] if self.is_virtual else []
        if not self.addresses and (
            unused := [name for name in names if getattr(self.context.submission, name)]
        ):
            kind = "simulated" if self.is_virtual else "local"
            logger.warning("a %s application has no use for %s", kind, ", ".join(unused))

    def driver_address(self) -> str:
        """As `Manager.driver_address`. By default, all workers are on this machine."""
        return "127.0.0.1"

    @abstractmethod
    def start(self) -> None:
        """Begin to register. It does not block."""

    @abstractmethod
    def now(self) -> timedelta:
        """The application's clock."""

    @abstractmethod
    def prepare(self, size: Resources, near: Blocks | None) -> None:
        """Hear of a group's demand before the allocator does. Only the hosts of `near` matter."""

    @abstractmethod
    def wait(self, done: Callable[[], bool], timeout: timedelta | None) -> bool:
        """Block until `done()`, which is called with the lock held and may raise. False on a time-out."""

    @abstractmethod
    async def wait_async(self, done: Callable[[], bool], timeout: timedelta | None) -> bool:
        """As `wait`, without blocking the event loop."""

    @abstractmethod
    def application_ids(self) -> dict[str, str]:
        """The id that each site has given, if it has. The first is the application's own."""

    @abstractmethod
    def ui_settings(self) -> Mapping[str, str]:
        """As `Manager.ui_settings`, for the site whose id is the application's."""

    @abstractmethod
    def stream_log(
        self, site: str, container: str, stream: Stream, tail: int | None, start: int
    ) -> Iterator[bytes]:
        """As `Manager.stream_log`."""

    @abstractmethod
    def finish(self, status: FinalStatus, diagnostics: str) -> None:
        """End the application and its containers everywhere. May be repeated."""

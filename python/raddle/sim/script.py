"""A method for each kind of fault."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import datetime
from typing import Any, TypedDict, Unpack

from raddle.base.units import Duration
from raddle.driver.event_log import EventLog
from raddle.model.constraints import Constraint
from raddle.model.workers import Worker
from raddle.sim.history import History

Hosts = str | Iterable[str] | None
Workers = str | Worker | Iterable[str | Worker] | None


class When(TypedDict, total=False):
    """When a fault comes: `at` a time on the simulation's clock or now, and again `every` so often `until`.

    With `mean_interval` in place of `every`, it comes at random times after `at`, that far apart on average.
    """

    at: Duration
    every: Duration
    mean_interval: Duration
    until: Duration
    site: str


class Victims(When, total=False):
    """Also which of the nodes or workers: those `where` a constraint holds, and a `count` or `share` of them."""

    where: Constraint | str
    count: int
    share: float


class Replaying(TypedDict, total=False):
    """How a history is laid over the simulation. docs/replay.md has each setting."""

    at: Duration
    start: Duration | datetime
    day_first: bool
    draw_hosts: bool
    site: str
    where: Constraint | str
    workers: Workers
    notice: Duration
    delay: Duration
    lasting: Duration
    replaced: bool


class FaultScript(ABC):
    """Faults to script. One that names no victims hits all. Where `lasting` may be None, that is for good."""

    def drain(
        self,
        hosts: Hosts = None,
        *,
        notice: Duration | None = None,
        lasting: Duration | None = None,
        replaced: bool = False,
        **which: Unpack[Victims],
    ) -> None:
        """Decommission nodes gracefully, with `notice` as YARN's time-out. As there, an unused node goes at once.

        They are back `lasting` after they went; if `replaced`, as new hosts.
        """
        self._fault("drain", hosts=hosts, notice=notice, lasting=lasting, replaced=replaced, **which)

    def spot(
        self,
        hosts: Hosts = None,
        *,
        notice: Duration = "2m",
        lasting: Duration | None = None,
        replaced: bool = False,
        **which: Unpack[Victims],
    ) -> None:
        """Reclaim nodes. The driver hears of it `notice` ahead, as from a watcher that calls `Application.notice`."""
        self._fault("spot", hosts=hosts, notice=notice, lasting=lasting, replaced=replaced, **which)

    def kill_node(
        self,
        hosts: Hosts = None,
        *,
        delay: Duration = "0s",
        lasting: Duration | None = None,
        replaced: bool = False,
        **which: Unpack[Victims],
    ) -> None:
        """Nodes die without a word, and their manager finds out after `delay`."""
        self._fault("kill_node", hosts=hosts, delay=delay, lasting=lasting, replaced=replaced, **which)

    def recommission(self, hosts: Hosts = None, *, announced: bool = True, **which: Unpack[Victims]) -> None:
        """Put nodes back in service. Unless it is `announced`, only a listing shows that."""
        self._fault("recommission", hosts=hosts, announced=announced, **which)

    def bad_node(
        self,
        hosts: Hosts = None,
        *,
        status: int = 1,
        lasting: Duration | None = None,
        **which: Unpack[Victims],
    ) -> None:
        """Every process started on the nodes soon exits with `status`. YARN's -1000 is a failed launch."""
        self._fault("bad_node", hosts=hosts, status=status, lasting=lasting, **which)

    def load(
        self,
        hosts: Hosts = None,
        *,
        load: float = 1,
        lasting: Duration | None = None,
        **which: Unpack[Victims],
    ) -> None:
        """Other applications take the share `load` of each node, or as much of it as is free."""
        self._fault("load", hosts=hosts, load=load, lasting=lasting, **which)

    def preempt(
        self,
        workers: Workers = None,
        *,
        hosts: Hosts = None,
        notice: Duration = "15s",
        **which: Unpack[Victims],
    ) -> None:
        """Warn running workers, or whole groups by name, and take their containers after `notice`."""
        self._fault("preempt", workers=workers, hosts=hosts, notice=notice, **which)

    def crash(
        self, workers: Workers = None, *, hosts: Hosts = None, status: int = 1, **which: Unpack[Victims]
    ) -> None:
        """Running workers end with `status`: an exit code, or one of YARN's, such as -104 for over memory."""
        self._fault("crash", workers=workers, hosts=hosts, status=status, **which)

    def restart_manager(self, *, lasting: Duration = "10s", **when: Unpack[When]) -> None:
        """The resource manager is down, and comes back knowing only what its nodes tell it."""
        self._fault("restart_manager", lasting=lasting, **when)

    def silence(self, *, lasting: Duration | None = None, **when: Unpack[When]) -> None:
        """The resource manager goes on scheduling, but cannot be reached."""
        self._fault("silence", lasting=lasting, **when)

    def messages(
        self,
        *,
        late: float = 0,
        lost: float = 0,
        duplicated: float = 0,
        delay: Duration = "5s",
        lasting: Duration | None = None,
        **when: Unpack[When],
    ) -> None:
        """Each message is `late` by up to `delay`, `lost` or `duplicated`, with those chances."""
        self._fault(
            "messages", late=late, lost=lost, duplicated=duplicated, delay=delay, lasting=lasting, **when
        )

    def kill_application(self, **when: Unpack[When]) -> None:
        """Someone kills the application from outside."""
        self._fault("kill_application", **when)

    def replay(self, history: History | EventLog | str | os.PathLike[str], **how: Unpack[Replaying]) -> None:
        """What happened to a real cluster happens again: a CSV file with timestamps, or a run's saved events."""
        self._fault("replay", history=history, **how)

    @abstractmethod
    def _fault(self, kind: str, /, **settings: Any) -> None: ...

# cpp/raddle/allocator/allocator.hpp says what the calls mean, and in what order they are owed.

from datetime import timedelta
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from raddle._core import _Enum, _Record
from raddle._core.cluster import Blocks, Cluster, Node
from raddle._core.health import DrainPhase, DrainSettings, HealthSettings, NoticeKind
from raddle._core.placement import Explanation, Reach
from raddle._core.protocol import Ask, Call, ConstrainedAsk, Exit, Registration, Reply

class Strategy(_Enum): ...

class Policy:
    strategy: Strategy
    locality_wait: timedelta
    heartbeat: timedelta
    idle_heartbeat: timedelta
    listing_interval: timedelta
    give_up_after: timedelta | None
    grace: timedelta
    health: HealthSettings
    exclude: list[str]
    max_failures: int | None
    max_attempts: int
    stable_after: timedelta
    backoff: timedelta
    max_backoff: timedelta
    start_limit: timedelta
    loss_reason_wait: timedelta
    gather_for: timedelta
    drain: DrainSettings
    drain_on_notice: bool
    def validate(self) -> None: ...

class HostCounts:
    def __init__(self, tasks_on: dict[str, int], tasks: int, tasks_per_worker: int, /) -> None: ...

class GroupKind:
    job: ClassVar[GroupKind]
    service: ClassVar[GroupKind]

class GroupSpec(_Record):
    def validate(self) -> None: ...

class SiteSpec(_Record):
    name: str

class Quota(_Record):
    holder: str
    site: str
    label: str
    limit: dict[str, int]
    used: dict[str, int]
    soft: bool

class LogBuffer:
    def take(self, level: int, /) -> list[tuple[int, str]]: ...

class Attempt:
    group: int
    worker: str
    index: int
    number: int
    site: int
    container: str
    host: str
    granted: dict[str, int]
    rank: int | None
    port: int | None

class Rendezvous:
    hosts: list[str]
    port: int
    local_rank: int
    local_size: int

class ActionKind(_Enum):
    launch: ClassVar[ActionKind]
    signal: ClassVar[ActionKind]
    stop: ClassVar[ActionKind]
    kill: ClassVar[ActionKind]

class ErrandKind(_Enum): ...

class Errand:
    kind: ErrandKind
    call: Call
    containers: list[str]

class Ending:
    failed: ClassVar[Ending]
    over: ClassVar[Ending]
    killed: ClassVar[Ending]

class Action:
    kind: ActionKind
    attempt: Attempt
    blocks: list[int]
    rendezvous: Rendezvous | None

class Cause(_Enum): ...

class Outcome:
    cause: Cause
    status: int | None
    diagnostics: str
    handed_over: bool
    def application_fault(self) -> bool: ...
    def describe(self) -> str: ...

class DrainReason(_Enum): ...
class EventKind(_Enum): ...

class Event:
    kind: EventKind
    time: timedelta
    attempt: Attempt
    outcome: Outcome
    drain_reason: DrainReason
    phase: DrainPhase
    deadline: timedelta
    message: str

class WorkerState(_Enum): ...

class WorkerStatus:
    state: WorkerState
    attempt: Attempt
    leaving: bool

class Obstacle(_Enum): ...

class GroupStatus:
    target: int
    pending: int
    backing_off: int
    starting: int
    ready: int
    draining: int
    disconnected: int
    stopping: int
    succeeded: int
    asked: int
    failures: int
    failure_limit: int
    obstacle: Obstacle
    failed: bool
    given_up: int
    cancelled: bool

class Locality:
    blocks: int
    reach: Reach
    unmatched: int
    bytes: int | None

class SavedWorker(_Record): ...

class SavedGroup(_Record):
    group: int
    target: int
    failure: str | None
    cancelled: bool
    workers: list[SavedWorker]
    worker_of: NDArray[np.int32]

class SavedSite(_Record):
    asks: list[Ask]
    constrained_asks: list[ConstrainedAsk]

class Records:
    def __init__(self, groups: list[SavedGroup], sites: list[SavedSite], /) -> None: ...
    groups: list[SavedGroup]
    sites: list[SavedSite]

class Allocator:
    def __init__(self, policy: Policy, sites: list[SiteSpec], log: LogBuffer, seed: int, /) -> None: ...
    def add_group(
        self, now: timedelta, spec: GroupSpec, count: int, near: Blocks | HostCounts | None, /
    ) -> int: ...
    def scale(self, now: timedelta, group: int, target: int, /) -> None: ...
    def scale_near(
        self, now: timedelta, group: int, target: int, near: Blocks | HostCounts | None, /
    ) -> None: ...
    def stop_workers(self, now: timedelta, group: int, workers: list[int], replace: bool, /) -> None: ...
    def drain_workers(
        self, now: timedelta, group: int, workers: list[int], replace: bool, within: timedelta, /
    ) -> None: ...
    def check_in(self, now: timedelta, group: int, worker: int, /) -> bool: ...
    def disconnected(self, now: timedelta, group: int, worker: int, /) -> None: ...
    def notice(
        self, now: timedelta, host: str, deadline: timedelta, kind: NoticeKind, site: int | None, /
    ) -> bool: ...
    def set_scheduler_excluded(self, now: timedelta, hosts: list[str], /) -> None: ...
    def acknowledge(self, now: timedelta, group: int, worker: int, /) -> None: ...
    def cancel(self, now: timedelta, group: int, /) -> None: ...
    def set_quotas(self, now: timedelta, site: int, quotas: list[Quota], /) -> None: ...
    def needs_quotas(self) -> bool: ...
    def close(self, now: timedelta, gracefully: bool, /) -> None: ...
    def resumed(self, now: timedelta, away: timedelta, /) -> None: ...
    def finished(self, now: timedelta, site: int, confirmed: bool, /) -> None: ...
    def may_launch(self, now: timedelta, site: int, container: str, /) -> bool: ...
    def is_in_grace(self) -> bool: ...
    def registered(self, now: timedelta, site: int, registration: Registration, /) -> None: ...
    def listed(self, now: timedelta, site: int, nodes: list[Node], /) -> None: ...
    def relist(self) -> None: ...
    def replied(self, now: timedelta, site: int, reply: Reply, /) -> None: ...
    def refused(self, now: timedelta, site: int, message: str, /) -> None: ...
    def unreachable(self, now: timedelta, site: int, message: str, /) -> None: ...
    def site_ended(self, now: timedelta, site: int, ending: Ending, message: str, /) -> None: ...
    def unregistered(self, now: timedelta, site: int, /) -> None: ...
    def withheld(self, now: timedelta, site: int, /) -> None: ...
    def launched(self, now: timedelta, site: int, container: str, /) -> None: ...
    def launch_failed(
        self, now: timedelta, site: int, container: str, message: str, stale: bool, /
    ) -> None: ...
    def node_answered(self, now: timedelta, site: int, container: str, exit: Exit | None, /) -> None: ...
    def node_silent(self, now: timedelta, site: int, container: str, /) -> None: ...
    def advance(self, now: timedelta, /) -> None: ...
    def next_deadline(self) -> timedelta: ...
    def next_errand(self, site: int, /) -> timedelta: ...
    def hurry(self, site: int, /) -> None: ...
    def has_ended(self, site: int, /) -> bool: ...
    def take_errand(self, now: timedelta, site: int, /) -> Errand: ...
    def take_actions(self) -> list[Action]: ...
    def take_events(self) -> list[Event]: ...
    def status(self, group: int, /) -> GroupStatus: ...
    def workers(self, group: int, /) -> list[WorkerStatus]: ...
    def worker(self, group: int, index: int, /) -> WorkerStatus | None: ...
    def locality(self, group: int, /) -> Locality: ...
    def explain(self, group: int, now: timedelta = ..., /) -> Explanation: ...
    def cluster(self) -> Cluster: ...
    def excluded(self) -> list[str]: ...
    def is_connected(self) -> bool: ...
    def why_ended(self) -> str | None: ...
    def take_changes(self, all: bool, /) -> Records: ...
    def restore(self, now: timedelta, log: list[Records], resubmit: bool, /) -> None: ...

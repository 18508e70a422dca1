"""What happens to an application. Events are plain data, and their times are on its clock, `Application.now`."""

from collections.abc import Callable
from dataclasses import InitVar, dataclass
from datetime import timedelta
from typing import Literal

from raddle._core.cluster import describe_duration
from raddle.base.errors import InputError
from raddle.model.health import DrainPhase
from raddle.model.workers import Outcome, Worker

DrainReason = Literal["node_vanishing", "node_draining", "preemption", "requested"]

_DRAIN_REASONS = {
    "node_vanishing": "its node is about to vanish",
    "node_draining": "its node is being decommissioned",
    "preemption": "it may be preempted",
    "requested": "the driver asked",
}


@dataclass(frozen=True)
class Event:
    """The base of all events. ``str()`` of one is a line for a log."""

    time: timedelta


@dataclass(frozen=True)
class WorkerEvent(Event):
    """The base of the events of one worker."""

    worker: Worker

    def _subject(self) -> str:
        return f"{self.worker.name} on {self.worker.host}"


@dataclass(frozen=True)
class WorkerStarted(WorkerEvent):
    """A worker's process has been launched."""

    def __str__(self) -> str:
        return f"{self._subject()} started"


@dataclass(frozen=True)
class WorkerReady(WorkerEvent):
    """A worker can be given work: it has started and, if its group checks in, has checked in."""

    def __str__(self) -> str:
        return f"{self._subject()} is ready"


@dataclass(frozen=True)
class WorkerDraining(WorkerEvent):
    """A worker should take no new work, and move what it holds. The event comes again if the deadline moves nearer.

    Attributes:
        reason: Why.
        deadline: When its container will be stopped, if that is known. Its node goes a little later.
    """

    reason: DrainReason
    deadline: timedelta | None
    on_acknowledge: InitVar[Callable[[], None] | None] = None

    def __post_init__(self, on_acknowledge: Callable[[], None] | None) -> None:
        vars(self)["_release"] = on_acknowledge

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_release": None}

    def acknowledge(self) -> None:
        """Say that nothing more is needed of the worker, to release its container early."""
        if (release := vars(self)["_release"]) is None:
            raise InputError(
                "a copy of an event has no application: acknowledge the original, or stop the worker"
            )
        release()

    def __str__(self) -> str:
        left = "" if self.deadline is None else f", with {describe_duration(self.deadline - self.time)} left"
        return f"{self._subject()} is draining because {_DRAIN_REASONS[self.reason]}{left}"


@dataclass(frozen=True)
class WorkerResumed(WorkerEvent):
    """A worker's drain has been called off."""

    def __str__(self) -> str:
        return f"{self._subject()} is no longer draining"


@dataclass(frozen=True)
class WorkerEnded(WorkerEvent):
    """A worker's attempt is over."""

    outcome: Outcome

    def __str__(self) -> str:
        return f"{self._subject()} {self.outcome}"


@dataclass(frozen=True)
class GroupSucceeded(Event):
    """Every worker of a job has succeeded."""

    group: str

    def __str__(self) -> str:
        return f"{self.group} succeeded"


@dataclass(frozen=True)
class GroupFailed(Event):
    """The group has ended for good, and its workers are being stopped."""

    group: str
    message: str

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class GroupCancelled(GroupFailed):
    """The driver has cancelled a group that was not over."""


@dataclass(frozen=True)
class GroupBlocked(Event):
    """A group's missing workers cannot come until the cluster or its exclusions change."""

    group: str
    message: str

    def __str__(self) -> str:
        return f"{self.group} is blocked: {self.message}"


@dataclass(frozen=True)
class NodeExcluded(Event):
    """No more workers go to the node."""

    host: str
    site: str
    why: str

    def __str__(self) -> str:
        return f"{self.host} is excluded {self.why}"


@dataclass(frozen=True)
class NodeReadmitted(Event):
    """The node's exclusion has ended."""

    host: str
    site: str

    def __str__(self) -> str:
        return f"{self.host} is no longer excluded"


@dataclass(frozen=True)
class NodeDrainStep(Event):
    """A leaving node has entered a phase. ``"in_service"`` ends its timeline: it is back, or forgotten."""

    host: str
    site: str
    phase: DrainPhase
    deadline: timedelta | None

    def __str__(self) -> str:
        return f"the drain of {self.host} is " + (
            "over" if self.phase == "in_service" else f"at '{self.phase}'"
        )


@dataclass(frozen=True)
class ManagerLost(Event):
    """A resource manager does not answer, or has ended the application."""

    site: str
    message: str

    def __str__(self) -> str:
        return f"lost the resource manager{self.site and ' of '}{self.site}: {self.message}"


@dataclass(frozen=True)
class ManagerRegained(Event):
    """A resource manager that was lost answers again."""

    site: str

    def __str__(self) -> str:
        return f"regained the resource manager{self.site and ' of '}{self.site}"

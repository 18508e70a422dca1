"""What the driver is told about workers and groups. These are snapshots, and never change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Literal, Self, cast

from raddle._core import allocator as core
from raddle._core.placement import Reach
from raddle.base.arguments import name_list, whole_number
from raddle.base.errors import InputError
from raddle.base.read_only import read_only
from raddle.base.units import counted, describe_bytes
from raddle.model.resources import Resources

WorkerState = Literal[
    "pending",
    "backing_off",
    "starting",
    "ready",
    "draining",
    "disconnected",
    "stopping",
    "succeeded",
    "failed",
    "ended",
]
Cause = Literal[
    "succeeded",
    "exited",
    "launch_failed",
    "start_timeout",
    "over_memory",
    "time_limit",
    "port_taken",
    "peer_ended",
    "preempted",
    "decommissioned",
    "node_lost",
    "killed_by_us",
    "killed_by_manager",
    "unknown",
]


@dataclass(frozen=True)
class Worker:
    """One worker, at one moment.

    Attributes:
        name: ``<group>-<index>``. It has it before it has a container.
        group: Its group's name.
        index: A job's are 0 to count - 1. A service never uses one twice.
        attempt: 0 for its first run.
        state: Only a ready worker should be given work.
        host: Its node, if it has a container.
        site: Its sub-cluster, in a federation.
        container: The resource manager's id for its container, if it has one.
        granted: That container's size, which the manager may have rounded.
        rank: Its ``RANK`` in this attempt, in a gang.
        port: The one that it is to listen on: its ``RADDLE_PORT``, or for a gang's rank 0 ``MASTER_PORT``.
    """

    name: str
    group: str
    index: int
    attempt: int
    state: WorkerState
    host: str | None
    site: str
    container: str | None
    granted: Resources | None
    rank: int | None = None
    port: int | None = None

    @classmethod
    def _from_core(cls, attempt: core.Attempt, state: str, sites: Sequence[str]) -> Self:
        placed = bool(attempt.container)
        return cls(
            name=attempt.worker,
            group=attempt.worker.rpartition("-")[0],
            index=attempt.index,
            attempt=attempt.number,
            state=cast(WorkerState, state),
            host=attempt.host or None,
            site=sites[attempt.site] if placed else "",
            container=attempt.container or None,
            granted=Resources.from_amounts(attempt.granted) if placed else None,
            rank=attempt.rank,
            port=attempt.port,
        )


@dataclass(frozen=True)
class Outcome:
    """Why a worker's attempt ended. ``str()`` says it in words.

    Attributes:
        cause: The kind of end.
        application_fault: Whether such an end counts as a failure.
        exit_status: The process's exit code, or YARN's negative status. None if the end was not seen.
        diagnostics: What the cluster had to say.
        handed_over: Whether it was draining and left in time, on its signal or let go by the driver. That is no loss.
    """

    cause: Cause
    application_fault: bool
    exit_status: int | None
    diagnostics: str
    _text: str = field(repr=False, compare=False)
    handed_over: bool = False

    @classmethod
    def _from_core(cls, outcome: core.Outcome) -> Self:
        cause = cast(Cause, outcome.cause.name)
        return cls(
            cause,
            outcome.application_fault(),
            outcome.status,
            outcome.diagnostics,
            outcome.describe(),
            outcome.handed_over,
        )

    def __str__(self) -> str:
        return self._text


@dataclass(frozen=True)
class Status:
    """A group's workers by state, and its failures.

    Attributes:
        target: How many workers it should have.
        asked: Containers that the cluster has been asked for and still owes.
        failures: Those in the window that no node has been charged with.
        failure_limit: The group fails at this many.
        failed: Whether it has.
        given_up: The workers that have used up their attempts, in a job that keeps going.
        cancelled: Whether the group has been cancelled.
    """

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
    failed: bool
    given_up: int = 0
    cancelled: bool = False

    @classmethod
    def _from_core(cls, status: core.GroupStatus) -> Self:
        return cls(*(getattr(status, each.name) for each in fields(cls)))

    @property
    def containers(self) -> int:
        """The workers that have a container."""
        return self.starting + self.ready + self.draining + self.disconnected + self.stopping

    def __str__(self) -> str:
        states = (
            "succeeded",
            "given_up",
            "ready",
            "starting",
            "pending",
            "backing_off",
            "draining",
            "disconnected",
            "stopping",
        )
        counts = [f"{count} {state.replace('_', ' ')}" for state in states if (count := getattr(self, state))]
        end = "failed: " * self.failed + "cancelled: " * self.cancelled
        return f"{end}{', '.join(counts) or 'no workers'} of {self.target}"


@dataclass(frozen=True)
class Locality:
    """How near a group's placed workers are to their blocks.

    Attributes:
        blocks: All of the group's.
        node_local: Those on their worker's node.
        rack_local: Those on its rack, but not its node.
        unmatched: Those with no replica on any node of the cluster.
        bytes: The length of all the blocks. This and the next two are None unless every length is known.
        node_local_bytes: Those on their worker's node. Of an erasure-coded block, that is one part.
        rack_local_bytes: Those on its rack, but not its node.
    """

    blocks: int
    node_local: int
    rack_local: int
    unmatched: int
    bytes: int | None = field(default=None, compare=False)
    node_local_bytes: int | None = field(default=None, compare=False)
    rack_local_bytes: int | None = field(default=None, compare=False)

    @classmethod
    def _of(cls, blocks: int, reach: Reach, unmatched: int, total: int | None) -> "Locality":
        in_bytes = () if total is None else (total, reach.node_local_bytes, reach.rack_local_bytes)
        return cls(blocks, reach.node_local, reach.rack_local, unmatched, *in_bytes)

    def _figures(self) -> dict[str, int | None]:
        """The figures, by the names that they have in JSON."""
        near = (self.node_local_bytes or 0) + (self.rack_local_bytes or 0)
        return {
            "blocks": self.blocks,
            "node_local": self.node_local,
            "rack_local": self.rack_local,
            "remote": self.blocks - self.node_local - self.rack_local,
            "unmatched_blocks": self.unmatched,
            "bytes": self.bytes,
            "node_local_bytes": self.node_local_bytes,
            "rack_local_bytes": self.rack_local_bytes,
            "remote_bytes": None if self.bytes is None else self.bytes - near,
        }

    def __str__(self) -> str:
        text = f"{self.node_local:,} of {counted(self.blocks, 'block')} node-local, {self.rack_local:,} rack-local"
        if self.bytes is not None:
            text += (
                f"; {describe_bytes(self.node_local_bytes or 0)} of {describe_bytes(self.bytes)} node-local"
            )
        return f"{text}; {self.unmatched:,} matched no node" if self.unmatched else text


@read_only
class HostCounts:
    """Tasks by preferred host, for ``near=`` where the hosts of each task are not known.

    Args:
        tasks_on: For each host, how many tasks prefer it.
        tasks: How many tasks prefer any host. By default, each is taken to prefer only one.
        tasks_per_worker: How many a worker runs at once. By default, its cores.
    """

    def __init__(
        self, tasks_on: Mapping[str, int], *, tasks: int | None = None, tasks_per_worker: int | None = None
    ) -> None:
        if not isinstance(tasks_on, Mapping):
            raise InputError(f'tasks_on must be counts by host, such as {{"n1": 4}}; got {tasks_on!r:.80}')
        name_list(tasks_on, "near")
        self.tasks_on = {
            host: whole_number(count, f"the tasks on {host}") for host, count in tasks_on.items()
        }
        self.tasks = sum(self.tasks_on.values()) if tasks is None else whole_number(tasks, "tasks")
        self.tasks_per_worker = (
            None if tasks_per_worker is None else whole_number(tasks_per_worker, "tasks_per_worker", least=1)
        )

    def _to_core(self, size: Resources) -> core.HostCounts:
        per_worker = self.tasks_per_worker or min(max(size.cores, 1), 2**31 - 1)
        return core.HostCounts(self.tasks_on, self.tasks, per_worker)

    def __repr__(self) -> str:
        return f"<HostCounts: {counted(self.tasks, 'task')} on {counted(len(self.tasks_on), 'host')}>"

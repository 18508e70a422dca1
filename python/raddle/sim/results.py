"""What comes out of a simulation."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

from raddle._core import sim as core
from raddle.base.shown import Tabular
from raddle.sim.trace import Table

_COUNTS = "launches", "failures", "losses", "drains", "handovers", "exclusions"


class Work(NamedTuple):
    """Where the time of the workers that save has gone, in seconds summed over them.

    Attributes:
        kept: Work that is saved, or still may be.
        lost: Work that was not saved when its worker, or another of its gang, ended.
        saving: Writing saves.
        restarting: The rest of their processes' lives: starting up, and waiting for peers or to be stopped.
    """

    kept: float
    lost: float
    saving: float
    restarting: float


@dataclass(frozen=True)
class Result(Tabular):
    """One run of a scenario. Times are in seconds, and what does not apply to the scenario is None.

    Attributes:
        seed: The seed that reproduces it.
        elapsed: The virtual time at its end.
        job_time: When its jobs and tasks were done, if they were.
        failure: Why a group failed, if one did.
        waiting: Why workers were still missing at the end, if any were.
        time_to_target: When every group first had all its workers.
        availability: Services' ready workers as a share of their targets, over time.
        node_local: The share of tasks that ran on a node with their block.
        rack_local: The share that ran on its rack only.
        lost_work: Time spent on tasks and job workers that had to be run again. Of a job that saves, only the
            work since its last save.
        kept_work: The work that jobs which save have kept. It and the next two are summed over their workers.
        saving_time: Their time spent on saves.
        restarting_time: Their time spent starting up, and waiting for peers or to be stopped.
        goodput: `kept_work` as a share of what those workers could have done, had they worked all the time.
        container_hours: The time for which processes ran.
        launches: Processes started.
        failures: Workers that ended by the application's fault.
        losses: Workers lost to preemption, to their node's going, or for no known reason.
        drains: Times that a worker was told to drain.
        handovers: Draining workers that left in time. They are not among the losses.
        exclusions: Times that a node was excluded.
        digest: A hash of the trace, kept or not. Two runs that agree on it went the same way.
        trace: What happened, a row for each event, if it was kept.
    """

    seed: int
    elapsed: float
    job_time: float | None
    failure: str | None
    waiting: str | None
    time_to_target: float | None
    availability: float | None
    node_local: float | None
    rack_local: float | None
    lost_work: float
    kept_work: float | None
    saving_time: float | None
    restarting_time: float | None
    goodput: float | None
    container_hours: float
    launches: int
    failures: int
    losses: int
    drains: int
    handovers: int
    exclusions: int
    digest: str
    trace: Table | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """All but the trace, ready for JSON."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "trace"}

    def __str__(self) -> str:
        return self._card().text()

    @classmethod
    def _from_core(cls, result: core.Result, seed: int, trace: Table | None = None) -> Self:
        on_node, on_rack, _ = runs = result.task_runs
        tally, elapsed = result.tally, result.elapsed.total_seconds()
        work, saves = result.work, result.goodput is not None
        return cls(
            seed=seed,
            elapsed=elapsed,
            job_time=elapsed if result.finished else None,
            failure=result.failure,
            waiting=result.waiting or None,
            time_to_target=None if result.time_to_target is None else result.time_to_target.total_seconds(),
            availability=result.availability,
            node_local=on_node / sum(runs) if any(runs) else None,
            rack_local=on_rack / sum(runs) if any(runs) else None,
            lost_work=result.lost_seconds + work.lost,
            kept_work=work.kept if saves else None,
            saving_time=work.saving if saves else None,
            restarting_time=work.restarting if saves else None,
            goodput=result.goodput,
            container_hours=tally.container_seconds / 3600,
            **{name: getattr(tally, name) for name in _COUNTS},
            digest=f"{result.digest:016x}",
            trace=trace,
        )

"""Turns the allocator's flat events into typed ones."""

from collections.abc import Sequence
from functools import partial
from typing import cast

from raddle import events
from raddle._core import allocator as core
from raddle._core.health import NEVER
from raddle.driver.errors import GroupFailedError
from raddle.driver.groups import Group
from raddle.model.health import DrainPhase
from raddle.model.workers import Outcome, Worker


def translate(event: core.Event, groups: Sequence[Group], sites: Sequence[str]) -> events.Event:
    """The typed event. Its group is told first, so that it knows by the time that anyone hears of it."""
    attempt, time = event.attempt, event.time
    deadline = None if event.deadline == NEVER else event.deadline
    site = sites[attempt.site]

    def worker(state: str) -> Worker:
        return Worker._from_core(attempt, state, sites)

    match event.kind.name:
        case "worker_started":
            groups[attempt.group]._record_start(started := worker("starting"))
            return events.WorkerStarted(time, started)
        case "worker_ready":
            return events.WorkerReady(time, worker("ready"))
        case "worker_draining":
            acknowledge = partial(groups[attempt.group]._acknowledge, worker("draining"))
            reason = cast(events.DrainReason, event.drain_reason.name)
            return events.WorkerDraining(time, worker("draining"), reason, deadline, acknowledge)
        case "worker_resumed":
            return events.WorkerResumed(time, worker("ready"))
        case "worker_ended":
            outcome = Outcome._from_core(event.outcome)
            end = events.WorkerEnded(
                time, worker("succeeded" if outcome.cause == "succeeded" else "ended"), outcome
            )
            groups[attempt.group]._record_end(end)
            return end
        case "group_succeeded":
            return events.GroupSucceeded(time, groups[attempt.group].name)
        case "group_failed":
            last = (worker("ended"), Outcome._from_core(event.outcome)) if attempt.container else (None, None)
            groups[attempt.group]._failure = GroupFailedError(event.message, *last)
            return events.GroupFailed(time, groups[attempt.group].name, event.message)
        case "group_blocked":
            return events.GroupBlocked(time, groups[attempt.group].name, event.message)
        case "node_excluded":
            return events.NodeExcluded(time, attempt.host, site, event.message)
        case "node_readmitted":
            return events.NodeReadmitted(time, attempt.host, site)
        case "node_drain_step":
            return events.NodeDrainStep(
                time, attempt.host, site, cast(DrainPhase, event.phase.name), deadline
            )
        case "manager_lost":
            return events.ManagerLost(time, site, event.message)
        case "manager_regained":
            return events.ManagerRegained(time, site)
        case unknown:
            raise AssertionError(f"the core has an event {unknown} with no type")

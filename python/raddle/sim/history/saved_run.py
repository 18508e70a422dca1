"""Finds, in a run's events, what would have happened under any policy."""

from collections.abc import Iterable
from datetime import timedelta

from raddle import events
from raddle.base.units import parse_duration
from raddle.model.policy import Policy
from raddle.sim.history.incident import Incident

_PREEMPTED = -102
_PREEMPTION_NOTICE = 15.0
_NO_DEADLINE = 86400.0  # Stands for that of a drain which had none, and was called off.

# A node's timeline ends by itself after this long, so only an earlier end shows that the node is back.
_FORGOTTEN_AFTER = parse_duration(Policy().forget_after) - timedelta(milliseconds=1)

_Place = tuple[str, str]  # A site and a host. The host is empty for the site's manager.


def incidents_in(history: Iterable[events.Event]) -> list[Incident]:
    """Nodes' losses and returns, workers' failures and preemptions, and managers' silences."""
    reader = _Reader()
    for event in history:
        reader.take(event)
    return reader.finish()


class _Reader:
    def __init__(self) -> None:
        self._incidents: list[Incident] = []
        self._leaving: dict[_Place, tuple[float, float | None]] = {}  # When it was noticed, and its deadline.
        self._graceful: set[_Place] = set()
        self._away: dict[_Place, tuple[int, timedelta]] = {}  # Which incident took it, and when it went.
        self._warnings: dict[tuple[str, int], float] = {}  # When each draining attempt was first told.
        self._preempted_runs: set[tuple[str, int]] = set()

    def take(self, event: events.Event) -> None:
        match event:
            case events.NodeDrainStep():
                self._follow_node(event)
            case events.WorkerStarted(worker=worker):
                self._return((worker.site, worker.host or ""), event.time)
            case events.WorkerDraining(worker=worker):
                self._warnings.setdefault((worker.name, worker.attempt), event.time.total_seconds())
                if event.reason == "node_draining" and (worker.site, worker.host) in self._leaving:
                    self._graceful.add((worker.site, worker.host or ""))
            case events.WorkerResumed(worker=worker):
                self._warnings.pop((worker.name, worker.attempt), None)
            case events.WorkerEnded():
                self._follow_end(event)
            case events.ManagerLost(site=site):
                self._lose(Incident(event.time.total_seconds(), "silence", site=site), event.time)
            case events.ManagerRegained(site=site):
                self._return((site, ""), event.time)

    def finish(self) -> list[Incident]:
        """All that were found, with the nodes that were still to go when the run ended."""
        for place, (_, deadline) in list(self._leaving.items()):
            if deadline is not None:
                self._incidents.append(self._departure(place, deadline))
        return self._incidents

    def _follow_node(self, step: events.NodeDrainStep) -> None:
        place, now = (step.site, step.host), step.time.total_seconds()
        if step.phase == "terminated":
            self._lose(self._departure(place, now), step.time)
        elif step.phase != "in_service":
            self._return(place, step.time)
            noticed, _ = self._leaving.get(place, (now, None))
            self._leaving[place] = noticed, None if step.deadline is None else step.deadline.total_seconds()
        elif place in self._leaving:
            due = self._leaving[place][1] or now + _NO_DEADLINE
            self._incidents.append(self._departure(place, due)._replace(kind="drain", back=now))
        elif place in self._away and step.time - self._away[place][1] < _FORGOTTEN_AFTER:
            self._return(place, step.time)

    def _departure(self, place: _Place, went: float) -> Incident:
        noticed, deadline = self._leaving.pop(place, (went, None))
        is_drain = deadline is None or place in self._graceful
        self._graceful.discard(place)
        if is_drain and deadline is not None:  # It may have gone sooner only because its workers had left.
            went = deadline
        return Incident(went, "drain" if is_drain else "spot", place[1], went - noticed, site=place[0])

    def _follow_end(self, event: events.WorkerEnded) -> None:
        worker, outcome, now = event.worker, event.outcome, event.time.total_seconds()
        warned = self._warnings.pop((worker.name, worker.attempt), None)
        ended = Incident(now, "crash", worker.host or "", group=worker.group, site=worker.site)
        if outcome.cause in ("node_lost", "decommissioned"):
            # A worker that was warned has gone for a node's timeline, which in a gang may be a peer's node's.
            if warned is None and ended.host and (ended.site, ended.host) not in self._leaving:
                self._lose(Incident(now, "loss", ended.host, notice=0, site=ended.site), event.time)
        elif outcome.cause == "preempted":
            if worker.rank is not None:  # All of a gang share one worker's warning, and its cause.
                if (worker.group, worker.attempt) in self._preempted_runs:
                    return
                self._preempted_runs.add((worker.group, worker.attempt))
            warned = now if warned is None else warned
            if outcome.exit_status != _PREEMPTED:  # It left before it was killed.
                now = max(now, warned + _PREEMPTION_NOTICE)
            self._incidents.append(ended._replace(time=now, kind="preempt", notice=now - warned))
        elif outcome.application_fault and outcome.cause != "time_limit":
            status = None if outcome.cause == "start_timeout" else outcome.exit_status
            self._incidents.append(ended._replace(status=status or 1))

    def _lose(self, incident: Incident, now: timedelta) -> None:
        if (place := (incident.site, incident.host)) not in self._away:
            self._away[place] = len(self._incidents), now
            self._incidents.append(incident)

    def _return(self, place: _Place, now: timedelta) -> None:
        if place in self._away:
            index, _ = self._away.pop(place)
            self._incidents[index] = self._incidents[index]._replace(back=now.total_seconds())

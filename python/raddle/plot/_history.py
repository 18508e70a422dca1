"""A simulation's trace, or an application's events, as the spans and marks that a timeline draws."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from raddle import events
from raddle.base.errors import InputError
from raddle.display.tables import table_of
from raddle.driver.application import Application
from raddle.driver.event_log import EventLog
from raddle.sim import Result, Simulation

Row = tuple[float, str, str, str]
"""As in a trace: seconds, event, worker and host."""

_HARMLESS = "succeeded", "killed_by_us", "peer_ended", "port_taken"
_OPENS = {"started": "running", "draining": "draining", "excluded": "excluded"}
_ENDS = ("running", "draining")
_CLOSES = {
    "exited": _ENDS,
    "ended": _ENDS,
    "failed": _ENDS,
    "lost": _ENDS,
    "resumed": ("draining",),
    "readmitted": ("excluded",),
}
_NAMES: dict[type[events.Event], str] = {
    events.WorkerStarted: "started",
    events.WorkerDraining: "draining",
    events.WorkerResumed: "resumed",
    events.NodeExcluded: "excluded",
    events.NodeReadmitted: "readmitted",
}


class Span(NamedTuple):
    """A stretch of a worker's time on a host, or with no worker, of the host's own. A mark has no length."""

    start: float
    end: float
    worker: str
    host: str


@dataclass
class History:
    """Spans by kind: running, draining and excluded; and the marks failed and lost. Times are in seconds."""

    end: float
    spans: dict[str, list[Span]] = field(
        default_factory=lambda: {kind: [] for kind in (*_OPENS.values(), "failed", "lost")}
    )

    @classmethod
    def of(cls, source: Result | Simulation | Application | EventLog) -> "History":
        """What has happened so far. A span that is still open lasts until the end."""
        if isinstance(source, Application):
            rows = list(_rows_of(source.history))
            end = rows[-1][0] if rows and source.closed else source.now.total_seconds()
        elif isinstance(source, EventLog):
            rows, end = list(_rows_of(source)), source[-1].time.total_seconds() if source else 0.0
        elif not isinstance(source, Result | Simulation):
            raise InputError(
                f"a timeline is of a Result, a Simulation, an Application or an EventLog, got {source!r:.80}"
            )
        else:
            trace = table_of(source) if isinstance(source, Result) else source.trace
            hosts = map(_host, trace["site"], trace["host"])
            rows = list(zip(trace["time"], trace["event"], trace["worker"], hosts, strict=True))
            end = source.elapsed if isinstance(source, Result) else source.now.total_seconds()

        history = cls(end)
        since: dict[tuple[str, str, str], float] = {}
        for time, event, worker, host in rows:
            if event in _OPENS:
                since.setdefault((_OPENS[event], worker, host), time)
            for kind in _CLOSES.get(event, ()):
                if (start := since.pop((kind, worker, host), None)) is not None:
                    history.spans[kind].append(Span(start, time, worker, host))
            if event in ("failed", "lost"):
                history.spans[event].append(Span(time, time, worker, host))
        for (kind, worker, host), start in since.items():
            history.spans[kind].append(Span(start, end, worker, host))
        return history


def _rows_of(history: Iterable[events.Event]) -> Iterator[Row]:
    for event in history:
        time, name = event.time.total_seconds(), _NAMES.get(type(event))
        if isinstance(event, events.WorkerEnded):
            is_own_end = event.outcome.handed_over or event.outcome.cause in _HARMLESS
            name = "failed" if event.outcome.application_fault else "ended" if is_own_end else "lost"
        if name and isinstance(event, events.WorkerEvent):
            yield time, name, event.worker.name, _host(event.worker.site, event.worker.host or "")
        elif name and isinstance(event, events.NodeExcluded | events.NodeReadmitted):
            yield time, name, "", _host(event.site, event.host)


def _host(site: str, host: str) -> str:
    return f"{site} {host}".strip()

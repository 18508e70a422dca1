"""What has happened to a real cluster, read from a file so that a simulation can replay it."""

import io
import os
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Self

from raddle._core.cluster import describe_duration
from raddle.base.errors import InputError
from raddle.base.read_only import read_only
from raddle.base.units import counted
from raddle.driver.event_log import EventLog
from raddle.events import Event
from raddle.inputs.source import open_source
from raddle.sim.history.csv_file import read_csv
from raddle.sim.history.incident import Incident
from raddle.sim.history.saved_run import incidents_in
from raddle.sim.section import flag


@read_only
class History:
    """Incidents in the order of their times, for the fault `replay`. ``pandas.DataFrame(history)`` is a table.

    Args:
        incidents: In any order.
        began: When their clock stood at 0, if that is known.
        span: How many seconds it covers, if it goes on after its last incident.
    """

    def __init__(self, incidents: Iterable[Incident], began: datetime | None = None, span: float = 0) -> None:
        listed = list(incidents) if isinstance(incidents, Iterable) else [incidents]
        if not all(isinstance(each, Incident) for each in listed):
            raise InputError(f"History takes incidents, and History.read a file; got {incidents!r:.80}")
        self._incidents = sorted(listed, key=lambda each: each.time)
        self.began = began
        self.span = max([span, *(each.time if each.back is None else each.back for each in listed)])

    @classmethod
    def read(cls, path: str | os.PathLike[str], *, day_first: bool | None = None) -> Self:
        """Read a CSV file with timestamps, or the events that `Application.record_events` saved.

        `day_first` says whether 01/02/2024 is in February, where no other date in the file shows it.
        """
        with open_source(path) as source:
            if source.head.lstrip().startswith("{"):
                with source.chunks() as chunks:
                    lines = io.StringIO("".join(chunks))
                return cls.from_events(EventLog._from_lines(lines, source.name))
            if source.is_json:
                raise source.error("this JSON is not a run's saved events; convert it to a CSV file")
            return cls(*read_csv(source, None if day_first is None else flag(day_first, "day_first")))

    @classmethod
    def from_events(cls, events: Iterable[Event]) -> Self:
        """What befell a run, without what its policy made of that. `events` may be `Application.history`."""
        log = events if isinstance(events, EventLog) else EventLog(events)
        return cls(incidents_in(log), log.began, log[-1].time.total_seconds() if log else 0)

    def __iter__(self) -> Iterator[Incident]:
        return iter(self._incidents)

    def __len__(self) -> int:
        return len(self._incidents)

    def __repr__(self) -> str:
        return f"<History: {counted(len(self), 'incident')} in {describe_duration(timedelta(seconds=self.span))}>"

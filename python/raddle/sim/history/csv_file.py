"""A CSV file with a row for each incident."""

import logging
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import cast

from raddle.base.errors import InputError
from raddle.base.units import parse_duration
from raddle.inputs.fields import host_of
from raddle.inputs.headings import by_spelling, plain_heading
from raddle.inputs.source import Source
from raddle.inputs.table import Table
from raddle.inputs.timestamps import parse_timestamp, shows_day_first
from raddle.sim.history.incident import NODE_LOSSES, Incident, Kind
from raddle.sim.section import whole

logger = logging.getLogger("raddle")

MAX_INCIDENTS = 1_000_000

_COLUMNS = by_spelling(
    {
        "time": "time, timestamp, time stamp, date time, when, at, ts, event time, start, start time, started, "
        "from, lost at, down at, unix time, epoch",
        "date": "date, event date, start date",
        "host": "host, host name, node, node name, node id, server, machine, instance, instance id, fqdn",
        "event": "event, event type, kind, type, action, state, node state, status",
        "notice": "notice, warning",
        "lasting": "lasting, duration, downtime, down time, outage",
        "back": "back, back at, end, end time, ended, to, until, returned, recovered, up at",
        "exit_code": "exit code, exit status",
        "group": "group",
        "site": "site, sub cluster",
    }
)
_EVENTS = by_spelling(
    {
        "loss": "loss, lost, node lost, down, node down, remove, removed, terminated, shutdown, gone, offline, "
        "unhealthy, kill node, fault start",
        "spot": "spot, reclaimed, interrupted, spot interruption",
        "drain": "drain, drained, decommission, decommissioned",
        "recommission": "recommission, recommissioned, up, node up, add, added, back, running, online, "
        "recovered, fault end",
        "crash": "crash, crashed",
        "preempt": "preempt, preempted",
    }
)
_UNIT = re.compile(
    r"(.+?)(?: in)? (utc|ms|millis|milliseconds|s|secs?|seconds|m|mins?|minutes|h|hours|d|days)"
)
_NUMBER = re.compile(r"[-+]?[0-9.,'\u2019\s]*[0-9](?:[eE][-+]?[0-9]+)?\.?\s*[a-zA-Z]*")
_STOPWATCH = re.compile(r"([0-9]{1,9}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]{1,9})?)")
_EXPECTED = "a CSV with a header such as time,host,event, or a run's saved events"

# Unix time has had ten digits since 2001, and no history is 31 years long.
_UNIX_TIMES = 10**9, 10**10
_SERIAL_DATES = 36_526, 73_051  # The days of this century.


def read_csv(source: Source, day_first: bool | None) -> tuple[list[Incident], datetime | None]:
    """The incidents, and when their clock stood at 0: where rows have dates, the midnight before the first."""
    table = Table(source, lambda heading: _meaning(heading)[0], _EXPECTED)
    reader = _RowReader(table, source.name)
    rows = list(islice(table.rows(), MAX_INCIDENTS + 1))
    if len(rows) > MAX_INCIDENTS:
        raise source.error(f"there are more rows than the limit of {MAX_INCIDENTS:,}", rows[-1][0])
    dates = (reader.cell(row, column) for _, row in rows for column in ("date", "time", "back"))
    reader.day_first = shows_day_first(dates) if day_first is None else day_first
    incidents = []
    for line, row in rows:
        try:
            incidents.append(reader.incident(row))
        except InputError as error:
            raise source.error(error, line) from None
    if incidents[0].time > incidents[-1].time:  # The newest is on top, so also among those of one instant.
        incidents.reverse()
    if not isinstance(reader.origin, datetime):
        return incidents, None
    first = reader.origin + timedelta(seconds=min(each.time for each in incidents))
    began = first.replace(hour=0, minute=0, second=0, microsecond=0)
    by = (reader.origin - began).total_seconds()
    return [
        each._replace(time=each.time + by, back=None if each.back is None else each.back + by)
        for each in incidents
    ], began


def _meaning(heading: str) -> tuple[str, str]:
    """A heading's column, or "" if it is unknown, and its unit."""
    words, unit = plain_heading(heading), ""
    if match := _UNIT.fullmatch(words):
        words, unit = match[1], "ms" if match[2].startswith("milli") else match[2].removesuffix("utc")
    return _COLUMNS.get(words, ""), unit


class _RowReader:
    """Reads rows, with times in seconds from `origin`. That is the first row's date, if rows have dates."""

    def __init__(self, table: Table, name: str) -> None:
        self.origin: datetime | timedelta | None = None
        self.day_first: bool | None = None
        self._table = table
        self._index: dict[str, int] = {}
        self._units: dict[str, str] = {}
        unknown = []
        for index, heading in enumerate(table.headings):
            column, unit = _meaning(heading)
            if not column:
                unknown += [heading] * bool(heading)
            elif self._index.setdefault(column, index) != index:
                raise table.error(
                    f"{self._heading(column)!r} and {heading!r} could both be the {column}; rename or remove one"
                )
            self._units[column] = unit
        absent = {spelling: column for spelling, column in _COLUMNS.items() if column not in self._index}
        table.refuse_near_misses(unknown, absent, "remove it")
        if not {"time", "date"} & self._index.keys():
            raise table.error("there is no column for the time; call it 'time'")
        if unknown:
            logger.warning("%s: these columns are not read: %s", name, ", ".join(map(repr, unknown)))

    def cell(self, row: list[str], column: str) -> str:
        return row[self._index[column]] if column in self._index else ""

    def incident(self, row: list[str]) -> Incident:
        kind, host = self._kind(row), self.cell(row, "host")
        day, clock = self.cell(row, "date"), self.cell(row, "time")
        time = self._moment(f"{day} {clock}".strip(), "time" if "time" in self._index else "date")
        if kind == "recommission" and not host:
            raise InputError("a node's return needs its host")
        takes = {"notice": (*NODE_LOSSES, "preempt"), "lasting": NODE_LOSSES, "back": NODE_LOSSES}
        notice, lasting, back = (self.cell(row, each) if kind in takes[each] else "" for each in takes)
        returned = time + self._length(lasting, "lasting") if lasting else None
        if back:
            returned = self._moment(f"{day} {back}" if day and re.match(r"\d\d?:", back) else back, "back")
            if returned < time:
                raise InputError(f"{self._heading('back')} is {back!r:.80}, which is before the node went")
        return Incident(
            time,
            kind,
            host and host_of(host),
            notice=self._length(notice, "notice") if notice else None,
            back=returned,
            status=self._status(row) if kind == "crash" else None,
            group=self.cell(row, "group"),
            site=self.cell(row, "site"),
        )

    def _heading(self, column: str) -> str:
        return self._table.headings[self._index[column]]

    def _kind(self, row: list[str]) -> Kind:
        if "event" not in self._index:
            return "crash" if "exit_code" in self._index else "loss"
        word = self.cell(row, "event")
        if (kind := _EVENTS.get(plain_heading(word))) is None:
            raise InputError(
                f"{self._heading('event')} is {word!r:.80}; write down, up, spot or drain for a node, "
                "and crash or preempt for a worker"
            )
        return cast(Kind, kind)

    def _status(self, row: list[str]) -> int | None:
        cell = re.sub(r"[.,]0+$", "", self.cell(row, "exit_code").replace("\u2212", "-"))
        return whole(-1000, 255)(cell, self._heading("exit_code")) if cell else None

    def _length(self, cell: str, column: str) -> float:
        heading = self._heading(column)
        if match := _STOPWATCH.fullmatch(cell):
            return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3])
        number, unit = self._table.quantity(cell, heading)
        if not (unit := unit or self._units[column]) and number:
            raise InputError(
                f"{heading} is {cell!r:.80}, with no unit; put one in the heading, as in '{heading} (s)'"
            )
        return parse_duration(f"{float(number):f} {unit or 's'}", heading).total_seconds()

    def _moment(self, cell: str, column: str) -> float:
        heading = self._heading(column)
        if not cell:
            raise InputError(f"{heading} is missing")
        moment = self._parse_moment(cell, column)
        if self.origin is None:
            self.origin = moment if isinstance(moment, datetime) else timedelta(0)
        if isinstance(moment, timedelta) and isinstance(self.origin, timedelta):
            return moment.total_seconds()
        if not isinstance(moment, datetime) or not isinstance(self.origin, datetime):
            raise InputError(f"{heading} is {cell!r:.80}; give every row a date, or none")
        if (moment.tzinfo is None) != (self.origin.tzinfo is None):
            raise InputError(f"{heading} is {cell!r:.80}; give every row a time zone, or none")
        return (moment - self.origin).total_seconds()

    def _parse_moment(self, cell: str, column: str) -> datetime | timedelta:
        """A date, or a time from the start."""
        if _STOPWATCH.fullmatch(cell):
            return timedelta(seconds=self._length(cell, column))
        if not _NUMBER.fullmatch(cell) or re.fullmatch(r"\d{1,4}\. ?\d\d?\. ?\d{2,4}", cell):
            return parse_timestamp(cell, self.day_first)
        least, most = _UNIX_TIMES
        number, unit = self._table.quantity(cell, self._heading(column))
        if unit or self._units[column]:
            candidates = [self._length(cell, column)]
        else:
            candidates = [float(number) / 1000**power for power in range(4)]
            with suppress(ValueError):
                if len(cell) == len("20240301"):
                    return datetime.fromisoformat(cell)
        for seconds in candidates:
            if least <= seconds < most:
                return datetime.fromtimestamp(seconds, UTC)
        if len(candidates) > 1 and _SERIAL_DATES[0] <= number < _SERIAL_DATES[1]:
            raise InputError(
                f"{cell!r:.80} may be a spreadsheet's number for a date; format the column as dates, "
                "or put a unit in its heading"
            )
        return timedelta(seconds=self._length(cell, column))

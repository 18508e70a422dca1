"""What happened in a simulation, a row for each event."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from raddle._core import sim as core

Table = dict[str, list[Any]]
"""Columns by name, as ``pandas.DataFrame`` takes them."""

EVENTS = (
    *("registered", "asked", "cancelled", "granted", "released", "blacklisted", "unblacklisted"),
    *("started", "signalled", "saved", "exited"),
    *("fault", "fault_missed", "node_down", "node_up", "application_ended"),
    *("ready", "draining", "resumed", "ended", "lost", "failed", "excluded", "readmitted"),
    *("group_succeeded", "group_failed", "group_blocked", "manager_lost", "manager_regained"),
)


class Row(NamedTuple):
    """One event. A text that does not apply to it is empty.

    Attributes:
        time: In seconds.
        event: Its kind. docs/simulation-reference.md lists them.
        containers: How many an ask or a cancellation is for; otherwise 1.
        asked: Afterwards, the containers that the managers have yet to grant.
        running: The processes alive.
        ready: Those of them that the driver would give work.
        application: The name of the application that it concerns, in a `Simulation`.
    """

    time: float
    event: str
    group: str
    worker: str
    site: str
    host: str
    detail: str
    containers: int
    asked: int
    running: int
    ready: int
    application: str = ""

    def __str__(self) -> str:
        count = str(self.containers) if self.event in ("asked", "cancelled") else ""
        parts = self.event, count, self.worker or self.group, self.site, self.host, self.detail
        return f"{self.time:10.3f}  {' '.join(filter(None, parts))}"

    @classmethod
    def _from_core(
        cls, row: core.TraceRow, sites: Sequence[str], groups: Sequence[str], application: str = ""
    ) -> Self:
        group = row.worker.rpartition("-")[0] or (groups[row.group] if 0 <= row.group < len(groups) else "")
        subject = group, row.worker, sites[row.site], row.host
        levels = row.asked, row.running, row.ready
        return cls(row.time.total_seconds(), row.event, *subject, row.detail, row.count, *levels, application)


def as_table(rows: Sequence[Row]) -> Table:
    """The same as columns."""
    return {column: [row[index] for row in rows] for index, column in enumerate(Row._fields)}

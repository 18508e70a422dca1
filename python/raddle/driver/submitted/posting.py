"""Keeps among a submitted driver's logs what it would say of its groups, for `raddle status`."""

import contextlib
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from raddle.base.units import counted
from raddle.driver.groups import Group
from raddle.yarn.bulletins import GroupReport, bulletin

_SHORTEST_PAUSE, _LONGEST_PAUSE = 2.0, 30.0  # In seconds. It grows by one for each MiB that has been written.


def post_bulletins(path: Path, groups: Callable[[], Iterable[Group]], is_closed: Callable[[], bool]) -> None:
    """Add a line whenever there is news, until the application is closed."""
    posted, size = "", 0
    while True:
        was_closed = is_closed()
        line = bulletin([_report(group, is_over=was_closed) for group in groups()])
        if line != posted:
            with contextlib.suppress(OSError), path.open("a", encoding="ascii") as file:
                size += file.write(line)
                file.flush()
                posted = line
        if was_closed:
            return
        time.sleep(min(_SHORTEST_PAUSE + size / 2**20, _LONGEST_PAUSE))


def _report(group: Group, *, is_over: bool) -> GroupReport:
    status = group.status()
    if is_over or status.failed:
        return GroupReport(group.name, str(status), 0, "")
    why = [str(group.explain())] if status.pending else []
    if status.backing_off:
        why.append(f"{counted(status.backing_off, 'worker')} will be tried again after a pause.")
    return GroupReport(group.name, str(status), status.pending + status.backing_off, "\n".join(why))

"""The groups that a submitted driver's earlier attempts added. Its script runs again, and adds them again."""

from collections.abc import Iterable

import numpy as np

from raddle.base.errors import InputError
from raddle.driver.definition import GroupDefinition
from raddle.driver.groups import Group
from raddle.model.blocks import Blocks

_ARGUMENTS = {"is_job": "kind", "blocks": "data", "time_limit_us": "time_limit"}


class Inherited:
    """Earlier attempts' groups that the script has not added again, oldest first. The runner's lock guards them."""

    def __init__(self, groups: Iterable[Group] = ()) -> None:
        self._groups = list(groups)

    def claim(self, definition: GroupDefinition, count: int) -> Group | None:
        """The group that this is, if the journal has one of its name. A service keeps the target that it had."""
        named = [group for group in self._groups if group.name == definition.name]
        # A cancelled service has no success to keep, so it starts anew, unless another group has its name now.
        while named and named[0]._is_cancelled and not named[0]._definition.is_job:
            live = [group for group in named if not group._is_cancelled]
            if live and _differences(live[0], definition, count):
                break
            self._groups.remove(named.pop(0))
        if not named:
            return None
        group = named[0]
        if differences := _differences(group, definition, count):
            raise InputError(
                f"an earlier attempt of this driver added another group {definition.name}, which differs in "
                f"{', '.join(differences)}: a script that runs again must add the same groups"
            )
        self._groups.remove(group)
        return group

    def disown_checked_in(self) -> list[Group]:
        """Give up the services that checked in with the earlier driver."""
        theirs = [each for each in self._groups if each._definition.check_in and not each._definition.is_job]
        self._groups = [group for group in self._groups if group not in theirs]
        return theirs


def _differences(group: Group, new: GroupDefinition, count: int) -> list[str]:
    """The names of the arguments that differ. Their values are left out, since they may be secrets."""
    old = group._definition
    ours, theirs = (each.to_dict() for each in (old, new))
    same = {name: ours[name] == theirs.get(name) for name in ours}
    same["blocks"] = _is_same_data(old.blocks, new.blocks)
    same["count"] = not (old.is_job and new.is_job) or group._count == count
    return [_ARGUMENTS.get(name, name) for name, is_same in same.items() if not is_same]


def _is_same_data(old: Blocks | None, new: Blocks | None) -> bool:
    """Replicas do not count. The node that took the driver with it may have had some."""
    if old is None or new is None:
        return old is new
    columns = (
        (getattr(each._columns, name) for each in (old, new)) for name in ("files", "offsets", "lengths")
    )
    return old._files == new._files and all(np.array_equal(*pair) for pair in columns)

"""What a driver inside the cluster says of its groups, in a file among its logs. Its node serves that to viewers.

The file only grows, and its last whole line holds. A node that finds a file shorter than it was while serving it
would wait for the rest for ever.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from raddle.backend.manager import NoLogError
from raddle.base.errors import ClusterError
from raddle.yarn.log_source import LogSource

BULLETINS, EVENTS = "raddle-status.jsonl", "raddle-events.jsonl"

_LONGEST = 2**20


@dataclass(frozen=True)
class GroupReport:
    """One group, as its driver sees it.

    Attributes:
        workers: Its `Status`, in words.
        waiting: Its workers that have no container and want one.
        why: Its `explain()`, if any wait.
    """

    name: str
    workers: str
    waiting: int
    why: str


def bulletin(groups: Sequence[GroupReport]) -> str:
    """A line for the file."""
    return json.dumps({"groups": list(map(asdict, groups))}) + "\n"


def read_bulletin(source: LogSource, node: str, container: str) -> list[GroupReport] | None:
    """The latest from a master's container. None if there is none, as from a stand-in."""
    try:
        lines = b"".join(source.from_node(node, container, BULLETINS, _LONGEST)).split(b"\n")[:-1]
    except NoLogError:
        return None
    try:
        groups = json.loads(lines[-1])["groups"] if lines else None
        return groups and [
            GroupReport(str(each["name"]), str(each["workers"]), int(each["waiting"]), str(each["why"]))
            for each in groups
        ]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ClusterError(f"the {BULLETINS} of {container} is damaged") from None

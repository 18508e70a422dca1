"""Values that several formats share. Errors here do not know the file: the caller adds it."""

import re
from typing import Any

from raddle.base.errors import InputError
from raddle.inputs.resolver import is_address
from raddle.model.blocks import Replica
from raddle.model.cluster import NodeState

_HOST_AND_PORT = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|(\w[\w.-]{0,254}))(?::\d{1,5})?")

_STATES: dict[str, NodeState] = {
    "running": "running",
    "decommissioning": "decommissioning",
    "unhealthy": "unhealthy",
    "decommissioned": "decommissioned",
    **dict.fromkeys(("gone", "lost", "rebooted", "shutdown", "new"), "gone"),
}


def host_of(text: str) -> str:
    """The host in ``n1``, ``n1:8041`` or ``[2001:db8::1]:8041``."""
    text = text.strip()
    if match := _HOST_AND_PORT.fullmatch(text):
        return match[1] or match[2]
    if is_address(text):
        return text
    raise InputError(f"{text!r:.80} is not a host name or an address")


def replica_at(place: str) -> Replica:
    """The replica at ``n1``, ``192.0.2.1:9866`` or, with its rack, ``/dc/rack1/192.0.2.1:9866``."""
    rack, _, machine = place.rpartition("/") if place.startswith("/") else ("", "", place)
    name = host_of(machine)
    return Replica("", name, rack) if is_address(name) else Replica(name, "", rack)


def state_named(name: str) -> NodeState:
    """One of YARN's node states, or of ours, in any letter case."""
    if state := _STATES.get(name.strip().lower()):
        return state
    raise InputError(f"the state {name!r:.80} is none of {', '.join(_STATES)}")


def listed(value: Any) -> list[Any]:
    """A JSON list, which Hadoop may write as null when it is empty and bare when it has one item."""
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def object_in(value: Any, name: str) -> dict[str, Any]:
    """A JSON object, which may be written as null when it is empty."""
    if isinstance(value, dict) or value in (None, ""):
        return value or {}
    raise InputError(f"{name} must be an object, got {value!r:.80}")


def text_at(entry: dict[str, Any], key: str) -> str:
    """A JSON object's string, or "" if it is absent."""
    value = entry.get(key)
    if value is None or isinstance(value, str):
        return (value or "").strip()
    raise InputError(f"{key} must be a string, got {value!r:.80}")


def integer_at(entry: dict[str, Any], key: str) -> int:
    """A JSON object's whole number, which some servers write as a string."""
    value = entry.get(key)
    if value is None:
        raise InputError(f"{key} is missing")
    if type(value) is int:
        return value
    if match := re.fullmatch(r"(-?[0-9]{1,19})(\.0*)?", str(value).strip()):
        return int(match[1])
    raise InputError(f"{key} must be a whole number, got {value!r:.80}")

"""What can go wrong in a simulation, and the settings that each kind of fault takes."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from raddle._core import sim as core
from raddle._core.constraint import Constraint
from raddle.base.errors import InputError
from raddle.model.constraints import as_constraint
from raddle.sim.section import Parser, Section, brief, duration, flag, names, number, one_of, period, whole

_ON_SITES = ("at", "every", "mean_interval", "until", "site")
_ON_NODES = (*_ON_SITES, "hosts", "where", "count", "share")
_ON_WORKERS = (*_ON_NODES, "workers")

_KEYS = {
    "drain": (*_ON_NODES, "notice", "lasting", "replaced"),
    "spot": (*_ON_NODES, "notice", "lasting", "replaced"),
    "kill_node": (*_ON_NODES, "delay", "lasting", "replaced"),
    "recommission": (*_ON_NODES, "announced"),
    "bad_node": (*_ON_NODES, "status", "lasting"),
    "load": (*_ON_NODES, "load", "lasting"),
    "preempt": (*_ON_WORKERS, "notice"),
    "crash": (*_ON_WORKERS, "status"),
    "restart_manager": (*_ON_SITES, "lasting"),
    "silence": (*_ON_SITES, "lasting"),
    "messages": (*_ON_SITES, "late", "lost", "duplicated", "delay", "lasting"),
    "kill_application": _ON_SITES,
}
KINDS = (*_KEYS, "replay")
DEFAULTS = {
    "spot": {"notice": timedelta(minutes=2)},
    "preempt": {"notice": timedelta(seconds=15)},
    "restart_manager": {"lasting": timedelta(seconds=10)},
    "messages": {"delay": timedelta(seconds=5)},
}


def constraint(value: Any, name: str) -> Constraint:
    """Parse a constraint."""
    if isinstance(value, dict | list):
        raise InputError(f"{name} must be a constraint in quotes, such as 'os=rhel9'; got {brief(value)}")
    return as_constraint(value)._core


_PARSERS: dict[str, Parser[Any]] = {
    **dict.fromkeys(["at", "until", "notice", "lasting", "delay"], duration),
    **dict.fromkeys(["share", "load", "late", "lost", "duplicated"], number(0, 1)),
    **dict.fromkeys(["replaced", "announced"], flag),
    **dict.fromkeys(["every", "mean_interval"], period),
    "hosts": names,
    "workers": names,
    "where": constraint,
    "count": whole(0),
    "status": whole(-1000, 255),
}


def read_fault(section: Section, world: core.WorldSettings, now: timedelta) -> core.Fault:
    """The fault that `section` describes, checked against its world and its time. It must be no replay."""
    kind = section.require("kind", one_of(*KINDS))
    section.allow("kind", *_KEYS[kind])
    if "count" in section and "share" in section:
        section.refuse("give count or share, not both", "share")
    if "every" in section and "mean_interval" in section:
        section.refuse(
            "give every for fixed times or mean_interval for random ones, not both", "mean_interval"
        )
    if section.get("replaced", flag) and "lasting" not in section:
        section.refuse("replaced needs lasting: how long it takes the new host to come", "replaced")
    fault = core.Fault(kind=core.FaultKind.__members__[kind], **DEFAULTS.get(kind, {}))
    section.fill(fault, **_PARSERS)
    fault.site = read_site_index(section, world)
    with section.blamed():
        world.check(fault)
    _check_effects(section, kind, now)
    return fault


def read_site_index(section: Section, world: core.WorldSettings) -> int | None:
    """The number of the `site` that `section` names, if it names one."""
    return section.get("site", lambda name, _: _site_index(name, [site.name for site in world.site_specs()]))


def _check_effects(section: Section, kind: str, now: timedelta) -> None:
    for key in DEFAULTS.get(kind, {}):
        if section.is_blank(key):
            section.has_no_effect(key, "without a value: give a time, or leave it out")
    if (until := section.get("until", duration)) is not None:
        first = max(now, section.get("at", duration) or now)
        if "mean_interval" in section:
            if until <= first:
                section.has_no_effect("mean_interval", "here, since until comes before the fault can")
        elif "every" not in section:
            section.has_no_effect(
                "until", "without every or mean_interval; lasting says how long one fault lasts"
            )
        elif until <= first + section.require("every", period):
            section.has_no_effect("every", "here, since until comes before the first repeat")
    if kind == "messages":
        if not any(key in section for key in ("late", "lost", "duplicated")):
            section.has_no_effect("kind", "without late, lost or duplicated")
        is_delayed = any(section.get(key, _PARSERS[key]) for key in ("late", "duplicated"))
        if not is_delayed and section.get("delay", duration) not in (None, DEFAULTS[kind]["delay"]):
            section.has_no_effect("delay", "unless messages are late or duplicated")
    if (where := section.get("where", constraint)) and not _tests_only_nodes(where.to_dict()):
        section.has_no_effect(
            "where",
            "through tags, caps or waits, or spread, same or prefer: a fault picks nodes by what they are",
        )


def _tests_only_nodes(term: Mapping[str, Any]) -> bool:
    counts_tags = any(target["type"] == "ALLOCATION_TAG" for target in term.get("targets", ()))
    is_for_workers = counts_tags or term["type"] in ("cap", "after", "spread", "same", "prefer")
    return not is_for_workers and all(map(_tests_only_nodes, term.get("children", ())))


def _site_index(name: object, sites: Sequence[str]) -> int:
    if name not in sites:
        known = f"the sites are {', '.join(sites)}" if any(sites) else "the cluster has no named sites"
        raise InputError(f"there is no site {brief(name)}; {known}")
    return sites.index(name)

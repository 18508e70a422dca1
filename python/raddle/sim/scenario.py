"""Scenarios: a cluster, a policy, groups and faults, run with no driver of the user's."""

import copy
import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from raddle._core import MAX_BLOCKS, MAX_NODES, MAX_WORKERS
from raddle._core import sim as core
from raddle._core.allocator import GroupKind, GroupSpec
from raddle.base.arguments import as_path
from raddle.base.errors import InputError
from raddle.base.read_only import read_only
from raddle.model.blocks import Blocks
from raddle.model.cluster import DEFAULT_NODE_SIZE, Cluster, Node
from raddle.model.constraints import Constraint
from raddle.model.resources import DEFAULT_SIZE, Resources
from raddle.sim.behaviour import BEHAVIOUR_SETTINGS, NEVER_EXITS, SAVE_SETTINGS, read_saving
from raddle.sim.faults import KINDS, constraint, read_fault
from raddle.sim.history import History
from raddle.sim.policies import read_policy
from raddle.sim.replay import Replay
from raddle.sim.results import Result
from raddle.sim.section import (
    Parser,
    Section,
    duration,
    flag,
    names,
    number,
    one_of,
    plain,
    resources,
    text,
    whole,
)
from raddle.sim.trace import Row, as_table
from raddle.sim.world import check_seed, read_site, read_world

logger = logging.getLogger("raddle")

VERSION = 1

_OF_JOBS: dict[str, Parser[Any]] = {"together": flag, "keep_going": flag, "time_limit": duration}
_TASKS = {
    "count": whole(1, MAX_BLOCKS),
    "replicas": whole(1, 100),
    "time": duration,
    "rack_slowdown": number(1, 1000),
    "remote_slowdown": number(1, 1000),
    "slots": whole(1, 10_000),
}
_SERVICE_TASKS = {"locality_wait": duration, "migration": duration}
_VICTIMS = ("site", "hosts", "where", "workers", "count", "share")
_AFTERMATH = timedelta(minutes=1)  # For the last incident of a history to take effect.
_TOO_LATE = "after the end of the scenario's duration"


@read_only
class Scenario:
    """A whole simulation but for its seed. docs/simulation.md describes the settings.

    Args:
        settings: What a scenario file holds.
        path: That file, for messages, and to find the files that it names.
    """

    def __init__(self, settings: Mapping[str, Any], path: str | os.PathLike[str] | None = None) -> None:
        self._path = path
        self._folder = Path(path).absolute().parent if path else Path.cwd()
        self._warnings: set[str] = set()  # Shared with its changed copies, so that a sweep warns once.
        self._histories: dict[tuple[Path, bool | None], History] = {}  # Also shared, to read each once.
        self._load(settings)

    def _load(self, settings: Mapping[str, Any]) -> None:
        self._settings = copy.deepcopy(settings)
        top = Section(settings, os.fspath(self._path or ""), warn=self._warn)
        if (self._path or "version" in top) and top.require("version", whole(1)) != VERSION:
            top.refuse(f"this raddle reads scenarios of version {VERSION} only", "version")
        top.allow(
            "version",
            "duration",
            "cluster",
            "sites",
            "node_heartbeat",
            "launch_time",
            "master_expiry",
            "policy",
            "groups",
            "faults",
        )
        world = read_world(self._read_sites(top), top)
        self._sites = [site.name for site in world.site_specs()]
        limit = top.get("duration", duration)
        groups = top.section("groups")
        self._groups = list(map(str, groups))
        sections = top.sections("faults")
        replays = {
            each: Replay(each, world, timedelta(0), self._read_history, self._groups)
            for each in sections
            if each.require("kind", one_of(*KINDS)) == "replay"
        }
        ends = (replay.end + _AFTERMATH for replay in replays.values())
        self._duration = max([timedelta(days=1), *ends]) if limit is None else limit
        plans = [self._read_group(str(name), groups.section(name)) for name in groups]
        if not plans:
            top.refuse("groups is missing", "groups")
        faults = []
        for each in sections:
            faults += replays[each].faults if each in replays else [read_fault(each, world, timedelta(0))]
            self._check_fault(each)
        self._core = core.Scenario(
            world=world, policy=read_policy(top), groups=plans, faults=faults, duration=self._duration
        )

    def _warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            logger.warning("%s", message)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Read a YAML file."""
        from raddle.sim.yaml_file import load_yaml

        path = as_path(path, "a scenario")
        return cls(load_yaml(path), path)

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with other values, by their place: ``{"groups.web.count": 20, "faults.0.at": "5m"}``."""
        if not isinstance(changes, Mapping):
            raise InputError(f'changes must be such as {{"policy": "spark"}}; got {changes!r:.80}')
        places = [text(place, "a setting's place") for place in changes]
        check_distinct(places)
        settings = self._settings
        for place in sorted(places, key=lambda place: place.count(".")):  # A whole must not undo its parts.
            steps, value = place.split("."), changes[place]
            if len(steps) > 1 and plain(steps[0]) == "policy":
                settings = _with_policy_spelt_out(settings)
            settings = _with_value(settings, steps, value, place)
        variant = copy.copy(self)
        variant._load(settings)
        return variant

    def run(self, seed: int = 0, *, trace: bool = True) -> Result:
        """Run it once. Without the trace, memory does not grow with the time simulated."""
        trace = flag(trace, "trace")
        result = core.run(self._core, check_seed(seed), trace)
        rows = [Row._from_core(row, self._sites, self._groups) for row in result.trace]
        return Result._from_core(result, seed, as_table(rows) if trace else None)

    def __repr__(self) -> str:
        return f"Scenario.read({os.fspath(self._path)!r})" if self._path else f"Scenario({self._settings!r})"

    def _read_sites(self, top: Section) -> list[core.SiteSettings]:
        if ("cluster" in top) == ("sites" in top):
            top.refuse("give either cluster, or sites with a cluster for each name")
        named = top.section("sites")
        sections = {str(name): named.section(name) for name in named} or {"": top.section("cluster")}
        return [read_site(name, each, self._read_nodes(each)) for name, each in sections.items()]

    def _read_nodes(self, site: Section) -> Cluster:
        given = site.require("nodes", lambda value, _: value)
        if isinstance(given, list | tuple | Mapping):
            pools = [site.section("nodes")] if isinstance(given, Mapping) else site.sections("nodes")
            nodes = [node for pool in pools for node in _read_pool(pool)]
            with site.blamed("nodes"):
                return Cluster(nodes)
        with site.blamed("nodes"):
            if isinstance(given, Cluster):
                return given
            if isinstance(given, str | os.PathLike) and not os.fspath(given).lstrip("+-").isdecimal():
                return Cluster.read(self._folder / given)
            return Cluster.virtual(whole(1, MAX_NODES)(given, "nodes"))

    def _read_group(self, name: str, group: Section) -> core.GroupPlan:
        is_job = group.get("kind", one_of("job", "service")) == "job"
        group.allow(
            "kind",
            "count",
            "size",
            "where",
            "tasks",
            *BEHAVIOUR_SETTINGS,
            *([*_OF_JOBS, *SAVE_SETTINGS] if is_job else ["targets"]),
        )
        if is_job and ("run_time" in group) == ("tasks" in group):
            group.refuse("a job needs either run_time or tasks")
        count = group.require("count", whole(int(is_job), MAX_WORKERS))
        size = group.get("size", resources)
        where = group.get("where", constraint) or Constraint()._core
        behaviour = core.Behaviour()
        group.fill(behaviour, **BEHAVIOUR_SETTINGS)
        read_saving(group, behaviour)
        if behaviour.save_on_signal and "check_in" in group:
            group.has_no_effect("save_on_signal", "in a drain, since a group that checks in gets no signal")
        if behaviour.exit_code and not is_job and "run_time" not in group:
            group.has_no_effect("exit_code", NEVER_EXITS)
        tasks = self._read_tasks(group.section("tasks"), is_job) if "tasks" in group else None
        targets = _read_targets(group.section("targets"), self._duration)
        spec = GroupSpec(
            name=name,
            kind=GroupKind.job if is_job else GroupKind.service,
            size=dict(DEFAULT_SIZE if size is None else size),
            constraint=where,
            checks_in=behaviour.check_in is not None,
        )
        group.fill(spec, **_OF_JOBS)
        with group.blamed():
            spec.validate()
        return core.GroupPlan(spec=spec, count=count, targets=targets, behaviour=behaviour, tasks=tasks)

    def _read_tasks(self, section: Section, is_job: bool) -> core.TaskSettings:
        parsers = _TASKS if is_job else _TASKS | _SERVICE_TASKS
        section.allow("blocks", *parsers)
        if ("count" in section) == ("blocks" in section):
            section.refuse("give either count, or blocks with a file of them")
        if "blocks" in section and "replicas" in section:
            section.has_no_effect("replicas", "with blocks, whose file says where they are")
        tasks = core.TaskSettings()
        section.fill(tasks, blocks=self._read_blocks, **parsers)
        return tasks

    def _read_blocks(self, value: Any, name: str) -> object:
        return (value if isinstance(value, Blocks) else Blocks.read(self._folder / text(value, name)))._core

    def _read_history(self, path: Any, *, day_first: bool | None) -> History:
        file = self._folder / as_path(path, "a history")
        if (file, day_first) not in self._histories:
            self._histories[file, day_first] = History.read(file, day_first=day_first)
        return self._histories[file, day_first]

    def _check_fault(self, section: Section) -> None:
        for name in section.get("workers", names) or ():
            group, _, index = name.rpartition("-")
            if name in self._groups or (group in self._groups and index.isdecimal()):
                continue
            if group not in self._groups:
                section.refuse(f"{name!r:.80} is no group, and no worker of one", "workers")
            section.has_no_effect("workers", f"on {name!r:.80}: a worker's name ends in its number")
        for key in _VICTIMS:
            if section.is_blank(key) and not any(other in section for other in _VICTIMS):
                section.has_no_effect(key, "without a value, so the fault hits all")
        if (section.get("at", duration) or timedelta(0)) > self._duration:
            section.has_no_effect("at", _TOO_LATE)


ScenarioLike = Scenario | Mapping[str, Any] | str | os.PathLike[str]


def as_scenario(given: ScenarioLike) -> Scenario:
    """A scenario from its file or its settings."""
    if isinstance(given, str | os.PathLike):
        return Scenario.read(given)
    return given if isinstance(given, Scenario) else Scenario(given)


def check_distinct(places: Iterable[str]) -> None:
    """Refuse two changes to one place, of which only the last would count."""
    for place, times in Counter(map(plain, places)).items():
        if times > 1:
            raise InputError(f"{place} is set more than once")


def _read_pool(pool: Section) -> list[Node]:
    pool.allow("name", "count", "racks", "size", "used", "attributes", "label")
    name, racks = pool.get("name", text) or "node", pool.get("racks", whole(1)) or 2
    count = pool.require("count", whole(0, MAX_NODES))
    described = pool.section("attributes")
    attributes = {str(key): described.require(key, text) for key in described}
    size, used = pool.get("size", resources) or DEFAULT_NODE_SIZE, pool.get("used", resources) or Resources()
    label = pool.get("label", text) or ""
    with pool.blamed():
        return [
            Node(
                f"{name}{index + 1}",
                rack=f"/rack{index % racks + 1}",
                resources=size,
                used=used,
                attributes=attributes,
                label=label,
            )
            for index in range(count)
        ]


def _read_targets(section: Section, end: timedelta) -> list[tuple[timedelta, int]]:
    targets = []
    for time in section:
        with section.blamed(time):
            start = duration(time, "the time of a target")
        if start > end:
            section.has_no_effect(time, _TOO_LATE)
        targets.append((start, section.require(time, whole(0, MAX_WORKERS))))
    return targets


def _with_policy_spelt_out(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    policy = next((value for key, value in settings.items() if plain(key) == "policy"), None)
    return (
        _with_value(settings, ["policy"], {"base": policy}, "policy") if isinstance(policy, str) else settings
    )


def _with_value(held: Any, steps: list[str], value: Any, place: str) -> Any:
    """A copy of `held` with `value` at the end of `steps`. Parts that YAML shares stay as they are."""
    if not steps:
        return value
    step, *rest = steps
    key: Any
    if isinstance(held, list | tuple) and step.isdecimal() and int(step) < len(held):
        changed, key = list(held), int(step)
        changed[key] = _with_value(held[key], rest, value, place)
        return changed
    if not isinstance(held, Mapping | None):
        raise InputError(f"cannot set {place}: the scenario has no {step} there")
    mapping = copy.copy(held) if isinstance(held, dict) else dict(held or {})
    key = step if step in mapping else next((each for each in mapping if plain(each) == plain(step)), step)
    mapping[key] = _with_value(mapping.get(key), rest, value, place)
    return mapping

"""The simulated cluster's settings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

from raddle._core import MAX_NODES
from raddle._core import cluster as core_cluster
from raddle._core import sim as core
from raddle._core.allocator import SiteSpec
from raddle.base.errors import InputError
from raddle.model.cluster import Cluster, Node
from raddle.model.resources import Resources
from raddle.sim.section import Section, duration, flag, names, number, resources, text, whole

_YARN_STEP = Resources(memory="1g")


@dataclass(frozen=True)
class Site:
    """A simulated resource manager: its nodes, and the rules by which it grants containers.

    Attributes:
        nodes: A cluster, or a number of nodes as `Cluster.virtual` makes them.
        weight: Its share, among several sites, of the workers that could go to any.
        queue_limit: The most that the application may hold at once.
        step: Sizes are rounded up to a multiple of this.
        largest: The largest container. It is never more than the largest node.
        memory_only: Whether only memory is scheduled, as on a stock YARN.
        labels: The labels that the queue may use. By default all.
        default_label: The partition of a worker that names none.
        shared_labels: The labels that are not exclusive, whose nodes such a worker may get too.
        constraints: Whether it takes asks with tags and constraints.
        node_locality_delay: How many offers a relaxed ask lets pass before it takes a host's rack.
    """

    nodes: Cluster | int
    _: KW_ONLY
    weight: float = 1
    queue_limit: Resources | None = None
    step: Resources = _YARN_STEP
    largest: Resources | None = None
    memory_only: bool = False
    labels: Sequence[str] | None = None
    default_label: str = ""
    constraints: bool = True
    node_locality_delay: int = 40
    shared_labels: Sequence[str] = ()


Sites = Cluster | int | Site | Mapping[str, Cluster | int | Site]
SITE_KEYS = tuple(field.name for field in fields(Site))


def read_site(name: str, section: Section, cluster: Cluster) -> core.SiteSettings:
    """A site with the rules in `section`."""
    section.allow(*SITE_KEYS)
    rules = core_cluster.SiteRules()
    step = section.get("step", resources)
    rules.minimum = rules.increment = dict(_YARN_STEP if step is None else step)
    rules.maximum = dict(section.get("largest", resources) or {})
    rules.enforced = ["memory"] if section.get("memory_only", flag) else None
    section.fill(rules, labels=_labels, default_label=text, shared_labels=_labels)

    manager = core.ManagerSettings(
        rules=rules,
        queue_limit=dict(section.get("queue_limit", resources) or {}),
        constrained_asks=section.get("constraints", flag) is not False,
    )
    section.fill(manager, node_locality_delay=whole(0))
    weight = section.get("weight", number(1e-6, 1e6)) or 1
    _check_effects(section, cluster)
    return core.SiteSettings(
        spec=SiteSpec(name=name, weight=weight), manager=manager, nodes=cluster._core.nodes()
    )


def _check_effects(section: Section, cluster: Cluster) -> None:
    for key in "queue_limit", "step", "largest":
        for kind in sorted(set(section.get(key, resources) or ()) - {"memory"}):
            if kind != "cores" and not any(kind in node.resources for node in cluster):
                section.has_no_effect(key, f"on {kind}, which no node has")
            elif key != "largest" and section.get("memory_only", flag):
                section.has_no_effect(key, f"on {kind}, since memory_only is set")
    if len(sites := {node.site for node in cluster}) > 1:
        listed = ", ".join(sorted(filter(None, sites)))
        section.has_no_effect("nodes", f"through their own sites ({listed}): give each site its own nodes")


def read_world(sites: list[core.SiteSettings], section: Section) -> core.WorldSettings:
    """A world of `sites`, with the times in `section`."""
    world = core.WorldSettings(sites=sites)
    section.fill(world, node_heartbeat=duration, launch_time=duration, master_expiry=duration)
    with section.blamed():
        world.validate()
    return world


def sites_of(given: Sites) -> list[core.SiteSettings]:
    """The sites that a `Simulation` was given. A cluster whose nodes name their sites is split by them."""
    if isinstance(given, Cluster) and any(node.site for node in given):
        by_site: defaultdict[str, list[Node]] = defaultdict(list)
        for node in given:
            by_site[node.site].append(node)
        given = {name: Cluster(nodes) for name, nodes in by_site.items()}
    sites = []
    for name, each in given.items() if isinstance(given, Mapping) else [("", given)]:
        site = each if isinstance(each, Site) else Site(each)
        section = Section(vars(site), path=text(name, "a site's name"))
        sites.append(read_site(name, section, section.require("nodes", _cluster)))
    return sites


def check_seed(seed: int) -> int:
    """Refuse what the core's generator cannot take."""
    return whole(0, 2**64 - 1)(seed, "a seed")


def _labels(value: Any, name: str) -> list[str]:
    return [] if value in ([], ()) else names(value, name)


def _cluster(value: Any, name: str) -> Cluster:
    if isinstance(value, Cluster):
        return value
    if not isinstance(value, int):
        raise InputError(f"{name} must be a Cluster or a number of nodes; got {value!r:.80}")
    return Cluster.virtual(whole(0, MAX_NODES)(value, name))

"""Nodes, and clusters of them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import timedelta
from itertools import islice
from typing import Any, Literal, NoReturn, Self, cast, get_args

from raddle._core import MAX_NODES
from raddle._core import cluster as core
from raddle._core.allocator import Quota
from raddle.base.arguments import is_text, whole_number
from raddle.base.errors import InputError
from raddle.base.read_only import read_only
from raddle.base.shown import Tabular
from raddle.base.units import counted, parse_duration
from raddle.model.blocks import Location, Near
from raddle.model.resources import DEFAULT_SIZE, LARGEST_AMOUNT, Resources, check_size

NodeState = Literal["running", "decommissioning", "unhealthy", "decommissioned", "gone"]

DEFAULT_NODE_SIZE = Resources(cores=16, memory="64g")
DEFAULT_RACK = "/default-rack"

_STATES = get_args(NodeState)
_CORE_STATES = core.NodeState.__members__
_NOTHING = Resources()
_REPORT_CHARACTERS = 300


@dataclass(frozen=True)
class Node:
    """One host of a cluster.

    Attributes:
        host: Its name, as the resource manager spells it.
        rack: Its rack.
        resources: Its capacity.
        used: The part of its capacity that is taken.
        attributes: What constraints can test, such as ``{"os": "rhel9"}``.
        label: Its YARN partition; empty for the default one.
        state: Only a running node gets workers.
        decommission_timeout: How long a decommissioning node was given, if there is a limit.
        aliases: Its other names, such as the address by which HDFS knows it.
        site: Its sub-cluster, in a federation.
        health_report: What an unhealthy node says is wrong. Explanations quote its beginning.
    """

    host: str
    _: KW_ONLY
    rack: str = DEFAULT_RACK
    resources: Resources = DEFAULT_NODE_SIZE
    used: Resources = _NOTHING
    attributes: Mapping[str, str] = field(default_factory=dict, hash=False)
    label: str = ""
    state: NodeState = "running"
    decommission_timeout: timedelta | None = None
    aliases: tuple[str, ...] = ()
    site: str = ""
    health_report: str = ""

    def __post_init__(self) -> None:
        if not is_text(self.host) or self.host.split() != [self.host]:
            raise InputError(f"a node's host must be a name with no spaces, got {self.host!r:.80}")
        if not _are_strings((self.rack, self.label, self.site, self.health_report)):
            for name in ("rack", "label", "site", "health_report"):
                if not is_text(getattr(self, name)):
                    self._refuse(name, "a string")
        for name in ("resources", "used"):
            if type(getattr(self, name)) is not Resources:
                self._refuse(name, 'Resources, such as Resources(cores=16, memory="64g")')
        if self.state not in _STATES:
            self._refuse("state", f"one of {', '.join(_STATES)}")
        if not isinstance(self.attributes, (dict, Mapping)) or not _are_strings(
            [*self.attributes, *self.attributes.values()]
        ):
            self._refuse("attributes", 'a dict of strings, such as {"os": "rhel9"}')
        if not isinstance(self.aliases, (tuple, list)) or not _are_strings(self.aliases):
            self._refuse("aliases", "a list of strings")

        # Copied, so that the caller's later changes do not reach a frozen node.
        object.__setattr__(self, "attributes", dict(self.attributes))
        if type(self.aliases) is not tuple:
            object.__setattr__(self, "aliases", tuple(self.aliases))
        if not self.rack:
            object.__setattr__(self, "rack", DEFAULT_RACK)
        if self.decommission_timeout is not None:
            timeout = parse_duration(self.decommission_timeout, f"node {self.host}: decommission_timeout")
            object.__setattr__(self, "decommission_timeout", timeout)

    def _refuse(self, name: str, wanted: str) -> NoReturn:
        raise InputError(f"node {self.host}: {name} must be {wanted}; got {getattr(self, name)!r:.80}")

    def _to_core(self) -> core.Node:
        node = core.Node()
        node.host, node.rack, node.aliases = self.host, self.rack, list(self.aliases)
        node.capacity, node.state = self.resources._amounts, _CORE_STATES[self.state]
        # Each assignment is a call into the core, and most nodes leave these empty.
        if self.used:
            node.used = self.used._amounts
        if self.attributes:
            node.attributes = dict(self.attributes)
        if self.label or self.site:
            node.label, node.site = self.label, self.site
        if self.decommission_timeout is not None:
            node.decommission_timeout = self.decommission_timeout
        if self.health_report:
            node.health_report = " ".join(self.health_report.split())[:_REPORT_CHARACTERS]
        return node

    @classmethod
    def _from_core(cls, node: core.Node) -> Self:
        return cls(
            node.host,
            rack=node.rack,
            resources=Resources.from_amounts(node.capacity),
            used=Resources.from_amounts(node.used),
            attributes=node.attributes,
            label=node.label,
            state=cast(NodeState, node.state.name),
            decommission_timeout=node.decommission_timeout,
            aliases=tuple(node.aliases),
            site=node.site,
            health_report=node.health_report,
        )


@read_only
class Cluster(Tabular):
    """An immutable list of nodes to plan on."""

    _quotas: tuple[Quota, ...] = ()
    _notes: tuple[str, ...] = ()  # For every plan's explanation.

    def __init__(self, nodes: Iterable[Node]) -> None:
        if isinstance(nodes, str | os.PathLike) or not isinstance(nodes, Iterable):
            raise InputError(f"a cluster takes a list of Node (Cluster.read takes a file); got {nodes!r:.80}")
        self.nodes = tuple(islice(nodes, MAX_NODES + 1))
        if len(self.nodes) > MAX_NODES:
            raise InputError(f"there are more nodes than the limit of {MAX_NODES:,}")
        for node in self.nodes:
            if not isinstance(node, Node):
                raise InputError(f'a cluster takes a list of Node, such as Node("n1"); got {node!r:.80}')
        self._core = core.Cluster([node._to_core() for node in self.nodes], [])

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Cluster":
        """Read a ResourceManager's ``/ws/v1/cluster/nodes`` reply, or a CSV file."""
        from raddle.inputs.readers import read_cluster

        return read_cluster(path)

    @classmethod
    def from_yarn(cls, on: str | os.PathLike[str] = "yarn", *, queue: str | None = None) -> "Cluster":
        """Ask a live ResourceManager: that of ``HADOOP_CONF_DIR``, or of the configuration folder `on`.

        The cluster has the manager's rules for sizes, the labels that `queue` may use, and what is left of
        that queue's and this user's limits. `place` counts them all.
        """
        from raddle.yarn import read_cluster

        return read_cluster(on, queue)

    @classmethod
    def around(cls, blocks: Near, *, size: Resources = DEFAULT_SIZE, count: int = 1) -> Self:
        """The hosts of `blocks` on their racks, as nodes that could each hold `count` workers of `size`."""
        from raddle.inputs.near import as_blocks

        racks: dict[str, str] = {}
        names_of: dict[str, dict[str, None]] = {}
        for host, (names, rack) in _by_machine(as_blocks(blocks)._locations):
            names_of.setdefault(host, {}).update(dict.fromkeys(names))
            racks[host] = racks.get(host) or rack
        resources = _room_for(size, count)
        return cls(
            Node(host, rack=racks[host], resources=resources, aliases=tuple(n for n in names if n != host))
            for host, names in names_of.items()
        )

    @classmethod
    def virtual(cls, nodes: int = 4, *, size: Resources = DEFAULT_SIZE, count: int = 1) -> Self:
        """Nodes node1, node2 and so on, on two racks, that could each hold `count` workers of `size`."""
        nodes = whole_number(nodes, "the number of nodes")
        resources = _room_for(size, count)
        return cls(Node(f"node{n + 1}", rack=f"/rack{n % 2 + 1}", resources=resources) for n in range(nodes))

    @classmethod
    def _from_core(
        cls, cluster: core.Cluster, quotas: Iterable[Quota] = (), notes: Iterable[str] = ()
    ) -> Self:
        """Wrap a core cluster, keeping its sites' rules for rounding and enforcing sizes."""
        wrapped = cls.__new__(cls)
        vars(wrapped)["nodes"] = tuple(map(Node._from_core, cluster.nodes()))
        wrapped._core, wrapped._quotas, wrapped._notes = cluster, tuple(quotas), tuple(notes)
        return wrapped

    @classmethod
    def _federated(cls, clusters: Mapping[str, "Cluster"]) -> Self:
        """One cluster with each of `clusters` as the site of that name, under its own rules."""
        nodes, sites, quotas = [], [], []
        for name, cluster in clusters.items():
            for site in cluster._core.sites()[:1]:
                site.name = name
                sites.append(site)
            for quota in map(copy, cluster._quotas):
                quota.site = name
                quotas.append(quota)
            nodes += [replace(node, site=name)._to_core() for node in cluster]
        notes = [f"in {name}, {note}" for name, cluster in clusters.items() for note in cluster._notes]
        return cls._from_core(core.Cluster(nodes, sites), quotas, notes)

    def __len__(self) -> int:
        return len(self.nodes)

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __getitem__(self, host: str) -> Node:
        """The node that `host` means: its name or an alias, long or short, in any letter case."""
        found = self._core.resolve(host) if is_text(host) else []
        if len(found) != 1:
            raise KeyError(f"{host} is in several sub-clusters" if found else host)
        return self.nodes[found[0]]

    def __contains__(self, wanted: object) -> bool:
        return bool(self._core.resolve(wanted)) if is_text(wanted) else wanted in self.nodes

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Cluster):
            return NotImplemented
        return (self.nodes, self._core.sites()) == (other.nodes, other._core.sites())

    def __hash__(self) -> int:
        return hash(self.nodes)

    def __getstate__(self) -> tuple[Any, ...]:
        return self.nodes, self._core.sites(), self._quotas, self._notes

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        vars(self)["nodes"], sites, self._quotas, self._notes = state
        self._core = core.Cluster([node._to_core() for node in self.nodes], sites)

    def __repr__(self) -> str:
        racks = {(node.site, node.rack) for node in self.nodes}
        return f"<Cluster: {counted(len(self), 'node')} on {counted(len(racks), 'rack')}>"


def _are_strings(values: Iterable[Any]) -> bool:
    try:
        return is_text("".join(values))
    except TypeError:
        return False


def _room_for(size: Resources, count: int) -> Resources:
    count = whole_number(count, "count")
    check_size(size)
    room = dict(DEFAULT_NODE_SIZE)
    for kind, each in size.items():
        room[kind] = max(room.get(kind, 0), min(each * max(count, 1), LARGEST_AMOUNT))
    return Resources.from_amounts(room)


def _by_machine(locations: tuple[Location, ...]) -> Iterator[tuple[str, Location]]:
    """Each location with one name for its machine, however the locations spell it."""
    machines = core.Cluster([], [])
    hosts: list[str] = []
    host_of = {}
    # The fullest descriptions go first, so that a bare address or a short name finds its machine.
    for location in sorted(locations, key=lambda each: (-len(each.names), "." not in each.names[0])):
        name, *aliases = location.names
        if found := machines.resolve(name):
            host_of[location] = hosts[found[0]]
        else:
            machines.set_node(Node(name, aliases=tuple(aliases))._to_core())
            hosts.append(name)
            host_of[location] = name
    return ((host_of[location], location) for location in locations)

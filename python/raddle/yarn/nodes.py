"""YARN's sizes, node reports and scheduler rules, in raddle's terms."""

import re
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from fractions import Fraction
from typing import NamedTuple

from raddle._core.cluster import SiteRules
from raddle.base.errors import InputError
from raddle.hadoop.configuration import Configuration
from raddle.hadoop.schema import Message
from raddle.inputs.fields import state_named
from raddle.inputs.nodes_reply import one_node
from raddle.model.cluster import Node
from raddle.model.resources import LARGEST_AMOUNT, Resources
from raddle.yarn.messages import pb
from raddle.yarn.settings import RM

_STATES = {state.value: state_named(state.name.removeprefix("NS_")) for state in pb.NodeState}
_CAPACITY_FILE, _CALCULATOR = "capacity-scheduler.xml", "yarn.scheduler.capacity.resource-calculator"
_UNITS = {unit: Fraction(1000) ** power for power, unit in enumerate([*"pnum", "", *"kMGTP"], -4)} | {
    f"{unit}i": Fraction(1024) ** power for power, unit in enumerate("KMGTP", 1)
}


class _Rounded(NamedTuple):
    """A resource that YARN rounds. Its newer settings go by `type`, and its older ones end in `suffix`."""

    name: str
    type: str
    suffix: str
    unit: str
    default: int

    def minimum(self, configuration: Configuration) -> int:
        """The least that a container has of it."""
        least = configuration.get_int(f"yarn.resource-types.{self.type}.minimum-allocation", -1)
        if least == -1:
            return configuration.get_int(f"yarn.scheduler.minimum-allocation-{self.suffix}", self.default)
        return least

    def increment(self, configuration: Configuration) -> int:
        """The Fair Scheduler's step, which alone may have a unit."""
        key = f"yarn.resource-types.{self.type}.increment-allocation"
        if not (text := configuration.get(key)):
            return configuration.get_int(f"yarn.scheduler.increment-allocation-{self.suffix}", self.default)
        if not (match := re.fullmatch(r"([0-9]+) ?([a-zA-Z]*)", text)) or match[2] not in _UNITS:
            raise InputError(
                f"{key} in {configuration.origin} must be a whole number with an optional unit, "
                f"such as 512Mi; got {text!r}"
            )
        return int(int(match[1]) * _UNITS[match[2] or self.unit] / _UNITS[self.unit])


_ROUNDED = _Rounded("memory", "memory-mb", "mb", "Mi", 1024), _Rounded("cores", "vcores", "vcores", "", 1)


def resources_of(resource: Message) -> Resources:
    """The amounts in a Resource. Headroom and the use of an ended application can be negative: that is 0."""
    amounts = {kind.key: kind.value for kind in resource.resource_value_map}
    amounts |= {"memory-mb": resource.memory, "vcores": resource.virtual_cores}
    return Resources.from_amounts(
        {kind: min(max(amount, 0), LARGEST_AMOUNT) for kind, amount in amounts.items()}
    )


class NodeTable:
    """The latest report of each node manager, from which a host is put together."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_host: dict[str, dict[str, Node]] = {}  # By host, then by port.
        self._succeeded: dict[str, set[str]] = {}  # The ports that were dead while another was not.

    def replace_all(self, reports: Iterable[Message]) -> None:
        """Take a full listing."""
        by_host: dict[str, dict[str, Node]] = {}
        for report in reports:
            by_host.setdefault(report.node_id.host.lower(), {})[str(report.node_id.port)] = _node(report)
        with self._lock:
            self._by_host = by_host
            self._succeeded = {host: ports for host, ports in self._succeeded.items() if host in by_host}

    def hosts(self) -> list[Node]:
        """All of them, by name."""
        with self._lock:
            return self._hosts(sorted(self._by_host))

    def update(self, reports: Iterable[Message]) -> list[Node]:
        """Take a heartbeat's updates, which lack attributes, and return the hosts that they concern."""
        changed = {}
        with self._lock:
            for report in reports:
                host, node = report.node_id.host.lower(), _node(report)
                managers = changed[host] = self._by_host.setdefault(host, {})
                attributes = next((known.attributes for known in managers.values()), {})
                managers[str(report.node_id.port)] = replace(node, attributes=node.attributes or attributes)
            return self._hosts(changed)

    def _hosts(self, hosts: Iterable[str]) -> list[Node]:
        return [one_node(self._present_managers(host)) for host in hosts]

    def _present_managers(self, host: str) -> list[tuple[str, Node]]:
        """YARN lists a dead one for ever, and how it ended says nothing of how its successor does."""
        managers = self._by_host[host]
        dead = {port for port, node in managers.items() if node.state in ("gone", "decommissioned")}
        if len(dead) < len(managers):
            self._succeeded[host] = dead
        ports = managers.keys() - self._succeeded.get(host, set()) or managers.keys()
        return [(port, managers[port]) for port in sorted(ports)]


def _node(report: Message) -> Node:
    attributes = {}
    for attribute in report.node_attributes:
        name = f"{attribute.attribute_key.attribute_prefix}/{attribute.attribute_key.attribute_name}"
        attributes[name.removeprefix("rm.yarn.io/")] = attribute.attribute_value
    state = _STATES.get(report.node_state, "gone")
    # "No deadline" is -1, in an unsigned field.
    timed = report.HasField("decommissioning_timeout") and report.decommissioning_timeout < 2**31
    return Node(
        report.node_id.host,
        rack=report.rack_name,
        resources=resources_of(report.capability),
        used=resources_of(report.used),
        attributes=attributes,
        label=next(iter(report.node_labels), ""),
        state=state,
        health_report=report.health_report if state == "unhealthy" else "",
        decommission_timeout=(
            timedelta(seconds=report.decommissioning_timeout)
            if timed and state == "decommissioning"
            else None
        ),
    )


def site_rules(
    configuration: Configuration,
    largest: Message,
    queue: Message,
    labels: Iterable[Message],
    counts_cores: bool | None,
) -> SiteRules:
    """The rules by which a manager grants containers.

    Args:
        configuration: The source for rounding, which YARN's RPC does not tell.
        largest: The Resource of the largest container.
        queue: The queue's QueueInfo, which is empty if the manager has none.
        labels: The cluster's NodeLabels.
        counts_cores: Whether more than memory is scheduled. Only a master is told; with None it is looked up.
    """
    fair = "FairScheduler" in (queue.scheduler_type or configuration.get(f"{RM}scheduler.class"))
    if counts_cores is None:
        counts_cores = fair or "Dominant" in configuration.with_server_file(_CAPACITY_FILE).get(_CALCULATOR)
    site = SiteRules()
    site.enforced = None if counts_cores else ["memory"]
    site.minimum = {kind.name: kind.minimum(configuration) for kind in _ROUNDED}
    site.increment = {kind.name: kind.increment(configuration) for kind in _ROUNDED} if fair else site.minimum
    site.maximum = dict(resources_of(largest))
    site.default_label = queue.default_node_label_expression.strip()
    site.labels = _usable_labels(queue)
    # The Fair Scheduler takes no notice of labels.
    site.shared_labels = sorted(label.name for label in labels if fair or not label.is_exclusive)
    return site


def label_for_master(reports: Iterable[Message], queue: Message) -> str:
    """The label that a master's container must name to get a node; or nothing.

    YARN lends a shared partition to workers but not to masters, so where the queue's default partition has no
    node, as on EMR with only core nodes, it is the largest partition that the queue may use.
    """
    running = Counter(node.label for node in map(_node, reports) if node.state == "running")
    if running[queue.default_node_label_expression.strip()]:
        return ""
    usable = _usable_labels(queue)
    return next((label for label, _ in running.most_common() if usable is None or label in usable), "")


def _usable_labels(queue: Message) -> list[str] | None:
    """The labels that the queue may use, or None if it may use all."""
    labels = sorted(queue.accessible_node_labels)
    return labels if queue.ByteSize() and "*" not in labels else None

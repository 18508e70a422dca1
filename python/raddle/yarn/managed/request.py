"""Where a master's container may go, in the terms of a submission: one partition, and perhaps a list of hosts."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from raddle._core import cluster as core
from raddle._core.protocol import Ask, AskRow, Call
from raddle.backend.manager import AskRefusedError
from raddle.base.errors import InputError
from raddle.hadoop.schema import Message
from raddle.model.cluster import Cluster, Node
from raddle.model.constraints import Constraint
from raddle.model.resources import Resources
from raddle.yarn.asks import allocate_request
from raddle.yarn.client import Client
from raddle.yarn.nodes import NodeTable, label_for_master, resources_of, site_rules
from raddle.yarn.settings import RM

_PARTITION = "yarn_node_partition/"
_CONNECTIVES = "and", "or", "not"
_NOT_ABOUT_NODES = "after", "cap", "prefer", "same", "spread"


def check_for_master(where: Constraint) -> None:
    """Refuse what YARN could not hold a master to on any cluster."""
    for test in _tests(where.to_dict()):
        counts_tags = any(target["type"] == "ALLOCATION_TAG" for target in test.get("targets", ()))
        if counts_tags or test["type"] in _NOT_ABOUT_NODES:
            raise InputError(
                f"YARN cannot place a driver by {where}: it places a master itself, by labels, attributes, "
                "hosts and racks, and knows no tags, caps, preferences or fallbacks for one"
            )


def master_requests(client: Client, queue: str | None, size: Resources, where: Constraint) -> list[Message]:
    """The ResourceRequests for a master. Raises InputError if no node could ever grant them."""
    largest = client.new_application().maximum_capability
    most = resources_of(largest)
    if any(amount > most.get(kind, 0) for kind, amount in size.items()):
        raise InputError(f"the driver's size, {size}, is more than the largest container, which has {most}")
    reports, info = client.node_reports(), client.queue_info(queue or "default")
    configuration = client.settings.configuration
    sites_own = configuration.get(f"{RM}node-labels.am.default-node-label-expression")
    rows = [AskRow("*", 1, True)]
    if where == Constraint():
        label = "" if sites_own else label_for_master(reports, info)
    else:
        (table := NodeTable()).replace_all(reports)
        rules = site_rules(configuration, largest, info, client.labels(), False)
        cluster = Cluster._from_core(core.Cluster([node._to_core() for node in table.hosts()], [rules]))
        label, nodes = _partition(cluster, size, where, sites_own or rules.default_label, rules.labels)
        # A label alone also covers the nodes that join later, but the Fair Scheduler takes no notice of one.
        is_fair = "FairScheduler" in (info.scheduler_type or configuration.get(f"{RM}scheduler.class"))
        if is_fair or not all(map(_is_label, _tests(where.to_dict()))):
            racks = dict.fromkeys(node.rack for node in nodes)
            rows = [AskRow(node.host, 1, True) for node in nodes]
            rows += [AskRow(name, 1, False) for name in (*racks, "*")]
    call = Call()
    call.asks = [Ask(-1, 0, dict(size), label, rows)]
    try:
        return list(allocate_request(call, largest).ask)
    except AskRefusedError as error:
        raise InputError(str(error)) from None


def _partition(
    cluster: Cluster, size: Resources, where: Constraint, default: str, usable: list[str] | None
) -> tuple[str, list[Node]]:
    """The default partition if it has a node for the master, and otherwise the one with the most; and those."""
    allowed = where.evaluate(cluster)
    nodes, why = [cluster[host] for host in allowed], list(allowed.reasons)

    def is_open(label: str) -> bool:
        """YARN lends no partition to a master, and takes an empty label for the default one."""
        return label == default or (bool(label) and (usable is None or label in usable))

    for reason, fits in (
        ("not running", lambda node: node.state == "running"),
        ("too small", lambda node: all(node.resources.get(kind, 0) >= n for kind, n in size.items())),
        ("in a partition that this queue's masters cannot use", lambda node: is_open(node.label)),
    ):
        before, nodes = len(nodes), list(filter(fits, nodes))
        if (left_out := before - len(nodes)) > 0:
            why.append(f"{left_out:,} {'is' if left_out == 1 else 'are'} {reason}")
    if not nodes:
        raise InputError(
            f"no node can hold a driver of {size} under {where}: {', '.join(why) or 'the cluster has none'}"
        )
    counts = Counter(node.label for node in nodes)
    label = default if counts[default] else counts.most_common(1)[0][0]
    return label, [node for node in nodes if node.label == label]


def _tests(tree: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    if tree["type"] in _CONNECTIVES:
        for child in tree["children"]:
            yield from _tests(child)
    else:
        yield tree


def _is_label(test: Mapping[str, Any]) -> bool:
    return [target["key"] for target in test.get("targets", ())] == [_PARTITION]

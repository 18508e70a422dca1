"""Each kind of object as columns of plain values."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raddle.base.errors import InputError
from raddle.display.card import Table
from raddle.display.shares import count_by_node, data_by_node
from raddle.display.workers import Row, rows_of
from raddle.driver.event_log import EventLog
from raddle.driver.groups import Group
from raddle.inputs.near import joined
from raddle.model.cluster import Cluster
from raddle.model.health import HostHealth, NodeHealth
from raddle.placement import Explanation, Plan
from raddle.sim.results import Result


@singledispatch
def table_of(shown: object) -> Table:
    """The whole table of a `Tabular` object."""
    raise TypeError(f"{type(shown).__name__} has no table")


@table_of.register
def _nodes(cluster: Cluster) -> Table:
    table = _places(cluster) | _fields(cluster.nodes, "state", "label")
    kinds = dict.fromkeys(["cores", "memory", *sorted({kind for node in cluster for kind in node.resources})])
    for kind in kinds:
        name = "memory_mib" if kind == "memory" else kind
        _add(table, name, [node.resources.get(kind, 0) for node in cluster])
        _add(table, f"used_{name}", [node.used.get(kind, 0) for node in cluster])
    for name in sorted({name for node in cluster for name in node.attributes}):
        _add(table, name, [node.attributes.get(name) for node in cluster])
    return table


@table_of.register
def _planned_nodes(plan: Plan) -> Table:
    table = _places(plan.cluster) | {"workers": count_by_node(plan, plan.node_of)}
    if plan.blocks is not None:
        table |= data_by_node(plan) | {"replicas": _stored(plan, None)}
    if plan.blocks is not None and plan.bytes is not None:
        starts, _, _, _, lengths, held = plan.blocks._columns
        table["stored_bytes"] = _stored(plan, np.where(held < 0, np.repeat(lengths, np.diff(starts)), held))
    return table | {
        "reason": [reason and reason.kind for reason in plan.node_reasons],
        "detail": [reason and reason.detail for reason in plan.node_reasons],
    }


@table_of.register
def _reasons(explanation: Explanation) -> Table:
    return _fields(explanation.reasons, "kind", "detail", "nodes", "text")


@table_of.register
def _workers(group: Group) -> Table:
    return worker_table(rows_of(group))


def worker_table(rows: Sequence[Row]) -> dict[str, list[Any]]:
    """Workers as columns. There is a rank or a port only if some worker has one."""
    table = _fields(rows, "name", "state")
    for name in "attempt", "rank", "host", "port", "site", "container":
        column = [row.worker and getattr(row.worker, name) for row in rows]
        if name not in ("rank", "port") or any(value is not None for value in column):
            table[name] = column
    table["failures"] = [len(row.failures) for row in rows]
    table["last_end"] = [row.last_end and str(row.last_end.outcome) for row in rows]
    return table


@table_of.register
def _hosts(health: NodeHealth) -> Table:
    return _fields(health.hosts(), *HostHealth._fields)


@table_of.register
def _trace(result: Result) -> Table:
    if result.trace is None:
        raise InputError("this run kept no trace; run the scenario with trace=True")
    return result.trace


@table_of.register
def _events(log: EventLog) -> Table:
    rows = list(log._rows())
    names = dict.fromkeys(
        ["time", "at", "event", *(name for row in rows for name in row if name != "text"), "text"]
    )
    return {name: [row.get(name) for row in rows] for name in names}


def _fields(rows: Any, *names: str) -> dict[str, list[Any]]:
    return {name: [getattr(row, name) for row in rows] for name in names}


def _places(cluster: Cluster) -> dict[str, list[Any]]:
    is_federated = any(node.site for node in cluster)
    return _fields(cluster.nodes, "host", *["site"] * is_federated, "rack")


def _add(table: dict[str, list[Any]], name: str, column: list[Any]) -> None:
    """Add a column that a user named, without replacing one of ours."""
    while name in table:
        name += "_"
    table[name] = column


def _stored(plan: Plan, sizes: NDArray[np.int64] | None) -> list[int]:
    """By node, the sum of its replicas' `sizes`, or else their number."""
    sums = [0] * len(plan.cluster)
    if plan.blocks is not None:
        blocks = joined(plan.blocks, plan.cluster)
        held = np.bincount(blocks._columns.replicas, sizes, len(blocks._locations)).tolist()
        for location, amount in zip(blocks._locations, held, strict=True):
            for node in next(filter(None, map(plan.cluster._core.resolve, location.names)), ()):
                sums[node] += int(amount)
    return sums

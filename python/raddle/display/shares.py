"""How much a plan's nodes and workers read. `raddle plan` needs this, and none of the driver."""

import numpy as np
from numpy.typing import NDArray

from raddle.base.units import describe_bytes
from raddle.model.workers import Locality
from raddle.placement import Plan


def count_by_node(plan: Plan, nodes: NDArray[np.int32]) -> list[int]:
    """How often each of a plan's nodes is among `nodes`, in which -1 is none."""
    counts: list[int] = np.bincount(nodes + 1, minlength=len(plan.cluster) + 1)[1:].tolist()
    return counts


def data_by_node(plan: Plan) -> dict[str, list[int]]:
    """The blocks that each node's workers read, and the bytes if those are known."""
    node_of_block = plan.node_of[plan.worker_of]
    sizes = plan._sum_bytes(node_of_block, len(plan.cluster))
    return {"blocks": count_by_node(plan, node_of_block)} | ({} if sizes is None else {"bytes": sizes})


def share_lines(plan: Plan) -> list[str]:
    """How much the workers read, in a line if that is known."""
    sizes = plan._sum_bytes(plan.worker_of, plan.count)
    if not sizes:
        return []
    least, most = describe_bytes(min(sizes)), describe_bytes(max(sizes))
    return [f"each worker reads {most}" if least == most else f"each worker reads from {least} to {most}"]


def bytes_lines(locality: Locality) -> list[str]:
    """How near workers are to their bytes, in a line if that is known."""
    if locality.bytes is None:
        return []
    node, rack = locality.node_local_bytes or 0, locality.rack_local_bytes or 0
    share = f" ({node * 100 // locality.bytes}%)" if locality.bytes else ""
    return [
        f"{describe_bytes(locality.bytes)}: {describe_bytes(node)} node-local{share}, "
        f"{describe_bytes(rack)} rack-local, {describe_bytes(locality.bytes - node - rack)} remote"
    ]

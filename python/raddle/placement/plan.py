"""What the planner returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raddle._core import placement as core
from raddle.base.read_only import read_only
from raddle.base.shown import Tabular
from raddle.base.units import counted, describe_bytes
from raddle.model.blocks import Blocks
from raddle.model.cluster import Cluster
from raddle.model.workers import Locality
from raddle.placement.explanation import Explanation, Reason


@dataclass(frozen=True, slots=True)
class PlannedWorker:
    """One worker of a plan.

    Attributes:
        index: Its number, from 0. Those that were already running come first.
        host: Where it goes, or None if it did not fit.
        rack: That host's rack.
        site: That host's sub-cluster.
        blocks: The indexes of the blocks that it is to read.
        bytes: Their length, or None unless that of every block of the plan is known.
    """

    index: int
    host: str | None
    rack: str | None
    site: str | None
    blocks: tuple[int, ...]
    bytes: int | None = None


@read_only
class Plan(Tabular):
    """Where workers go and which blocks each reads, as made by `place`.

    Attributes:
        cluster: The cluster that it is for.
        blocks: The data that it is near, if any.
        node_of: By worker, its node's index in ``cluster.nodes``, or -1 if it did not fit. Read-only.
        worker_of: By block, its worker's index. Read-only.
        count: All workers, placed or not.
        unplaced: How many did not fit.
        node_local: Blocks read on a host that holds a replica, or a part of one that is erasure-coded.
        rack_local: Blocks read on a rack that holds a replica, but not on such a host.
        remote: The other blocks, including those of unplaced workers.
        unmatched_blocks: Blocks with no replica on any node of the cluster.
        bytes: The length of all the blocks. This and the next three are None unless every length is known.
        node_local_bytes: Bytes read on a host that has them.
        rack_local_bytes: Bytes read on a rack that has them, but not on such a host.
        remote_bytes: The other bytes.
    """

    def __init__(self, planned: core.Plan, cluster: Cluster, blocks: Blocks | None) -> None:
        self._core, self.cluster, self.blocks = planned, cluster, blocks
        self.node_of: NDArray[np.int32] = planned.node_of()
        self.worker_of: NDArray[np.int32] = planned.worker_of()
        self.node_of.flags.writeable = self.worker_of.flags.writeable = False
        self.count = len(self.node_of)
        self.unplaced = int(np.count_nonzero(self.node_of < 0))
        self.unmatched_blocks = planned.unmatched_blocks()
        self.bytes = None if blocks is None else blocks.total_bytes
        self._locality = near = Locality._of(
            len(blocks or ()), planned.reach(), self.unmatched_blocks, self.bytes
        )
        self.node_local, self.rack_local = near.node_local, near.rack_local
        self.remote = near.blocks - near.node_local - near.rack_local
        self.node_local_bytes, self.rack_local_bytes = near.node_local_bytes, near.rack_local_bytes
        self.remote_bytes = near._figures()["remote_bytes"]

    @cached_property
    def hosts(self) -> dict[str, int]:
        """Workers by host, the running ones included, in the cluster's order. Hosts with none are left out."""
        nodes, on_node = self.cluster.nodes, np.bincount(self.node_of[self.node_of >= 0])
        used = np.flatnonzero(on_node)
        hosts: dict[str, int] = {}
        for node, count in zip(used.tolist(), on_node[used].tolist(), strict=True):
            host = nodes[node].host
            hosts[host] = hosts.get(host, 0) + count
        return hosts

    @cached_property
    def workers(self) -> tuple[PlannedWorker, ...]:
        """Every worker, with its host and its blocks."""
        blocks = np.argsort(self.worker_of, kind="stable").tolist()
        starts = [0, *np.bincount(self.worker_of, minlength=self.count).cumsum().tolist()]
        places: list[tuple[str | None, str | None, str | None]]
        places = [(node.host, node.rack, node.site) for node in self.cluster.nodes]
        places.append((None, None, None))  # Where -1 leads.
        nodes: list[int] = self.node_of.tolist()
        sizes = self._sum_bytes(self.worker_of, self.count)
        return tuple(
            PlannedWorker(
                index,
                *places[node],
                tuple(blocks[starts[index] : starts[index + 1]]),
                sizes[index] if sizes else None,
            )
            for index, node in enumerate(nodes)
        )

    @cached_property
    def node_local_bound(self) -> int:
        """No plan for the same request has more node-local blocks. Computed on first use."""
        return self._core.node_local_bound(False)

    @cached_property
    def node_local_bytes_bound(self) -> int | None:
        """No plan for the same request has more node-local bytes. Computed on first use."""
        return None if self.bytes is None else self._core.node_local_bound(True)

    @cached_property
    def node_reasons(self) -> tuple[Reason | None, ...]:
        """For each of ``cluster.nodes``, the one of `explain`'s reasons that counts it, or None if it has room."""
        reasons = (*self.explain().reasons, None)
        return tuple(reasons[index] for index in self._core.reason_by_node())

    def explain(self) -> Explanation:
        """How many workers fit, and why the nodes can take no more."""
        return Explanation._from_core(self._core.explanation())

    def to_dict(self) -> dict[str, Any]:
        """Everything, the bound included, as data that `json.dumps` takes."""
        return {
            "count": self.count,
            "hosts": dict(self.hosts),
            "unplaced": self.unplaced,
            **self._locality._figures(),
            "node_local_bound": self.node_local_bound,
            "node_local_bytes_bound": self.node_local_bytes_bound,
            "workers": [
                {
                    "index": w.index,
                    "host": w.host,
                    "rack": w.rack,
                    "site": w.site,
                    "blocks": list(w.blocks),
                    "bytes": w.bytes,
                }
                for w in self.workers
            ],
            "explanation": self.explain().to_dict(),
        }

    def _sum_bytes(self, group_of: NDArray[np.int32], groups: int) -> list[int] | None:
        """The bytes in each group, given each block's group or -1. None if lengths are not known."""
        if self.blocks is None or self.bytes is None:
            return None
        sums = np.zeros(groups + 1, np.int64)
        np.add.at(
            sums, group_of, self.blocks._columns.lengths[: len(group_of)]
        )  # With no workers it is empty.
        exact: list[int] = sums[:-1].tolist()
        return exact

    def __repr__(self) -> str:
        workers, hosts = counted(self.count, "worker"), counted(len(self.hosts), "host")
        text = f"{self.count - self.unplaced:,} of {workers} on {hosts}"
        if self.blocks:
            text += f"; of {counted(len(self.blocks), 'block')}, {self.node_local:,} node-local"
            text += f" and {self.rack_local:,} rack-local"
        if self.bytes is not None:
            text += (
                f"; of {describe_bytes(self.bytes)}, {describe_bytes(self.node_local_bytes or 0)} node-local"
            )
        return f"<Plan: {text}>"

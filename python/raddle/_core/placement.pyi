import numpy as np
from numpy.typing import NDArray

from raddle._core.allocator import Quota
from raddle._core.cluster import Blocks, Cluster, TagCounts
from raddle._core.constraint import Constraint

class Explanation:
    wanted: int
    placed: int
    nodes: int
    notes: list[str]
    def reasons(self) -> list[tuple[str, str, int, str]]: ...

class PlanRequest:
    count: int
    size: dict[str, int]
    constraint: Constraint
    tag: str
    running: list[int]
    quotas: tuple[Quota, ...]
    @property
    def tags(self) -> TagCounts: ...
    def exclude(self, cluster: Cluster, nodes: list[int], /) -> None: ...

class Reach:
    node_local: int
    rack_local: int
    node_local_bytes: int
    rack_local_bytes: int

class Plan:
    def node_of(self) -> NDArray[np.int32]: ...
    def worker_of(self) -> NDArray[np.int32]: ...
    def reach(self) -> Reach: ...
    def unmatched_blocks(self) -> int: ...
    def explanation(self) -> Explanation: ...
    def add_note(self, note: str, /) -> None: ...
    def node_local_bound(self, in_bytes: bool, /) -> int: ...
    def reason_by_node(self) -> list[int]: ...

def place(cluster: Cluster, request: PlanRequest, blocks: Blocks | None) -> Plan: ...
def spark_ratio(
    containers: int,
    locality_tasks: int,
    tasks_per_container: int,
    host_tasks: NDArray[np.int64],
    held: NDArray[np.float64],
    /,
) -> tuple[int, NDArray[np.int32]]: ...
def pending_share(times_listed: int, asks: int, host_entries: int, /) -> float: ...

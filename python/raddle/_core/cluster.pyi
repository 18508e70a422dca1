from collections.abc import Callable, Iterable
from datetime import timedelta

import numpy as np
from numpy.typing import NDArray

from raddle._core import _Enum, _Record

def describe_resources(resources: dict[str, int], /) -> str: ...
def describe_duration(duration: timedelta, /) -> str: ...
def compress_host_lists(
    blocks: Iterable[Iterable[str]], most: int, refusal: Callable[[int, object], str], /
) -> tuple[dict[str, int], NDArray[np.int64], NDArray[np.int32]]: ...

class NodeState(_Enum): ...

class Node:
    host: str
    rack: str
    capacity: dict[str, int]
    used: dict[str, int]
    attributes: dict[str, str]
    label: str
    state: NodeState
    decommission_timeout: timedelta | None
    aliases: list[str]
    health_report: str
    site: str

class SiteRules(_Record):
    name: str
    enforced: list[str] | None
    minimum: dict[str, int]
    increment: dict[str, int]
    maximum: dict[str, int]
    default_label: str
    shared_labels: list[str]
    labels: list[str] | None

class Cluster:
    def __init__(self, nodes: list[Node], sites: list[SiteRules]) -> None: ...
    def nodes(self) -> list[Node]: ...
    def sites(self) -> list[SiteRules]: ...
    def set_node(self, node: Node, /) -> int: ...
    def resolve(self, name: str, /) -> list[int]: ...
    def resolve_each(self, names: list[str], /) -> list[int]: ...

class TagCounts:
    def add_own(self, cluster: Cluster, tag: str, counts: list[tuple[int, int]], /) -> None: ...
    def add_other(
        self,
        cluster: Cluster,
        application: str,
        application_tags: list[str],
        tag: str,
        counts: list[tuple[int, int]],
        /,
    ) -> None: ...

class Location:
    def __init__(self, names: list[str], rack: str) -> None: ...

class Blocks:
    def __init__(
        self,
        locations: list[Location],
        starts: NDArray[np.int64],
        replicas: NDArray[np.int32],
        lengths: NDArray[np.int64],
        held: NDArray[np.int64],
        whole_file: NDArray[np.int32],
        /,
    ) -> None: ...

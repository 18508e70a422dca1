# cpp/raddle/protocol/protocol.hpp says what the fields mean. Lists are copied on every access.

from datetime import timedelta
from typing import dataclass_transform, type_check_only

from raddle._core.cluster import Node, SiteRules
from raddle._core.constraint import Constraint

@type_check_only
@dataclass_transform(eq_default=False)
class _Fields: ...  # Its constructor takes the fields, in order.

class AskRow(_Fields):
    name: str
    count: int
    relax: bool

class Ask(_Fields):
    id: int
    priority: int
    size: dict[str, int]
    label: str
    rows: list[AskRow]

class ConstrainedAsk(_Fields):
    id: int
    priority: int
    size: dict[str, int]
    count: int
    tag: str
    constraint: Constraint | None

class Call:
    asks: list[Ask]
    constrained_asks: list[ConstrainedAsk]
    releases: list[str]
    exclude: list[str]
    readmit: list[str]
    progress: float

class Grant(_Fields):
    container: str
    ask: int
    host: str
    size: dict[str, int]

class Exit(_Fields):
    container: str
    status: int
    diagnostics: str

class Rejection(_Fields):
    ask: int
    reason: str

class Reply:
    grants: list[Grant]
    exits: list[Exit]
    survivors: list[Grant]
    updated_nodes: list[Node]
    preemption_warnings: list[str]
    rejections: list[Rejection]
    headroom: dict[str, int] | None
    held_back: str

class Registration(_Fields):
    rules: SiteRules
    survivors: list[Grant]
    settling: timedelta

"""One entry of a history."""

from typing import Literal, NamedTuple

Kind = Literal["loss", "spot", "drain", "recommission", "crash", "preempt", "silence"]

NODE_LOSSES = "loss", "spot", "drain"
WORKER_ENDS = "crash", "preempt"


class Incident(NamedTuple):
    """One thing that happened to a node, a worker or a manager. Times are in seconds, and None is unknown.

    Attributes:
        time: When the node or the worker went, or the node came.
        kind: The fault that it was, or ``"loss"`` for a node that went for any reason.
        host: Its node, or empty.
        notice: How long before `time` it was announced.
        back: When the node or the manager was back. That is before `time` if a drain was called off.
        status: A crash's exit status.
        group: The worker's group, or empty.
        site: Its sub-cluster, or empty.
    """

    time: float
    kind: Kind
    host: str = ""
    notice: float | None = None
    back: float | None = None
    status: int | None = None
    group: str = ""
    site: str = ""

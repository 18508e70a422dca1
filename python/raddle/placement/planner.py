"""The planner's entry point: it checks the arguments and turns names into nodes."""

import logging
from collections.abc import Iterable, Mapping

from raddle._core import MAX_WORKERS
from raddle._core import placement as core
from raddle.base.arguments import require_list, whole_number
from raddle.base.errors import InputError
from raddle.inputs.near import joined, to_share
from raddle.model.blocks import Near
from raddle.model.cluster import Cluster
from raddle.model.constraints import Constraint, as_constraint
from raddle.model.resources import DEFAULT_SIZE, Resources, check_size
from raddle.model.tags import Containers, Host, add_tags, check_tag, counts_by_node, name_of, nodes_named
from raddle.placement.plan import Plan

logger = logging.getLogger(__name__)

_NAMES_SHOWN = 5


def place(
    cluster: Cluster,
    count: int,
    *,
    size: Resources = DEFAULT_SIZE,
    near: Near | None = None,
    whole_files: bool = False,
    where: Constraint | str | None = None,
    exclude: Iterable[Host] = (),
    running: Containers = (),
    tag: str = "worker",
    tags: Mapping[str, Containers] | None = None,
) -> Plan:
    """Choose hosts for `count` workers, and give each block to one of them.

    Workers get even shares: of bytes where the blocks' lengths are known and differ, and otherwise of blocks.
    The plan has as much as it can on a host with a replica, then on such a rack, and otherwise spreads the
    workers out. The same arguments always give the same plan.
    Workers that do not fit are not an error: see `Plan.unplaced` and `Plan.explain`.

    Args:
        cluster: The nodes, with what is in use on them. One from YARN also has its queue's limits.
        count: All the workers, including those in `running`.
        size: What one worker takes.
        near: The blocks to read: `Blocks`, a list of host lists, or a file that lists them.
        whole_files: Whether all blocks of a file go to one worker. Those of a compressed file always do.
        where: A constraint, or its text. Each stage of a fallback is filled before the next is used.
        exclude: Hosts that get no new worker.
        running: Workers that already have a host, and keep it.
        tag: The tag that these workers carry, by which `where` can name them.
        tags: Where other containers are, by tag: ``{"zk": ["n1", "n2"]}``. Other applications' tags begin
            with ``not-self/``, ``app-id/ID/`` or ``app-tag/TAG/``.
    """
    if not isinstance(cluster, Cluster):
        raise InputError(f"cluster must be a Cluster, such as Cluster.read(file); got {cluster!r:.80}")
    check_size(size)
    check_tag(tag)

    request = core.PlanRequest()
    request.count = whole_number(count, "the count of workers", most=MAX_WORKERS)
    request.size, request.constraint, request.tag = dict(size), as_constraint(where)._core, tag
    workers = counts_by_node(cluster, running, "running")
    request.running = [node for node, times in workers for _ in range(times)]
    request.tags.add_own(cluster._core, tag, workers)
    add_tags(request.tags, cluster, tags)
    request.quotas = cluster._quotas
    notes = [*_exclude(request, cluster, exclude), *cluster._notes]

    blocks = to_share(near, whole_files)
    planned = core.place(cluster._core, request, None if blocks is None else joined(blocks, cluster)._core)
    for note in notes:
        planned.add_note(note)
    plan = Plan(planned, cluster, blocks)
    if blocks is not None and plan.unmatched_blocks and blocks.hosts:  # This machine's files have no hosts.
        logger.warning(
            "%d of %d blocks matched no node, so they cannot be read node-locally (replicas are on %s)",
            plan.unmatched_blocks,
            len(blocks),
            _some([host for host in blocks.hosts if host not in cluster] or ["no host"]),
        )
    return plan


def _some(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _exclude(request: core.PlanRequest, cluster: Cluster, hosts: Iterable[Host]) -> list[str]:
    """Rule the hosts out, and return a note on those that are not nodes."""
    require_list(hosts, "exclude")
    found = [(host, nodes_named(cluster, host, "exclude")) for host in hosts]
    request.exclude(cluster._core, [node for _, nodes in found for node in nodes])
    unknown = list(dict.fromkeys(name_of(host) for host, nodes in found if not nodes))
    return [f"excluded, but not in the cluster: {_some(unknown)}"] if unknown else []

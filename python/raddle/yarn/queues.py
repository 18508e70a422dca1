"""The limits of a queue and of its user, from the manager's ``/ws/v1/cluster/scheduler``.

YARN's RPC tells no user's limit, and before Hadoop 3.4 no limit of the Fair Scheduler.
"""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from raddle._core.allocator import Quota
from raddle._core.cluster import SiteRules
from raddle.base.errors import ClusterError, InputError
from raddle.hadoop.sasl import uses_kerberos
from raddle.hadoop.web import WebClient
from raddle.inputs.fields import listed
from raddle.inputs.nodes_reply import amounts_at
from raddle.model.resources import kind_named
from raddle.yarn.settings import Settings

_SECONDS = 10
_LONGEST_REPLY = 2**27
_NOT_UNDERSTOOD = "the manager's web server did not describe its queues as Hadoop 3 does"

_Queue = dict[str, Any]


def read_quotas(
    settings: Settings, queue: str | None, rules: SiteRules, owner: str | None = None
) -> list[Quota]:
    """What holds in `queue` for a new application of this user, or for one that `owner` has there.

    A ClusterError says why that is not known.
    """
    configuration, named, queue = settings.configuration, bool(queue), queue or "default"
    web = WebClient(configuration)
    user, reply = owner or web.user, fetch(settings, web)
    try:
        scheduler = reply["scheduler"]["schedulerInfo"]
        if root := scheduler.get("rootQueue"):
            if queue == "default" and not owner and settings.fair_queue_is_users:
                queue = user.replace(".", "_dot_")
            quotas = list(_fair(lineage := _lineage(root, queue)))
        else:
            quotas = list(_capacity(lineage := _lineage(scheduler, queue), user, rules.minimum))
        path, leaf = lineage[-1]
        is_parent, state = bool(_children(leaf)), leaf.get("state", "RUNNING")
    except (AttributeError, InputError, KeyError, TypeError):
        raise ClusterError(_NOT_UNDERSTOOD) from None
    if owner:
        return quotas
    if is_parent or state != "RUNNING":
        why = "has queues under it" if is_parent else f"is {str(state).lower()}"
        # With no queue named, the site's placement rules may well choose another.
        raise (InputError if named else ClusterError)(f"the queue {path} {why}, so it takes no applications")
    for quota in quotas if uses_kerberos(configuration) else ():
        if quota.label == rules.default_label:  # The stand-in takes one smallest container before any worker.
            quota.holder = f"{quota.holder.removesuffix(',')}, counting our master's container,"
            quota.used = dict(Counter(quota.used) + Counter(rules.minimum))
    return quotas


def held_by_users(settings: Settings, queue: str) -> dict[str, Counter[str]]:
    """What each user holds in `queue`, over all partitions. The Fair Scheduler does not tell."""
    reply, held = fetch(settings, WebClient(settings.configuration)), dict[str, Counter[str]]()
    try:
        scheduler = reply["scheduler"]["schedulerInfo"]
        _, leaf = _lineage(scheduler.get("rootQueue") or scheduler, queue)[-1]
        for user in listed((leaf.get("users") or {}).get("user")):
            usages = listed((user.get("resources") or {}).get("resourceUsagesByPartition"))
            held[str(user["username"])] = sum((Counter(_amounts(each, "used")) for each in usages), Counter())
    except (AttributeError, InputError, KeyError, TypeError):
        raise ClusterError(_NOT_UNDERSTOOD) from None
    return held


def why_held_back(settings: Settings, queue: str, *, has_headroom: bool, owner: str | None = None) -> str:
    """Why `queue` has not let an application of `owner` or ours begin, which has had no container; or nothing."""
    web = WebClient(settings.configuration)
    user, reply = owner or web.user, fetch(settings, web)
    try:
        scheduler = reply["scheduler"]["schedulerInfo"]
        path, leaf = _lineage(scheduler.get("rootQueue") or scheduler, queue)[-1]
        if "rootQueue" in scheduler:
            if leaf["numActiveApps"] < leaf["maxApps"]:
                return ""
            return (
                f"The queue {path} is at its limit of {leaf['maxApps']} for running applications "
                "(maxRunningApps). This one begins when another ends."
            )
        # The Capacity Scheduler reports no headroom to an application that it has not activated.
        if has_headroom or not _entry_of(user, leaf).get("numPendingApplications"):
            return ""
        used, share = (_amounts(leaf, key)["memory"] for key in ("usedAMResource", "AMResourceLimit"))
    except (AttributeError, InputError, KeyError, TypeError):
        raise ClusterError(_NOT_UNDERSTOOD) from None
    return (
        f"The queue {path}, or this user in it, is at its share for application masters "
        f"(maximum-am-resource-percent): they hold {used:,} MiB of {share:,}. This one begins when another ends."
    )


def _entry_of(user: str, queue: _Queue) -> _Queue:
    users = listed((queue.get("users") or {}).get("user"))
    return next((each for each in users if each["username"] == user), {})


def fetch(settings: Settings, web: WebClient, page: str = "scheduler") -> Any:
    """A page under ``/ws/v1/cluster``, from whichever manager has it."""
    if not settings.knows_web_addresses:
        raise ClusterError(
            "the manager's web port is not known; name the cluster by its configuration folder"
        )
    faults = []
    for address in settings.web_addresses:
        url = f"{settings.web_scheme}://{address}/ws/v1/cluster/{page}"
        try:
            with web.get(url, _SECONDS) as reply:
                return json.loads(reply.read(_LONGEST_REPLY))
        except ClusterError as error:
            faults.append(f"{url}: {error}")
        except ValueError:
            faults.append(f"{url}: the reply is not JSON")
    if not settings.configuration.get("yarn.http.policy"):
        faults.append("if the cluster uses HTTPS, set yarn.http.policy")
    raise ClusterError(f"cannot read {'; '.join(faults)}")


def _lineage(root: _Queue, name: str) -> list[tuple[str, _Queue]]:
    """The queue and its parents below the root, each with its path, from the top down."""

    def walk(queue: _Queue, above: list[tuple[str, _Queue]]) -> Iterator[list[tuple[str, _Queue]]]:
        for child in _children(queue):
            own = str(child["queueName"]).rpartition(".")[2]
            line = [*above, (f"{above[-1][0]}.{own}" if above else own, child)]
            yield line
            yield from walk(child, line)

    lines = list(walk(root, []))
    found = [line for line in lines if line[-1][0] == name.removeprefix("root.")]
    found = found or [line for line in lines if line[-1][0].endswith(f".{name}")]
    if not found:
        raise ClusterError(f"the manager has no queue {name} yet")
    return found[0]


def _children(queue: _Queue) -> list[_Queue]:
    children = queue.get("queues") or queue.get("childQueues")
    return listed(children.get("queue") if isinstance(children, dict) else children)


def _fair(lineage: list[tuple[str, _Queue]]) -> Iterator[Quota]:
    """The Fair Scheduler knows no partitions, and limits only the number of a user's applications."""
    for path, queue in lineage:
        limit, used = _amounts(queue, "maxResources"), _amounts(queue, "usedResources")
        yield Quota(holder=f"the queue {path}", limit=limit, used=used)


def _capacity(lineage: list[tuple[str, _Queue]], user: str, step: Mapping[str, int]) -> Iterator[Quota]:
    for path, queue in lineage:
        factor = queue.get("userLimitFactor", -1)  # Only a leaf has one, and -1 turns it off.
        ours = _entry_of(user, queue)
        for partition in listed(queue["capacities"]["queueCapacitiesByPartition"]):
            label = partition.get("partitionName") or ""
            most = _amounts(partition, "effectiveMaxResource")
            yield Quota(holder=f"the queue {path}", label=label, limit=most, used=_used(queue, label))

            guaranteed = _amounts(partition, "effectiveMinResource")
            if factor >= 0 and any(guaranteed.values()):
                # As in Hadoop's UsersManager, it is rounded up to the smallest container.
                limit = {
                    kind: math.ceil(int(max(guaranteed.get(kind, 0), unit) * factor) / unit) * unit
                    for kind, unit in step.items()
                    if unit
                }
                holder = f"the user {user}, by the user-limit-factor of the queue {path},"
                yield Quota(holder=holder, label=label, limit=limit, used=_used(ours, label), soft=True)


def _used(holder: _Queue, label: str) -> dict[str, int]:
    usages = listed((holder.get("resources") or {}).get("resourceUsagesByPartition"))
    return next((_amounts(each, "used") for each in usages if (each.get("partitionName") or "") == label), {})


def _amounts(entry: _Queue, key: str) -> dict[str, int]:
    return {kind_named(kind): max(amount, 0) for kind, amount in amounts_at(entry, key).items()}

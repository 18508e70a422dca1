"""How many of an application's workers run and wait, and why, for anyone whom YARN lets see it."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from raddle._core.cluster import describe_resources
from raddle.base.errors import ClusterError, InputError, RaddleError
from raddle.base.units import counted
from raddle.hadoop.schema import Message
from raddle.hadoop.web import WebClient
from raddle.inputs.fields import listed
from raddle.inputs.nodes_reply import amounts_at
from raddle.model.constraints import all_of, hosts, label
from raddle.model.resources import Resources
from raddle.placement import place
from raddle.yarn import queues, roster
from raddle.yarn.bulletins import GroupReport, read_bulletin
from raddle.yarn.client import ApplicationStatus, Client
from raddle.yarn.ids import container_text
from raddle.yarn.log_source import LogSource
from raddle.yarn.messages import pb
from raddle.yarn.nodes import site_rules

_WITHHELD = "N/A"  # The diagnostics of an application that we may not see, whose use is blank too.
_ANONYMOUS = (
    "What it asks for is not known: the manager's web server does not take this user for a viewer.\n"
    "One with no login in hadoop.http.filter.initializers takes everyone for its static user."
)
_UNASKED = (
    "The driver runs outside the cluster, so this counts what it has asked YARN for.\n"
    "Only it knows of workers that its own constraints or a pause before a retry hold back."
)


@dataclass(frozen=True)
class Limit:
    """What a queue, or a user in it, may hold in one partition, and does."""

    holder: str
    label: str
    limit: Resources
    used: Resources


@dataclass(frozen=True)
class Holder:
    """A user with applications in the queue. `used` is None where YARN does not tell us."""

    user: str
    used: Resources | None
    applications: tuple[str, ...]


@dataclass(frozen=True)
class Overview:
    """An application's workers and its queue. Of one that has ended there is only `status`.

    Attributes:
        driver: The host on which its driver has registered.
        running: The workers that have a container.
        waiting: Those that want one; None if that could not be learnt.
        why: Why they wait, or why the application has not begun.
        groups: What a driver inside the cluster says of its groups.
        limits: Those of the queue, its parents and the owner.
        holders: Who holds the queue, the largest first.
        notes: What could not be learnt, and why.
    """

    status: ApplicationStatus
    driver: str | None = None
    running: int = 0
    waiting: int | None = 0
    why: list[str] = field(default_factory=list)
    groups: list[GroupReport] = field(default_factory=list)
    limits: list[Limit] = field(default_factory=list)
    holders: list[Holder] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Want(NamedTuple):
    """What some asks have in common."""

    size: Resources
    label: str
    is_strict: bool
    constraint: str


def read_overview(client: Client, application_id: str) -> Overview:
    """Ask the manager, and a submitted driver's node. Raises NotAViewerError as the manager does."""
    report = client.viewed(application_id)
    status = ApplicationStatus._from_report(report)
    if status.ended:
        return Overview(status)
    attempt, held = client.attempt(report), client.containers(status.id)
    master = next((each for each in held if each.container_id == attempt.am_container_id), None)
    seen = Overview(
        status, None if attempt.host in ("", "N/A") else attempt.host, len(held) - bool(master), None
    )
    groups = _drivers_word(client, master, seen.notes) if status.state == "running" else None
    if groups is not None:
        seen = replace(seen, groups=groups, waiting=sum(group.waiting for group in groups))
        seen.why.extend(f"{group.name}: {group.why}" for group in groups if group.why)
        seen.notes.extend([] if groups else ["The driver runs, and has no group of workers at present."])
    elif status.state != "running":
        seen.why.append(_why_not_begun(status, attempt, master))

    held_by: dict[str, Counter[str]] = {}
    try:
        wants = _wants(client, status.id) if status.state == "running" else {}
        if groups is None and wants is None:
            seen.notes.append(_ANONYMOUS)
        elif groups is None and wants is not None and status.state == "running":
            seen = replace(seen, waiting=sum(count for count, _ in wants.values()))
            seen.why.extend(_reasons(client, status, wants, has_begun=bool(held)))
            seen.notes.extend([] if seen.notes else [_UNASKED])
        seen.limits.extend(_limits(client, status, {want.label for want in wants or ()}))
        held_by = queues.held_by_users(client.settings, status.queue)
    except RaddleError as error:
        seen.notes.append(f"What it asks for, or the queue's limits, are not known: {error}")
    seen.holders.extend(_holders(client.applications(queue=status.queue), held_by))
    return seen


def _drivers_word(client: Client, master: Message | None, notes: list[str]) -> list[GroupReport] | None:
    """What the driver reports of its groups. None if it is outside the cluster, or its node does not answer."""
    if master is None:
        return None
    source, node, container = (
        LogSource(client.settings),
        master.node_http_address,
        container_text(master.container_id),
    )
    try:
        groups = read_bulletin(source, node, container)
        is_silent = groups is None and roster.read_role(source, node, container).worker == roster.DRIVER
        return [] if is_silent else groups
    except ClusterError as error:
        notes.append(f"What the driver says is not known: {error}")
        return None


def _why_not_begun(status: ApplicationStatus, attempt: Message, master: Message | None) -> str:
    if master is not None:
        return f"Its master's container is starting on {master.node_id.host}, and has not registered yet."
    if attempt.yarn_application_attempt_state == pb.YarnApplicationAttemptState.APP_ATTEMPT_LAUNCHED:
        return "Its driver has not registered with the manager yet."
    return f"It waits for its master's container. {status.diagnostics}".strip()


def _wants(client: Client, application_id: str) -> dict[_Want, tuple[int, set[str]]] | None:
    """How many containers the scheduler owes of each kind, and the hosts named for them. None if it is withheld."""
    reply = queues.fetch(client.settings, WebClient(client.settings.configuration), f"apps/{application_id}")
    wants: dict[_Want, tuple[int, set[str]]] = {}
    try:
        if not reply["app"].get("startedTime"):
            return None
        asks: dict[object, list[dict[str, Any]]] = {}
        for row in listed(reply["app"].get("resourceRequests")):
            if int(row["numContainers"]) > 0:
                asks.setdefault((row["priority"], row.get("allocationRequestId")), []).append(row)
        for rows in asks.values():
            named = {str(row.get("resourceName", "*")): row for row in rows}
            if total := named.pop("*", None):
                want = _Want(
                    Resources.from_amounts(amounts_at(total, "capability")),
                    str(total.get("nodeLabelExpression") or ""),
                    bool(named) and not total["relaxLocality"],
                    str(total.get("placementConstraint") or ""),
                )
                count, names = wants.get(want, (0, set()))
                names |= {name for name in named if not name.startswith("/")}
                wants[want] = count + int(total["numContainers"]), names
    except (AttributeError, InputError, KeyError, TypeError, ValueError):
        raise ClusterError(
            "the manager's web server did not describe the application as Hadoop 3 does"
        ) from None
    return wants


def _reasons(
    client: Client, status: ApplicationStatus, wants: dict[_Want, tuple[int, set[str]]], *, has_begun: bool
) -> Iterator[str]:
    """Plan the asks on the cluster as it is now. The planner says what is in their way."""
    if not wants:
        return
    cluster = client.cluster(status.queue, status.user)
    for want, (count, names) in wants.items():
        where = [label(want.label)] if want.label else []
        where += [hosts(*sorted(names))] if want.is_strict and names else []
        fit = place(cluster, count, size=want.size, where=all_of(where) if where else None).explain()
        asked = f"{counted(count, 'container')} of {describe_resources(dict(want.size))}"
        asked += f" on {counted(len(names), 'chosen host')}" if want.is_strict else ""
        held_back = ""
        if fit.placed and not has_begun:
            with contextlib.suppress(ClusterError):
                held_back = queues.why_held_back(
                    client.settings, status.queue, has_headroom=False, owner=status.user
                )
        if held_back or fit.placed < count:
            why = held_back or str(fit)
        elif want.constraint:
            why = f"there is room, but YARN has found no node that meets {want.constraint}"
        else:
            why = "there is room, which the scheduler has yet to grant, or is keeping for other applications"
        yield f"{asked}: {why}"


def _limits(client: Client, status: ApplicationStatus, labels: set[str]) -> Iterator[Limit]:
    """The limits in the partitions that are asked for or in use. A user's limit above the queue's is left out."""
    rules = site_rules(
        client.settings.configuration, pb.Resource(), client.queue_info(status.queue), (), None
    )
    quotas = queues.read_quotas(client.settings, status.queue, rules, status.user)
    most = {quota.label: quota.limit for quota in quotas if not quota.soft}  # The leaf's come last.
    for quota in quotas:
        if quota.soft and all(
            amount >= most[quota.label].get(kind, 0) for kind, amount in quota.limit.items()
        ):
            continue
        if quota.label in (*labels, rules.default_label) or any(quota.used.values()):
            kinds = [kind for kind in quota.limit if kind in (rules.enforced or quota.limit)]
            limit, used = ({kind: each.get(kind, 0) for kind in kinds} for each in (quota.limit, quota.used))
            yield Limit(
                quota.holder.rstrip(","),
                quota.label,
                Resources.from_amounts(limit),
                Resources.from_amounts(used),
            )


def _holders(applications: list[ApplicationStatus], held_by: dict[str, Counter[str]]) -> list[Holder]:
    by_user: dict[str, list[ApplicationStatus]] = {user: [] for user, used in held_by.items() if used}
    for application in sorted(applications, key=lambda each: -each.used.memory_mib):
        by_user.setdefault(application.user, []).append(application)
    holders = []
    for user, own in by_user.items():
        used = held_by.get(user)
        if used is None and all(each.diagnostics != _WITHHELD for each in own):
            used = sum((Counter(each.used) for each in own), Counter[str]())
        holders.append(
            Holder(
                user, None if used is None else Resources.from_amounts(used), tuple(each.id for each in own)
            )
        )
    return sorted(holders, key=lambda holder: -(holder.used or Resources()).memory_mib)

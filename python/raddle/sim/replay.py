"""Turns a history into faults."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count
from typing import Any, Protocol

from raddle._core import sim as core
from raddle.base.errors import InputError
from raddle.base.units import counted
from raddle.driver.event_log import EventLog
from raddle.inputs.timestamps import parse_timestamp
from raddle.sim.faults import DEFAULTS, constraint, read_site_index
from raddle.sim.history import History
from raddle.sim.history.incident import NODE_LOSSES, WORKER_ENDS, Incident
from raddle.sim.section import Section, brief, duration, flag, names

_KEYS = (
    *("kind", "history", "day_first", "at", "start", "site", "where", "workers"),
    *("draw_hosts", "notice", "delay", "lasting", "replaced"),
)
_INSTANT = 0.001  # The least time for which a node is away, so that its return follows its loss.

_Host = tuple[str, str]  # A site and a name.


class HistoryReader(Protocol):
    """`History.read`, or what stands for it."""

    def __call__(self, path: Any, *, day_first: bool | None) -> History:
        """Read the file."""


@dataclass
class _Outage:
    """One absence of a node. It began at -inf if the node came later, and ends at inf if it never came back."""

    kind: str
    went: float
    notice: float
    back: float
    replaced: bool = False


class Replay:
    """The faults for a `replay` in a scenario or a `Simulation`.

    Args:
        now: When its history begins, unless it has an `at`.
        groups: Those that there are, if that is known.

    Attributes:
        faults: To be scheduled in this order.
        end: When its history is over, on the simulation's clock.
    """

    def __init__(
        self,
        section: Section,
        world: core.WorldSettings,
        now: timedelta,
        read: HistoryReader,
        groups: Collection[str] | None = None,
    ) -> None:
        section.allow(*_KEYS)
        self._section, self._world = section, world
        history = _read_history(section, read)
        self._start = section.get("start", lambda value, _: _start_in(history, value)) or 0.0
        self._at = max(now, section.get("at", duration) or now)
        self._notice, self._lasting = (section.get(key, duration) for key in ("notice", "lasting"))
        self._sites = [site.name for site in world.site_specs()]
        self._site, self._where = read_site_index(section, world), section.get("where", constraint)
        self._draws_hosts = bool(section.get("draw_hosts", flag))
        self._slots: dict[_Host, int] = {}
        self.faults: list[core.Fault] = []
        self.end = self._on_clock(history.span)

        incidents = [each for each in history if self._is_wanted(each, groups)]
        self._check_effects(incidents)
        self._add_nodes(incidents)
        for incident in incidents:
            if incident.time >= self._start:
                self._add_single(incident)

    def _is_wanted(self, incident: Incident, groups: Collection[str] | None) -> bool:
        if incident.kind not in WORKER_ENDS or "workers" in self._section:
            return True
        if groups is None or not incident.group or incident.group in groups:
            return True
        self._section.has_no_effect(
            "history", f"on the group {incident.group!r:.80}, which is not here; workers can name another"
        )
        return False

    def _check_effects(self, incidents: Sequence[Incident]) -> None:
        losses = [each for each in incidents if each.kind in NODE_LOSSES]
        needs = {
            "notice": ("no loss lacks a notice", any(each.notice is None for each in losses)),
            "delay": ("no loss comes unannounced", any(not self._notice_of(each) for each in losses)),
            "lasting": ("no loss lacks a return", any(each.back is None for each in losses)),
            "replaced": ("no node is lost", bool(losses)),
            "workers": ("no worker ends", any(each.kind in WORKER_ENDS for each in incidents)),
        }
        for key, (why, is_used) in needs.items():
            if key in self._section and not is_used:
                self._section.has_no_effect(key, f"since {why} in this history")
        if self._where and not self._draws_hosts and all(each.host for each in incidents):
            self._section.has_no_effect("where", "without draw_hosts, since the history names its hosts")

    def _notice_of(self, incident: Incident) -> float:
        if incident.notice is not None:
            return incident.notice
        given = self._notice if incident.kind in NODE_LOSSES else None
        usual = DEFAULTS.get(incident.kind, {}).get("notice", timedelta(0))
        return (usual if given is None else given).total_seconds()

    def _outage_of(self, loss: Incident) -> _Outage:
        lasting = math.inf if self._lasting is None else self._lasting.total_seconds()
        back = loss.time + lasting if loss.back is None else loss.back
        return _Outage(
            loss.kind, loss.time, self._notice_of(loss), back, bool(self._section.get("replaced", flag))
        )

    def _add_nodes(self, incidents: Sequence[Incident]) -> None:
        by_host: defaultdict[_Host, list[Incident]] = defaultdict(list)
        for incident in incidents:
            if incident.host:
                by_host[_host_of(incident)].append(incident)
        outages = {host: self._outages(each) for host, each in by_host.items()}
        with self._section.blamed("history"):
            if self._draws_hosts:
                nodes = self._world.check(core.Fault(site=self._site, where=self._where))
                self._slots, by_slot = _share_nodes(outages, nodes)
                for slot, each in enumerate(by_slot):
                    self._add_outages(each, site=self._site, where=self._where, slot=slot)
                return
            self._check_hosts([each[0] for each in by_host.values()])
        for host, each in outages.items():
            self._add_outages(each, **self._victim(by_host[host][0]))

    def _check_hosts(self, incidents: Iterable[Incident]) -> None:
        by_site: defaultdict[int | None, list[str]] = defaultdict(list)
        for incident in incidents:
            by_site[self._site_of(incident)].append(incident.host)
        try:
            for site, hosts in by_site.items():
                self._world.check(core.Fault(site=site, hosts=hosts))
        except InputError as error:
            raise InputError(
                f"{error}; give the cluster the history's hosts, or set draw_hosts to let its own nodes stand for them"
            ) from None

    def _outages(self, incidents: Sequence[Incident]) -> list[_Outage]:
        """One host's absences, in order, with those that overlap made one."""
        outages: list[_Outage] = []
        unanswered: list[_Outage] = []  # The losses since the last return.
        spare = 0  # How many more returns in a row may belong to those before it.
        for incident in incidents:
            if incident.kind in NODE_LOSSES:
                outages.append(self._outage_of(incident))
                unanswered += outages[-1:] * (incident.back is None)
                spare = 0
            elif incident.kind != "recommission":
                continue
            elif not outages:
                outages.append(_Outage("loss", -math.inf, 0, incident.time))
            elif unanswered:
                for outage in unanswered:
                    outage.back = incident.time
                spare, unanswered = len(unanswered) - 1, []
            elif spare:
                outages[-1].back, spare = incident.time, spare - 1
        merged = outages[:1]
        for outage in outages[1:]:
            last = merged[-1]
            if last.back == math.inf and outage.went > last.went:
                self._section.refuse(
                    f"{incidents[0].host} is lost again without having come back; "
                    "set lasting to say how long a node stays away",
                    "history",
                )
            if outage.went < last.back:
                last.back = max(last.back, outage.back)
            else:
                merged.append(outage)
        return merged

    def _add_outages(self, outages: Iterable[_Outage], **victim: Any) -> None:
        came = self._start
        for outage in outages:
            if outage.back <= self._start and outage.went < self._start:
                continue
            went = self._add_loss(outage, came, **victim)
            if outage.back < math.inf:
                came = (
                    max(came, outage.back) if outage.back < outage.went else max(outage.back, went + _INSTANT)
                )
                self._add("recommission", came, replaced=outage.replaced, **victim)

    def _add_loss(self, outage: _Outage, came: float, **settings: Any) -> float:
        """Returns when the node goes. Neither that nor its notice is before it `came`."""
        went, noticed = max(came, outage.went), max(came, outage.went - outage.notice)
        if outage.went < self._start:
            self._add("kill_node", went, **settings)
        elif outage.kind == "drain" or noticed < went:
            kind = "drain" if outage.kind == "drain" else "spot"
            self._add(kind, noticed, notice=self._on_clock(went) - self._on_clock(noticed), **settings)
        else:
            self._add(
                "kill_node", went, delay=self._section.get("delay", duration) or timedelta(0), **settings
            )
        return went

    def _add_single(self, incident: Incident) -> None:
        """Adds an incident that is no part of a named node's comings and goings."""
        if incident.kind == "silence":
            lasting = _length(incident.time, math.inf if incident.back is None else incident.back)
            self._add("silence", incident.time, site=self._site_of(incident), lasting=lasting)
        elif incident.kind in WORKER_ENDS:
            noticed = max(self._start, incident.time - self._notice_of(incident))
            self._add(
                incident.kind,
                noticed,
                notice=_length(noticed, incident.time),
                status=1 if incident.status is None else incident.status,
                workers=self._section.get("workers", names) or [incident.group] * bool(incident.group),
                or_elsewhere=bool(incident.host),
                **self._victim(incident) | {"count": 1},
            )
        elif incident.kind in NODE_LOSSES and not incident.host:
            outage = self._outage_of(incident)
            lasting = _length(outage.went, outage.back)
            self._add_loss(
                outage, self._start, lasting=lasting, replaced=outage.replaced, **self._victim(incident)
            )

    def _victim(self, incident: Incident) -> dict[str, Any]:
        if not incident.host:
            return {"site": self._site_of(incident), "where": self._where, "count": 1}
        if self._draws_hosts:
            return {"site": self._site, "where": self._where, "slot": self._slots.get(_host_of(incident))}
        return {"site": self._site_of(incident), "hosts": [incident.host]}

    def _site_of(self, incident: Incident) -> int | None:
        is_known = self._site is None and incident.site in self._sites
        return self._sites.index(incident.site) if is_known else self._site

    def _on_clock(self, time: float) -> timedelta:
        return self._at + timedelta(seconds=max(0, time - self._start))

    def _add(self, kind: str, time: float, **settings: Any) -> None:
        self.faults.append(
            core.Fault(kind=core.FaultKind.__members__[kind], at=self._on_clock(time), **settings)
        )


def _host_of(incident: Incident) -> _Host:
    return incident.site, incident.host.lower()


def _length(start: float, end: float) -> timedelta | None:
    return None if end == math.inf else timedelta(seconds=max(0, end - start))


def _read_history(section: Section, read: HistoryReader) -> History:
    given, day_first = section.require("history", lambda value, _: value), section.get("day_first", flag)
    if not isinstance(given, History | EventLog):
        with section.blamed("history"):
            return read(given, day_first=day_first)
    if day_first is not None:
        section.has_no_effect("day_first", "unless the history is a file")
    return given if isinstance(given, History) else History.from_events(given)


def _start_in(history: History, value: Any) -> float:
    """The seconds from the history's 0 to a date, or in a time with its unit."""
    try:
        start = duration(value, "start").total_seconds()
    except InputError:
        if not isinstance(value, str | datetime) or history.began is None:
            raise
        moment = parse_timestamp(value) if isinstance(value, str) else value
        zone = history.began.tzinfo and (moment.tzinfo or history.began.tzinfo)
        start = (moment.replace(tzinfo=zone) - history.began).total_seconds()
    if start > history.span:
        raise InputError(f"start is {brief(value)}, which is after the end of {history!r}")
    return start


def _share_nodes(
    outages: dict[_Host, list[_Outage]], nodes: int
) -> tuple[dict[_Host, int], list[list[_Outage]]]:
    """Gives each host one of `nodes` slots. Returns each host's slot, and each slot's outages.

    A host keeps its slot throughout. Where there are too few, it takes one that an earlier host is done with.
    """
    slots: dict[_Host, int] = {}
    by_slot: list[list[_Outage]] = []
    done: list[tuple[float, int]] = []  # When each slot's last outage ends.
    for hosts, line in _successions(outages):
        if len(by_slot) < nodes:
            slot = len(by_slot)
            by_slot.append([])
        elif done and done[0][0] <= line[0].went:
            _, slot = heapq.heappop(done)
        else:
            raise InputError(
                f"the history needs more than the {counted(nodes, 'node')} that it can use; "
                "give the cluster more, or set lasting if lost nodes were replaced"
            )
        by_slot[slot] += line
        heapq.heappush(done, (line[-1].back, slot))
        slots |= dict.fromkeys(hosts, slot)
    spare = zip((host for host in outages if host not in slots), range(len(by_slot), nodes), strict=False)
    return slots | dict(spare), by_slot


def _successions(outages: dict[_Host, list[_Outage]]) -> list[tuple[list[_Host], list[_Outage]]]:
    """Lines of hosts with their outages, by the first of those. A new host follows one that has gone for good."""

    def first_seen(host: _Host) -> float:
        first = outages[host][0]
        return first.back if first.went == -math.inf else first.went

    lines: list[tuple[list[_Host], list[_Outage]]] = []
    vacant: list[tuple[float, int, tuple[list[_Host], list[_Outage]]]] = []
    order = count()
    for host in sorted((host for host in outages if outages[host]), key=first_seen):
        first, *later = outages[host]
        if first.went == -math.inf and vacant and vacant[0][0] <= first.back:
            *_, (hosts, line) = heapq.heappop(vacant)
            line[-1].back, line[-1].replaced = first.back, True
            hosts.append(host)
            line += later
        else:
            hosts, line = [host], [first, *later]
            lines.append((hosts, line))
        if line[-1].back == math.inf:
            heapq.heappush(vacant, (line[-1].went, next(order), (hosts, line)))
    return sorted(lines, key=lambda each: each[1][0].went)

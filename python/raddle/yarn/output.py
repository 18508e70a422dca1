"""The output of all an application's containers, and the notes on where they ran."""

import contextlib
import logging
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from raddle.backend.log_reads import STREAMS, LogReads, SilentNodeError, keep_last_lines, log_path, save_logs
from raddle.backend.manager import NoLogError
from raddle.backend.scratch import Scratch
from raddle.base.arguments import name_list, whole_number
from raddle.base.errors import ClusterError, InputError, RaddleError, UnreachableError
from raddle.base.units import counted
from raddle.hadoop.schema import Message
from raddle.yarn import aggregated, roster
from raddle.yarn.client import ApplicationStatus, Client, NotAViewerError, UnknownApplicationError, polls
from raddle.yarn.ids import (
    application_message,
    application_of,
    application_text,
    container_message,
    container_text,
)
from raddle.yarn.log_source import LogSource, host_of
from raddle.yarn.messages import pb
from raddle.yarn.patience import Patience
from raddle.yarn.roster import Role
from raddle.yarn.uploads import Uploads

logger = logging.getLogger(__name__)

_INDEX_KEPT_SECONDS = 7 * 86400
_AGGREGATION_SECONDS = 30  # For how long after an application's end we wait for its nodes to upload.
_NAMES_SHOWN = 8
_Status = pb.LogAggregationStatus
_UNDER_WAY = (_Status.LOG_NOT_START, _Status.LOG_RUNNING, _Status.LOG_RUNNING_WITH_FAILURE)
_INCOMPLETE = {
    _Status.LOG_RUNNING: "is still under way",
    _Status.LOG_RUNNING_WITH_FAILURE: "is still under way",
    _Status.LOG_FAILED: "has failed",
    _Status.LOG_TIME_OUT: "has timed out",
}


class NoSuchWorkerError(ClusterError):
    """No container that was found is of a worker that was asked for."""


@dataclass(frozen=True)
class ContainerLog:
    """A container's output. If it could not be read, it is empty and `error` says why.

    Where a node cannot be read and its containers are not known, `container` is empty.

    Attributes:
        worker: Such as ``"scan-3"``; ``"driver"`` or ``"stand-in"`` for a master; None if the container does not say.
        attempt: From 0.
    """

    container: str
    host: str
    stdout: str = ""
    stderr: str = ""
    error: str | None = None
    worker: str | None = None
    attempt: int | None = None


@dataclass(frozen=True)
class Selection:
    """Some of an application's output.

    Attributes:
        container: Only this one's.
        workers: Only that of their attempts, if any are named.
        lines: Only so many last lines of each stream.
    """

    application_id: str
    container: str | None = None
    workers: Sequence[str] = ()
    lines: int | None = None

    @classmethod
    def checked(
        cls,
        application_id: str,
        container: str | None = None,
        workers: Iterable[str] = (),
        lines: int | None = None,
    ) -> Self:
        """A selection from a user's arguments."""
        application_id = application_text(application_message(application_id))
        wanted = None if container is None else container_text(container_message(container))
        if wanted and application_of(wanted) != application_id:
            raise InputError(f"{wanted} is not a container of {application_id}")
        names = list(dict.fromkeys(name_list(workers, "worker")))
        if wanted and names:
            raise InputError("name a container or workers, not both")
        for name in names:
            if not (re.fullmatch(r".+-[0-9]+", name, re.DOTALL) or name in (roster.DRIVER, roster.STAND_IN)):
                raise InputError(
                    f"a worker is named by its group and index, as in worker-0; got {name!r:.80}"
                )
        return cls(application_id, wanted, names, None if lines is None else whole_number(lines, "tail"))

    def takes(self, container: str, role: Role) -> bool:
        """Whether a container is among those chosen. The stand-in runs nothing of the user's, so it must be named."""
        if self.container:
            return container == self.container
        return role.worker in self.workers if self.workers else role.worker != roster.STAND_IN

    def check_found(self, roles: Mapping[str, Role]) -> None:
        """Raise unless all that was named is among the application's containers."""
        known = dict.fromkeys(role.worker for role in sorted(roles.values(), key=Role.order) if role.worker)
        if self.container and self.container not in roles:
            raise ClusterError(f"no node has the logs of {self.container}")
        if missing := [name for name in self.workers if name not in known]:
            others = ", ".join([*list(known)[:_NAMES_SHOWN], *["..."] * (len(known) > _NAMES_SHOWN)])
            raise NoSuchWorkerError(
                f"no logs of {', '.join(missing)} were found in {self.application_id}"
                + (f"; there are those of {others}" if others else "")
            )


def application_logs(client: Client, selection: Selection) -> list[ContainerLog]:
    """The output of the chosen containers."""
    downloads, logs = Scratch(), []
    for log in download_logs(client, selection, downloads.path):
        paths = {} if log.error else {name: log_path(downloads.path, log.container, name) for name in STREAMS}
        texts: dict[str, Any] = {
            name: path.read_bytes().decode(errors="replace") for name, path in paths.items()
        }
        logs.append(replace(log, **texts))
    downloads.remove()
    return logs


def download_logs(
    client: Client, selection: Selection, folder: Path, names: Sequence[str] = STREAMS
) -> Iterator[ContainerLog]:
    """As `application_logs`, but the text is left in `folder`. All nodes are read at once; results are in order."""
    places = _Places(client, selection, folder / "aggregated", names)
    chosen = sorted(places.chosen(), key=lambda name: (places.role(name).order(), name))
    reads, errors = LogReads[str](), dict[str, Exception | None]()
    try:
        for name in chosen:
            reads.add(
                places.queue(name),
                name,
                partial(save_logs, folder, name, partial(places.pieces, name), names),
            )
        results = reads.results(wait=True)
        for name in chosen:
            while name not in errors:
                errors.update([next(results)])
            if (error := errors[name]) and selection.container:
                raise error
            for stream in names if error is None and selection.lines is not None else ():
                keep_last_lines(log_path(folder, name, stream), selection.lines or 0)
            yield ContainerLog(
                name, places.hosts[name], "", "", str(error) if error else None, *places.role(name)
            )
    finally:
        reads.cancel()
    faulty = {host for host in places.faults if not selection.container} - {
        places.hosts[name] for name in chosen
    }
    for host in sorted(faulty):
        yield ContainerLog("", host, error=str(places.faults[host]))
    if selection.workers and not faulty:
        selection.check_found(places.roles)


class _Places:
    """Finds an application's containers: among the aggregated logs, in this user's notes, and on the nodes.

    Attributes:
        hosts: The host of each container that was found.
        roles: What ran in those that say so.
        faults: Why a host's containers may not all be known.
    """

    def __init__(self, client: Client, selection: Selection, folder: Path, names: Sequence[str]) -> None:
        self._selection, self._source = selection, LogSource(client.settings)
        application_id, wanted, patience = (
            selection.application_id,
            selection.container,
            Patience(client.settings),
        )
        noted = noted_containers(application_id)
        is_noted = wanted in noted if wanted else bool(noted)
        found = patience.call(partial(survey, client, self._source, application_id, is_noted=is_noted))
        self._live = found.live
        self._nodes = {name: node for name, node in (noted | found.live).items() if wanted in (None, name)}
        files = found.files
        if wanted in self._nodes:
            files = [file for file in files if file.host.lower() == host_of(self._nodes[wanted or ""])]

        listed = Uploads(folder, files if selection.workers else (), lambda _: True, ())
        self.roles = listed.roles
        self._uploads = Uploads(
            folder, files, lambda name: selection.takes(name, self.role(name)), names, selection.lines
        )
        self.roles |= self._uploads.roles
        self.faults: dict[str, Exception | str] = {**listed.faults, **self._uploads.faults}
        uploaded = listed.hosts | self._uploads.hosts

        if wanted and not (self._nodes or uploaded):
            faults = [str(each) for each in (found.fault, *self.faults.values()) if each]
            self._nodes = {wanted: _node_with_logs(client, self._source, wanted, faults)}
        asked = [node for name, node in self._nodes.items() if name not in uploaded]
        if not (wanted or noted or found.is_aggregated):
            asked += patience.call(partial(serving_nodes, client))
        self._read_rosters(asked)
        self._read_roles(self._nodes.keys() - self.roles.keys() - uploaded.keys() - found.live.keys())
        self.hosts = {name: host_of(node) for name, node in self._nodes.items()} | uploaded
        if found.ended and not (self.hosts or self.faults):
            raise none_known(application_id, found, self._source)
        if found.ended and found.fault and not (wanted or noted):
            self.faults["the nodes that have aggregated them"] = found.fault

    def role(self, container: str) -> Role:
        return self.roles.get(container, Role())

    def chosen(self) -> list[str]:
        return [name for name in self.hosts if self._selection.takes(name, self.role(name))]

    def queue(self, container: str) -> str | None:
        """The reads that it must wait for: those from the same node."""
        return (
            None
            if container in self._uploads.hosts and container not in self._live
            else self.hosts[container]
        )

    def pieces(self, container: str, name: str) -> Iterator[bytes]:
        is_uploaded, is_live = container in self._uploads.hosts, container in self._live
        yield from self._uploads.read(container, name)
        self._uploads.discard(container, name)
        if is_uploaded and not is_live:  # Otherwise it may have written more since its logs were last rolled.
            return
        if isinstance(silence := self.faults.get(self.hosts[container]), SilentNodeError):
            raise silence
        node, lines = self._nodes[container], self._selection.lines
        start = 0 if lines is None else self._source.near_end(node, container, name, lines)
        try:
            yield from (self._source.from_node if is_uploaded else self._source.stream)(
                node, container, name, None, start
            )
        except NoLogError:
            if not is_live:  # Otherwise it has yet to start, or to write more.
                raise

    def _read_rosters(self, nodes: Iterable[str]) -> None:
        def read(node: str) -> None:
            rosters[node] = roster.read_roster(self._source, node, self._selection.application_id)

        reads, rosters, unasked = LogReads[str](), dict[str, dict[str, Role]](), list[Exception]()
        known = set(map(host_of, self._nodes.values()))
        for node in distinct(nodes):
            reads.add(node, node, partial(read, node))
        for node, error in reads.results(wait=True):
            if isinstance(error, UnreachableError) and host_of(node) not in known:
                unasked.append(error)
            elif error:
                self.faults[host_of(node)] = error
            for container, role in rosters.get(node, {}).items():
                if self._selection.container in (None, container):
                    self.roles[container] = role
                    self._nodes.setdefault(container, node)
        if unasked:
            logger.warning(
                "%s could not say which workers ran there: %s", counted(len(unasked), "node"), unasked[0]
            )

    def _read_roles(self, containers: Iterable[str]) -> None:
        """Read the roles of containers whose node has just given up its logs, and the roster with them."""

        def read(container: str) -> None:
            self.roles[container] = roster.read_role(self._source, self._nodes[container], container)

        reads = LogReads[str]()
        for container in containers:
            if (host := host_of(self._nodes[container])) not in self.faults:
                reads.add(host, container, partial(read, container))
        list(reads.results(wait=True))  # Reading their output will say what is wrong.


@dataclass(frozen=True)
class Survey:
    """What is known of an application's logs.

    Attributes:
        live: The node of each running container.
        fault: Why `files` could not be listed.
        is_aggregated: Whether the nodes have nothing that `files` lack.
    """

    ended: bool
    live: dict[str, str]
    files: Sequence[aggregated.NodeFile] = ()
    fault: str | None = None
    is_aggregated: bool = False


def survey(client: Client, source: LogSource, application_id: str, *, is_noted: bool) -> Survey:
    """Ask the manager, tell `source` what it says, and list the aggregated files.

    Unless `is_noted` says that the containers are known, it gives the nodes time to upload after the end.
    """
    configuration, refusal = client.settings.configuration, None
    try:
        report = client.viewed(application_id)
    except NotAViewerError as error:  # The file system has rules of its own, and may let a group in.
        report, refusal = client.report(application_id), error
    except UnknownApplicationError as unknown:  # It remembers only the last thousand.
        if not source.aggregates:
            raise
        try:
            files = aggregated.files_of_any_owner(configuration, application_id, source.web.user)
        except RaddleError as error:
            raise UnknownApplicationError(f"{unknown}; as for its aggregated logs, {error}") from None
        if not files:
            raise UnknownApplicationError(f"{unknown}; nor has it aggregated logs that we may read") from None
        return Survey(True, {}, files, is_aggregated=True)

    status = ApplicationStatus._from_report(report)
    source.owner = status.user
    if report.HasField("log_aggregation_status") and report.log_aggregation_status != _Status.LOG_DISABLED:
        source.aggregates = True
    if refusal and not (status.ended and source.aggregates):
        raise refusal
    live = live_containers(client, status.id)
    if not source.aggregates:
        return Survey(status.ended, live)
    if status.ended and not (is_noted or refusal):
        report = _await_aggregation(client, report)
    is_aggregated = bool(refusal) or (status.ended and report.log_aggregation_status == _Status.LOG_SUCCEEDED)
    try:
        files = aggregated.node_files(configuration, status.id, status.user)
    except RaddleError as error:
        if refusal:
            raise NotAViewerError(f"{refusal}; as for its aggregated logs, {error}") from None
        return Survey(status.ended, live, fault=str(error))
    if refusal and not files:
        raise refusal
    return Survey(status.ended, live, files, is_aggregated=is_aggregated)


def live_containers(client: Client, application_id: str) -> dict[str, str]:
    """The node of each container that the application holds."""
    return {
        container_text(each.container_id): each.node_http_address
        for each in client.containers(application_id)
    }


def serving_nodes(client: Client) -> list[str]:
    """The web addresses of the nodes that are up."""
    up = (pb.NodeState.NS_RUNNING, pb.NodeState.NS_DECOMMISSIONING, pb.NodeState.NS_UNHEALTHY)
    return [each.http_address for each in client.node_reports() if each.node_state in up]


def distinct(nodes: Iterable[str]) -> list[str]:
    """Each node once, with its scheme if that is among its spellings."""
    return list({node.rpartition("://")[2]: node for node in sorted(nodes, key=len)}.values())


def none_known(application_id: str, found: Survey, source: LogSource) -> ClusterError:
    """The error for an application that has ended, and of which no container can be found."""
    why = found.fault or ("no aggregated log was found" if source.aggregates else "logs are not aggregated")
    return ClusterError(
        f"no container of {application_id} is known: no node has its logs, and {why}. "
        f"Name a container, or try `yarn logs -applicationId {application_id}`"
    )


def _await_aggregation(client: Client, report: Message) -> Message:
    """Nodes upload just after the end, and their rosters go as they do. Returns the latest report."""
    application_id = application_text(report.application_id)
    left = min(report.finish_time / 1000 - time.time(), 0) + _AGGREGATION_SECONDS
    with contextlib.suppress(UnreachableError):
        for _ in polls(time.monotonic() + left, "log aggregation"):
            if report.log_aggregation_status not in _UNDER_WAY:
                break
            report = client.report(application_id)
    if state := _INCOMPLETE.get(report.log_aggregation_status):
        logger.warning("log aggregation for %s %s, so some containers may be missing", application_id, state)
    return report


def _node_with_logs(client: Client, source: LogSource, container: str, faults: list[str]) -> str:
    """Ask every node for one byte. `faults` tell why the aggregated logs may have it all the same."""
    reads, refusals = LogReads[str](), list[Exception]()
    for address in serving_nodes(client):
        reads.add(address, address, partial(list, source.from_node(address, container, "stdout", 1)))
    for address, error in reads.results(wait=True):
        if error is None:
            reads.cancel()
            return address
        if not isinstance(error, NoLogError):
            refusals.append(error)
    refusals.sort(key=lambda error: isinstance(error, UnreachableError))
    first = str(refusals[0]) if refusals else f"no node has the logs of {container}"
    raise ClusterError("; ".join([first, *faults[:1], f"try `yarn logs -containerId {container}`"]))


def note_container(container: str, web_address: str) -> None:
    """Keep, in the user's cache, where a container's logs are: YARN forgets that when the container ends."""
    with contextlib.suppress(OSError):  # A read-only home must not stop a launch.
        index = _index_folder() / application_of(container)
        if not index.exists():
            index.parent.mkdir(0o700, parents=True, exist_ok=True)
            _forget_old_applications()
        with index.open("a", encoding="utf-8") as file:
            file.write(f"{container} {web_address}\n")


def noted_web_address(container: str) -> str:
    """What `note_container` kept, in this process or another."""
    if not (address := noted_containers(application_of(container)).get(container)):
        raise ClusterError(f"the node of {container} is not known; try `yarn logs -containerId {container}`")
    return address


def noted_containers(application_id: str) -> dict[str, str]:
    """The node of each container that this user has started from this machine."""
    try:
        text = (_index_folder() / application_id).read_text("utf-8", "replace")
    except OSError:
        return {}
    return dict(re.findall(r"^(container_\w+) (\S+)\n", text, re.MULTILINE))


def _forget_old_applications() -> None:
    for index in _index_folder().iterdir():
        with contextlib.suppress(OSError):
            if index.stat().st_mtime < time.time() - _INDEX_KEPT_SECONDS:
                index.unlink()


def _index_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "raddle", "containers")  # noqa: PTH111

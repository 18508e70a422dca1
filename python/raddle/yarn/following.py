"""Follows an application's output until its end: across retries, and from the nodes into the aggregated logs."""

import contextlib
import logging
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

from raddle.backend.log_reads import STREAMS, LogReads
from raddle.backend.manager import NoLogError, Stream
from raddle.backend.scratch import Scratch
from raddle.backend.tails import Sink, Tail, Tails
from raddle.base.errors import RaddleError, UnreachableError
from raddle.yarn import roster
from raddle.yarn.client import ApplicationStatus, Client, UnknownApplicationError
from raddle.yarn.log_source import LogSource, host_of
from raddle.yarn.output import (
    ContainerLog,
    Selection,
    Survey,
    distinct,
    live_containers,
    none_known,
    noted_containers,
    serving_nodes,
    survey,
)
from raddle.yarn.patience import Patience
from raddle.yarn.uploads import Uploads

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.05
_LOOK_SECONDS = 0.5  # Between two questions to the manager, and longer for each further thousand containers.
_SWEEP_SECONDS, _NODES_SWEPT_A_SECOND = 5.0, 5
_SIGNING_SECONDS = 10.0  # A container that runs for this long and is on no roster never will be.


class Follower:
    """Passes on every byte of the chosen containers once. It learns of them from the manager and the rosters.

    Args:
        client: To ask the manager.
        selection: Which containers, and how much of what they have written so far.
        open_sink: Gives the place for one container's output.
    """

    def __init__(
        self, client: Client, selection: Selection, open_sink: Callable[[ContainerLog], Sink]
    ) -> None:
        self._client, self._selection, self._open_sink = client, selection, open_sink
        self._id = selection.application_id
        self._source, self._patience = LogSource(client.settings), Patience(client.settings, watching=True)
        self._tails = Tails()
        self._followed: dict[str, tuple[Tail, ContainerLog, str]] = {}  # Each with its node.
        self._roles: dict[str, roster.Role] = {}  # Of all that are known to have started, chosen or not.
        self._awaited: dict[str, tuple[str, float]] = {}  # On no roster yet: its node, and since when.
        self._live: dict[str, str] = {}
        self._has_ended = False
        self._rosters = LogReads[str]()
        self._asking: dict[str, _Question] = {}  # By node.
        self._troubles: dict[str, Exception] = {}  # By host, until it answers again.

    def run(self) -> list[ContainerLog]:
        """Return once the application and its containers have ended, with those that could not be read whole."""
        try:
            first = self._patience.call(partial(survey, self._client, self._source, self._id, is_noted=True))
            self._live, self._has_ended = first.live, first.ended
            if not first.is_aggregated:
                self._await(noted_containers(self._id) | first.live)
                self._patience.call(partial(self._sweep, self._selection.lines))
                self._follow_to_the_end()
                self._drain_nodes()
            return self._take_the_rest(first)
        finally:
            self._rosters.cancel()
            self._tails.close()
            for tail, _, _ in self._followed.values():
                tail.sink.close()

    def _follow_to_the_end(self) -> None:
        look_at, sweep_at = 0.0, time.monotonic() + _SWEEP_SECONDS
        while not self._has_ended:
            try:
                if time.monotonic() >= look_at:
                    look_at = time.monotonic() + _LOOK_SECONDS * (1 + len(self._live) / 1000)
                    self._look()
                    if time.monotonic() >= sweep_at:  # For those that came and went between two looks.
                        sweep_at = time.monotonic() + max(
                            _SWEEP_SECONDS, self._sweep() / _NODES_SWEPT_A_SECOND
                        )
                    self._patience.answered()
            except UnreachableError as error:  # The nodes carry on, and so do we.
                self._patience.bear(error)
            self._take_news()

    def _look(self) -> None:
        before = self._live
        try:
            self._has_ended = ApplicationStatus._from_report(self._client.viewed(self._id)).ended
            self._live = {} if self._has_ended else live_containers(self._client, self._id)
        except UnknownApplicationError as error:
            logger.warning("%s", error)
            self._has_ended, self._live = True, {}
        for container in before.keys() - self._live.keys():
            if container in self._followed:
                self._tails.hurry(self._followed[container][0])
        self._await(self._live)
        for node in {node for node, _ in self._awaited.values()}:
            self._ask(node)

    def _drain_nodes(self) -> None:
        """Read what the nodes have, before they move it. Only its owner may be able to read it after that."""
        while self._asking:  # What they find may be from before the end.
            self._take_news()
        with contextlib.suppress(UnreachableError):
            self._sweep()
        while self._asking or list(self._tails):
            for tail in self._tails:
                self._tails.hurry(tail)
            self._take_news()
        list(self._tails.collect(wait=True))

    def _take_the_rest(self, first: Survey) -> list[ContainerLog]:
        """Read from the aggregated logs what the nodes no longer had, and the containers that we never saw."""
        found, unfinished = (
            first,
            {name for name, (tail, _, _) in self._followed.items() if not tail.is_whole},
        )
        if self._source.aggregates and not first.is_aggregated:
            is_noted = not unfinished and not first.ended
            with contextlib.suppress(UnknownApplicationError):
                found = self._patience.call(
                    partial(survey, self._client, self._source, self._id, is_noted=is_noted)
                )
        downloads, faults = Scratch(), dict[str, str]()
        try:
            if found.files:
                faults = self._take_uploads(found, downloads, self._selection.lines if first.ended else None)
        finally:
            downloads.remove()

        unread = [log for name in sorted(unfinished) if (log := self._last_try(name))]
        for container, (node, _) in self._awaited.items():
            if container not in self._roles and (error := self._troubles.get(host_of(node))):
                unread.append(ContainerLog(container, host_of(node), error=str(error)))
        unread += [ContainerLog("", host, error=fault) for host, fault in faults.items()]
        if first.ended and found.fault and not unread and self._roles:
            unread.append(ContainerLog("", "the nodes that have aggregated them", error=found.fault))
        if not (self._roles or unread) and first.ended:
            raise none_known(self._id, found, self._source)
        if not unread:
            self._selection.check_found(self._roles)
        return unread

    def _take_uploads(self, found: Survey, downloads: Scratch, lines: int | None) -> dict[str, str]:
        def is_new(container: str) -> bool:
            return container not in self._roles

        listed = Uploads(downloads.path, found.files, is_new, ())
        for container in sorted(listed.hosts):
            self._meet(
                container, listed.hosts[container], listed.roles.get(container, roster.Role()), lines, None
            )
        wanted = {name for name, (tail, _, _) in self._followed.items() if not tail.is_whole}
        uploads = Uploads(downloads.path, found.files if wanted else (), wanted.__contains__, STREAMS)
        for container in sorted(uploads.hosts, key=lambda name: (self._roles[name].order(), name)):
            self._tails.finish_with(self._followed[container][0], partial(uploads.read, container))
        return listed.faults | uploads.faults

    def _last_try(self, container: str) -> ContainerLog | None:
        """Wherever it may be, the site's log server included. Returns it if that fails."""
        tail, log, node = self._followed[container]
        try:
            if isinstance(tail.error, UnreachableError) and not tail.is_whole:
                raise tail.error
            if not tail.is_whole:
                self._tails.finish_with(
                    tail, lambda name, start: self._source.stream(node, container, name, None, start)
                )
        except RaddleError as error:
            return replace(log, error=f"its end may be missing: {error}" if tail.has_begun else str(error))
        return None

    def _await(self, nodes: dict[str, str]) -> None:
        for container, node in nodes.items():
            if container not in self._roles and self._selection.container in (None, container):
                self._awaited.setdefault(container, (node, time.monotonic()))

    def _sweep(self, lines: int | None = None) -> int:
        """Ask every node for its roster, and return their number."""
        known = {node for node, _ in self._awaited.values()}
        for node in (nodes := distinct([*known, *serving_nodes(self._client)])):
            self._ask(node, lines)
        return len(nodes)

    def _ask(self, node: str, lines: int | None = None) -> None:
        address = node.rpartition("://")[2]
        if address in self._asking:
            return
        overdue = [
            container
            for container, (own, since) in self._awaited.items()
            if own.rpartition("://")[2] == address
            and (container not in self._live or time.monotonic() > since + _SIGNING_SECONDS)
        ]
        question = self._asking[address] = _Question(node, overdue, lines)
        self._rosters.add(address, address, partial(question.put, self._source, self._id))

    def _take_news(self) -> None:
        time.sleep(_TICK_SECONDS)
        for address, error in self._rosters.results(wait=False):
            question = self._asking.pop(address)
            if error is None or any(host_of(node) == host_of(address) for node, _ in self._awaited.values()):
                self._hear_from(host_of(address), error)
            for container, role in question.roles.items():
                self._meet(container, host_of(address), role, question.lines, question.node)
            for container in question.overdue if error is None else ():
                if container not in self._live:  # It was given back unused.
                    self._awaited.pop(container, None)
        for tail in self._tails.poll():
            is_missing = isinstance(tail.error, NoLogError)
            if not is_missing:
                self._hear_from(self._followed[tail.container][1].host, tail.error)
            if tail.error and (self._has_ended or (is_missing and tail.has_ended)):
                self._tails.drop(tail)

    def _hear_from(self, host: str, error: Exception | None) -> None:
        if error is None:
            self._troubles.pop(host, None)
            return
        if host not in self._troubles and not self._has_ended:
            logger.warning("%s; trying again", error)
        self._troubles[host] = error

    def _meet(
        self, container: str, host: str, role: roster.Role, lines: int | None, node: str | None
    ) -> None:
        """Take a container that has started, and follow it on its `node` if it is a chosen one."""
        self._awaited.pop(container, None)
        if container in self._roles:
            return
        self._roles[container] = role
        if not self._selection.takes(container, role):
            return
        log = ContainerLog(container, host, worker=role.worker, attempt=role.attempt)
        if node is None:
            self._followed[container] = Tail(container, self._open_sink(log), lines), log, host
            return
        tail = Tail(container, self._open_sink(log), lines, partial(self._source.near_end, node, container))
        self._followed[container] = tail, log, node
        read, is_over = partial(self._read, node, container), partial(self._is_over, node, container)
        self._tails.add(tail, host, read, is_over, role.worker, role.attempt or 0)

    def _read(self, node: str, container: str, stream: Stream, start: int) -> Iterator[bytes]:
        """A site that rolls its logs moves those of an ended container while the application runs."""
        may_be_rolled = container not in self._live and not self._has_ended
        read = self._source.stream if may_be_rolled else self._source.from_node
        return read(node, container, stream, None, start)

    def _is_over(self, node: str, container: str) -> bool:
        return container not in self._live and self._source.has_ended(node, container)


class _Question:
    """One reading of a node's roster, on another thread.

    Attributes:
        overdue: Containers that should be on it by now. Those of an older raddle never are.
        lines: For the tails of those that are found.
        roles: The answer.
    """

    def __init__(self, node: str, overdue: Collection[str], lines: int | None) -> None:
        self.node, self.overdue, self.lines = node, overdue, lines
        self.roles: dict[str, roster.Role] = {}

    def put(self, source: LogSource, application_id: str) -> None:
        roles = roster.read_roster(source, self.node, application_id)
        for container in (each for each in self.overdue if each not in roles):
            with contextlib.suppress(NoLogError):
                list(source.from_node(self.node, container, "stdout", 1))
                roles[container] = roster.read_role(source, self.node, container)
        self.roles = roles

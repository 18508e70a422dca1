"""One log of one container: from its node's web server, or from where the node has moved it."""

import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import BinaryIO
from urllib.parse import quote, urlsplit

from raddle.backend.log_reads import SilentNodeError
from raddle.backend.manager import LOG_PIECE_BYTES, NoLogError
from raddle.base.errors import ClusterError, RaddleError, UnreachableError
from raddle.hadoop.sasl import AuthenticationError
from raddle.hadoop.web import NotHereError, SilentServerError, WebClient
from raddle.yarn import aggregated
from raddle.yarn.ids import application_of
from raddle.yarn.settings import Settings

_SECONDS = 20
_HEADING = re.compile(rb"LogLength:\s*([0-9]+)\nLogContents:\n")
_HEADING_BYTES = 8192
_FIRST_WINDOW = 4096
_ENDED = re.compile("EXITED_.*|CONTAINER_.*|LOCALIZATION_FAILED|DONE")  # Of a container's states on its node.
_KINDS: dict[type[ClusterError], type[ClusterError]] = {
    NotHereError: NoLogError,
    SilentServerError: SilentNodeError,
    UnreachableError: UnreachableError,
    AuthenticationError: AuthenticationError,
    ClusterError: ClusterError,
}


class LogSource:
    """The logs of one application, as `user` may read them. Threads may share it.

    A node is named by its web server's ``host:port``, with the scheme if the manager has told it.
    With `tail`, only so many bytes of a log's end come; without it, those from `start` on.

    Attributes:
        owner: The application's user; None if that is us.
        aggregates: Whether nodes move logs away.
    """

    def __init__(self, settings: Settings, user: str | None = None) -> None:
        self.web = WebClient(settings.configuration, user)
        self.owner: str | None = None
        self.aggregates = aggregated.is_enabled(settings.configuration)
        self._settings = settings
        self._moved: set[str] = set()  # Nodes that are known to have aggregated, and may be gone.

    def stream(
        self, node: str, container: str, name: str, tail: int | None = None, start: int = 0
    ) -> Iterator[bytes]:
        """A log in pieces, wherever it is. Raises NoLogError if it is nowhere."""
        if tail == 0:
            return
        if node in self._moved and (pieces := self._from_files(node, container, name, tail, start)):
            yield from pieces
            return
        try:
            pieces = _begun(self.from_node(node, container, name, tail, start))
        except (NoLogError, UnreachableError) as error:
            pieces = self._from_elsewhere(error, node, container, name, tail, start)
        yield from pieces

    def from_node(
        self, node: str, container: str, name: str, tail: int | None = None, start: int = 0
    ) -> Iterator[bytes]:
        """A log in pieces, if it is still on the node."""
        return self._from_url(self._log_url(node, container, name), container, name, tail, start)

    def near_end(self, node: str, container: str, name: str, lines: int) -> int:
        """A place in a log after which it has at least so many lines. It is 0 if the node cannot tell."""
        window = LOG_PIECE_BYTES
        with suppress(ClusterError):
            while True:
                with self._opened(self._log_url(node, container, name), container, name, window) as (
                    reply,
                    length,
                ):
                    if length <= window:
                        break
                    if sum(piece.count(b"\n") for piece in _taken(reply, window)) > lines:
                        return length - window
                window *= 8
        return 0

    def has_ended(self, node: str, container: str) -> bool:
        """Whether the node is done with a container. The manager says so sooner, and wrongly after a restart."""
        url = self._container_url(node, container)
        try:
            with _named(f"the state of {container}", url), self.web.get(url, _SECONDS, follow=False) as reply:
                try:
                    return bool(
                        _ENDED.fullmatch(json.loads(reply.read(LOG_PIECE_BYTES))["container"]["state"])
                    )
                except (ValueError, KeyError, TypeError):
                    raise ClusterError("it answered with something else") from None
        except NoLogError:
            return True

    def _container_url(self, node: str, container: str) -> str:
        base = node if "://" in node else f"{self._settings.web_scheme}://{node}"
        return f"{base}/ws/v1/node/containers/{container}"

    def _log_url(self, node: str, container: str, name: str) -> str:
        return f"{self._container_url(node, container)}/logs/{quote(name)}"

    def _from_elsewhere(
        self, failure: ClusterError, node: str, container: str, name: str, tail: int | None, start: int
    ) -> Iterator[bytes]:
        """Read the log from the aggregated files, or else from the log server to which the node has pointed."""
        reasons = [str(failure)]
        if self.aggregates:
            try:
                if pieces := self._from_files(node, container, name, tail, start):
                    self._moved.add(node)
                    return pieces
                reasons.append("nor is it among the aggregated logs")
            except RaddleError as error:
                reasons.append(f"as for the aggregated logs, {error}")
        if isinstance(failure.__cause__, NotHereError) and (server := failure.__cause__.elsewhere):
            try:
                return _begun(self._from_url(server, container, name, tail, start))
            except ClusterError as error:
                reasons.append(str(error))
        if isinstance(failure, NoLogError):
            reasons.append(f"if it has started, try `yarn logs -containerId {container}`")
        raise type(failure)("; ".join(reasons)) from None

    def _from_files(
        self, node: str, container: str, name: str, tail: int | None, start: int
    ) -> Iterator[bytes] | None:
        files = aggregated.node_files(
            self._settings.configuration, application_of(container), self.owner or self.web.user
        )
        pieces = (
            piece
            for file in files
            if file.host.lower() == host_of(node)
            for _, _, piece in file.read(container.__eq__, (name,))
        )
        if next(pieces, None) is None:  # A file's first piece is empty.
            return None
        return _last(pieces, tail) if tail else _after(pieces, start)

    def _from_url(self, url: str, container: str, name: str, tail: int | None, start: int) -> Iterator[bytes]:
        """A server takes no offset, only a count of last bytes, and the log may grow before it is asked."""
        window, slack = tail or (_FIRST_WINDOW if start else None), LOG_PIECE_BYTES
        while True:
            with self._opened(url, container, name, window) as (reply, length):
                first = max(0, length - (window or length))
                if tail or first <= start:
                    yield from _after(_taken(reply, length - first), 0 if tail else start - first)
                    return
            window, slack = length - start + slack, slack * 4

    @contextmanager
    def _opened(
        self, url: str, container: str, name: str, tail: int | None
    ) -> Iterator[tuple[BinaryIO, int]]:
        """A reply that stands at the first byte that was asked for, and the length of the whole log."""
        if "?" in url:  # A redirect repeats the query of the request that it answered.
            url = re.sub(r"(?<=[?&])size=[^&]*&?", "", url) + (f"&size={-tail}" if tail else "")
        query = {"size": str(-tail)} if tail else {}
        with (
            _named(f"the {name} of {container}", url),
            self.web.get(url, _SECONDS, query, follow=False) as reply,
        ):
            if (length := _length_of_log(reply)) is None:
                raise ClusterError(f"it answered with something other than the {name}")
            yield reply, length


@contextmanager
def _named(what: str, url: str) -> Iterator[None]:
    try:
        yield
    except ClusterError as error:
        kind = next(ours for theirs, ours in _KINDS.items() if isinstance(error, theirs))
        raise kind(f"cannot read {what} from {urlsplit(url).netloc}: {error}") from error


def _taken(reply: BinaryIO, count: int) -> Iterator[bytes]:
    """A footer follows what was asked for."""
    while count:
        if not (piece := reply.read(min(count, LOG_PIECE_BYTES))):
            raise UnreachableError(f"it broke off {count:,} bytes before the end")
        count -= len(piece)
        yield piece


def _after(pieces: Iterable[bytes], count: int) -> Iterator[bytes]:
    for piece in pieces:
        if len(piece) > count:
            yield piece[count:]
        count = max(0, count - len(piece))


def host_of(node: str) -> str:
    """The host in a node's web address."""
    return urlsplit(node if "://" in node else f"//{node}").hostname or ""


def _length_of_log(reply: BinaryIO) -> int | None:
    """Read up to the log's first byte. Returns the length of the whole file, if the heading gives it."""
    heading = b""
    while line := reply.readline(_HEADING_BYTES - len(heading)):
        heading += line
        if match := _HEADING.search(heading):
            return int(match[1])
    return None


def _begun(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Fetch the first piece now, so that a failure is raised while another source can still be tried."""
    first = list(islice(pieces, 1))
    return chain(first, pieces)


def _last(pieces: Iterable[bytes], count: int) -> Iterator[bytes]:
    kept, size = deque[bytes](), 0
    for piece in pieces:
        kept.append(piece)
        size += len(piece)
        while size - len(kept[0]) >= count:
            size -= len(kept.popleft())
    if size:
        yield kept.popleft()[max(0, size - count) :]
        yield from kept

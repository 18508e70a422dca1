"""One log of one container: from its node's web server, or from where the node has moved it."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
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
    With `tail`, only so many bytes of a log's end come.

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

    def stream(self, node: str, container: str, name: str, tail: int | None = None) -> Iterator[bytes]:
        """A log in pieces, wherever it is. Raises NoLogError if it is nowhere."""
        if tail == 0:
            return
        if node in self._moved and (pieces := self._from_files(node, container, name, tail)):
            yield from pieces
            return
        try:
            pieces = _begun(self.from_node(node, container, name, tail))
        except (NoLogError, UnreachableError) as error:
            pieces = self._from_elsewhere(error, node, container, name, tail)
        yield from pieces

    def from_node(self, node: str, container: str, name: str, tail: int | None = None) -> Iterator[bytes]:
        """A log in pieces, if it is still on the node."""
        base = node if "://" in node else f"{self._settings.web_scheme}://{node}"
        return self._from_url(
            f"{base}/ws/v1/node/containers/{container}/logs/{quote(name)}", container, name, tail
        )

    def _from_elsewhere(
        self, failure: ClusterError, node: str, container: str, name: str, tail: int | None
    ) -> Iterator[bytes]:
        """From the aggregated files, or else from the log server to which the node has pointed."""
        reasons = [str(failure)]
        if self.aggregates:
            try:
                if pieces := self._from_files(node, container, name, tail):
                    self._moved.add(node)
                    return pieces
                reasons.append("nor is it among the aggregated logs")
            except RaddleError as error:
                reasons.append(f"as for the aggregated logs, {error}")
        if isinstance(failure.__cause__, NotHereError) and (server := failure.__cause__.elsewhere):
            try:
                return _begun(self._from_url(server, container, name, tail))
            except ClusterError as error:
                reasons.append(str(error))
        if isinstance(failure, NoLogError):
            reasons.append(f"if it has started, try `yarn logs -containerId {container}`")
        raise type(failure)("; ".join(reasons)) from None

    def _from_files(self, node: str, container: str, name: str, tail: int | None) -> Iterator[bytes] | None:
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
        return _last(pieces, tail) if tail else filter(None, pieces)

    def _from_url(self, url: str, container: str, name: str, tail: int | None) -> Iterator[bytes]:
        try:
            with self.web.get(url, _SECONDS, {"size": str(-tail)} if tail else {}, follow=False) as reply:
                if (length := _length_of_log(reply)) is None:
                    raise ClusterError(f"it answered with something other than the {name}")
                left = min(length, tail or length)  # A footer follows what was asked for.
                while left:
                    if not (piece := reply.read(min(left, LOG_PIECE_BYTES))):
                        raise UnreachableError(f"it broke off {left:,} bytes before the end")
                    left -= len(piece)
                    yield piece
        except ClusterError as error:
            kind = next(ours for theirs, ours in _KINDS.items() if isinstance(error, theirs))
            raise kind(
                f"cannot read the {name} of {container} from {urlsplit(url).netloc}: {error}"
            ) from error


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
    """The same pieces. A failure to get the first is raised here, while another source can still be tried."""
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

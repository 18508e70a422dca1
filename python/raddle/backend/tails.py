"""Passes on logs as they grow, each byte once."""

import itertools
import logging
import time
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from pathlib import Path
from typing import Protocol

from raddle.backend.log_reads import (
    STREAMS,
    LogReads,
    keep_last_lines,
    log_path,
    pieces_of,
    remove_logs,
    save_logs,
)
from raddle.backend.manager import NoLogError, Stream
from raddle.backend.scratch import Scratch

logger = logging.getLogger(__name__)

_OVERLAP = 64  # So many bytes are read again, which shows whether the log is still the same one.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 2.0  # Between two reads of a container, in seconds.
_LONGEST_PAUSE_AFTER_FAULT = 15.0
_CONTAINERS_A_SECOND = 100  # A node looks in the NameNode for each log that it serves.

Read = Callable[[Stream, int], Iterator[bytes]]
"""Gives one of a container's logs, from that byte on."""


class Sink(Protocol):
    """Where one container's output goes."""

    def write(self, stream: Stream, data: bytes) -> None:
        """Take the next bytes, which may end anywhere."""

    def close(self) -> None:
        """Pass on anything that was held back. May be repeated."""


class Tail:
    """How far one container's logs have been passed on.

    Args:
        container: Its id.
        sink: Gets the bytes.
        lines: Of what it has written already, pass on only so many last lines.
        near_end: Gives a place in a log before those lines, so that the rest need not be fetched.

    Attributes:
        has_begun: Whether its logs have been read at all.
        has_ended: Whether it had, before the last read.
        is_whole: Whether its logs have been read since.
        error: Why the last read failed.
    """

    def __init__(
        self,
        container: str,
        sink: Sink,
        lines: int | None = None,
        near_end: Callable[[Stream, int], int] = lambda _stream, _lines: 0,
    ) -> None:
        self.container, self.sink = container, sink
        self.has_begun = self.has_ended = self.is_whole = False
        self.error: Exception | None = None
        self._lines, self._near_end = lines, near_end
        self._offsets, self._last = dict.fromkeys(STREAMS, 0), dict.fromkeys(STREAMS, b"")
        self._fetched: dict[Stream, tuple[int, bytes]] = {}  # What those two become, once it is passed on.

    def fetch(self, folder: Path, read: Read, has_ended: Callable[[], bool]) -> None:
        """Put what is new into `folder`. Any thread may, while no other uses this tail."""
        self.has_ended = has_ended()  # Before reading, or its last words could fall between the two.
        try:
            save_logs(folder, self.container, partial(self._new_pieces, read))
        except NoLogError:
            if not self.has_ended:  # It has yet to start, so all that it writes is new.
                self._lines = None
            raise

    def pass_on(self, folder: Path) -> bool:
        """Give the sink what `fetch` has got. Returns whether that was anything."""
        has_grown = False
        for stream in STREAMS:
            path = log_path(folder, self.container, stream)
            if self._lines is not None:
                keep_last_lines(path, self._lines)
            for piece in pieces_of(path):
                self.sink.write(stream, piece)
                has_grown = True
            self._offsets[stream], self._last[stream] = self._fetched[stream]
        remove_logs(folder, self.container)
        self._lines, self.has_begun, self.is_whole = None, True, self.has_ended
        if self.is_whole:
            self.sink.close()
        return has_grown

    def _new_pieces(self, read: Read, stream: Stream) -> Iterator[bytes]:
        offset, last = self._offsets[stream], self._last[stream]
        if self._lines is not None:
            offset = self._near_end(stream, self._lines)
        pieces, head = read(stream, offset - len(last)), b""
        while len(head) < len(last) and (piece := next(pieces, None)) is not None:
            head += piece
        if not head.startswith(last):  # As `echo >/dev/stderr` does.
            logger.warning(
                "the %s of %s has been overwritten, and is shown from its start", stream, self.container
            )
            offset, last, head, pieces = 0, b"", b"", read(stream, 0)
        for piece in itertools.chain([head[len(last) :]], pieces):
            offset, last = offset + len(piece), (last + piece[-_OVERLAP:])[-_OVERLAP:]
            yield piece
        self._fetched[stream] = offset, last


class _Turn:
    """When and how a tail is next read."""

    def __init__(
        self, node: Hashable, read: Read, has_ended: Callable[[], bool], worker: Hashable, attempt: int
    ) -> None:
        self.node, self.read, self.has_ended = node, read, has_ended
        self.worker, self.attempt = worker, attempt
        self.due, self.pause = 0.0, _SHORTEST_PAUSE
        self.is_hurried = False


class Tails:
    """Reads many tails in the background, quiet ones less often, until each is whole. One thread uses it."""

    def __init__(self) -> None:
        self._spool = Scratch()
        self._reads = LogReads[Tail]()
        self._turns: dict[Tail, _Turn] = {}
        self._reading: set[Tail] = set()

    def add(
        self,
        tail: Tail,
        node: Hashable,
        read: Read,
        has_ended: Callable[[], bool],
        worker: str | None = None,
        attempt: int = 0,
    ) -> None:
        """Follow a tail. The two functions are called on other threads.

        It waits for the earlier attempts of its `worker`, unless they cannot be read, so that their lines do not mix.
        """
        self._turns[tail] = _Turn(node, read, has_ended, worker or tail, attempt)

    def hurry(self, tail: Tail) -> None:
        """Read it at the next chance, since it may have ended."""
        if turn := self._turns.get(tail):
            turn.is_hurried = True

    def drop(self, tail: Tail) -> None:
        """Start no more reads of it."""
        self._turns.pop(tail, None)

    def __iter__(self) -> Iterator[Tail]:
        return iter(list(self._turns))

    def poll(self, *, wait: bool = False) -> Iterator[Tail]:
        """Start the reads that are due, and pass on what has arrived. Yields each tail whose read is over."""
        now, earliest = time.monotonic(), dict[Hashable, int]()
        for tail, turn in self._turns.items():
            if tail.error is None:
                earliest[turn.worker] = min(turn.attempt, earliest.get(turn.worker, turn.attempt))
        for tail, turn in self._turns.items():
            is_next = turn.attempt <= earliest.get(turn.worker, turn.attempt)
            if is_next and tail not in self._reading and (turn.is_hurried or turn.due <= now):
                turn.is_hurried = False
                self._reading.add(tail)
                self._reads.add(
                    turn.node, tail, partial(tail.fetch, self._spool.path, turn.read, turn.has_ended)
                )
        yield from self.collect(wait=wait)

    def collect(self, *, wait: bool) -> Iterator[Tail]:
        """As `poll`, but it starts nothing."""
        for tail, error in self._reads.results(wait=wait):
            self._reading.discard(tail)
            tail.error = error
            has_grown = error is None and tail.pass_on(self._spool.path)
            if tail.is_whole:
                self.drop(tail)
            elif turn := self._turns.get(tail):
                longest = (
                    _LONGEST_PAUSE if isinstance(error, NoLogError | None) else _LONGEST_PAUSE_AFTER_FAULT
                )
                turn.pause = _SHORTEST_PAUSE if has_grown else min(1.5 * turn.pause, longest)
                turn.due = time.monotonic() + max(turn.pause, len(self._turns) / _CONTAINERS_A_SECOND)
            yield tail

    def finish_with(self, tail: Tail, read: Read) -> None:
        """Pass on the rest of a tail that has ended and is not being read, from a source that is at hand."""
        tail.fetch(self._spool.path, read, lambda: True)
        tail.pass_on(self._spool.path)

    def close(self) -> None:
        """Stop reading."""
        self._reads.cancel()
        self._spool.remove()

"""What ``raddle run --follow`` gives as its result: every attempt's output as it comes."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from raddle import Application
from raddle.backend.log_reads import SilentNodeError
from raddle.backend.manager import NoLogError, Stream
from raddle.backend.tails import Tail, Tails
from raddle.cli import output
from raddle.cli.lines import Lines, title
from raddle.cli.transcript import Transcript
from raddle.events import WorkerEnded
from raddle.model.workers import Worker


class LiveTranscript(Transcript):
    """Each line has its worker's name. A retry prints again what its last attempt did, under its own number."""

    def __init__(
        self, app: Application, clusters: Mapping[str, str], folders: Mapping[str, Path], *, as_json: bool
    ) -> None:
        super().__init__(app, clusters, folders, as_json=as_json)
        self._tails = Tails()
        self._followed: dict[str | None, Tail] = {}  # By container.
        self._workers: dict[Tail, Worker] = {}
        self._ended: set[Worker] = set()
        self._untold: dict[Tail, Callable[[str], None]] = {}

    def begin(self, worker: Worker) -> None:
        """Follow an attempt that has started."""
        tail = Tail(worker.container or "", Lines(title(worker.name, worker.attempt)))
        self._followed[worker.container], self._workers[tail] = tail, worker
        self._tails.add(
            tail, (worker.site, worker.host), partial(self._pieces, worker), partial(self._is_over, worker)
        )

    def add(self, end: WorkerEnded, tell: Callable[[str], None]) -> None:
        """Take the rest of an attempt's output, and then `tell` of its end."""
        if end.worker.container not in self._followed and end.outcome.exit_status is not None:
            self.begin(end.worker)  # It may end before its node has confirmed the launch.
        if (tail := self._followed.get(end.worker.container)) is None:
            tell("")
            return
        self._ended.add(self._workers[tail])
        self._tails.hurry(tail)
        if end.outcome.cause in ("succeeded", "exited"):
            self._untold[tail] = tell
        else:  # Its node may be gone, and the news should not wait for a time-out.
            tell("")

    def catch_up(self) -> None:
        """Print what has arrived, without waiting."""
        self._take_reads(self._tails.poll())

    def finish(self) -> None:
        """Read all once more, unless that would cost another time-out."""
        self._take_reads(self._tails.collect(wait=True))
        for tail in self._tails:
            self._tails.hurry(tail)
            if isinstance(tail.error, SilentNodeError):
                self._tails.drop(tail)
        self._take_reads(self._tails.poll(wait=True))
        while self._untold:
            self._untold.popitem()[1]("")

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._tails.close()
        try:
            for tail in self._workers if not isinstance(error, OSError) else ():
                tail.sink.close()
        finally:
            super().__exit__(kind, error, traceback)

    def _pieces(self, worker: Worker, stream: Stream, start: int) -> Iterator[bytes]:
        return self._app._runner.stream_log(worker.site, worker.container or "", stream, None, start)

    def _is_over(self, worker: Worker) -> bool:
        return worker in self._ended

    def _take_reads(self, tails: Iterator[Tail]) -> None:
        for tail in tails:
            worker, is_missing = self._workers[tail], isinstance(tail.error, NoLogError)
            if tail.is_whole:
                self._arrived.add(worker.container)
            elif is_missing and tail.has_ended:
                self._tails.drop(tail)
            if tail.error and (not is_missing or (tail.has_ended and tail in self._untold)):
                if (worker.site, worker.host) not in self._troubled:
                    output.note(f"{worker.name}: {tail.error}")
                self._troubled.add((worker.site, worker.host))
            if tail.has_ended and tail in self._untold:
                self._untold.pop(tail)("")

"""What ``raddle run`` gives as its result: the workers' output, or all that happened as JSON."""

import os
import shlex
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

from raddle import Application
from raddle.backend.log_reads import STREAMS, LogReads, SilentNodeError, log_path, remove_logs, save_logs
from raddle.backend.manager import Stream
from raddle.backend.scratch import Scratch
from raddle.base.errors import ClusterError, UnreachableError
from raddle.base.units import counted
from raddle.cli import output
from raddle.cli.interrupts import Interrupt
from raddle.events import WorkerEnded, WorkerEvent
from raddle.model.workers import Locality, Worker

_LAST_LINE_BYTES = 400
_READ_AGAIN_AFTER_SECONDS = 10

# After any other end the node may be gone.
_WITH_OUTPUT = "succeeded", "exited", "over_memory", "time_limit", "port_taken"


class Transcript:
    """Passes on each worker's output once it has succeeded, so that a retry never repeats a result.

    Call `finish` before the application closes, since a cluster that aggregates logs then takes them off its
    nodes. Leave the ``with`` after the application's: it prints the JSON, and says where any other output is.

    Args:
        clusters: By site, its ``--on``.
        folders: Where the workers write, for each site that is on this machine.
    """

    def __init__(
        self, app: Application, clusters: Mapping[str, str], folders: Mapping[str, Path], *, as_json: bool
    ) -> None:
        self._app, self._clusters, self._folders, self._as_json = app, clusters, folders, as_json
        self._downloads = Scratch()
        self._reads = LogReads[tuple[WorkerEnded, Callable[[str], None] | None]]()
        self._arrived: set[str | None] = set()  # Containers.
        self._unread: dict[
            str | None, tuple[WorkerEnded, Exception]
        ] = {}  # By container; none is being read.
        self._troubled: set[tuple[str, str | None]] = set()
        self._read_again_at = time.monotonic() + _READ_AGAIN_AFTER_SECONDS

    def begin(self, worker: Worker) -> None:
        """Hear that an attempt has started."""

    def add(self, end: WorkerEnded, tell: Callable[[str], None]) -> None:
        """Take an attempt's output. `tell` gets, now or later, the last line of standard error if it failed."""
        # A peer may have the error that the first cause only followed.
        is_peer = self._as_json and end.outcome.cause == "peer_ended" and end.outcome.exit_status is not None
        if end.outcome.cause not in _WITH_OUTPUT and not is_peer:
            tell("")
        elif end.worker.site in self._folders:
            self._take(end, tell, self._why_missing(end.worker))
        else:
            self._read(end, tell)

    def catch_up(self) -> None:
        """Pass on what has arrived, without waiting. Now and then, try again the nodes that gave no answer."""
        self._collect(wait=False)
        if time.monotonic() >= self._read_again_at:
            self._read_again_at = time.monotonic() + _READ_AGAIN_AFTER_SECONDS
            self._read_again(lambda error: isinstance(error, UnreachableError))

    def finish(self) -> None:
        """Wait for the rest. What has failed gets a last try, unless that would cost another time-out."""
        self._collect(wait=True)
        self._read_again(lambda error: not isinstance(error, SilentNodeError))
        self._collect(wait=True)

    def check_delivered(self) -> None:
        """Raise ClusterError, naming the workers, if any that succeeded has not had its output passed on."""
        if missing := self._undelivered():
            raise ClusterError(self._describe(missing))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._reads.cancel()
        output.live_line("")
        why = None if error is None else str(error)
        if isinstance(error, Interrupt):
            output.note(why := f"stopped by {error}")
        missing = self._undelivered()
        if missing and not isinstance(error, BrokenPipeError) and self._describe(missing) != why:
            output.note(self._describe(missing))
        failed = True
        try:
            if self._as_json:
                output.as_json(self._result(why))
            failed = error is not None
        finally:
            self._downloads.remove()
            self._leave_logs(failed=failed)

    def _leave_logs(self, *, failed: bool) -> None:
        for folder in self._folders.values():
            if failed and any(log.stat().st_size for log in folder.glob("*")):
                output.note(f"what the workers wrote is kept in {folder}")
            else:
                shutil.rmtree(folder, ignore_errors=True)
        if failed and any(isinstance(event, WorkerEvent) for event in self._app.history):
            for site, application in self._app._runner.application_ids().items():
                if site not in self._folders:
                    on = (
                        "" if self._clusters[site] == "yarn" else f" --on {shlex.quote(self._clusters[site])}"
                    )
                    output.note(f"`raddle logs {application}{on}` prints what the workers wrote")

    def _read(self, end: WorkerEnded, tell: Callable[[str], None] | None) -> None:
        worker = end.worker
        tail = None if self._is_wanted(end) else _LAST_LINE_BYTES
        job, streams = self._app.groups[worker.group], self._streams_of(end)

        def source(stream: Stream) -> Iterator[bytes]:
            return job.stream_logs(worker, stream, tail=tail) if stream in streams else iter(())

        save = partial(save_logs, self._downloads.path, worker.container or "", source)
        self._reads.add((worker.site, worker.host), (end, tell), save)

    def _read_again(self, is_worth_it: Callable[[Exception], bool]) -> None:
        for container, (end, error) in list(self._unread.items()):
            if end.worker.site not in self._folders and is_worth_it(error):
                del self._unread[container]
                self._read(end, None)

    def _collect(self, *, wait: bool) -> None:
        for (end, tell), error in self._reads.results(wait=wait):
            self._take(end, tell, error)

    def _take(self, end: WorkerEnded, tell: Callable[[str], None] | None, error: Exception | None) -> None:
        worker, succeeded, last_line = end.worker, end.outcome.cause == "succeeded", ""
        if error is None:
            folder, container = self._place_of(worker)
            if not succeeded:
                last_line = _last_line(log_path(folder, container, "stderr"))
            elif not self._as_json:
                output.relay_logs(folder, container, self._streams_of(end))
            self._arrived.add(container)
            if not self._as_json:
                remove_logs(self._downloads.path, container)
        elif self._is_wanted(end):
            self._unread[worker.container] = end, error
            if (worker.site, worker.host) not in self._troubled:
                self._troubled.add((worker.site, worker.host))
                output.note(f"{worker.name}: {error}")
        if tell is not None:
            tell(last_line)

    def _is_kept(self, end: WorkerEnded) -> bool:
        """Whether its standard output goes to its job's folder, and not through here."""
        job = self._app.groups[end.worker.group]
        return end.outcome.cause == "succeeded" and job._definition.output is not None

    def _streams_of(self, end: WorkerEnded) -> tuple[Stream, ...]:
        return ("stderr",) if self._is_kept(end) else STREAMS

    def _is_wanted(self, end: WorkerEnded) -> bool:
        """Whether all its output is part of the result."""
        return self._as_json or end.outcome.cause == "succeeded"

    def _place_of(self, worker: Worker) -> tuple[Path, str]:
        return self._folders.get(worker.site, self._downloads.path), worker.container or ""

    def _why_missing(self, worker: Worker) -> Exception | None:
        paths = (log_path(*self._place_of(worker), stream) for stream in STREAMS)
        return next((ClusterError(f"{path} has been deleted") for path in paths if not path.exists()), None)

    def _ends(self) -> list[WorkerEnded]:
        ends = (end for job in self._app.groups.values() for end in job.ended())
        return sorted(ends, key=lambda end: (end.worker.index, end.worker.attempt))

    def _undelivered(self) -> list[Worker]:
        succeeded = (
            end.worker for end in self._ends() if end.outcome.cause == "succeeded" and not self._is_kept(end)
        )
        return [worker for worker in succeeded if worker.container not in self._arrived]

    @staticmethod
    def _describe(missing: list[Worker]) -> str:
        names: dict[str | None, list[str]] = {}
        for worker in missing:
            names.setdefault(worker.host, []).append(worker.name)
        listing = "; ".join(f"{', '.join(each)} on {host}" for host, each in names.items())
        return f"the output of {counted(len(missing), 'worker')} that succeeded was not delivered: {listing}"

    def _attempt(self, end: WorkerEnded) -> dict[str, Any]:
        worker, outcome = end.worker, end.outcome
        streams = self._streams_of(end) if worker.container in self._arrived else ()
        return {
            **{name: getattr(worker, name) for name in ("index", "attempt", "host", "site", "container")},
            "cause": outcome.cause,
            "exit_status": outcome.exit_status,
            **dict.fromkeys(STREAMS),
            **output.logs_for_json(*self._place_of(worker), streams),
        }

    def _result(self, error: str | None) -> dict[str, Any]:
        reached = next((job.locality() for job in self._app.groups.values()), Locality(0, 0, 0, 0))
        attempts = list(map(self._attempt, self._ends()))
        return {
            "application": next(iter(self._app._runner.application_ids().values()), None),
            "name": self._app.name,
            "succeeded": error is None,
            "error": error,
            "undelivered": [worker.index for worker in self._undelivered()],
            "hosts": Counter(each["host"] for each in attempts if each["cause"] == "succeeded"),
            **reached._figures(),
            "attempts": attempts,
        }


def _last_line(path: Path) -> str:
    with path.open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LAST_LINE_BYTES))
        return log.read().decode(errors="replace").strip().rpartition("\n")[2].strip()

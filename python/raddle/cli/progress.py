"""What ``raddle run`` says of its job, on standard error."""

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path

from raddle import Application, Job, events
from raddle.backend.packing import progress as packing
from raddle.base.units import counted
from raddle.cli import output
from raddle.display.shares import bytes_lines
from raddle.worker.output import LOGS

_BAR_WIDTH = 20
_EXPLAIN_AFTER = timedelta(seconds=5)
_EXPLAIN_AT_MOST_EVERY = timedelta(seconds=30)

# The last line, or the error, says these.
_UNSAID = events.WorkerReady, events.GroupSucceeded, events.GroupFailed, events.GroupBlocked


class Progress:
    """A line for each event. On a terminal, a bar stands for the workers that start and succeed.

    Args:
        folders: Where the workers' output is, for each site that is on this machine.
    """

    def __init__(self, app: Application, job: Job, folders: Mapping[str, Path]) -> None:
        self._app, self._job = app, job
        self._announced = set(folders)
        self._waiting_since, self._is_packing = app.now, False
        self._has_asked = False  # Since a worker last started or ended.
        self._explained, self._explain_at = "", app.now
        for site, folder in folders.items():
            output.progress(
                f"the nodes{site and ' of '}{site} are virtual: "
                f'the workers of "{app.name}" run on this machine, and write to {folder}'
            )

    def see(self, event: events.Event) -> None:
        """Take in an event as soon as it comes, though its line may have to wait for a log."""
        if isinstance(event, events.WorkerStarted | events.WorkerEnded):
            self._waiting_since, self._has_asked = max(self._waiting_since, event.time), False

    def tell(self, event: events.Event, detail: str = "") -> None:
        """Say that something has happened."""
        self._announce()
        started = isinstance(event, events.WorkerStarted)
        routine = started or (isinstance(event, events.WorkerEnded) and event.outcome.cause == "succeeded")
        if not isinstance(event, _UNSAID) and not (routine and output.is_live()):
            output.progress(f"{event}: {detail}" if detail else str(event), self._app.now - event.time)

    def refresh(self) -> timedelta:
        """Redraw, and say why workers wait. Returns for how long some have waited while none started or ended."""
        self._announce()
        now, status = self._app.now, self._job.status()
        was_packing, self._is_packing = self._is_packing, packing.is_under_way()
        if self._is_packing:  # That has a bar of its own, and is no wait for the cluster.
            if not was_packing:
                output.live_line("")
            self._waiting_since = now
            return timedelta(0)
        # A pause after a failure is no wait for the cluster, but that of a gang which was not whole in time is.
        self._has_asked = bool(status.pending or (self._has_asked and status.backing_off))
        if not self._has_asked:
            self._waiting_since = now
        waited = now - self._waiting_since
        if waited >= _EXPLAIN_AFTER and now >= self._explain_at:
            self._explain_at = now + _EXPLAIN_AT_MOST_EVERY
            if (why := str(self._job.explain())) != self._explained:
                self._explained = why
                output.progress(f"waiting: {why}")

        done, begun = (_BAR_WIDTH * n // status.target for n in (status.succeeded, status.containers))
        bar = ("#" * done + "-" * begun).ljust(_BAR_WIDTH)
        output.live_line(f"[{bar}] {timedelta(seconds=int(now.total_seconds()))}  {status}")
        return waited

    def conclude(self) -> None:
        """Say that the job has succeeded, and how near its blocks it ran."""
        workers = counted(self._job.status().succeeded, "worker")
        output.progress(f"{workers} succeeded in {self._app.now.total_seconds():,.1f} s")
        if claim := self._job._definition.output:
            output.progress(f"their files are in {claim.folder}, and their standard output in its {LOGS}")
        reached = self._job.locality()
        if (blocks := self._job._definition.blocks) and blocks.hosts:  # This machine's files have none.
            for line in [*bytes_lines(reached), output.locality(reached)]:
                output.progress(line)

    def _announce(self) -> None:
        # Not `app.ids`, which waits for a cluster that may never answer.
        for site, application in self._app._runner.application_ids().items():
            if site not in self._announced:
                self._announced.add(site)
                output.progress(f"submitted {application}{site and ' to '}{site}")

"""Jobs and services: the two kinds of group."""

import contextlib
import copy
import dataclasses
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import partial

from raddle._core import MAX_WORKERS
from raddle._core import allocator as core
from raddle._core.cluster import describe_duration
from raddle.backend.manager import NoLogError, Stream
from raddle.base.arguments import flag, whole_number
from raddle.base.errors import InputError, RaddleError
from raddle.base.mailbox import Mailbox
from raddle.base.read_only import read_only
from raddle.base.shown import Live
from raddle.base.units import Duration, counted, parse_duration, parse_timeout
from raddle.driver.definition import GroupDefinition
from raddle.driver.errors import (
    GroupCancelledError,
    GroupFailedError,
    OutputError,
    UnplaceableError,
    WaitTimeoutError,
)
from raddle.driver.loss import LossReason
from raddle.driver.runner import CoreHint, Runner
from raddle.events import Event, GroupCancelled, WorkerEnded
from raddle.inputs.near import as_blocks
from raddle.model.blocks import Blocks, Near
from raddle.model.constraints import Constraint
from raddle.model.resources import Resources
from raddle.model.workers import HostCounts, Locality, Status, Worker
from raddle.placement import Explanation

Hint = Near | HostCounts | Mapping[str, int]
Workers = str | Worker | Iterable[str | Worker]

_STDERR_TAIL = 4096
_ENDED_WORKERS_KEPT = 10_000  # Of a service, which has no end of new names.


class Group(Live):
    """Workers of one size, command and constraint. Make one with `Application.add_job` or `add_service`.

    Every method may be called from any thread. A worker's name means its present attempt. A `Worker` means
    the attempt that it shows, so a late call about that one does nothing to a retry.
    """

    def __init__(
        self,
        runner: Runner,
        number: int,
        definition: GroupDefinition,
        count: int,
        mailbox: Mailbox,
        publish: Callable[[list[Event]], None],
    ) -> None:
        self._runner, self._number, self._definition, self._mailbox = runner, number, definition, mailbox
        self._publish = publish
        # The runner's lock guards these.
        self._count = count
        self._unjudged: dict[
            int, Worker
        ] = {}  # A gang's attempts, whose ends come only with that of their run.
        self._ended: OrderedDict[int, list[WorkerEnded]] = OrderedDict()
        self._losses: dict[tuple[int, int], LossReason] = {}
        self._failure: GroupFailedError | None = None
        self._is_cancelled = False

    @property
    def name(self) -> str:
        """The group's name, which is also its workers' tag in constraints."""
        return self._definition.name

    @property
    def size(self) -> Resources:
        """What each worker asks for."""
        return self._definition.size

    @property
    def where(self) -> Constraint:
        """The constraint on where the group's workers may go."""
        return self._definition.where

    def status(self) -> Status:
        """Counts of the group's workers by state, and of its failures."""
        with self._runner.lock:
            return Status._from_core(self._runner.allocator.status(self._number))

    def workers(self) -> list[Worker]:
        """The group's present workers, in order of index. A service drops a worker once it has ended."""
        with self._runner.lock:
            return list(map(self._worker, self._runner.allocator.workers(self._number)))

    def ended(self) -> list[WorkerEnded]:
        """The attempts that have ended, oldest first. A service keeps its last 10,000."""
        with self._runner.lock:
            return sorted((end for ends in self._ended.values() for end in ends), key=lambda end: end.time)

    def locality(self) -> Locality:
        """How near its placed workers are to their blocks."""
        with self._runner.lock:
            reached = self._runner.allocator.locality(self._number)
        return Locality._of(reached.blocks, reached.reach, reached.unmatched, reached.bytes)

    def explain(self) -> Explanation:
        """How many workers have a place, and why the others have none."""
        with self._runner.lock:
            explanation = self._runner.allocator.explain(self._number, self._runner.now())
        is_short = explanation.placed < explanation.wanted
        return Explanation._from_core(explanation, *(self._runner.limits_reached() if is_short else ()))

    def logs(
        self,
        worker: str | int | Worker,
        stream: Stream = "stdout",
        *,
        attempt: int | None = None,
        tail: int | None = None,
    ) -> str:
        """What a worker has written: in its last attempt by default, and with `tail` only so many bytes."""
        return b"".join(self.stream_logs(worker, stream, attempt=attempt, tail=tail)).decode(errors="replace")

    def stream_logs(
        self,
        worker: str | int | Worker,
        stream: Stream = "stdout",
        *,
        attempt: int | None = None,
        tail: int | None = None,
        start: int = 0,
    ) -> Iterator[bytes]:
        """As `logs`, as bytes and in small pieces. To follow a worker, give as `start` the bytes that you have."""
        if (start := whole_number(start, "start", most=2**63 - 1)) and tail is not None:
            raise InputError("give tail or start, not both")
        if stream not in ("stdout", "stderr"):
            raise InputError(f'stream must be "stdout" or "stderr", got {stream!r:.80}')
        index = self._index(worker)
        if attempt is None and isinstance(worker, Worker):
            attempt = worker.attempt
        with self._runner.lock:
            runs = [run for run in self._runs(index) if attempt in (None, run.attempt)]
            is_running = bool(runs) and not self._is_past(runs[-1]) and self._runner.error is None
        if not runs:
            which = "" if attempt is None else f" for attempt {attempt}"
            raise InputError(f"{self.name}-{index} has had no container{which}, so it has no logs")
        limit = None if tail is None else whole_number(tail, "tail", least=1)
        pieces = self._runner.stream_log(runs[-1].site, runs[-1].container or "", stream, limit, start)
        return _empty_until_started(pieces) if is_running else pieces

    def wait_ready(self, count: int | None = None, *, timeout: Duration | None = None) -> None:
        """Wait until `count` workers, by default all, are ready or have succeeded.

        Raises:
            WaitTimeoutError: With the explanation.
            UnplaceableError: At once, if waiting is pointless.
            GroupFailedError: With the end of the last failed worker's standard error. Also if a job that keeps
                going has too few workers left.
            ApplicationEndedError: If the application was closed, or killed from outside.
        """
        self._wait(self._ready(count), timeout)

    async def wait_ready_async(self, count: int | None = None, *, timeout: Duration | None = None) -> None:
        """`wait_ready`, to await."""
        await self._wait_async(self._ready(count), timeout)

    def wait_enough(self, ratio: float = 0.8, longest: Duration = "30s") -> bool:
        """Wait until `ratio` of the target is ready, and return true; or for `longest`, and return false."""
        with contextlib.suppress(WaitTimeoutError):
            self._wait(self._enough(ratio), longest)
            return True
        return False

    async def wait_enough_async(self, ratio: float = 0.8, longest: Duration = "30s") -> bool:
        """`wait_enough`, to await."""
        with contextlib.suppress(WaitTimeoutError):
            await self._wait_async(self._enough(ratio), longest)
            return True
        return False

    def check_in(self, worker: str | Worker) -> bool:
        """Report that a worker has reached the driver. If this returns false, give it no work."""
        index = self._index(worker)
        with self._runner.step() as now:
            return not self._is_past(worker) and self._runner.allocator.check_in(now, self._number, index)

    def disconnected(self, worker: str | Worker) -> LossReason:
        """Report that the driver has lost touch with a worker, which from now on is not ready.

        Returns a future of the reason, which can also be awaited.
        """
        index = self._index(worker)
        with self._runner.step() as now:
            runs = self._runs(index)
            if not runs:
                raise InputError(f"{self.name}-{index} has had no container, so it cannot have disconnected")
            attempt = worker.attempt if isinstance(worker, Worker) else runs[-1].attempt
            ends = [end for end in self._ended.get(index, ()) if end.worker.attempt == attempt]
            if ends:
                return LossReason(self._runner, ends[0].outcome)
            reason = self._losses.setdefault((index, attempt), LossReason(self._runner))
            self._runner.allocator.disconnected(now, self._number, index)
            return reason

    def stop(self, workers: Workers, *, replace: bool = True) -> None:
        """Stop workers. Those that catch SIGTERM have the policy's `grace` to exit. It does not block.

        With ``replace=False`` a service's target falls by as many.
        """
        given = self._listed(workers)
        with self._changing() as now:
            self._runner.allocator.stop_workers(
                now, self._number, self._indexes(given), flag(replace, "replace")
            )

    def drain(self, workers: Workers, *, replace: bool = True, within: Duration = "2m") -> None:
        """As `stop`, but each gets a `WorkerDraining` first, and goes when that is acknowledged or after `within`."""
        given, limit = self._listed(workers), parse_duration(within, "within")
        with self._changing() as now:
            self._runner.allocator.drain_workers(
                now, self._number, self._indexes(given), flag(replace, "replace"), limit
            )

    def cancel(self) -> None:
        """Stop all its workers, as `stop` does, give back its asks, and free its name. It does not block.

        Its waits raise `GroupCancelledError`, unless it had succeeded or failed. The application carries on, and
        its final status owes nothing to this group. It may be repeated.
        """
        with self._runner.step() as now:
            if self._runner.error is None:
                was_over = self._is_over()
                self._cancel(now)
                if not was_over:
                    self._publish([GroupCancelled(now, self.name, str(self._failure))])

    def __repr__(self) -> str:
        with self._runner.lock:
            status = self.status()
            has_stopped = self._runner.error is not None and not (
                self._runner.has_detached or self._is_over()
            )
        if has_stopped:  # The workers that it lacks will never come.
            status = dataclasses.replace(status, target=self._count, pending=0, backing_off=0)
        return f"<{type(self).__name__} {self.name}: {'stopped: ' * has_stopped}{status}>"

    def _cancel(self, now: timedelta) -> None:
        """Inside a step."""
        self._runner.allocator.cancel(now, self._number)
        self._is_cancelled = True
        self._failure = self._failure or GroupCancelledError(f"{self.name} was cancelled")

    def _is_over(self) -> bool:
        return self._failure is not None

    @contextlib.contextmanager
    def _changing(self) -> Iterator[timedelta]:
        with self._runner.step() as now:
            self._runner.check_open()
            yield now
            self._count = self._runner.allocator.status(self._number).target

    def _worker(self, status: core.WorkerStatus) -> Worker:
        return Worker._from_core(status.attempt, status.state.name, self._runner.sites)

    def _runs(self, index: int) -> list[Worker]:
        """The worker in each container that it has had, in order."""
        runs = [end.worker for end in self._ended.get(index, ())]
        present = self._runner.allocator.worker(self._number, index)
        if present and present.attempt.container:
            return [*runs, self._worker(present)]
        return [*runs, self._unjudged[index]] if index in self._unjudged else runs

    def _index(self, worker: str | int | Worker) -> int:
        if isinstance(worker, Worker):
            worker = worker.name
        if not isinstance(worker, str):
            return whole_number(worker, "a worker's index")
        group, _, index = worker.rpartition("-")
        if group != self.name or not (index.isascii() and index.isdigit() and len(index) < 10):
            raise InputError(
                f"{worker!r:.80} is not a worker of {self.name}: their names are like {self.name}-0"
            )
        return int(index)

    @staticmethod
    def _listed(workers: Workers) -> list[str | Worker]:
        return list(workers) if isinstance(workers, Iterable) and not isinstance(workers, str) else [workers]

    def _indexes(self, workers: list[str | Worker]) -> list[int]:
        """The workers' indexes, leaving out attempts that are over. Call it with the lock held."""
        return [self._index(worker) for worker in workers if not self._is_past(worker)]

    def _is_past(self, worker: str | Worker) -> bool:
        if not isinstance(worker, Worker) or worker.container is None:
            return False
        present = self._runner.allocator.worker(self._number, self._index(worker))
        return not present or (present.attempt.number, present.attempt.container) != (
            worker.attempt,
            worker.container,
        )

    def _acknowledge(self, worker: Worker) -> None:
        """Release a drained worker. Unlike `stop`, it may come after the application's end."""
        with self._runner.step() as now:
            if not self._is_past(worker):
                self._runner.allocator.acknowledge(now, self._number, worker.index)

    def _record_start(self, worker: Worker) -> None:
        if self._definition.together:
            self._unjudged[worker.index] = worker

    def _record_end(self, end: WorkerEnded) -> None:
        self._unjudged.pop(end.worker.index, None)
        self._ended.setdefault(end.worker.index, []).append(end)
        if not self._definition.is_job and len(self._ended) > _ENDED_WORKERS_KEPT:
            self._ended.popitem(last=False)
        if reason := self._losses.pop((end.worker.index, end.worker.attempt), None):
            self._mailbox.post(reason._learn(end.outcome))

    def _ready(self, count: int | None) -> Callable[[core.GroupStatus], bool]:
        most = self._count if self._definition.is_job else MAX_WORKERS
        wanted = None if count is None else whole_number(count, "count", most=most)

        def is_ready(status: core.GroupStatus) -> bool:
            needed = status.target if wanted is None else wanted
            if status.given_up and status.target - status.given_up < needed:
                raise GroupFailedError(
                    f"{self.name} cannot have {counted(needed, 'worker')} ready: {status.given_up} of its "
                    f"{status.target} used up their attempts. The others carry on"
                )
            return status.ready + status.succeeded >= needed

        return is_ready

    def _enough(self, ratio: float) -> Callable[[core.GroupStatus], bool]:
        if not isinstance(ratio, int | float) or not 0 <= ratio <= 1:
            raise InputError(f"ratio must be from 0 to 1, got {ratio!r:.80}")
        return lambda status: status.ready + status.succeeded >= math.ceil(round(ratio * status.target, 6))

    def _wait(self, goal: Callable[[core.GroupStatus], bool], timeout: Duration | None) -> None:
        limit = parse_timeout(timeout)
        try:
            self._check_in_time(self._runner.wait(partial(self._has_reached, goal), limit), limit)
        except GroupFailedError as failure:
            raise self._with_stderr(failure) from None
        finally:
            self._runner.redraw()

    async def _wait_async(self, goal: Callable[[core.GroupStatus], bool], timeout: Duration | None) -> None:
        import asyncio

        limit = parse_timeout(timeout)
        try:
            self._check_in_time(await self._runner.wait_async(partial(self._has_reached, goal), limit), limit)
        except GroupFailedError as failure:
            raise await asyncio.to_thread(self._with_stderr, failure) from None
        finally:
            if self._runner.displays:
                await asyncio.to_thread(self._runner.redraw)

    def _has_reached(self, goal: Callable[[core.GroupStatus], bool]) -> bool:
        status = self._runner.allocator.status(self._number)
        if self._definition.is_job and status.succeeded == status.target:
            return True
        if self._failure is not None and self._failure.worker is not None:
            raise copy.copy(self._failure)
        self._runner.check_open()
        if self._failure is not None:
            raise copy.copy(self._failure)
        if goal(status):
            return True
        if status.obstacle.name != "none":
            explanation = self.explain()
            raise UnplaceableError(f"{self.name} cannot get its workers. {explanation}", explanation)
        return False

    def _check_in_time(self, in_time: bool, limit: timedelta | None) -> None:
        if not in_time and limit is not None:
            explanation = self.explain()
            message = f"after {describe_duration(limit)}, {self.name} has {self.status()}. {explanation}"
            raise WaitTimeoutError(message, explanation)

    def _with_stderr(self, failure: GroupFailedError) -> GroupFailedError:
        """Add what the last failed worker said. That takes I/O, so it is done outside the lock."""
        worker, outcome = failure.worker, failure.outcome
        if worker is None or outcome is None:
            return failure
        stderr = ""
        with contextlib.suppress(RaddleError):
            stderr = self.logs(worker, "stderr", tail=_STDERR_TAIL)
        if stderr.strip():
            detail = f"\nThe end of {worker.name}'s standard error:\n{stderr.rstrip()}"
        else:
            detail = f"\n{outcome.diagnostics.strip()}".rstrip()
        return GroupFailedError(f"{failure}{detail}", worker, outcome, stderr)


@read_only
class Job(Group):
    """A fixed number of workers, each run until it has succeeded once."""

    # The runner's lock guards these.
    _awaits_commit = False
    _commit_error: OutputError | None = None
    _on_cancel: Callable[[], None] | None = None

    def join(self, *, timeout: Duration | None = None) -> Locality:
        """Wait until every worker has succeeded, and return the locality reached. Raises as `wait_ready` does.

        With ``output=``, it returns once ``_SUCCESS`` is there, or raises `OutputError`.
        """
        self._wait(_never, timeout)
        return self.locality()

    async def join_async(self, *, timeout: Duration | None = None) -> Locality:
        """`join`, to await."""
        await self._wait_async(_never, timeout)
        return self.locality()

    def cancel(self) -> None:
        """As `Group.cancel`. Unless it was over, what its workers have written for ``output=`` is removed."""
        with self._runner.lock:
            super().cancel()
            if self._on_cancel:
                self._on_cancel()

    def _is_over(self) -> bool:
        status = self._runner.allocator.status(self._number)
        return super()._is_over() or status.succeeded == status.target

    def _has_reached(self, goal: Callable[[core.GroupStatus], bool]) -> bool:
        if self._commit_error is not None:
            raise copy.copy(self._commit_error) from self._commit_error.__cause__
        return not (self._awaits_commit and self._is_over()) and super()._has_reached(goal)

    def _check_in_time(self, in_time: bool, limit: timedelta | None) -> None:
        with self._runner.lock:
            is_committing = not in_time and self._awaits_commit and self._is_over()
        if is_committing and limit is not None:
            raise WaitTimeoutError(
                f"after {describe_duration(limit)}, {self.name} is over, but its output is being committed"
            )
        super()._check_in_time(in_time, limit)


@read_only
class Service(Group):
    """Workers that are kept at a target. One that ends is replaced by a new one, with a new name."""

    def members(self) -> list[Worker]:
        """The workers that make up the target: all but those that are on their way out.

        One on a node with a notice is replaced at once, so it is no member, though it is ready until it drains.
        """
        with self._runner.lock:
            present = self._runner.allocator.workers(self._number)
            return [self._worker(status) for status in present if not status.leaving]

    def scale(self, count: int, *, near: Hint | None = None) -> None:
        """Set the target. It does not block.

        `near` replaces the hint of where the data is: blocks, or tasks by host. None keeps it, and ``[]`` clears
        it. A lower target stops workers without draining them; to choose and drain them, use `drain`.
        """
        self._scale(whole_number(count, "count", most=MAX_WORKERS), near)

    def set_near(self, near: Hint) -> None:
        """Replace the hint alone, so that a target which another thread has just set stays."""
        if near is None:
            raise InputError("set_near takes blocks or tasks by host, and [] clears the hint; got None")
        self._scale(None, near)

    def _scale(self, count: int | None, near: Hint | None) -> None:
        hint = as_hint(near, self._runner.addresses)
        self._runner.prepare(self.size, hosts_of(hint))
        with self._changing() as now:
            if self._is_cancelled:
                raise GroupCancelledError(f"{self.name} was cancelled")
            if count is None:
                count = self._runner.allocator.status(self._number).target
            if near is None:
                self._runner.allocator.scale(now, self._number, count)
            else:
                self._runner.allocator.scale_near(now, self._number, count, core_hint(hint, self.size))


def as_hint(near: Hint | None, clusters: Sequence[str]) -> Blocks | HostCounts | None:
    """Whatever a service takes as ``near=``, in one of its two forms."""
    if near is None or isinstance(near, HostCounts):
        return near
    return HostCounts(near) if isinstance(near, Mapping) else as_blocks(near, clusters)


def hosts_of(hint: Blocks | HostCounts | None) -> Blocks | None:
    """A hint as `Runner.prepare` takes it."""
    return Blocks([hint.tasks_on]) if isinstance(hint, HostCounts) else hint


def core_hint(hint: Blocks | HostCounts | None, size: Resources) -> CoreHint:
    """A hint as the allocator takes it."""
    if isinstance(hint, HostCounts):
        return hint._to_core(size)
    return hint._core if hint else None


def _empty_until_started(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """A node accepts a launch some time before it makes the container's log files."""
    with contextlib.suppress(NoLogError):
        yield from pieces


def _never(_: core.GroupStatus) -> bool:
    """The goal of `join`: a finished job ends every wait."""
    return False

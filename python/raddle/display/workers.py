"""A group's workers as a person would list them, with those that the allocator has forgotten."""

import re
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from raddle.base.errors import RaddleError
from raddle.base.threads import start_thread
from raddle.driver.groups import Group, Job
from raddle.events import WorkerEnded
from raddle.model.workers import Worker

_TAIL_BYTES, _TAIL_LINES = 2048, 8
_READ_WITHIN_SECONDS = 10
_READ_AGAIN_AFTER_SECONDS = 30
_ESCAPE_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0e-\x1f\x7f]")


class Row(NamedTuple):
    """One worker.

    Attributes:
        name: Its name.
        state: A `Worker`'s, or "stopped" for one that will not run again and has neither succeeded nor failed.
        worker: The attempt to show. None if it has none and will have none.
        failures: Its attempts that failed, oldest first.
        last_end: How its last attempt ended, unless it succeeded; for a failed worker, its last failure.
    """

    name: str
    state: str
    worker: Worker | None
    failures: Sequence[WorkerEnded]
    last_end: WorkerEnded | None


def rows_of(group: Group) -> list[Row]:
    """Every worker of a job, by index. Of a service: the present ones, and after its failure the last to fail."""
    runner = group._runner
    with runner.lock:
        status, present, ended = group.status(), group.workers(), group.ended()
        has_stopped = runner.error is not None and not runner.has_detached
    ends: defaultdict[int, list[WorkerEnded]] = defaultdict(list)
    for end in ended:
        ends[end.worker.index].append(end)
    workers = {worker.index: worker for worker in present}
    indexes = set(range(status.target) if isinstance(group, Job) else workers)
    if status.failed and not isinstance(group, Job):
        failed = [end.worker.index for end in reversed(ended) if end.outcome.application_fault]
        indexes.update(failed[: max(1, group._count - len(workers))])

    def row(index: int) -> Row:
        name, worker, own = f"{group.name}-{index}", workers.get(index), ends.get(index, ())
        failures = [end for end in own if end.outcome.application_fault]
        last = own[-1] if own else None
        if worker and worker.state == "succeeded":
            return Row(name, worker.state, worker, failures, None)
        if failures and (status.failed or (worker and worker.state == "failed")):
            return Row(name, "failed", failures[-1].worker, failures, failures[-1])
        if worker and (worker.container or worker.state == "failed" or not has_stopped):
            return Row(name, worker.state, worker, failures, last)
        return Row(name, "stopped", last.worker if last else None, failures, last)

    return list(map(row, sorted(indexes)))


class _Read:
    """The end of one attempt's standard error. It is read on a thread, because its node may not answer."""

    def __init__(self, group: Group, end: WorkerEnded) -> None:
        self.text: str | None = None
        self.has_failed = False
        self.began = time.monotonic()
        self._thread = start_thread("raddle-stderr", self._read, group, end)

    def wait(self) -> str | None:
        self._thread.join(max(0, self.began + _READ_WITHIN_SECONDS - time.monotonic()))
        return self.text

    def _read(self, group: Group, end: WorkerEnded) -> None:
        said = _last_lines(end.outcome.diagnostics)
        try:
            written = _last_lines(group.logs(end.worker, "stderr", tail=_TAIL_BYTES))
            self.text = written or f"Its standard error is empty.\n{said}".rstrip()
        except (RaddleError, OSError) as error:
            self.has_failed = True
            self.text = f"Its standard error cannot be read: {error}\n{said}".rstrip()


_reads: WeakKeyDictionary[Group, dict[tuple[str, int], _Read]] = WeakKeyDictionary()


def last_words(group: Group, ends: Sequence[WorkerEnded]) -> list[str | None]:
    """The end of each attempt's standard error, or None while it is being read. A redraw reads none again."""
    known, reads = _reads.get(group, {}), {}
    for end in ends:
        read = known.get(key := (end.worker.name, end.worker.attempt))
        if read is None or (read.has_failed and time.monotonic() > read.began + _READ_AGAIN_AFTER_SECONDS):
            read = _Read(group, end)
        reads[key] = read
    _reads[group] = reads
    return [read.wait() for read in reads.values()]


def _last_lines(text: str) -> str:
    return "\n".join(_ESCAPE_CODES.sub("", text).rstrip().splitlines()[-_TAIL_LINES:])

"""Looks after what an application's jobs leave behind, as the allocator reports how their workers end."""

import logging
import math
import os
import shlex
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from raddle._core import allocator as core
from raddle.backend.launch import EPILOGUE, LaunchSpec
from raddle.base.errors import InputError, RaddleError, UnreachableError
from raddle.base.threads import Queues
from raddle.driver.definition import Claim
from raddle.driver.errors import GroupCancelledError, OutputError
from raddle.driver.groups import Group, Job
from raddle.driver.output.folder import OutputFolder, stdout_name
from raddle.driver.output.left_files import LEFT_FILES, LeftFiles
from raddle.driver.runner import Runner
from raddle.events import Event, GroupFailed, GroupSucceeded, WorkerEnded
from raddle.model.workers import Worker
from raddle.worker.output import OUTPUT_VARIABLE

logger = logging.getLogger("raddle")

_TRY_AGAIN_AFTER_S = 2


class Results:
    """Gives attempts their folders, and commits or discards each job's output once the job is over.

    The work is done in the background, in order for each job.
    """

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._queues = Queues("raddle-output")
        self._left_files = LeftFiles(runner)
        self._is_leaving = threading.Event()
        # The runner's lock guards these.
        self._jobs: dict[Job, OutputFolder] = {}  # Those that have an output.
        self._is_active = False

    def new_claim(self, output: str | os.PathLike[str]) -> Claim | None:
        """A claim on a user's ``output=``, or None in a simulation. It takes no I/O."""
        if self._runner.is_virtual:
            logger.warning("a simulated application has no use for output")
            return None
        with closing(OutputFolder.named(output, self._runner.addresses)) as folder:
            return folder.claim

    @contextmanager
    def taking(self, claim: Claim | None) -> Iterator[None]:
        """Take a new job's folder, if it has one, and give it up again if the job is refused."""
        if claim is None:
            yield
            return

        def is_cleared() -> bool:
            sharing = (job for job, folder in self._jobs.items() if folder.claim.folder == claim.folder)
            return not (self._is_active and any(job._is_cancelled and job._awaits_commit for job in sharing))

        self._runner.wait(is_cleared, None)  # A cancelled job's files are removed in the background.
        with self._runner.lock:
            if any(job._awaits_commit and folder.claim == claim for job, folder in self._jobs.items()):
                raise InputError(f"the output folder {claim.folder} is that of a job which is running")
        with closing(self._folder(claim)) as folder:
            folder.take()
            try:
                yield
            except Exception:
                self._discard(folder)
                raise

    def watch(self, group: Group) -> None:
        """Look after a new group's output. Call it with the lock held, before the group's first event."""
        if isinstance(group, Job) and (claim := group._definition.output):
            self._jobs[group] = self._folder(claim)
            group._awaits_commit, group._on_cancel = True, partial(self._conclude_later, group)

    def start(self) -> None:
        """Begin, once the application is this driver's. An earlier one may have left a commit unfinished."""
        with self._runner.lock:
            self._is_active = True
            for job in self._jobs:
                self._conclude_later(job)

    def equip(self, group: Group, action: core.Action, spec: LaunchSpec) -> LaunchSpec:
        """An attempt's process, with its place in the output and its epilogues. It takes I/O."""
        attempt, env, epilogues = action.attempt, {}, {}
        if isinstance(group, Job) and (folder := self._jobs.get(group)):
            env[OUTPUT_VARIABLE] = folder.place_of(attempt.index, attempt.number)
            program = spec.command[0] if Path(spec.command[0]).name.startswith("python") else "python3"
            epilogues["stdout"] = _script(
                "keep_stdout.sh", name=stdout_name(attempt.index), raddle_python=program
            )
        if isinstance(group, Job) and self._left_files.looks_at(attempt.site, attempt.index):
            epilogues["left-files"] = _script("list_left_files.sh", name=LEFT_FILES)
        files = {f"{EPILOGUE}{name}.sh": (None, script) for name, script in epilogues.items()}
        return replace(spec, env={**spec.env, **env}, private_files={**spec.private_files, **files})

    def see(self, event: Event, group: Group) -> None:
        """Act on one of a group's events, without blocking. Call it with the lock held."""
        if not isinstance(group, Job):
            return
        folder = self._jobs.get(group)
        if isinstance(event, WorkerEnded) and event.outcome.cause == "succeeded":
            self._left_files.check(event.worker, has_output=folder is not None)
            if folder and self._is_active:
                self._later(group, partial(self._keep_stdout, folder, event.worker))
        elif isinstance(event, GroupSucceeded | GroupFailed):
            self._conclude_later(group)

    def settle(self) -> None:
        """Before the driver leaves: finish the commits of the jobs that are over."""
        self._is_leaving.set()
        self._left_files.wait()
        with self._runner.lock:
            jobs, self._is_active = list(self._jobs.items()) * self._is_active, False
        try:
            self._queues.wait(math.inf)
            for job, folder in jobs:
                self._conclude(job, folder)
        except BaseException:
            self._is_active = bool(jobs)  # A later close carries on.
            raise

    def close(self, *, discard: bool) -> None:
        """After the driver has left. Unless another can attach, `discard` what unfinished jobs have written."""
        with self._runner.lock:
            jobs, self._jobs = list(self._jobs.items()), {}
        for job, folder in jobs:
            if discard and job._commit_error is None:
                self._discard(folder)  # Again after a failure, since its workers were then still stopping.
            folder.close()

    def _folder(self, claim: Claim) -> OutputFolder:
        return OutputFolder(claim, self._runner.addresses, self._runner.hdfs_tokens)

    def _conclude_later(self, job: Job) -> None:
        """Have the job's output committed or discarded, if the job is over. Call it with the lock held."""
        if self._is_active and (folder := self._jobs.get(job)):
            self._later(job, partial(self._conclude, job, folder))

    def _later(self, job: Job, call: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The process is exiting, and `settle` does the rest.
            self._queues.put(job, call)

    def _stdout(self, worker: Worker) -> Iterator[bytes]:
        return self._runner.stream_log(worker.site, worker.container or "", "stdout", None, 0)

    def _keep_stdout(self, folder: OutputFolder, worker: Worker) -> None:
        """Keep the output now, as the node may be gone by the commit. The commit retries, and reports a failure."""
        with suppress(Exception):
            folder.keep_stdout(worker, self._stdout)

    def _conclude(self, job: Job, folder: OutputFolder) -> None:
        """Commit or discard, if the job is over and that is still to do."""
        with self._runner.lock:
            if not (job._awaits_commit and job._is_over()):
                return
            succeeded = [worker for worker in job.workers() if worker.state == "succeeded"]
            is_whole = len(succeeded) == job.status().target
            is_kept = job._definition.keep_going and not isinstance(job._failure, GroupCancelledError)
        error = None
        try:
            if is_whole or is_kept:
                self._commit(folder, succeeded, is_whole=is_whole)
            else:
                self._discard(folder)
        except Exception as cause:  # Whatever it is, `join` must not wait for ever.
            error = OutputError(
                f"{job.name}'s output could not be committed to {folder}: {cause}. What its workers wrote is "
                "still there, in part under _temporary"
            )
            error.__cause__ = cause
        with self._runner.step():
            job._awaits_commit, job._commit_error = False, error

    def _commit(self, folder: OutputFolder, succeeded: Iterable[Worker], *, is_whole: bool) -> None:
        """Wait out an outage, for as long as the driver stays."""
        has_warned = False
        while True:
            try:
                # A later driver must not run a worker again whose files have begun to move.
                if not self._runner.save():
                    raise UnreachableError("the journal cannot be written")
                return folder.commit(list(succeeded), self._stdout_or_fail, is_whole=is_whole)
            except UnreachableError as error:
                if self._is_leaving.is_set():
                    raise
                if not has_warned:
                    logger.warning("the commit to %s waits: %s", folder, error)
                has_warned = True
                self._is_leaving.wait(_TRY_AGAIN_AFTER_S)

    def _stdout_or_fail(self, worker: Worker) -> Iterator[bytes]:
        """A node that is gone is not waited for."""
        try:
            yield from self._stdout(worker)
        except RaddleError as error:
            raise RaddleError(
                f"{worker.name}'s node has no client for HDFS to keep its standard output with, and {error}"
            ) from None

    @staticmethod
    def _discard(folder: OutputFolder) -> None:
        try:
            folder.discard()
        except (RaddleError, OSError) as error:
            logger.warning("unfinished files are left under _temporary in %s: %s", folder, error)


def _script(file: str, **variables: str) -> bytes:
    settings = "".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items())
    return os.fsencode(settings) + _text_of(file)


@cache
def _text_of(file: str) -> bytes:
    return Path(__file__).with_name(file).read_bytes()

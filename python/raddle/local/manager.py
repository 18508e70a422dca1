"""The embedded cluster: virtual nodes, whose containers are real processes on this machine."""

import logging
import os
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

from raddle._core import MAX_WORKERS
from raddle._core import cluster as core
from raddle._core.allocator import Quota
from raddle._core.protocol import Call, Exit, Registration, Reply
from raddle._core.sim import AskRefused, EmbeddedManager, ManagerSettings
from raddle.backend.launch import LaunchSpec, WorkerProcess
from raddle.backend.log_reads import STREAMS, log_path
from raddle.backend.manager import (
    ABORTED,
    LOG_PIECE_BYTES,
    AskRefusedError,
    FinalStatus,
    StaleContainerError,
    Stream,
    Submission,
)
from raddle.backend.scratch import Scratch
from raddle.backend.shipping import files_to_ship, with_shipped_files
from raddle.base.arguments import as_path, whole_number
from raddle.base.errors import ApplicationEndedError, ClusterError, InputError
from raddle.base.read_only import read_only
from raddle.base.threads import start_thread
from raddle.base.units import Duration, parse_duration, parse_timeout
from raddle.local.growing_cluster import GrowingCluster
from raddle.local.workspace import Workspace
from raddle.model.blocks import Blocks
from raddle.model.cluster import Cluster
from raddle.model.resources import Resources

logger = logging.getLogger(__name__)

_PREEMPTED = -102
_KILLED_BY_MASTER = -105
_KILL_AFTER = timedelta(milliseconds=250)  # From SIGTERM to SIGKILL, as on a NodeManager.
_DIAGNOSTICS_TAIL = 4096


@read_only
class Local:
    """The embedded cluster, as ``Application(on=Local(...))``. ``on="local"`` is ``Local()``.

    Its methods make things go wrong for the application that was last started on it.

    Args:
        cluster: The virtual nodes. By default they are the hosts that the groups are to be near, or else four.
        max_processes: How many workers may run at once. The others wait.
        log_dir: Where to keep the workers' output, in a folder for each application. By default it is in a
            temporary folder, which is removed when the application is garbage-collected or Python exits;
            if the process is killed, by the next local application.
    """

    def __init__(
        self,
        cluster: Cluster | None = None,
        *,
        max_processes: int = 64,
        log_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(cluster, Cluster | None):
            raise InputError(f"cluster must be a Cluster, such as Cluster.virtual(4); got {cluster!r:.80}")
        if cluster is not None and len(sites := sorted({node.site for node in cluster})) > 1:
            logger.warning(
                "Local is one site, and merges %s: a Federation keeps them apart", ", ".join(sites)
            )
        self.cluster = cluster
        self.max_processes = whole_number(max_processes, "max_processes", least=1)
        self.log_dir = None if log_dir is None else as_path(log_dir, "a folder as log_dir").absolute()
        self._manager: LocalManager | None = None

    def manager(self, submission: Submission) -> "LocalManager":
        """The manager of a new application. `Application` calls this."""
        self._manager = LocalManager(
            submission, self.cluster, max_processes=self.max_processes, log_dir=self.log_dir
        )
        return self._manager

    def drain(self, host: str, timeout: Duration | None = None) -> None:
        """Decommission a node gracefully. After `timeout` it goes, with what still runs on it."""
        self._serving().drain(host, parse_timeout(timeout))

    def recommission(self, host: str) -> None:
        """Put a drained or killed node back in service."""
        self._serving().recommission(host)

    def kill_node(self, host: str) -> None:
        """Lose a node and its workers, with no notice."""
        self._serving().kill_node(host)

    def preempt(self, container: str, notice: Duration = "0s") -> None:
        """Warn that a container will be preempted, and kill it after `notice`."""
        self._serving().preempt(container, parse_duration(notice, "notice"))

    @property
    def log_folder(self) -> Path:
        """Where the workers' output is, as ``CONTAINER.stdout`` and ``CONTAINER.stderr``."""
        return self._serving().log_folder

    @property
    def work_folder(self) -> Path:
        """Where the workers' working folders are. It stays for as long as it holds anything that they wrote.

        With nothing to ship, it is the driver's own folder. Otherwise each container has a folder in it.
        """
        return self._serving().work_folder

    def _serving(self) -> "LocalManager":
        if self._manager is None:
            raise InputError("no application has been started on this cluster: use Application(on=local)")
        return self._manager

    def __repr__(self) -> str:
        return f"Local({self.cluster!r}, max_processes={self.max_processes})"


@dataclass
class _Running:
    process: WorkerProcess
    watcher: threading.Thread
    stopped: bool = False


class LocalManager:
    """A `Manager` whose resource manager is the core's embedded one, and whose nodes are this machine."""

    def __init__(
        self,
        submission: Submission,
        cluster: Cluster | None,
        *,
        max_processes: int,
        log_dir: Path | None,
    ) -> None:
        if submission.remembered is not None:
            raise InputError("a local application ends with its driver, so there is nothing to attach to")
        self._grown = None if cluster is not None else GrowingCluster(max_processes)
        cluster = Cluster([]) if cluster is None else cluster
        rules = sites[0] if len(sites := cluster._core.sites()) == 1 else core.SiteRules()
        settings = ManagerSettings(rules=rules, max_containers=min(max_processes, MAX_WORKERS))
        self._core = EmbeddedManager(settings, cluster._core.nodes())
        self.application_id = f"local_{secrets.token_hex(6)}"
        self._submission, self._wake = submission, submission.wake
        self._workspace = Workspace(files_to_ship(submission))
        self._max_processes = max_processes
        self.work_folder = self._workspace.folder
        self.log_folder = self._make_log_folder(log_dir)

        self._lock = threading.Lock()  # Guards the core and all that follows.
        self._running: dict[str, _Running] = {}
        self._launched: set[str] = set()
        self._timers: dict[object, threading.Timer] = {}
        self._finished = False

    def register(self) -> Registration:
        """Register as the master."""
        logger.info("the nodes are virtual: all workers run on this machine, %d at most", self._max_processes)
        self._workspace.fill()
        with self._changing():
            return self._core.register_master()

    def grow_for(self, size: Resources, near: Blocks | None) -> bool:
        """If no cluster was given, add or enlarge virtual nodes for a group. Returns whether any changed."""
        if self._grown is None:
            return False
        with self._changing():
            changed = self._grown.grow_for(size, near)
            for node in changed:
                self._core.add_node(node._to_core())
        return bool(changed)

    def why_full(self) -> str | None:
        """A note for explanations, if the limit on processes has been reached."""
        if len(self._running) < self._max_processes:
            return None
        return f"This machine runs at most {self._max_processes} at a time; Local(max_processes=) sets that."

    def list_nodes(self) -> list[core.Node]:
        """All virtual nodes."""
        with self._changing():
            return self._core.list_nodes()

    def quotas(self) -> list[Quota]:
        """The limit on processes."""
        with self._lock:
            return self._core.quotas()

    def allocate(self, call: Call) -> Reply:
        """Take one heartbeat. Whatever it makes possible is granted at once, and the driver is woken to fetch that."""
        with self._changing():
            try:
                return self._core.allocate(call)
            except AskRefused as error:
                raise AskRefusedError(str(error)) from None

    def keep_alive(self) -> None:
        """Nothing: this manager expires no master."""

    def poll_exits(self, containers: Sequence[str]) -> list[Exit]:
        """None: this manager is never unreachable, so every exit comes in a reply."""
        return []

    def launch(self, container: str, spec: LaunchSpec) -> None:
        """Start the process."""
        with self._changing():
            if container in self._launched:
                return
            if not self._core.start(container):
                raise StaleContainerError(f"{container} ended before it was launched")
            stdout, stderr = (log_path(self.log_folder, container, stream) for stream in STREAMS)
            spec, folder = with_shipped_files(spec, self._submission), self._workspace.enter(container)
            start = partial(WorkerProcess, spec, cwd=folder, stdout=stdout, stderr=stderr)
            started = Future[WorkerProcess]()
            watcher = start_thread("raddle-watcher", self._watch, container, start, started)
            self._running[container] = _Running(started.result(), watcher)
            self._launched.add(container)

    def signal(self, container: str) -> None:
        """Send SIGTERM to those of the worker's processes that catch it."""
        with self._lock:
            if running := self._running.get(container):
                running.process.terminate()

    def stop(self, container: str, *, gracefully: bool) -> Exit | None:
        """Unless `gracefully`, send SIGTERM and then SIGKILL, as a NodeManager does. Its exit comes in a reply."""
        with self._changing():
            running = self._running.get(container)
            if running is None:
                self._core.complete(container, _KILLED_BY_MASTER, "Container stopped by the application")
                return Exit(container, ABORTED, "")
            if gracefully:
                running.process.ask_to_stop()
            elif not running.stopped:
                running.stopped = True
                running.process.terminate()
                self._later(running.process, _KILL_AFTER, running.process.kill)
            return None

    def stream_log(
        self, container: str, stream: Stream, tail: int | None = None, start: int = 0
    ) -> Iterator[bytes]:
        """What a container has written, or a part of it. Nothing, if it was never launched."""
        if container not in self._launched:
            return
        path = log_path(self.log_folder, container, stream)
        try:
            with path.open("rb") as log:
                size = log.seek(0, os.SEEK_END)  # A worker that goes on writing does not prolong the read.
                start = log.seek(min(start, size) if tail is None else max(0, size - tail))
                for position in range(start, size, LOG_PIECE_BYTES):
                    yield log.read(min(LOG_PIECE_BYTES, size - position))
        except OSError as error:
            raise ClusterError(f"cannot read {path}: {error.strerror}") from None

    def ui_settings(self) -> Mapping[str, str]:
        """None: there is no proxy."""
        return {}

    def set_tracking_url(self, url: str) -> None:
        """Nothing: there is no page to link from."""

    def driver_address(self) -> str:
        """Loopback."""
        return "127.0.0.1"

    def finish(self, status: FinalStatus, diagnostics: str) -> None:
        """Kill all workers, and return when they are gone."""
        with self._lock:
            self._finished = True
            for timer in self._timers.values():
                timer.cancel()
            self._timers.clear()
            running = list(self._running.values())
            for each in running:
                each.process.kill()
        for each in running:
            each.watcher.join()
        self._workspace.close()

    def detach(self) -> None:
        """Refused while the application runs, since local workers never outlive their driver."""
        if not self._finished:
            raise ClusterError("a local application cannot be detached: its workers end with the driver")

    def drain(self, host: str, timeout: timedelta | None) -> None:
        """See `Local.drain`."""
        with self._changing():
            node = self._node(host)
            self._cancel(node)
            self._core.drain(node, timeout)
            if timeout is not None:
                decommissioned = core.NodeState.__members__["decommissioned"]
                self._later(node, timeout, lambda: self._core.remove(node, decommissioned))

    def recommission(self, host: str) -> None:
        """See `Local.recommission`."""
        with self._changing():
            self._cancel(node := self._node(host))
            self._core.recommission(node)

    def kill_node(self, host: str) -> None:
        """See `Local.kill_node`."""
        with self._changing():
            self._cancel(node := self._node(host))
            self._core.remove(node, core.NodeState.__members__["gone"])

    def preempt(self, container: str, notice: timedelta) -> None:
        """See `Local.preempt`."""
        with self._changing():
            if not self._core.holds(container):
                raise InputError(f"there is no container {container!r:.80}")
            self._core.warn_of_preemption(container)
            self._later(container, notice, lambda: self._core.complete(container, _PREEMPTED, "Preempted"))

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Hold the core for a change. Then end what it ended, grant what it allows, and tell the driver."""
        with self._lock:
            if self._finished:
                raise ApplicationEndedError("the application has been closed")
            yield
            ended = [self._running[each] for each in self._core.take_ended() if each in self._running]
            for running in ended:
                running.process.kill()
            # Under the lock, so that no exit is reported, and no retry starts, while a process lives.
            for running in ended:
                running.process.wait()
            self._core.settle()
            has_news = self._core.has_news()
        if has_news:
            self._wake()

    def _watch(
        self, container: str, start: Callable[[], WorkerProcess], started: Future[WorkerProcess]
    ) -> None:
        """Start the process, and see it out.

        The child of a thread that has ended looks like an orphan, which every other bootstrap has to examine.
        """
        try:
            started.set_result(process := start())
        except Exception as error:
            started.set_exception(error)
            return
        status = process.wait()
        self._workspace.leave(container)
        diagnostics = ""
        if status:
            with suppress(ClusterError):
                last = b"".join(self.stream_log(container, "stderr", _DIAGNOSTICS_TAIL))
                diagnostics = last.decode(errors="replace")
        with suppress(ApplicationEndedError), self._changing():
            self._cancel(process)
            if self._running.pop(container).stopped:
                status, diagnostics = _KILLED_BY_MASTER, "Container stopped by the application"
            self._core.complete(container, status, diagnostics)

    def _later(self, subject: object, wait: timedelta, change: Callable[[], None]) -> None:
        """Make a change after `wait`, in place of the one that was to come for `subject`."""

        def fire() -> None:
            with suppress(ApplicationEndedError), self._changing():
                if self._timers.get(subject) is timer:
                    del self._timers[subject]
                    change()

        self._cancel(subject)
        timer = threading.Timer(min(wait.total_seconds(), threading.TIMEOUT_MAX), fire)
        timer.daemon = True
        self._timers[subject] = timer
        timer.start()

    def _cancel(self, subject: object) -> None:
        if timer := self._timers.pop(subject, None):
            timer.cancel()

    def _node(self, host: str) -> int:
        if not (found := self._core.resolve(host)):
            raise InputError(f"the local cluster has no node {host!r:.80}")
        return found[0]

    def _make_log_folder(self, log_dir: Path | None) -> Path:
        if log_dir is None:
            self._scratch = Scratch()
            return self._scratch.path
        folder = log_dir / f"raddle-{self.application_id}"
        try:
            folder.mkdir(mode=0o700, parents=True)
        except OSError as error:
            raise InputError(f"cannot keep logs in {log_dir}: {error.strerror}") from error
        return folder

"""Keeps Dask's scheduler and raddle's service in step. All of it runs on the scheduler's event loop."""

import asyncio
import logging
import pickle
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, NoReturn

import dask.config
from dask.typing import Key
from dask.utils import parse_timedelta
from distributed import Scheduler, SchedulerPlugin, Status
from distributed.scheduler import TaskState, WorkerState

from raddle import Application, ApplicationEndedError, GroupCancelledError, InputError, RaddleError, Service
from raddle.events import GroupBlocked, GroupFailed, WorkerDraining, WorkerEnded, WorkerResumed

logger = logging.getLogger("raddle.dask")

LEAVE_WITHIN = "1h"
"""How long a worker that we choose to give up may take over its running tasks and its data."""

_POLL_SECONDS = 0.2
_LAST_CALL = 0.95  # Of the time to a drain's deadline. Tasks cut short before it are not blamed for the loss.


class Keeper(SchedulerPlugin):
    """Checks workers in, retires those that drain, and tells each side of the losses that the other sees.

    Args:
        scheduler: The running scheduler.
        application: The service's application.
        service: The workers.
        is_adaptive: Whether more workers will be asked for if data needs them.
    """

    name = "raddle"

    def __init__(
        self,
        scheduler: Scheduler,
        application: Application,
        service: Service,
        is_adaptive: Callable[[], bool],
    ) -> None:
        self._scheduler, self._application, self._service = scheduler, application, service
        self._is_adaptive = is_adaptive
        self._names: dict[str, str] = {}  # By address.
        self._drains: dict[str, WorkerDraining] = {}
        self._moving: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        scheduler.add_plugin(self)
        self._spawn(self._follow_events())
        self._spawn(self._follow_drains())

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        """Check a worker in, or turn it away if raddle has given it up."""
        name = str(scheduler.workers[worker].name)
        try:
            welcome = self._service.check_in(name)
        except InputError:
            return  # Its owner started it by hand, with the cluster's credentials.
        if welcome:
            self._names[worker] = name
        else:
            self._spawn(self._remove(worker, expected=True))

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        """Report a worker as lost, unless its nanny brings it back."""
        if name := self._names.pop(worker, None):
            self._spawn(self._report_unless_back(name))

    def log_event(self, topic: str, msg: Any) -> None:
        """Release a worker that a client has retired, so that its exit is not taken for a failure."""
        name = self._names.get(topic)
        is_removal = name and isinstance(msg, dict) and msg.get("action") == "remove-worker"
        if is_removal and msg["expected"] and name not in self._drains:
            self._service.stop(self._names[topic])

    def restart(self, scheduler: Scheduler) -> None:
        """Replace the workers that have no nanny to restart them, for the same reason."""
        self._service.stop(
            [name for address, name in self._names.items() if not scheduler.workers[address].nanny]
        )

    async def before_close(self) -> None:
        """Stop following, and give up the workers before their exits can be taken for failures."""
        self._names.clear()
        with suppress(ApplicationEndedError, GroupCancelledError):
            self._service.scale(0)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _follow_events(self) -> None:
        kinds = WorkerDraining, WorkerResumed, WorkerEnded, GroupBlocked, GroupFailed
        async for event in self._application.events(*kinds):
            match event:
                case WorkerDraining(worker=worker) if worker.group == self._service.name:
                    self._drains[worker.name] = event
                    if event.reason == "preemption":  # Ask for the replacement now: the data may need it.
                        with suppress(ApplicationEndedError):
                            self._service.drain(worker, within=LEAVE_WITHIN)
                case WorkerResumed(worker=worker):
                    if (state := self._state_of(worker.name)) is None or not _is_retiring(state):
                        self._drains.pop(worker.name, None)
                case WorkerEnded(worker=worker, outcome=outcome):
                    self._drains.pop(worker.name, None)
                    if state := self._state_of(worker.name):  # Dask takes minutes to miss a lost node.
                        self._names.pop(state.address, None)
                        await self._remove(state.address, expected=not outcome.application_fault)
                case GroupBlocked(group=self._service.name):
                    logger.warning("%s", event)
                case GroupFailed(group=self._service.name):
                    break
        try:
            await self._service.wait_ready_async(0)
        except RaddleError as error:
            logger.error("no more Dask workers will come: %s", error)
            await self._fail_waiting_tasks(error)

    async def _follow_drains(self) -> NoReturn:
        """Polls, because Dask announces neither a task's end on a retiring worker nor a key's new copy."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            to_move = []
            for name, drain in list(self._drains.items()):
                state = self._state_of(name)
                is_done = state is None or self._may_go(state)
                if state is None or is_done or self._is_last_call(drain):
                    if state is not None:
                        await self._remove(state.address, expected=True)
                    self._drains.pop(name, None)
                    if is_done:  # The others have not handed over, and go at the deadline.
                        drain.acknowledge()
                elif state.actors:
                    self._move_around_actors(state)
                elif name not in self._moving and self._can_move(state):
                    to_move.append(name)
            if to_move:  # Together, so that none of them is sent another's data.
                self._moving.update(to_move)
                self._spawn(self._move(to_move))

    def _is_last_call(self, drain: WorkerDraining) -> bool:
        waited = self._application.now - drain.time
        return drain.deadline is not None and waited > _LAST_CALL * (drain.deadline - drain.time)

    def _may_go(self, state: WorkerState) -> bool:
        if not self._service.status().target and not self._is_adaptive():
            return True  # Nobody will be left to take its data.
        is_busy = state.actors or not state.processing.isdisjoint(state.executing)
        return _is_retiring(state) and not is_busy and not self._holds_last_copies(state)

    def _can_move(self, state: WorkerState) -> bool:
        if not self._holds_last_copies(state):
            return not _is_retiring(state)
        return any(map(self._stays, self._scheduler.running))

    def _holds_last_copies(self, state: WorkerState) -> bool:
        return not all(map(self._is_safe, state.has_what))

    def _is_safe(self, task: TaskState) -> bool:
        return any(map(self._stays, task.who_has or ()))

    def _stays(self, state: WorkerState) -> bool:
        return state.name not in self._drains and not _is_retiring(state)

    async def _move(self, names: list[str]) -> None:
        """Give the workers no new tasks, and copy their data away."""
        try:
            await self._scheduler.retire_workers(names=names, remove=False)
        finally:
            self._moving.difference_update(names)

    def _move_around_actors(self, state: WorkerState) -> None:
        """As `_move`, for a worker that Dask refuses to retire. Its actors go on serving."""
        scheduler = self._scheduler
        if not (heirs := sorted(heir.address for heir in scheduler.running if self._stays(heir))):
            return
        if not _is_retiring(state):
            status = Status.closing_gracefully
            scheduler.handle_worker_status_change(status, state, "raddle")
            change = {"op": "worker-status-change", "status": status.name, "stimulus_id": "raddle"}
            scheduler.worker_send(state.address, change)
        shares: dict[str, list[Key]] = {}
        for task in state.has_what:
            if not task.actor and not self._is_safe(
                task
            ):  # Each poll asks the same heir, who fetches it once.
                shares.setdefault(heirs[hash(task.key) % len(heirs)], []).append(task.key)
        for heir, keys in shares.items():
            scheduler.request_acquire_replicas(heir, keys, stimulus_id="raddle")

    async def _remove(self, address: str, *, expected: bool) -> None:
        await self._scheduler.remove_worker(address, expected=expected, close=False, stimulus_id="raddle")

    async def _report_unless_back(self, name: str) -> None:
        await asyncio.sleep(parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout")))
        if self._state_of(name) is None and any(worker.name == name for worker in self._service.workers()):
            self._service.disconnected(name)

    async def _fail_waiting_tasks(self, error: RaddleError) -> NoReturn:
        """From now on, a computation that no worker can run raises `error` instead of waiting for ever."""
        scheduler, exception = self._scheduler, pickle.dumps(error)
        while True:
            for task in [] if scheduler.workers else [*scheduler.unrunnable, *scheduler.queued]:
                if task.state in ("no-worker", "queued"):
                    further = scheduler.transition(
                        task.key, "erred", "raddle", exception=exception, cause=task.key
                    )
                    scheduler.transitions(further, "raddle")
            await asyncio.sleep(_POLL_SECONDS)

    def _state_of(self, name: str) -> WorkerState | None:
        return self._scheduler.workers.get(self._scheduler.aliases.get(name, ""))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _is_retiring(state: WorkerState) -> bool:
    return state.status == Status.closing_gracefully

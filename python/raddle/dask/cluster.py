"""A Dask cluster whose scheduler is in this process, and whose workers are a raddle service."""

import asyncio
import atexit
import inspect
import logging
import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import partial
from typing import Any, Self

import distributed
from dask.utils import parse_timedelta
from distributed import Scheduler, Security, Status, rpc
from distributed.deploy.cluster import Cluster
from distributed.utils import Log, Logs, NoOpAwaitable, format_dashboard_link, silence_logging_cmgr
from tornado.ioloop import IOLoop

from raddle import (
    Application,
    ApplicationEndedError,
    Constraint,
    InputError,
    Policy,
    RaddleError,
    Service,
    Simulation,
    WaitTimeoutError,
    Worker,
)
from raddle.backend.manager import Files
from raddle.base.arguments import whole_number
from raddle.dask import credentials
from raddle.dask.display import Controls, cluster_card
from raddle.dask.keeper import LEAVE_WITHIN, Keeper
from raddle.dask.launch import WorkerLaunch, keywords
from raddle.display.card import Card
from raddle.driver.groups import Hint
from raddle.driver.sites import On

_FAILED_WORKERS_IN_LOGS = 10
_LOG_TAIL = 2**20
_DASHBOARD_ADDRESS = "127.0.0.1:0"


class Adaptive(distributed.Adaptive):
    """Dask's adaptive scaling, with workers given up through raddle's drains, which never drop their data."""

    cluster: "RaddleCluster"

    async def workers_to_close(self, target: int) -> list[str]:
        """Dask's choice, without the workers that are leaving anyway, or whose actors would be lost."""
        names, staying = await super().workers_to_close(target), self.plan & self.observed
        spare = staying - self.cluster._actor_hosts()
        return [name for name in names if name in spare][: max(0, len(staying) - target)]

    async def scale_down(self, workers: Any) -> None:
        """Drain the workers."""
        self.cluster.scale_down(workers)


class RaddleCluster(Cluster):
    """Dask on YARN, or on the local backend: ``Client(RaddleCluster(on="yarn", n_workers=10))``.

    The scheduler runs in this process. Every connection needs TLS credentials that are made for this cluster.

    Args:
        on: The cluster, as `Application` takes it.
        n_workers: How many to start with. Nothing waits for them.
        worker_vcores: Each one's cores, and threads.
        worker_memory: Its container's memory.
        worker_resources: What else it needs of a node, such as ``{"gpus": 1}``. Tasks can ask for these.
        where: A constraint on the workers' nodes, or its text. Their tag is ``dask``.
        near: The data to be near: blocks, a file that lists them, an ``hdfs://`` URL, or tasks by host.
        environment: What workers run in, as `Application` takes it: `sys.prefix` ships this process's venv.
            By default the nodes must have this process's Python, at the same path.
        files: Files to ship to each worker's folder.
        file_systems: Further HDFS clusters, for which workers get tokens under Kerberos.
        worker_env: Environment variables for the workers.
        worker_class: A nanny or worker class that the nodes can import, or its dotted name.
        worker_options: Further arguments for that class, as plain data.
        worker_restarts: How many failed containers are replaced in all, or -1 for no limit. By default
            `policy` decides.
        policy: How to treat waiting, failures and drains.
        name: The application's name.
        queue: Its queue.
        tags: Its application tags.
        viewers: The users and ``@groups`` whom YARN lets see it and read its logs.
        host: Where the scheduler listens. By default, the address at which the nodes reach this machine.
        port: Its port. By default, any.
        dashboard_address: Where the dashboard listens. It has no login, so by default that is loopback.
            None is for no dashboard.
        scheduler_options: Further arguments for `distributed.Scheduler`.
        security: Your own TLS credentials, in place of generated ones.
        silence_logs: The scheduler's messages below this level are not printed.
        asynchronous: Whether to run on the current event loop. The cluster must then be awaited.
        loop: The event loop to run on. By default, a synchronous cluster has its own, on a thread.

    Attributes:
        application: The `raddle.Application`.
        service: Its workers, which can `explain` themselves. It exists once the cluster has started.
        scheduler: The `distributed.Scheduler`.
        security: The credentials. A client in another process needs them.
    """

    service: Service
    scheduler: Scheduler

    def __init__(
        self,
        *,
        on: On = "local",
        n_workers: int = 0,
        worker_vcores: int = 1,
        worker_memory: str = "2 GiB",
        worker_resources: Mapping[str, int] | None = None,
        where: Constraint | str | None = None,
        near: Hint | None = None,
        environment: str | os.PathLike[str] | None = None,
        files: Files = (),
        file_systems: Sequence[str] = (),
        worker_env: Mapping[str, str] | None = None,
        worker_class: str | type = "distributed.Nanny",
        worker_options: Mapping[str, Any] | None = None,
        worker_restarts: int | None = None,
        policy: Policy | None = None,
        name: str = "dask",
        queue: str | None = None,
        tags: Sequence[str] = (),
        viewers: Sequence[str] = (),
        host: str | None = None,
        port: int = 0,
        dashboard_address: str | None = _DASHBOARD_ADDRESS,
        scheduler_options: Mapping[str, Any] | None = None,
        security: Security | None = None,
        silence_logs: int = logging.WARNING,
        asynchronous: bool = False,
        loop: IOLoop | None = None,
    ) -> None:
        if isinstance(on, Simulation):
            raise InputError('Dask needs real workers, and a Simulation starts none; use on="local"')
        self.security = credentials.generate() if security is None else security
        self._launch = WorkerLaunch(
            vcores=worker_vcores,
            memory=worker_memory,
            resources=worker_resources,
            env=worker_env,
            worker_class=worker_class,
            options=worker_options,
            security=self.security,
        )
        self._placement: dict[str, Any] = {
            "count": whole_number(n_workers, "n_workers"),
            "where": where,
            "near": near,
        }
        self._scheduler_options = _scheduler_options(scheduler_options, host, port, dashboard_address)
        self._silence_logs = silence_logs
        self._controls = Controls()
        self._started = AsyncExitStack()
        self._changing = asyncio.Lock()  # Held while starting or closing.
        self.application = Application(
            name,
            on,
            policy=_with_restarts(policy, worker_restarts),
            queue=queue,
            tags=tags,
            viewers=viewers,
            files=files,
            file_systems=file_systems,
            environment=environment,
        )
        self.application._cancel_checked_in()
        self._started.push_async_callback(asyncio.to_thread, self.application.close)
        super().__init__(asynchronous=asynchronous, loop=loop or (IOLoop.current() if asynchronous else None))

        if not self.called_from_running_loop:
            self._loop_runner.start()
            atexit.register(self.close)
            try:
                self.sync(self._start)
            except BaseException:
                self.close()
                raise

    @property
    def app_id(self) -> str:
        """The application's id."""
        return self.application.id

    @property
    def workers(self) -> dict[str, Worker]:
        """The workers that make up the target, with a container or not, by the name that Dask knows too."""
        if self.status != Status.running:
            return {}
        return {worker.name: worker for worker in self.service.members()}

    @property
    def dashboard_link(self) -> str:
        """The dashboard's URL. It is empty if there is none."""
        if self.status != Status.running or not self._scheduler_options["dashboard"]:
            return ""
        server: Any = self.scheduler.http_server
        host = self.scheduler.ip if server.address in ("0.0.0.0", "::") else server.address
        return str(format_dashboard_link(host, server.port))

    def scale(self, n: int, *, near: Hint | None = None) -> Any:
        """Set the number of workers, and with `near` where their data is. It does not wait for them.

        To shrink, it gives up the workers that have not come yet, and then those that Dask can best spare.
        They finish their running tasks and hand over their data first, unless `n` is 0.
        """
        n = whole_number(n, "the number of workers")
        if self.status == Status.created:
            self._placement |= {"count": n} | ({} if near is None else {"near": near})
        elif self.asynchronous or self.status != Status.running:  # If it is closed, this says so.
            self._scale(n, near)
        else:
            self.sync(_call, partial(self._scale, n, near))
        return NoOpAwaitable() if self.asynchronous else None

    def scale_down(self, workers: Iterable[str]) -> None:
        """Give up these workers, by name, as `scale` would."""
        self.service.drain(workers, replace=False, within=LEAVE_WITHIN)

    def adapt(self, Adaptive: type[distributed.Adaptive] = Adaptive, **kwargs: Any) -> distributed.Adaptive:
        """Scale with the load. `distributed.Adaptive` lists the keywords, such as ``minimum`` and ``maximum``."""
        # Dask keeps any other keyword for the day it shrinks, and until then scales without it.
        named = {
            name for kind in (Adaptive, distributed.Adaptive) for name in inspect.signature(kind).parameters
        }
        known = named - {"cluster", "kwargs"} | {"memory_ratio"}
        if unknown := sorted(kwargs.keys() - known):
            raise InputError(f"adapt takes no {', '.join(unknown)}; it takes {', '.join(sorted(known))}")
        return super().adapt(Adaptive, **kwargs)

    def close(self, timeout: float | None = None) -> Any:
        """End the application, all its containers and the scheduler."""
        closing = super().close(timeout)
        if not self.asynchronous:
            self._loop_runner.stop()
            self.application.close()  # While Python exits, the loop gets no thread to do this on.
            atexit.unregister(self.close)
        return closing

    def __await__(self) -> Generator[Any, Any, Self]:
        yield from self._start().__await__()
        return self

    async def _start(self) -> None:
        try:
            async with self._changing:
                if self.status == Status.created:
                    await self._start_parts()
        except BaseException:
            await self._close()
            raise
        if self.status != Status.running:
            raise ApplicationEndedError("the Dask cluster is closed")

    async def _start_parts(self) -> None:
        self._started.enter_context(silence_logging_cmgr(self._silence_logs))
        await self.application.wait_registered_async()
        options = self._scheduler_options
        if not options["host"] and not options.get("interface"):
            options["host"] = self.application.driver_address()
        self.scheduler = Scheduler(protocol="tls", security=self.security, **options)
        await self._started.enter_async_context(self.scheduler)

        address = self.scheduler.contact_address or self.scheduler.address
        process = self._launch.service_arguments(address)
        self.service = self.application.add_service("dask", **process, **self._placement, check_in=True)
        Keeper(self.scheduler, self.application, self.service, self._is_adaptive)
        connection = self.security.get_connection_args("client")
        self.scheduler_comm = rpc(self.scheduler.address, connection_args=connection)
        await super()._start()
        self._closer = asyncio.create_task(self._close_with_scheduler())

    async def _close_with_scheduler(self) -> None:
        """A client's `shutdown`, or an idle time-out, closes only the scheduler."""
        await self.scheduler.finished()
        await self._close()

    async def _close(self) -> None:
        async with self._changing:
            try:
                await super()._close()
            finally:
                self.scheduler_info["workers"] = {}  # Dask's `repr` would go on counting them.
                self._controls.remove()
                await self._started.aclose()

    def _scale(self, n: int, near: Hint | None) -> None:
        workers = self.workers
        if len(workers) > n:
            spare = self.scheduler.workers_to_close(target=0, attribute="name")
            rank = {name: place for place, name in enumerate(spare)}
            actor_hosts = self._actor_hosts()

            def need(name: str) -> tuple[bool, bool, bool, int]:
                return (
                    name in actor_hosts,
                    name in self.scheduler.aliases,
                    bool(workers[name].container),
                    rank.get(name, len(rank)),
                )

            self.scale_down(sorted(workers, key=need)[: len(workers) - n])
        self.service.scale(n, near=near)

    def _actor_hosts(self) -> set[str]:
        """The workers that hold an actor, or are making one."""
        return {
            str(state.name)
            for state in self.scheduler.workers.values()
            if state.actors or any(task.actor for task in state.processing)
        }

    def _is_adaptive(self) -> bool:
        return self._adaptive is not None and self._adaptive.state == "running"

    async def _wait_for_workers(self, n_workers: int = 0, timeout: float | str | None = None) -> None:
        limit = None if timeout is None else timedelta(seconds=parse_timedelta(timeout))
        began = self.application.now
        while True:
            left = None if limit is None else max(timedelta(0), began + limit - self.application.now)
            await self.service.wait_ready_async(n_workers, timeout=left)
            # A ready container's worker may be paused, or being restarted by its nanny.
            running = min(len(self.scheduler.running), len(self.observed))
            if running >= n_workers:
                return
            if left == timedelta(0):
                raise WaitTimeoutError(
                    f"after {limit}, only {running} of {n_workers} Dask workers take tasks"
                )
            await asyncio.sleep(0.05)

    async def _get_logs(
        self, cluster: bool = True, scheduler: bool = True, workers: bool | Iterable[str] = True
    ) -> Logs:
        """The application's events, and what the containers wrote: that outlasts a worker that fails."""
        logs: Logs = await super()._get_logs(False, scheduler, False)
        if cluster:
            logs["Cluster"] = Log("\n".join(f"{event.time} {event}" for event in self.application.history))
        if workers is True:
            failed = [end.worker for end in self.service.ended() if end.outcome.application_fault]
            running = [worker for worker in self.service.workers() if worker.container]
            workers = [worker.name for worker in failed[-_FAILED_WORKERS_IN_LOGS:] + running]
        known = self.scheduler.workers
        names = [str(known[each].name) if each in known else each for each in workers or ()]
        texts = await asyncio.gather(*(asyncio.to_thread(self._output_of, name) for name in names))
        return Logs(logs | dict(zip(names, texts, strict=True)))

    def _output_of(self, name: str) -> Log:
        try:
            stdout, stderr = (self.service.logs(name, each, tail=_LOG_TAIL) for each in ("stdout", "stderr"))
        except RaddleError as error:  # One lost node must not hide the others' logs.
            return Log(str(error))
        return Log(stdout + stderr)

    def _card(self) -> Card:
        return cluster_card(self)

    def _repr_html_(self, cluster_status: str | None = None) -> str:
        return self._card().html()

    def _ipython_display_(self, **_: Any) -> None:
        """A card that needs no widget, and under it controls for scaling, if ipywidgets is installed."""
        from IPython.display import display

        from raddle.display.live import show

        if self.status != Status.running:
            display(self._card().bundle(), raw=True)
            return
        show(self.service, self._card)
        self._controls.show(self)


async def _call(function: partial[None]) -> None:
    function()


def _scheduler_options(
    given: Mapping[str, Any] | None, host: str | None, port: int, dashboard_address: str | None
) -> dict[str, Any]:
    defaults = {"host": None, "port": 0, "dashboard": True, "dashboard_address": _DASHBOARD_ADDRESS}
    arguments = {
        "host": host,
        "port": whole_number(port, "port", most=2**16 - 1),
        "dashboard": dashboard_address is not None,
        # The scheduler serves HTTP even with no dashboard, and with no address it does so on its own host.
        "dashboard_address": dashboard_address or _DASHBOARD_ADDRESS,
    }
    chosen = [name for name, value in arguments.items() if value != defaults[name]]
    return arguments | keywords(given, "scheduler_options", ["protocol", "security", *chosen])


def _with_restarts(policy: Policy | None, restarts: int | None) -> Policy | None:
    if restarts is None or not isinstance(policy, Policy | None):  # The application refuses the latter.
        return policy
    policy = policy or Policy()
    if policy.max_failures is not None or (restarts != -1 and policy.window not in (None, Policy().window)):
        raise InputError(
            "worker_restarts replaces the policy's max_failures and window: give one or the other"
        )
    no_limit = 2**31 - 1
    limit = whole_number(restarts, "worker_restarts", least=-1, most=no_limit - 1) + 1
    return policy._with(max_failures=limit or no_limit, window=None if limit else policy.window)

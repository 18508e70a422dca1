"""The thread that carries news between Spark's scheduler and raddle's application."""

import logging
import threading
import time
from contextlib import suppress

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from raddle.base.errors import ApplicationEndedError, InputError, RaddleError
from raddle.base.threads import start_thread
from raddle.driver.errors import WaitTimeoutError
from raddle.driver.groups import Hint, Service
from raddle.spark.demand import Demand
from raddle.spark.groups import GroupMaker
from raddle.spark.internals import DEFAULT_PROFILE, Executors
from raddle.spark.pool import IDS_PER_POOL, Pool

logger = logging.getLogger("raddle")

_POLL_SECONDS = 0.25
_POLLS_BEFORE_GIVING_UP = 40
_DIAGNOSE_SECONDS = 2.0
_EXPLAIN_SECONDS = 30.0


class Supervisor:
    """Polls Spark, which has no way to call Python when its demand changes.

    Attributes:
        executors: The group of the default resource profile.
    """

    def __init__(self, groups: GroupMaker, workers: int, near: Hint | None, *, dynamic: bool) -> None:
        self._groups, self._near, self._dynamic = groups, near, dynamic
        self._application, self._scheduler = groups.application, groups.scheduler
        self._pools: dict[int, Pool] = {}
        self._demands: dict[int, Demand] = {}
        self._refusals: dict[int, InputError] = {}
        self._nodes: dict[str, str] = {}
        self._excluded: set[str] = set()
        self._settled: Executors | None = None  # What Spark said when there was last nothing left to do.
        self._diagnosed_at = 0.0
        self._starved_since: dict[int, float] = {}
        self._news, self._stopping = threading.Event(), False
        self.executors = self._add(DEFAULT_PROFILE)
        self.executors.scale(workers, near=near)

    def start(self) -> None:
        """Start the thread."""
        self._application.on_event(lambda _: self._news.set())
        self._thread = start_thread("raddle-spark", self._run)

    def stop(self) -> None:
        """End the thread, and wait for it."""
        self._stopping = True
        self._news.set()
        self._thread.join()

    def _run(self) -> None:
        failures = 0
        while not self._stopping:
            try:
                if self._scheduler.is_stopped():
                    raise RaddleError("Spark has stopped itself; its log says why")
                self._poll()
                failures = 0
            except Exception as error:
                failures += 1
                if (
                    not isinstance(error, Py4JJavaError | PySparkException)
                    or failures == _POLLS_BEFORE_GIVING_UP
                ):
                    self._give_up(error)
                    return
                logger.debug("could not read Spark's scheduler, and will try again: %s", error)
            if self._news.wait(_POLL_SECONDS):
                self._news.clear()
                self._settled = None

    def _give_up(self, error: Exception) -> None:
        """Leave neither containers that nobody tends, nor jobs that wait for ever."""
        logger.error("releasing Spark's executors: %s", error)
        with suppress(RaddleError):
            self._application.close(error)
        with suppress(Exception):
            self._scheduler.stop()

    def _poll(self) -> None:
        with suppress(ApplicationEndedError):  # `_diagnose` passes that on to the jobs.
            if not self._application.closed:  # Or each executor is logged as lost when Python exits.
                self._follow_executors()
            self._follow_exclusions()
            self._follow_demand()
        if time.monotonic() - self._diagnosed_at >= _DIAGNOSE_SECONDS:
            self._diagnosed_at = time.monotonic()
            self._diagnose()

    def _follow_executors(self) -> None:
        executors, pools = self._scheduler.executors(), self._pools.values()
        if executors == self._settled:
            return
        for pool in pools:
            self._nodes.update(pool.check_in(executors))
        # With nobody to send their blocks to, they would drop them and exit. Until then they go on working.
        leaving = {id_: why for pool in pools for id_, why in pool.to_decommission(executors).items()}
        if leaving and any(pool.has_heir(executors) for pool in pools):
            self._scheduler.decommission(leaving)  # Together, so that none is sent another's blocks.
        for pool in pools:
            pool.follow_departures(executors)
        self._settled = None if any(pool.service.status().starting for pool in pools) else executors

    def _follow_exclusions(self) -> None:
        excluded = {self._nodes.get(host, host) for host in self._scheduler.excluded_hosts()}
        if excluded != self._excluded:
            self._application.set_scheduler_excluded(excluded)
            self._excluded = excluded

    def _follow_demand(self) -> None:
        targets = self._scheduler.targets()
        for profile in sorted(targets.keys() - self._pools.keys() - self._refusals.keys()):
            try:
                self._add(profile)
            except InputError as error:
                self._refusals[profile] = error
        for profile, demand in self._demands.items():
            demand.follow(targets.get(profile))

    def _add(self, profile: int) -> Service:
        first_id = len(self._pools) * IDS_PER_POOL
        if first_id + IDS_PER_POOL > 2**31:
            raise InputError(
                f"a session can have {len(self._pools)} resource profiles: use one of them again"
            )
        service = self._groups.add(profile, first_id)
        self._pools[profile] = Pool(self._scheduler, service, first_id, dynamic=self._dynamic)
        self._demands[profile] = Demand(self._scheduler, profile, service, self._near, self._nodes)
        return service

    def _diagnose(self) -> None:
        """Fail the stages that no executor will ever come for, and say why the others wait."""
        starved: dict[int, float] = {}
        for stage in self._scheduler.stages():
            profile = stage.profile if self._dynamic else DEFAULT_PROFILE
            try:
                self._check_has_executors(profile)
            except WaitTimeoutError as waiting:
                now = time.monotonic()
                starved[profile] = starved.get(profile) or self._starved_since.get(profile, now)
                if now - starved[profile] >= _EXPLAIN_SECONDS:
                    logger.warning("stage %d is waiting for executors. %s", stage.id, waiting.explanation)
                    starved[profile] = now
            except RaddleError as error:
                self._scheduler.cancel(stage, f"because it has no executors: {error}")
        self._starved_since = starved

    def _check_has_executors(self, profile: int) -> None:
        if profile in self._refusals:
            raise InputError(f"resource profile {profile} is refused: {self._refusals[profile]}")
        service = self._pools.get(profile, self._pools[DEFAULT_PROFILE]).service
        status = service.status()
        if profile not in self._pools:
            service.wait_ready(0, timeout="0s")
        elif not status.starting + status.ready + status.draining:
            service.wait_ready(1, timeout="0s")

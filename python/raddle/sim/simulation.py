"""A simulated cluster for a driver of the user's own."""

import difflib
import logging
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import fields
from datetime import timedelta
from functools import cache
from typing import Any

from raddle._core import sim as core
from raddle._core.cluster import describe_duration
from raddle.base.errors import InputError
from raddle.base.read_only import read_only
from raddle.base.units import Duration
from raddle.driver.application import Application
from raddle.driver.errors import WaitTimeoutError
from raddle.driver.runner import Context, Runner
from raddle.model.workers import Worker
from raddle.sim.behaviour import Behaviour
from raddle.sim.faults import read_fault
from raddle.sim.history import History
from raddle.sim.replay import Replay
from raddle.sim.results import Work
from raddle.sim.runner import Model, SimulatedRunner
from raddle.sim.script import FaultScript
from raddle.sim.section import Section, duration, flag, one_of, text
from raddle.sim.shared_world import SharedWorld
from raddle.sim.trace import EVENTS, Row, Table, as_table
from raddle.sim.world import Sites, check_seed, read_world, sites_of

logger = logging.getLogger("raddle")


@read_only
class Simulation(FaultScript):
    """A cluster in virtual time, as ``Application(name, on=Simulation(8))``. No command is run.

    Time moves only inside the driver's waits and `advance`, and callbacks run there too. The same seed and
    the same calls give the same run. Applications that are open at once compete for its nodes, in one queue.

    Args:
        nodes: How many, named ``node1`` and so on; a `Cluster`; a `Site`; or, for a federation, those by name.
        seed: For all that is drawn at random.
        launch_time: How long a launch takes on average. Each takes from half to one and a half of it.
        node_heartbeat: How often each node calls its manager, which is when containers are granted.
        master_expiry: A manager ends an application that it has not heard from for this long.
        trace: Whether to keep `trace`.
    """

    def __init__(
        self,
        nodes: Sites = 4,
        *,
        seed: int = 0,
        launch_time: Duration = "1s",
        node_heartbeat: Duration = "1s",
        master_expiry: Duration = "15m",
        trace: bool = True,
    ) -> None:
        times = {"launch_time": launch_time, "node_heartbeat": node_heartbeat, "master_expiry": master_expiry}
        settings = read_world(sites_of(nodes), Section(times))
        self._seed, self._keeps_trace = check_seed(seed), flag(trace, "trace")
        self._world = SharedWorld(core.World(settings, self._seed, self._keeps_trace), self._seed)
        self._lock = self._world.lock
        self._sites = [site.name for site in settings.site_specs()]
        self._models: dict[str | None, Model] = {}
        self._unmet: dict[str, str] = {}  # Who gave each name that no group has had yet.
        self._groups_met: set[str] = set()
        self._drivers: list[SimulatedRunner] = []
        self._checked = 0  # How many of them had ended when the names were last checked.
        self._rows: list[Row] = []

    @property
    def now(self) -> timedelta:
        """The virtual time, from 0."""
        with self._lock:
            return self._world.core.now()

    @property
    def trace(self) -> Table:
        """All that has happened, with a column for each field of `Row`."""
        return as_table(self.rows())

    @property
    def work(self) -> Work:
        """Where the time has gone, so far, of the workers whose models save."""
        with self._lock:
            work = self._world.core.work()
        return Work(work.kept, work.lost, work.saving, work.restarting)

    def rows(self, *events: str) -> list[Row]:
        """The trace's rows, or those of `events`."""
        if not self._keeps_trace:
            raise InputError("this simulation was made with trace=False")
        wanted = {one_of(*EVENTS)(event, "an event") for event in events}
        self._read_trace()
        return [row for row in self._rows if not wanted or row.event in wanted]

    def model(self, group: str | None, behaviour: Model | None = None, /, **settings: Any) -> None:
        """Say what a group's workers do from now on; for None, those of every group that has no model.

        Give a `Behaviour`, its `settings`, or a function from a `Launch` to one. With no model, a job's worker
        succeeds after 10 s and a service's runs until it is ended.
        """
        if behaviour is not None and (
            settings or not (callable(behaviour) or isinstance(behaviour, Behaviour))
        ):
            raise InputError(f"a model is a Behaviour, its settings, or a function; got {behaviour!r:.80}")
        Section(settings, path="model").allow(*(each.name for each in fields(Behaviour)))
        self._models[None if group is None else text(group, "group")] = behaviour or Behaviour(**settings)
        if group is not None:
            self._unmet[group] = "model"

    def advance(self, by: Duration) -> None:
        """Let so much time pass."""
        self._world.advance(duration(by, "by"))

    async def advance_async(self, by: Duration) -> None:
        """`advance`, letting other tasks run meanwhile."""
        await self._present_driver().wait_async(lambda: False, duration(by, "by"))

    def run_until(self, condition: Callable[[], object], *, timeout: Duration | None = None) -> None:
        """Let time pass until `condition()` is true. It is tested after every step.

        Raises:
            WaitTimeoutError: After `timeout`, or without one after a simulated day.
        """
        limit = None if timeout is None else duration(timeout, "timeout")
        if not self._present_driver().run_until(lambda: bool(condition()), limit):
            raise WaitTimeoutError(
                f"the condition was still false after {describe_duration(limit or timedelta())}"
            )

    def restart_driver(self, application: Application | None = None, *, away: Duration = "0s") -> None:
        """The driver dies now, and after `away` takes over again as ``attach(resubmit=True)`` would.

        The time passes in this call. The `Application` object carries on, knowing only what its journal held. It
        need be named only if several are open.
        """
        drivers = [
            each
            for each in self._drivers
            if application is None or each is getattr(application, "_runner", None)
        ]
        if application is not None and not drivers:
            raise InputError(
                f"restart_driver takes an application of this simulation, got {application!r:.80}"
            )
        drivers = (
            [each for each in drivers if not each.has_finished] or drivers[-1:] or [self._present_driver()]
        )
        if len(drivers) > 1:
            raise InputError("several applications are open: name the one whose driver is to restart")
        drivers[0].restart(duration(away, "away"))

    def __repr__(self) -> str:
        return f"<Simulation with seed {self._seed}, at {describe_duration(self.now)}>"

    def _runner(self, context: Context) -> Runner:
        with self._lock:
            self._drivers.append(
                SimulatedRunner(context, self._world, len(self._drivers), self._models, self._check_names)
            )
            return self._drivers[-1]

    def _check_names(self) -> None:
        """An application has ended. A name that fits no group so far is a slip, or meant for a later one."""
        if not all(driver.has_finished for driver in self._drivers[self._checked :]):
            return
        groups = [each.name for driver in self._drivers[self._checked :] for each in driver.definitions]
        self._checked = len(self._drivers)
        self._groups_met.update(groups)
        for name, giver in list(self._unmet.items()):
            del self._unmet[name]
            is_worker = giver != "model" and re.sub(r"-\d+$", "", name) in self._groups_met
            if is_worker or name in self._groups_met:
                continue
            message = f"{giver}: there is no group {name!r:.80}"
            candidates = [group for group in groups if giver != "model" or group not in self._models]
            close = difflib.get_close_matches(name, candidates, n=1)
            if close and sys.exception() is None:  # An error that is on its way out must not be hidden.
                raise InputError(f"{message}; did you mean {close[0]}?")
            logger.warning("%s; the application had %s", message, ", ".join(groups) or "none")

    def _present_driver(self) -> SimulatedRunner:
        if not self._drivers:
            raise InputError("the simulation has no application yet: make one with Application(name, on=...)")
        return self._drivers[-1]

    def _read_trace(self) -> None:
        @cache
        def names_of(driver: int) -> tuple[list[str], str]:
            if driver < 0:
                return [], ""
            runner = self._drivers[driver]
            return [definition.name for definition in runner.definitions], runner.context.submission.name

        with self._lock:
            rows = self._world.core.trace(len(self._rows))
            self._rows += (Row._from_core(row, self._sites, *names_of(row.driver)) for row in rows)

    def _fault(self, kind: str, /, **settings: Any) -> None:
        for key in {"hosts", "workers"} & settings.keys():
            settings[key] = _as_names(settings[key])
        with self._lock:
            self._schedule(kind, settings)

    def _schedule(self, kind: str, settings: dict[str, Any]) -> None:
        if "kind" in settings:
            raise InputError(f"{kind} takes no kind")
        section = Section({"kind": kind, **settings}, path=kind)
        world = self._world.core.settings()
        if kind == "replay":
            faults = Replay(section, world, self.now, History.read).faults
        else:
            faults = [read_fault(section, world, self.now)]
        if (at := section.get("at", duration)) is not None and at < self.now:
            logger.warning("%s: at counts from 0, and has passed, so the fault comes now: %r", kind, self)
        is_for_later = at is not None or kind == "replay" or "every" in section or "mean_interval" in section
        workers = [name for fault in faults for name in fault.workers]
        if is_for_later:
            self._unmet |= {name: kind for name in workers if not name.startswith("container_")}
        hit_before = self._world.core.tally().faults
        for fault in faults:
            self._world.core.schedule(fault)
        if at is not None:
            return
        self.advance(timedelta(0))
        if (
            workers
            and not is_for_later
            and faults[0].count != 0
            and self._world.core.tally().faults == hit_before
        ):
            raise InputError(f"{kind}: no running worker matches {', '.join(workers)}")


def _as_names(given: object) -> object:
    if isinstance(given, Worker):
        return [given.name]
    if isinstance(given, str) or not isinstance(given, Iterable):
        return given
    return [each.name if isinstance(each, Worker) else each for each in given]

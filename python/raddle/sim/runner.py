"""Runs an application in virtual time, which moves only while the driver waits."""

from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from typing import NoReturn

from raddle._core import allocator as core_allocator
from raddle._core import sim as core
from raddle._core.cluster import describe_duration
from raddle.backend.manager import FinalStatus, Stream
from raddle.base.errors import InputError
from raddle.driver.errors import WaitTimeoutError
from raddle.driver.groups import core_hint
from raddle.driver.runner import Context, Runner
from raddle.driver.threads.finishing import FINISH_WITHIN, NO_ANSWER, check_finished
from raddle.model.blocks import Blocks
from raddle.model.resources import Resources
from raddle.model.workers import Worker
from raddle.placement import Explanation
from raddle.sim.behaviour import Behaviour, Launch
from raddle.sim.shared_world import SharedWorld

Model = Behaviour | Callable[[Launch], Behaviour]

LONGEST_WAIT = timedelta(days=1)
"""Of a wait with no time-out, so that a test whose workers never come fails and does not hang."""

_FINISH_AGAIN_AFTER = timedelta(seconds=1)
_DEFAULT_BEHAVIOUR = {True: Behaviour(run_time="10s"), False: Behaviour()}  # By whether the group is a job.


class SimulatedRunner(Runner):
    """A `Runner` over a simulated world.

    Args:
        driver: Its number in the world.
        models: By group, and under None for all others. It may change at any time.
        on_finish: Is called once the application has ended.

    Attributes:
        has_finished: Whether the driver has left the world.
    """

    is_virtual = True

    def __init__(
        self,
        context: Context,
        world: SharedWorld,
        driver: int,
        models: Mapping[str | None, Model],
        on_finish: Callable[[], None],
    ) -> None:
        self._seed = hash((world.seed, driver)) % 2**64
        super().__init__(context, world.core.settings().site_specs(), self._seed)
        self.lock, self.has_finished = world.lock, False
        self._world, self._driver, self._models, self._on_finish = world, driver, models, on_finish
        self._changes = 0  # Rises whenever a wait may be over.
        self._was_connected = False
        self._output: dict[tuple[str, str], Behaviour] = {}

    def start(self) -> None:
        """Enter the world."""
        idle_heartbeat = self.context.policy._to_core().idle_heartbeat
        with self.lock:
            self._world.check_between_steps()
            self._world.core.attach(self._driver, self.allocator, idle_heartbeat, self._behaviour_of)
            self._world.listeners[self._driver] = self._take_news

    def restart(self, away: timedelta) -> None:
        """Do what a driver's death and `Application.attach` with `resubmit` do to the allocator."""
        with self.step():
            self.check_open()
            records = self.allocator.take_changes(True)
            self._leave()
            try:
                self._world.advance(away)
            finally:
                self.allocator = core_allocator.Allocator(
                    self.context.policy._to_core(),
                    self._world.core.settings().site_specs(),
                    self._log,
                    self._seed,
                )
                for definition, saved in zip(self.definitions, records.groups, strict=True):
                    near = core_hint(definition.blocks, definition.size)
                    self.allocator.add_group(self.now(), definition.to_core(), saved.target, near)
                    if saved.cancelled:
                        self.allocator.cancel(self.now(), saved.group)
                self.allocator.restore(self.now(), [records], True)
                self.start()

    def now(self) -> timedelta:
        """The world's clock."""
        with self.lock:
            return self._world.core.now()

    def prepare(self, size: Resources, near: Blocks | None) -> None:
        """Simulated hosts have no other names to look up."""

    def flush(self) -> None:
        """Also note that the driver has made a call."""
        self._changes += 1
        super().flush()

    def publish(self, events: list[core_allocator.Event]) -> None:
        """Also put them in the trace."""
        self._changes += 1
        for event in events:
            self._world.core.record(self._driver, event)
        super().publish(events)

    def wait(self, done: Callable[[], bool], timeout: timedelta | None) -> bool:
        """Move time on. What the driver waits for changes with an event or a call, so `done` is tested then."""
        tested_at = -1

        def is_done() -> bool:
            nonlocal tested_at
            if tested_at == self._changes:
                return False
            tested_at = self._changes
            return done()

        return self.run_until(is_done, timeout)

    def run_until(self, done: Callable[[], bool], timeout: timedelta | None) -> bool:
        """As `wait`, but test `done` after every step."""
        deadline = self._deadline(timeout)
        while True:
            with self.lock:
                if done():
                    return True
                if not self._world.step(deadline):
                    return done() or self._time_out(timeout)

    async def wait_async(self, done: Callable[[], bool], timeout: timedelta | None) -> bool:
        """Move time on, and let other tasks run after each step. It never moves past another task's wait."""
        import asyncio

        waiter = done, self._deadline(timeout)
        self._world.waiters.append(waiter)
        try:
            while True:
                await asyncio.sleep(0)
                with self.lock:
                    if done():
                        return True
                    if any(_is_over(other) for other, _ in self._world.waiters if other is not done):
                        continue
                    if (
                        not self._world.step(min(end for _, end in self._world.waiters))
                        and self.now() >= waiter[1]
                    ):
                        return done() or self._time_out(timeout)
        finally:
            self._world.waiters.remove(waiter)

    def application_ids(self) -> dict[str, str]:
        """As YARN spells them, with the site's number for its manager's start time."""
        with self.lock:
            ids = (self._world.core.application_id(site, self._driver) for site in range(len(self.sites)))
            return {site: id_ for site, id_ in zip(self.sites, ids, strict=True) if id_}

    def ui_settings(self) -> Mapping[str, str]:
        """There is no proxy."""
        return {}

    def stream_log(
        self, site: str, container: str, stream: Stream, tail: int | None, start: int
    ) -> Iterator[bytes]:
        """What the worker's `Behaviour` says that it wrote."""
        written: str = getattr(self._output.get((site, container)), stream, "")
        yield written.encode()[-tail if tail else start :]

    def finish(self, status: FinalStatus, diagnostics: str) -> None:
        """Leave the world. A site that cannot be reached is tried for as long as a real one would be."""
        with self.lock:
            if self.has_finished:
                return
            self._leave()
            self.has_finished = True
            deadline = self.now() + FINISH_WITHIN
            while (unreached := self._world.core.finish(self._driver)) and self.now() < deadline:
                self.wait(lambda: False, _FINISH_AGAIN_AFTER)
            errors = {self.sites[site]: NO_ANSWER for site in unreached}
            self._take_finish(errors)
        check_finished(errors, self.application_ids())
        self._on_finish()

    def _leave(self) -> None:
        self._world.check_between_steps()
        self._world.core.detach(self._driver)
        del self._world.listeners[self._driver]

    def _deadline(self, timeout: timedelta | None) -> timedelta:
        return self.now() + (LONGEST_WAIT if timeout is None else timeout)

    def _take_news(self) -> None:
        super().flush()
        self._changes += not self._was_connected or self.error is not None  # Neither need come with an event.
        self._was_connected = self.allocator.is_connected()

    def _time_out(self, timeout: timedelta | None) -> bool:
        return self._give_up() if timeout is None else False

    def _give_up(self) -> NoReturn:
        message = (
            f"still waiting after a simulated {describe_duration(LONGEST_WAIT)}; a timeout can allow longer."
        )
        explanation = None
        for number, definition in enumerate(self.definitions):
            status = self.allocator.status(number)
            if status.ready + status.succeeded < status.target:
                explanation = Explanation._from_core(self.allocator.explain(number))
                message += f"\n{definition.name}: {explanation}"
        raise WaitTimeoutError(message, explanation)

    def _behaviour_of(self, action: core_allocator.Action) -> core.Behaviour:
        definition = self.definitions[action.attempt.group]
        model = (
            self._models.get(definition.name)
            or self._models.get(None)
            or _DEFAULT_BEHAVIOUR[definition.is_job]
        )
        if callable(model):
            process = self.context.launch_spec(action)
            worker = Worker._from_core(action.attempt, "starting", self.sites)
            self._world.is_in_model = True
            try:
                model = model(
                    Launch(worker, process.command, process.env, action.blocks, self.context.submission.name)
                )
            finally:
                self._world.is_in_model = False
            if not isinstance(model, Behaviour):
                raise InputError(f"the model of {definition.name} must return a Behaviour, got {model!r:.80}")
        if model.stdout or model.stderr:
            self._output[self.sites[action.attempt.site], action.attempt.container] = model
        behaviour = model._to_core()
        if behaviour.saves() and not definition.is_job:
            raise InputError(f"{definition.name} is a service, and only a job's workers go on from a save")
        return behaviour


def _is_over(done: Callable[[], bool]) -> bool:
    try:
        return done()
    except Exception:  # Its own task will meet the same error.
        return True

"""Runs an application in real time: a heartbeat thread for each site, launchers, and a thread for deadlines."""

import contextlib
import logging
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from ipaddress import ip_address
from typing import Any

from raddle._core import allocator as core
from raddle.backend.manager import FinalStatus, Manager, StaleContainerError, Stream
from raddle.base.clock import WallClock
from raddle.base.errors import (
    ApplicationEndedError,
    ApplicationKilledError,
    InputError,
    RaddleError,
)
from raddle.base.threads import start_thread
from raddle.driver.definition import GroupDefinition
from raddle.driver.recovery.journal import Store
from raddle.driver.recovery.saved import Saved
from raddle.driver.recovery.writer import JournalWriter
from raddle.driver.runner import Context, CoreHint, Runner
from raddle.driver.sites import SiteSpec
from raddle.driver.threads.finishing import check_finished, finish_all
from raddle.driver.threads.heartbeat import Heartbeat
from raddle.driver.threads.launchers import Launchers
from raddle.driver.threads.quotas import watch_quotas
from raddle.local.manager import LocalManager
from raddle.model.blocks import Blocks
from raddle.model.resources import Resources

logger = logging.getLogger("raddle")

_LONGEST_NAP = timedelta(hours=1)
_TICK = timedelta(seconds=1)
_ABSENCE = 3 * _TICK  # With no step for this long, the process was suspended or starved.


class LiveRunner(Runner):
    """A `Runner` over real managers.

    Args:
        context: From the application.
        sites: By name.
        remembered: To take over: by site, what its manager needs to attach.
        journal: To take over: the journal that said so.
    """

    def __init__(
        self,
        context: Context,
        sites: Mapping[str, SiteSpec],
        remembered: Mapping[str, Mapping[str, Any]] | None = None,
        journal: Store | None = None,
    ) -> None:
        weighed = [core.SiteSpec(name=name, weight=site.weight) for name, site in sites.items()]
        super().__init__(context, weighed, secrets.randbits(64))
        self.addresses = [site.address for site in sites.values() if site.address]
        self._sites = sites
        self._writer = JournalWriter(self._capture, journal)
        self._clock = WallClock()
        self._launchers = Launchers()

        # The lock guards these.
        self._changed = threading.Condition(self.lock)  # For raddle's own threads. Every step notifies it.
        self._wakers: set[Callable[[], object]] = set()
        self._remembered = dict(remembered or {})
        self._stepped_at = timedelta(0)
        self._is_leaving = False  # Once it is leaving, no heartbeat is due.
        self._watches_quotas = False
        self._unsaved_launches: list[core.Action] = []
        self._heartbeats = [
            Heartbeat(self, site, partial(self._new_manager, site), self._remembered.get(name))
            for site, name in enumerate(sites)
        ]

    def start(self) -> None:
        """Start the threads."""
        start_thread("raddle-deadlines", self._keep_deadlines)
        self._launchers.start()
        for heartbeat in self._heartbeats:
            start_thread("raddle-heartbeat", heartbeat.run)

    def now(self) -> timedelta:
        """Real time since the application was made."""
        return self._clock.now()

    def prepare(self, size: Resources, near: Blocks | None) -> None:
        """Before the next plan, have the embedded cluster grown, and the machines of `near` matched to nodes."""
        for heartbeat in self._heartbeats:
            has_grown = isinstance(heartbeat.manager, LocalManager) and heartbeat.manager.grow_for(size, near)
            with self.lock:
                heartbeat.has_new_nodes |= has_grown
                if (near is not None and heartbeat.aliases.expect(near)) or has_grown:
                    self.allocator.relist()

    def add_group(self, definition: GroupDefinition, count: int, near: CoreHint) -> int:
        """Also begin to watch the queues' limits, for the first gang."""
        if definition.together and 0 < len(self.addresses) < len(self.sites):
            raise InputError(
                "a gang's workers must reach each other, so it cannot span a local site and a cluster"
            )
        number = super().add_group(definition, count, near)
        if definition.together and not self._watches_quotas:
            self._watches_quotas = True
            start_thread("raddle-quotas", watch_quotas, self, lambda: list(map(self._manager, self.sites)))
        return number

    def expect_hosts(self, hosts: Sequence[str]) -> None:
        """Pass this on to every site."""
        with self.lock:
            for heartbeat in self._heartbeats if hosts else ():
                if heartbeat.aliases.expect(Blocks([hosts])):
                    self.allocator.relist()

    @contextlib.contextmanager
    def step(self) -> Iterator[timedelta]:
        """Also tell the allocator if the process has not been running."""
        with super().step() as now:
            if (away := now - self._stepped_at) > _ABSENCE:
                self.allocator.resumed(now, away)
            self._stepped_at = now
            yield now

    def flush(self) -> None:
        """Also hand the actions to the launchers, and wake waiters."""
        for action in self.allocator.take_actions():
            self._queue(action)
        super().flush()
        self._changed.notify_all()
        for wake in self._wakers:
            wake()

    def next_errand(self, site: int) -> core.Errand | None:
        """Wait for the site's next errand. None once there will be no more."""
        with self.lock:
            while not (self._is_leaving or self.allocator.has_ended(site)):
                if self._has_come(self.allocator.next_errand(site)):
                    with self.step() as now:
                        errand = self.allocator.take_errand(now, site)
                        return None if self.allocator.has_ended(site) else errand
        return None

    def save(self) -> bool:
        """Save all that has been decided, as `JournalWriter.save` does. Call it without the lock."""
        if not self._writer.save():
            return False
        with self.lock:
            while self._unsaved_launches:
                self._queue(self._unsaved_launches.pop())
        return True

    def end_site(self, site: int, error: Exception) -> None:
        """Nothing more can be asked of a site's master. After a kill, the application is ended everywhere."""
        ending = core.Ending.over if isinstance(error, ApplicationEndedError) else core.Ending.failed
        ending = core.Ending.killed if isinstance(error, ApplicationKilledError) else ending
        with self.step() as now:
            if self._is_leaving or self.allocator.why_ended() is not None:
                return
            self.allocator.site_ended(now, site, ending, str(error))
            if self.allocator.why_ended() is None:
                return
            self.error = self.error or error
        if ending == core.Ending.killed and len(self.sites) > 1:
            self._finish_everywhere("killed", str(error))  # Closing reports the sites that did not confirm.

    def wait(self, done: Callable[[], bool], timeout: timedelta | None) -> bool:
        """Block this thread. Not on `_changed`, whose wait can turn Ctrl-C into a RuntimeError."""
        began, asleep = self.now(), threading.Lock()

        def wake() -> None:
            if asleep.locked():
                asleep.release()

        try:
            while True:
                with self.lock:
                    if done():
                        return True
                    asleep.acquire(blocking=False)
                    self._wakers.add(wake)
                left = _LONGEST_NAP if timeout is None else timeout - (self.now() - began)
                if left <= timedelta(0):
                    return False
                asleep.acquire(timeout=min(left, _LONGEST_NAP).total_seconds())
        finally:
            with self.lock:
                self._wakers.discard(wake)

    async def wait_async(self, done: Callable[[], bool], timeout: timedelta | None) -> bool:
        """Suspend this task."""
        import asyncio

        loop, changed = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed under the task.
                loop.call_soon_threadsafe(changed.set)

        limit = asyncio.timeout(None if timeout is None else timeout.total_seconds())
        try:
            async with limit:
                while True:
                    with self.lock:
                        if done():
                            return True
                        changed.clear()
                        self._wakers.add(wake)
                    await changed.wait()
        except TimeoutError:
            if limit.expired():
                return False
            raise
        finally:
            with self.lock:
                self._wakers.discard(wake)

    def application_ids(self) -> dict[str, str]:
        """The sites' ids for the application, in the order in which they gave them."""
        sites = dict.fromkeys([*self._remembered, *self.sites])
        return {site: id_ for site in sites if (id_ := self._manager(site).application_id)}

    def ui_settings(self) -> Mapping[str, str]:
        """Of the first site to give an id."""
        return self._manager(next(iter(self.application_ids()))).ui_settings()

    def set_tracking_url(self, url: str) -> None:
        """Pass this on to every site."""
        for site in self.sites:
            self._manager(site).set_tracking_url(url)

    def limits_reached(self) -> list[str]:
        """A journal that holds launches back, or the embedded cluster's limit on processes."""
        if why := self._writer.why_stuck:
            return [f"No worker starts while {why}."]
        managers = (heartbeat.manager for heartbeat in self._heartbeats)
        return [why for each in managers if isinstance(each, LocalManager) and (why := each.why_full())]

    def driver_address(self) -> str:
        """The address that the first remote site reaches this machine at, if there is such a site."""
        addresses = [self._manager(site).driver_address() for site in self.sites]
        return min(addresses, key=lambda address: ip_address(address).is_loopback)

    def is_real(self, site: int) -> bool:
        """Whether a site is a YARN cluster, and not this machine."""
        return self._sites[self.sites[site]].address is not None

    def hdfs_tokens(self) -> list[Any]:
        """The newest delegation tokens that workers get, at every site."""
        return [token for site in self.sites for token in getattr(self._manager(site), "hdfs_tokens", ())]

    def stream_log(
        self, site: str, container: str, stream: Stream, tail: int | None, start: int
    ) -> Iterator[bytes]:
        """Read the log through the site's manager."""
        return self._manager(site).stream_log(container, stream, tail, start)

    def finish(self, status: FinalStatus, diagnostics: str) -> None:
        """Finish at all sites at once. Raises UnreachableError, naming those that did not confirm in time."""
        errors, ids = self._finish_everywhere(status, diagnostics), self.application_ids()
        if is_unconfirmed := bool(errors.keys() & ids.keys()):
            self.save()
        self._writer.close(remove=not is_unconfirmed)
        self._launchers.close()
        self._take_finish(errors)
        check_finished(errors, ids)

    def check_detachable(self) -> None:
        """Raise unless the application could be taken over."""
        if any(site.address is None for site in self._sites.values()):
            raise InputError("a local application cannot be detached: its workers end with the driver")
        self.check_open()
        self.save()
        self._writer.check_usable()

    def detach(self) -> None:
        """Leave the application running, and its journal to the next driver."""
        with self.step():
            is_ours = self.error is None and self.allocator.is_connected()
            self._is_leaving = self.has_detached = True
            self.error = self.error or ApplicationEndedError("this driver has detached from the application")
        if is_ours:
            self.save()
        self._writer.close(remove=False)
        self._launchers.close()
        for heartbeat in self._heartbeats:
            heartbeat.manager.detach()
        self.has_left = True
        self.redraw()

    def _finish_everywhere(self, status: FinalStatus, diagnostics: str) -> dict[str, str]:
        """Returns what went wrong, by site."""
        with self.step():
            self._is_leaving = True
        return finish_all({site: self._manager(site) for site in self.sites}, status, diagnostics)

    def _keep_deadlines(self) -> None:
        """Run the allocator's timers. They have their own thread, so that a manager that hangs delays no drain."""
        with self.lock:
            while not self.has_detached and self.allocator.why_ended() is None:
                if self._has_come(min(self.allocator.next_deadline(), self._stepped_at + _TICK)):
                    with self.step() as now:
                        self.allocator.advance(now)

    def _has_come(self, time: timedelta) -> bool:
        """Whether the time has come, after waiting for it or for the next change. Call it with the lock held."""
        if (left := time - self.now()) > timedelta(0):
            self._changed.wait(min(left, _LONGEST_NAP).total_seconds())
        return left <= timedelta(0)

    def _manager(self, site: str) -> Manager:
        return self._heartbeats[self.sites.index(site)].manager

    def _hurry(self, site: int) -> None:
        with self.step():
            self.allocator.hurry(site)

    def _new_manager(self, site: int, remembered: Mapping[str, Any] | None) -> Manager:
        name = self.sites[site]
        if remembered is None:
            with self.lock:
                self._remembered.pop(name, None)
        hooks: dict[str, Any] = {
            "remember": partial(self._remember, name),
            "wake": partial(self._hurry, site),
        }
        return self._sites[name].manager(replace(self.context.submission, remembered=remembered, **hooks))

    def _remember(self, site: str, data: Mapping[str, Any]) -> None:
        with self.step():
            self._remembered[site] = data
        self.save()

    def _capture(self, first_definition: int | None) -> Saved | None:
        with self.lock:
            # The end of an application empties its records, which a later resubmission needs as they were.
            if (
                not self._remembered
                or self.allocator.why_ended() is not None
                or len(self.addresses) < len(self.sites)
            ):
                return None
            changes = self.allocator.take_changes(first_definition is None)
            context, definitions = self.context, self.definitions[first_definition:]
            return Saved(
                context.submission,
                context.policy,
                self._sites,
                dict(self._remembered),
                definitions,
                [changes],
            )

    def _queue(self, action: core.Action) -> None:
        node = action.attempt.site, action.attempt.host
        self._launchers.submit(node, partial(self._carry_out, action, self._writer.begun))

    def _carry_out(self, action: core.Action, saves_before: int) -> None:
        """Act once the decision is saved. Actions that were decided together share one save."""
        is_saved = self._writer.save(saves_before)
        manager = self._heartbeats[action.attempt.site].manager
        if action.kind == core.ActionKind.launch and not is_saved:
            with self.lock:  # A later driver would use the attempt's number again.
                self._unsaved_launches.append(action)
        elif action.kind == core.ActionKind.launch:
            self._launch(manager, action)
        elif action.kind == core.ActionKind.signal:
            try:
                manager.signal(action.attempt.container)
            except RaddleError as error:
                logger.debug("could not signal %s: %s", action.attempt.worker, error)
        else:
            self._stop(manager, action)

    def _launch(self, manager: Manager, action: core.Action) -> None:
        site, container = action.attempt.site, action.attempt.container
        with self.step() as now:
            if not self.allocator.may_launch(now, site, container):
                return
        try:
            manager.launch(container, self.context.launch_spec(action))
        except ApplicationEndedError:
            return
        except (RaddleError, OSError) as error:
            with self.step() as now:
                self.allocator.launch_failed(
                    now, site, container, str(error), isinstance(error, StaleContainerError)
                )
        else:
            with self.step() as now:
                self.allocator.launched(now, site, container)

    def _stop(self, manager: Manager, action: core.Action) -> None:
        site, container = action.attempt.site, action.attempt.container
        try:
            ended = manager.stop(container, gracefully=action.kind == core.ActionKind.stop)
        except RaddleError as error:
            logger.debug("could not stop %s: %s", action.attempt.worker, error)
            with self.step() as now:
                self.allocator.node_silent(now, site, container)
        else:
            with self.step() as now:
                self.allocator.node_answered(now, site, container, ended)

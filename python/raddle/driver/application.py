"""An application: a driver's groups of workers on one cluster or several."""

import inspect
import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from raddle._core import MAX_WORKERS
from raddle._core import allocator as core
from raddle._core.cluster import describe_duration
from raddle.backend.launch import LaunchSpec
from raddle.backend.manager import Files, FinalStatus, Submission
from raddle.base.arguments import host_list, name_list, whole_number
from raddle.base.errors import ApplicationEndedError, ApplicationKilledError, InputError
from raddle.base.mailbox import Mailbox
from raddle.base.read_only import read_only
from raddle.base.units import Duration, parse_duration, parse_timeout
from raddle.driver import forks, lifetime
from raddle.driver.definition import Command, GroupDefinition, process_of
from raddle.driver.errors import GroupFailedError, WaitTimeoutError
from raddle.driver.final_status import final_status, unfinished
from raddle.driver.groups import Group, Hint, Job, Service, as_hint, core_hint, hosts_of
from raddle.driver.output.results import Results
from raddle.driver.recorder import Recorder
from raddle.driver.recovery.journal import Journal
from raddle.driver.recovery.saved import Saved
from raddle.driver.runner import Context, Runner
from raddle.driver.sites import On, Simulated, sites_of
from raddle.driver.submitted import submitted_as
from raddle.driver.submitted.inherited import Inherited
from raddle.driver.subscribers import EventStream, Subscribers
from raddle.driver.threads.live import LiveRunner
from raddle.driver.translation import translate
from raddle.events import Event, GroupFailed, GroupSucceeded, WorkerEnded
from raddle.inputs.near import to_share
from raddle.inputs.resolver import find_nodes
from raddle.model.blocks import Blocks, Near
from raddle.model.cluster import Cluster
from raddle.model.constraints import Constraint, as_constraint
from raddle.model.health import NoticeKind, core_notice
from raddle.model.policy import Policy
from raddle.model.resources import DEFAULT_SIZE, Resources
from raddle.model.workers import HostCounts

if TYPE_CHECKING:
    from raddle.driver.submitted.inside import Inside

logger = logging.getLogger("raddle")

_CALLBACKS_END_WITHIN_S = 2
_LOG_ENDS_WITHIN_S = 30

E = TypeVar("E", bound=Event)
G = TypeVar("G", bound=Group)


@read_only
class Application:
    """Gets workers for this process, and keeps them. Use it in ``with`` or ``async with``, or `close` it.

    Making one does not block: calls made before the cluster has answered are kept. Every method may be called
    from any thread. If the process ends first, the application ends with it.

    Args:
        name: What the cluster lists it as.
        on: ``"local"``, ``"yarn"`` (this machine's cluster), a configuration folder, a
            ResourceManager's ``host:port``, a `Local`, a `Simulation` or a `Federation`. In a driver that was
            submitted, ``"yarn"`` is the application that it runs in.
        policy: How to treat waiting, failures and drains.
        queue: Its YARN queue.
        tags: Its YARN application tags.
        tracking_url: The address of the driver's UI, for YARN's page to link to.
        files: Files and folders for every worker's working folder, or a mapping from the names they get there.
        environment: What every worker runs in: a venv's or conda's folder, such as `sys.prefix`, to pack and
            ship; a conda-pack, venv or pex archive; or ``python://``, ``venv://`` or ``conda://`` and a path
            that every node has.
        file_systems: Further ``hdfs://`` or ``viewfs://`` URLs, for which workers get tokens under Kerberos.
        viewers: The users and ``@groups``, or ``"*"``, whom YARN lets see it and read its logs, besides you.
        application_type: The type that YARN lists, such as ``SPARK``, in place of ``raddle``. The application
            then gets the tag ``raddle``, by which ``raddle list`` finds it.
    """

    # Kept, for a close that is interrupted and repeated.
    _final_status: tuple[FinalStatus, str] | None = None
    _is_taken_over = False
    _inside: "Inside | None" = None

    def __init__(
        self,
        name: str,
        on: On = "local",
        *,
        policy: Policy | None = None,
        queue: str | None = None,
        tags: Iterable[str] = (),
        tracking_url: str | None = None,
        files: Files = (),
        environment: str | os.PathLike[str] | None = None,
        file_systems: Iterable[str] = (),
        viewers: Iterable[str] = (),
        application_type: str | None = None,
    ) -> None:
        _check_policy(policy)
        if isinstance(on, type):
            raise InputError(f"on takes an instance, such as {on.__name__}(...), and not the class")
        if inside := submitted_as(on):
            files, environment = inside.found_here(files), inside.unless_submitted(environment)
        submission = Submission.checked(
            name, queue, tags, tracking_url, files, environment, file_systems, viewers, application_type
        )
        context = Context(policy or Policy(), submission, self._launch_spec, self._deliver)
        if inside:
            self._set_up_inside(inside, context)
        else:
            self._set_up(
                on._runner(context) if isinstance(on, Simulated) else LiveRunner(context, sites_of(on))
            )
        self._runner.warn_of_unused_arguments()
        if not self._runner.is_virtual:
            lifetime.watch(self)
        self._results.start()
        self._runner.start()

    @classmethod
    def attach(cls, application_id: str, *, resubmit: bool = False, timeout: Duration | None = "1m") -> Self:
        """Take over a YARN application whose driver has died or detached. Its groups are in `groups`.

        It works for the same user and journal folder, until YARN expires the master. If it fails, the
        application and its journal are left as they were.

        Args:
            application_id: What `id` was.
            resubmit: If the application is over, submit it anew, and run the workers not known to have succeeded.
            timeout: How long to wait for the cluster.
        """
        limit = parse_timeout(timeout)
        journal = Journal.open(application_id)
        self = cls.__new__(cls)
        try:
            saved = Saved.read(journal)
            context = Context(saved.policy, saved.submission, self._launch_spec, self._deliver)
            self._set_up(runner := LiveRunner(context, saved.sites, saved.remembered, journal))
            self._restore(saved, resubmit=resubmit)
        except BaseException:
            journal.release()
            raise
        try:
            runner.start()
            self.wait_registered(timeout=limit)
        except BaseException:
            with ExitStack() as afterwards:
                self._leave(runner.detach, afterwards)
            raise
        lifetime.watch(self)
        self._results.start()
        return self

    @property
    def name(self) -> str:
        """The name that the cluster lists the application under."""
        return self._runner.context.submission.name

    @property
    def policy(self) -> Policy:
        """The application's settings."""
        return self._runner.context.policy

    @property
    def id(self) -> str:
        """The cluster's id for the application; in a federation, the first given. Reading it waits for one."""
        return next(iter(self.ids.values()))

    @property
    def ids(self) -> dict[str, str]:
        """The application's id in each cluster that has given one, by the cluster's name in the federation."""
        if self._runner.error is None or not self._runner.application_ids():
            self.wait_registered()
        return self._runner.application_ids()

    @property
    def now(self) -> timedelta:
        """The time on the application's clock, which is virtual in a simulation."""
        return self._runner.now()

    @property
    def groups(self) -> Mapping[str, Group]:
        """The application's jobs and services, by name. Cancelled ones are left out."""
        with self._runner.lock:
            return MappingProxyType({group.name: group for group in self._groups if not group._is_cancelled})

    @property
    def history(self) -> list[Event]:
        """The application's last 10,000 events."""
        with self._runner.lock:
            return list(self._subscribers.history)

    @property
    def closed(self) -> bool:
        """Whether the application is over for this driver: closed, detached, or ended by the cluster."""
        return self._runner.error is not None

    def add_job(
        self,
        name: str,
        command: Command,
        *,
        count: int = 1,
        size: Resources = DEFAULT_SIZE,
        near: Near | None = None,
        output: str | os.PathLike[str] | None = None,
        whole_files: bool = False,
        where: Constraint | str | None = None,
        env: Mapping[str, str] | None = None,
        private_files: Mapping[str, str | bytes] | None = None,
        check_in: bool = False,
        signal_on_drain: bool | None = None,
        visible_tags: bool = False,
        together: bool = False,
        keep_going: bool = False,
        time_limit: Duration | None = None,
        policy: Policy | None = None,
    ) -> Job:
        """Run `count` workers until each has succeeded once. It does not block.

        Args:
            name: The group's name, and its workers' tag in constraints.
            command: A program and its arguments. No shell reads them.
            count: How many workers.
            size: What each takes.
            near: The data to share out among them, and to be near: URLs, or lists of blocks.
            output: An empty or new folder, here or in HDFS, for the files of the attempts that succeed.
            whole_files: Whether all blocks of a file go to one worker. Those of a compressed file always do.
            where: A constraint, or its text.
            env: Variables to set.
            private_files: Contents by file name, for secrets. They arrive with mode 0600 in ``$RADDLE_FILES``.
            check_in: Whether a worker is ready only once the driver has called `Group.check_in` for it.
            signal_on_drain: Whether a draining worker gets SIGTERM. By default, unless it checks in.
            visible_tags: Whether other applications' constraints can see these workers.
            together: Whether they are a gang: all start or none does, and when one ends badly all start again.
            keep_going: Whether the others go on when a worker has used up its attempts. `Job.join` raises at the end.
            time_limit: An attempt that runs for longer has failed.
            policy: Settings for this group alone. Those that it leaves out are the application's.
        """
        blocks = to_share(near, whole_files, self._runner.addresses)
        flags = check_in, _signals_on_drain(signal_on_drain, check_in), visible_tags
        process = process_of(command, env, private_files)
        definition = GroupDefinition(
            name,
            True,
            process,
            size,
            as_constraint(where),
            blocks,
            *flags,
            together=together,
            keep_going=keep_going,
            time_limit=None if time_limit is None else parse_duration(time_limit, "time_limit"),
            policy=self._policy_of_group(policy, check_in),
        )
        count = whole_number(count, "count", least=1, most=MAX_WORKERS)
        if output is not None:
            definition = replace(definition, output=self._results.new_claim(output))
        return self._add_new(Job, definition, count, blocks)

    def add_service(
        self,
        name: str,
        command: Command,
        *,
        count: int = 0,
        size: Resources = DEFAULT_SIZE,
        near: Hint | None = None,
        where: Constraint | str | None = None,
        env: Mapping[str, str] | None = None,
        private_files: Mapping[str, str | bytes] | None = None,
        check_in: bool = False,
        signal_on_drain: bool | None = None,
        visible_tags: bool = False,
        port: bool = False,
        policy: Policy | None = None,
    ) -> Service:
        """Keep `count` workers running, until `Service.scale` says otherwise. It does not block.

        The arguments are those of `add_job`, but `near` is only a hint, and may also be tasks by host.
        With `port`, each worker gets a free port of its node, as ``$RADDLE_PORT`` and `Worker.port`.
        """
        flags = check_in, _signals_on_drain(signal_on_drain, check_in), visible_tags
        definition = GroupDefinition(
            name,
            False,
            process_of(command, env, private_files),
            size,
            as_constraint(where),
            None,
            *flags,
            port=port,
            policy=self._policy_of_group(policy, check_in),
        )
        count = whole_number(count, "count", most=MAX_WORKERS)
        return self._add_new(Service, definition, count, as_hint(near, self._runner.addresses))

    def wait_registered(self, *, timeout: Duration | None = None) -> None:
        """Wait until the cluster has accepted the application and listed its nodes."""
        limit = parse_timeout(timeout)
        _check_in_time(self._runner.wait(self._is_registered, limit), limit)

    async def wait_registered_async(self, *, timeout: Duration | None = None) -> None:
        """`wait_registered`, to await."""
        limit = parse_timeout(timeout)
        _check_in_time(await self._runner.wait_async(self._is_registered, limit), limit)

    def cluster(self) -> Cluster:
        """The nodes, as they were last listed. It waits for the first listing."""
        if not self.closed:
            self.wait_registered()
        with self._runner.lock:
            return Cluster._from_core(self._runner.allocator.cluster())

    def ui_settings(self) -> Mapping[str, str]:
        """What a UI behind YARN's proxy needs: ``proxy_base``, ``filter`` and that filter's parameters."""
        self.wait_registered()
        return self._runner.ui_settings()

    def set_tracking_url(self, url: str) -> None:
        """Change what YARN's page links to, for a UI that starts after the application. It does not block."""
        if not isinstance(url, str) or not url.isprintable() or not url:
            raise InputError(f"url must be the address of a page, got {url!r:.80}")
        if not self._runner.addresses:
            logger.info("set_tracking_url does nothing here: only YARN has a page to link from")
        self._runner.set_tracking_url(url)

    def driver_address(self) -> str:
        """The IP address at which workers reach this machine: the one to listen on. Locally it is loopback."""
        return self._runner.driver_address()

    def excluded(self) -> set[str]:
        """The hosts that the policy, the driver's scheduler or failures exclude now."""
        with self._runner.lock:
            return set(self._runner.allocator.excluded())

    def set_scheduler_excluded(self, hosts: Iterable[str]) -> None:
        """Replace the hosts that the driver's own scheduler excludes. Workers that are there stay."""
        names = host_list(hosts, "hosts")
        with self._runner.step() as now:
            self._runner.expect_hosts(names)
            self._runner.allocator.set_scheduler_excluded(now, names)

    def notice(
        self, host: str, within: Duration | None, kind: NoticeKind = "vanishing", *, site: str | None = None
    ) -> bool:
        """Report that a node goes after `within`, as a spot watcher would. Its workers are drained and replaced.

        Returns false, and does nothing, for a deadline that has passed or is no earlier than the one held.
        For a host that matches no listed node it returns false and warns.
        In a federation, `site` tells apart hosts of the same name; without it, all of them are meant.
        """
        [name] = name_list([host], "host")
        sites = self._runner.sites
        if site is not None and site not in sites:
            raise InputError(f"there is no site {site!r:.80}; there are {', '.join(map(repr, sites))}")
        number = None if site is None else sites.index(site)
        deadline, core_kind = core_notice(given_at := self.now, within, kind)
        if deadline < given_at:
            return False
        name = self._listed_name(name)
        with self._runner.step() as now:
            return self._runner.allocator.notice(now, name, max(deadline, now), core_kind, number)

    @overload
    def on_event(self, callback: Callable[[Event], object]) -> Callable[[], None]: ...
    @overload
    def on_event(self, callback: Callable[[E], object], *kinds: type[E]) -> Callable[[], None]: ...
    def on_event(self, callback: Callable[[Any], object], *kinds: type[Event]) -> Callable[[], None]:
        """Call `callback` with each later event, or each of `kinds`. Returns a call that unsubscribes.

        Each callback has a thread of its own, so a slow or failing one holds up nothing else.
        """
        if not callable(callback) or (isinstance(callback, type) and issubclass(callback, Event)):
            raise InputError(f"on_event takes a function and then kinds of event, got {callback!r:.80} first")
        if inspect.iscoroutinefunction(callback):
            raise InputError(
                "on_event cannot await an async callback; use `async for event in app.events(...)`"
            )
        with self._runner.lock:
            mailbox = self._subscribers.add(callback, _checked_kinds(kinds))

        def unsubscribe() -> None:
            with self._runner.lock:
                self._subscribers.remove(mailbox)

        return unsubscribe

    @overload
    def events(self, *, timeout: Duration | None = None) -> EventStream[Event]: ...
    @overload
    def events(self, *kinds: type[E], timeout: Duration | None = None) -> EventStream[E]: ...
    def events(self, *kinds: type[Event], timeout: Duration | None = None) -> EventStream[Any]:
        """Iterate over the events in `history` and all later ones, or those of `kinds`, until the end.

        If the next one takes longer than `timeout`, it raises `WaitTimeoutError`.
        """
        limit = parse_timeout(timeout)
        return EventStream(self._runner, self._subscribers, _checked_kinds(kinds), limit)

    def record_events(self, path: str | os.PathLike[str]) -> None:
        """Write `history` and every later event to a file, as JSON Lines that `EventLog.read` reads.

        Call it early, and the file has all events, however many. It is replaced, unless the application was
        taken over from another driver. It is complete once the application is closed.
        """
        self._record(path, append=self._is_taken_over)

    def close(self, error: BaseException | None = None) -> None:
        """Stop all workers and end the application. It may be repeated.

        Workers that catch SIGTERM have the policy's `grace` to exit. Ctrl-C in that time kills them at once.

        The final status is failed after `error` or a group's failure, killed after an interrupt or with a job
        unfinished, and otherwise succeeded.

        Raises:
            UnreachableError: Naming each cluster that did not confirm within 30 s, and the id there.
        """
        if os.getpid() != self._process:  # A forked child that leaves the `with` must not end its parent's.
            return
        with ExitStack() as afterwards, self._leaving:
            if self._has_left:
                return
            if error is None and not self.closed and (names := unfinished(self._groups)):
                logger.warning(
                    "closing %s stops %s: join() a job to wait for it", self.name, ", ".join(names)
                )
            self._results.settle()
            with self._runner.step():
                cause = (
                    self._runner.error if isinstance(self._runner.error, ApplicationKilledError) else error
                )
                self._final_status = final = self._final_status or final_status(self._groups, cause)
                self._runner.error = self._runner.error or ApplicationEndedError(
                    "the application has been closed"
                )
            # SIGTERM does not end a submitted driver for good: YARN may run it again.
            for_good = not (self._inside and isinstance(error, lifetime.Terminated))
            self._leave(lambda: self._runner.close(*final), afterwards, for_good=for_good)

    def detach(self) -> str:
        """Leave the workers running, for `attach` to take over before YARN expires the master. Returns the id."""
        if not isinstance(runner := self._runner, LiveRunner):
            raise InputError("a simulated application cannot be detached")
        application_id = self.id
        with ExitStack() as afterwards, self._leaving:
            runner.check_detachable()
            self._results.settle()
            self._leave(runner.detach, afterwards)
        return application_id

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.close(error)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        import asyncio

        await asyncio.to_thread(self.close, error)

    def __repr__(self) -> str:
        groups = ", ".join(self.groups) or "no groups"
        return f"<Application {self.name}{' (closed)' * self.closed}: {groups}>"

    def _set_up(self, runner: Runner) -> None:
        self._runner = runner
        self._process = os.getpid()
        if not runner.is_virtual:
            forks.keep_from_children(runner)
        self._results = Results(runner)
        runner.expect_hosts(runner.context.policy.exclude)
        # The runner's lock guards these.
        self._groups: list[Group] = []
        self._inherited = Inherited()
        self._subscribers = Subscribers(threaded=not runner.is_virtual)
        self._loss_callbacks = Mailbox(threaded=not runner.is_virtual)

        self._leaving = threading.RLock()  # Held for all of a close or a detach, and guards this.
        self._has_left = False

    def _set_up_inside(self, inside: "Inside", context: Context) -> None:
        """Become the application of a submitted driver, with what its earlier attempts left."""
        self._inside, (runner, saved) = inside, inside.runner(context)
        self._set_up(runner)
        inside.keep_events(self.record_events)
        if saved:
            self._restore(saved, resubmit=False)
            self._inherited = Inherited(self._groups)
        inside.keep_status(lambda: self.groups.values(), lambda: self.closed)

    def _cancel_checked_in(self) -> None:
        """For a scheduler whose workers cannot outlive it: give up those of a submitted driver's earlier attempts."""
        with self._runner.lock:
            orphans = self._inherited.disown_checked_in()
        for service in orphans:
            service.cancel()

    def _record(self, path: str | os.PathLike[str], *, append: bool) -> None:
        began = None if self._runner.is_virtual else datetime.now(UTC) - self.now
        recorder = Recorder(path, began, append=append)
        with self._runner.lock:
            self._subscribers.record(recorder)
            forgotten, is_over = self._subscribers.forgotten, self._subscribers.closed
        if forgotten:
            logger.warning("%s lacks the first %d events: call record_events sooner", path, forgotten)
        if is_over:
            recorder.mailbox.join(time.monotonic() + _LOG_ENDS_WITHIN_S)

    def _leave(self, how: Callable[[], None], afterwards: ExitStack, *, for_good: bool = False) -> None:
        """Part from the cluster. After an interrupt that is still to do, and a later close does it.

        The wait for callbacks goes on `afterwards`, outside `_leaving`, since one of them may be closing too.
        """
        interrupted = is_over = False
        try:
            how()
            is_over = for_good  # Otherwise another driver may need what workers wrote.
        except BaseException as error:
            interrupted = not isinstance(error, Exception)
            raise
        finally:
            if not interrupted:
                self._has_left = True
                lifetime.forget(self)
                self._results.close(discard=is_over)
                with self._runner.step():
                    mailboxes = [*self._subscribers.close(), self._loss_callbacks]
                    self._loss_callbacks.close()
                    self._runner.log_lines.close()
                    writers = [self._runner.log_lines, *self._subscribers.close_recorders()]
                now = time.monotonic()
                for mailbox in writers:
                    afterwards.callback(mailbox.join, now + _LOG_ENDS_WITHIN_S)
                for mailbox in mailboxes:
                    afterwards.callback(mailbox.join, now + _CALLBACKS_END_WITHIN_S)

    def _policy_of_group(self, given: Policy | None, check_in: bool) -> Policy | None:
        _check_policy(given)
        policy, submission = given and given._over(self.policy), self._runner.context.submission
        if check_in and self._runner.addresses and (submission.files or submission.environment):
            return (policy or self.policy)._with_time_to_fetch()
        return policy

    def _add_new(
        self, kind: type[G], definition: GroupDefinition, count: int, near: Blocks | HostCounts | None
    ) -> G:
        if self._inside:
            definition = self._inside.for_every_attempt(definition, self._runner.context.submission)
        with self._runner.lock:
            inherited = self._inherited.claim(definition, count)
        if isinstance(inherited, Service) and near is not None and not inherited._is_cancelled:
            inherited.set_near(near)
        if isinstance(inherited, kind):
            return inherited
        definition.check_new(count, self._runner.context.submission if self._runner.addresses else None)
        with self._results.taking(definition.output):
            return self._add(kind, definition, count, near)

    def _add(
        self, kind: type[G], definition: GroupDefinition, count: int, near: Blocks | HostCounts | None
    ) -> G:
        self._runner.check_open()
        self._runner.prepare(definition.size, hosts_of(near))
        with self._runner.step():
            self._runner.check_open()
            number = self._runner.add_group(definition, count, core_hint(near, definition.size))
            group = kind(
                self._runner, number, definition, count, self._loss_callbacks, self._subscribers.publish
            )
            self._groups.append(group)
            self._results.watch(group)
        return group

    def _restore(self, saved: Saved, *, resubmit: bool) -> None:
        self._is_taken_over = True
        latest = {group.group: group for records in saved.log for group in records.groups}
        for definition, (_, state) in zip(saved.definitions, sorted(latest.items()), strict=True):
            group = self._add(
                Job if definition.is_job else Service, definition, state.target, definition.blocks
            )
            if state.cancelled:
                with self._runner.step() as now:
                    group._cancel(now)
            elif state.failure is not None:
                group._failure = GroupFailedError(state.failure)
        with self._runner.step() as now:
            self._runner.allocator.restore(now, saved.log, bool(resubmit))

    def _listed_name(self, host: str) -> str:
        """A name by which the listing knows the host, if the resolver can tie the two. That takes up to 2 s."""
        with self._runner.lock:
            if self._runner.is_virtual or not self._runner.allocator.is_connected():
                self._runner.expect_hosts([host])
                return host
        return find_nodes([(host,)], self.cluster()).get((host,), host)

    def _is_registered(self) -> bool:
        self._runner.check_open()
        return self._runner.allocator.is_connected()

    def _launch_spec(self, action: core.Action) -> LaunchSpec:
        group = self._groups[action.attempt.group]
        is_local = not (self._runner.is_virtual or self._runner.addresses)
        spec = group._definition.launch_spec(action, group._count, on_this_machine=is_local)
        return self._results.equip(group, action, spec)

    def _deliver(self, events: list[core.Event]) -> None:
        typed = [translate(event, self._groups, self._runner.sites) for event in events]
        for event, untyped in zip(typed, events, strict=True):
            self._runner.log(logging.DEBUG, event)
            if isinstance(event, WorkerEnded | GroupSucceeded | GroupFailed):
                self._results.see(event, self._groups[untyped.attempt.group])
        self._subscribers.publish(typed)


def _signals_on_drain(asked: bool | None, check_in: bool) -> bool:
    """By default a group that checks in gets no signal, because its driver moves the work."""
    return not check_in if asked is None else asked


def _check_policy(policy: object) -> None:
    if not isinstance(policy, Policy | None):
        raise InputError(f"policy must be a Policy, got {policy!r:.80}")


def _checked_kinds(kinds: Sequence[type[Event]]) -> tuple[type[Event], ...]:
    for kind in kinds:
        if not (isinstance(kind, type) and issubclass(kind, Event)):
            raise InputError(f"a kind of event is a class in raddle.events, got {kind!r:.80}")
    return tuple(kinds) or (Event,)


def _check_in_time(in_time: bool, limit: timedelta | None) -> None:
    if not in_time and limit is not None:
        raise WaitTimeoutError(
            f"the cluster has not accepted the application after {describe_duration(limit)}"
        )

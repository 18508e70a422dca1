"""One unmanaged application master."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta

from raddle._core.protocol import Call, Grant, Registration, Rejection, Reply
from raddle.backend.launch import LaunchSpec, check_fits_yarn
from raddle.backend.manager import FinalStatus, NotRegisteredError, Submission, viewer_list
from raddle.base.arguments import is_text
from raddle.base.errors import (
    ApplicationEndedError,
    ApplicationKilledError,
    ClusterError,
    InputError,
    UnreachableError,
)
from raddle.hadoop.connection import RemoteError
from raddle.hadoop.locator import Locator
from raddle.hadoop.rpc import CALL_SECONDS
from raddle.hadoop.sasl import AuthenticationError
from raddle.hadoop.schema import Message
from raddle.hadoop.tokens import Token, encode_credentials
from raddle.model.cluster import Node
from raddle.yarn.activation import Activation
from raddle.yarn.asks import allocate_request
from raddle.yarn.channel import Channel, TokenRefusedError
from raddle.yarn.client import MARK, ApplicationStatus, Client, UnknownApplicationError, is_under_way, polls
from raddle.yarn.containers import Containers
from raddle.yarn.ids import application_message, application_text, container_text
from raddle.yarn.launch_context import Shipment, launch_context, view_acls
from raddle.yarn.messages import pb
from raddle.yarn.nodes import NodeTable, resources_of, site_rules
from raddle.yarn.settings import Settings
from raddle.yarn.worker_access import WorkerAccess

logger = logging.getLogger(__name__)

_LONGEST_DIAGNOSTICS = 16 * 1024  # The manager keeps them in its state store.
_SURVIVOR_POLL_SECONDS = 1.0
_REJECTIONS = {
    pb.RejectionReason.RRP_COULD_NOT_PLACE_ON_NODE: "YARN found no node that meets the constraint",
    pb.RejectionReason.RRP_COULD_NOT_SCHEDULE_ON_NODE: "YARN could not evaluate the constraint on any node",
}


@dataclass(frozen=True)
class MasterSpec:
    """How a master's application is submitted.

    Attributes:
        on: Its cluster: "yarn", a configuration folder, or an address.
        name: The application's name.
        queue: Its queue; None for the cluster's default.
        user: The submitter; None for this user. Under Kerberos, another name needs proxy rights.
        tags: Its application tags.
        application_type: The type that YARN lists; None for raddle's own.
        viewers: The users and ``@groups``, or ``"*"``, who may see it and read its logs, besides the submitter.
        keep_containers: Whether a later master can attach to it.
        tracking_url: What YARN's pages link to.
        shipment: Files that every container gets. The manager renews the tokens that fetch them.
        on_token: Gets the application's id and token before the token is first used, and each later one.
    """

    on: Locator = "yarn"
    _: KW_ONLY
    name: str = "raddle"
    queue: str | None = None
    user: str | None = None
    tags: Sequence[str] = ()
    application_type: str | None = None
    viewers: Sequence[str] = ()
    keep_containers: bool = True
    tracking_url: str | None = None
    shipment: Shipment = Shipment()  # noqa: RUF009 (frozen)
    on_token: Callable[[str, Token], None] = lambda _id, _token: None

    def __post_init__(self) -> None:
        if isinstance(self.tags, str) or not isinstance(self.tags, Iterable):
            raise InputError(f"tags must be a list of strings, such as [{self.tags!r:.80}]")
        object.__setattr__(self, "tags", tuple(self.tags))  # The check below would use up an iterator.
        object.__setattr__(self, "viewers", tuple(viewer_list(self.viewers)))
        for name, is_sound, wanted in [
            ("keep_containers", isinstance(self.keep_containers, bool), "True or False"),
            ("shipment", isinstance(self.shipment, Shipment), "a Shipment"),
            ("on_token", callable(self.on_token), "a function"),
        ]:
            if not is_sound:
                raise InputError(f"{name} must be {wanted}, got {getattr(self, name)!r:.80}")
        for text in (self.name, self.queue or "", self.user or "", self.tracking_url or "", *self.tags):
            if not is_text(text):
                raise InputError(
                    f"an application's name, queue, user, tags and URL must be text, got {text!r:.80}"
                )


def spec_of(on: Locator, submission: Submission) -> MasterSpec:
    """The spec of the master that serves an `Application`, or a submitted driver."""
    return MasterSpec(
        on,
        name=submission.name,
        queue=submission.queue,
        tags=submission.tags,
        application_type=submission.application_type,
        viewers=submission.viewers,
        tracking_url=submission.tracking_url,
    )


class Master:
    """An application's master, which runs in this process. `MasterPool` makes and ends it.

    Threads may share it. It sends no heartbeat of its own, and YARN ends an application that is silent for
    ``yarn.am.liveness-monitor.expiry-interval-ms``.

    Attributes:
        application_id: None until the manager has given one.
        containers: Signals, stops and polls its containers, and reads their logs.
    """

    def __init__(self, spec: MasterSpec) -> None:
        self.spec = spec
        self.settings = Settings.read(spec.on)
        self.application_id: str | None = None
        self.containers = Containers(self.settings, spec.user)
        self._client = Client(self.settings, spec.user)
        self._access = WorkerAccess(self.settings.configuration, spec.user)
        self._nodes = NodeTable()
        self._ending = False
        self._had_ticket = self._lacks_ticket = False

        self._submitting = threading.Lock()  # Held while a submission is on its way.
        self._submission: Message | None = None  # Set once the manager may have the application.
        self._submission_answered = False
        self._channel: Channel | None = None

        self._heartbeat = threading.Lock()  # Guards the channel's order of calls, and what follows.
        self._largest: Message | None = None
        self._queue_name, self._queue = "", pb.QueueInfo()
        self._labels: list[Message] = []
        self._activation = Activation(self.settings)
        self._may_have_survivors = False
        self._reported: set[str] = set()  # Since registering, while survivors may still turn up.
        self._survivor_polls: list[float] = []  # When to look for them, last first.

    def __repr__(self) -> str:
        return f"<Master of {self.application_id or 'no application yet'} on {self.spec.on}>"

    @property
    def token(self) -> Token:
        """What a later master needs in order to attach. The manager changes it daily."""
        return self._for_attaching(self._open_channel().token)

    def status(self) -> ApplicationStatus:
        """The application's state, from the manager."""
        return self._client.status(self._id)

    def list_nodes(self) -> list[Node]:
        """All nodes, in any state, one for each host. Once the user's ticket has expired, the last known."""
        with self._noticing_the_end(), self._outliving_the_ticket():
            self._nodes.replace_all(self._client.node_reports())
        return self._nodes.hosts()

    def register(self) -> Registration:
        """Register with the manager: at first, after attaching, and after NotRegisteredError."""
        with self._heartbeat, self._noticing_the_end():
            response = self._open_channel().register(self.spec.tracking_url)
            if self._may_have_survivors and self._largest is None:
                self._open_channel().recall_exits()
            counts_cores = pb.SchedulerResourceTypes.CPU in response.scheduler_resource_types
            self._queue_name = response.queue
            self._read_queue(response.queue)
            largest = response.maximum_capability
            site = site_rules(self.settings.configuration, largest, self._queue, self._labels, counts_cores)
            self.containers.add_tokens(response.nm_tokens_from_previous_attempts)
            survivors = list(map(self.containers.add_survivor, response.containers_from_previous_attempts))
            if survivors:
                self._activation.begun()
            settling = self.settings.settling_seconds if self._may_have_survivors else 0.0
            self._largest, self._may_have_survivors = largest, True
            self._reported = {survivor.container for survivor in survivors}
            polls_left = range(int(settling / _SURVIVOR_POLL_SECONDS), 0, -1)
            self._survivor_polls = [time.monotonic() + poll * _SURVIVOR_POLL_SECONDS for poll in polls_left]
            return Registration(site, survivors, timedelta(seconds=settling))

    def allocate(self, call: Call) -> Reply:
        """Send one heartbeat. If that raises UnreachableError, the call is repeated before, or as, the next one."""
        with self._heartbeat, self._noticing_the_end():
            if self._largest is None:
                raise NotRegisteredError("the master has not registered yet")
            channel = self._open_channel()
            held = self._poll_for_survivors()
            request = allocate_request(call, self._largest)
            if self.spec.tracking_url:  # It may have changed since registering.
                request.tracking_url = self.spec.tracking_url
            channel.send(request)
            reply = self._reply(channel.receive())
            if held or self._survivor_polls:
                reply.survivors = reply.survivors + self._late_survivors(held, reply)
            if reply.grants or reply.survivors:
                self._activation.begun()
            if request.ask or request.scheduling_requests:
                self._activation.asked()
            has_headroom = bool(reply.headroom and reply.headroom.get("memory"))
            reply.held_back = self._activation.held_back(self._queue_name, has_headroom=has_headroom)
            return reply

    def keep_alive(self) -> None:
        """Put off the master's expiry. The manager keeps its news, and that of its last reply, for later."""
        with self._heartbeat, self._noticing_the_end():
            self._open_channel().last_reply()

    def start(self, container: str, spec: LaunchSpec) -> None:
        """Start a worker in a granted container. Doing so twice starts one."""
        check_fits_yarn(spec.encode())  # The limit is on what the user gave.
        context = launch_context(self._access.given_to(spec), self.spec.shipment, self._viewers)
        self.containers.start(container, context)

    def _launch(self, application_id: str | None) -> Token:
        """Submit the application, and wait for its token."""
        with self._noticing_the_end():
            self._submit(
                self._unused(application_id)
                if application_id
                else self._client.new_application().application_id
            )
            token = self._for_attaching(self._await_token())
            self.spec.on_token(self._id, token)
            self._connect(token)
            return token

    def _master_fields(self) -> dict[str, object]:
        """What the submission says of the master."""
        tokens = encode_credentials(self.spec.shipment.tokens, {})
        return {
            "unmanaged_am": True,
            "am_container_spec": {"tokens": tokens, "application_acls": view_acls(self._viewers)},
        }

    def _await_token(self) -> Token:
        deadline = time.monotonic() + CALL_SECONDS
        waiting = polls(deadline, f"{self._id} to be accepted")
        while not (report := self._client.report(self._id, deadline)).HasField("am_rm_token"):
            if (status := ApplicationStatus._from_report(report)).ended:
                raise ended_error(status)
            try:
                next(waiting)
            except UnreachableError as error:
                raise ClusterError(f"{error}: it is {status.state}. {status.diagnostics}") from None
        return Token.from_message(report.am_rm_token)

    def _for_attaching(self, token: Token) -> Token:
        """The token with all else that a later master needs."""
        return token

    def _attach(self, application_id: str, token: Token) -> None:
        self.application_id = application_text(application_message(application_id))
        self._may_have_survivors = True
        self._connect(token)

    def _finish(self, status: FinalStatus, diagnostics: str, deadline: float, *, may_kill: bool) -> None:
        """End the application with a final status, and wait until the manager confirms."""
        self._ending = True
        diagnostics = diagnostics.encode(errors="backslashreplace").decode()[:_LONGEST_DIAGNOSTICS]
        channel = self._open_channel()
        try:
            try:
                channel.finish(status, diagnostics, self.spec.tracking_url, deadline)
            except NotRegisteredError:
                with contextlib.suppress(RemoteError):  # Another thread's registration may have come first.
                    channel.register(self.spec.tracking_url, deadline)
                channel.finish(status, diagnostics, self.spec.tracking_url, deadline)
        except TokenRefusedError:
            if may_kill:
                self._kill(diagnostics, deadline)
            return
        except UnreachableError:  # The caller may never try again.
            self._client.disconnect()
            self.containers.disconnect()
            raise
        with contextlib.suppress(UnknownApplicationError, AuthenticationError):
            for _ in polls(deadline, f"{self._id} to finish"):
                if self._client.status(self._id, deadline).ended:
                    return

    def _kill(self, diagnostics: str, deadline: float) -> None:
        """Kill the application, if a submission has made or may yet make one, and wait for its end."""
        self._ending = True
        if not self._submitting.acquire(timeout=min(max(0.0, deadline - time.monotonic()), CALL_SECONDS)):
            raise UnreachableError(f"the ResourceManager has not answered the submission of {self._id}")
        self._submitting.release()
        if self._submission is None and self._channel is None:
            return
        if self._submission is not None and not self._submission_answered:
            # It may be in the manager's queue still, and would arrive after a kill that found nothing.
            with contextlib.suppress(RemoteError):
                self._client.submit(self._submission, deadline)
        with contextlib.suppress(UnknownApplicationError):
            self._client.kill(self._id, diagnostics, deadline)

    def _disconnect(self) -> None:
        self._ending = True
        self._client.close()
        self.containers.close()
        if self._channel:
            self._channel.close()

    @property
    def _id(self) -> str:
        if self.application_id is None:
            raise ClusterError("the application has not been submitted yet")
        return self.application_id

    @property
    def _viewers(self) -> list[str]:
        return [*self.spec.viewers, *filter(None, [self._access.proxy])]

    def _unused(self, application_id: str) -> Message:
        """The manager ignores a submission under an id in use, and we might then kill that application."""
        try:
            self._client.report(application_id)
        except UnknownApplicationError:
            return application_message(application_id)
        raise InputError(f"{application_id} exists already; attach to it with its token")

    def _submit(self, application_id: Message) -> None:
        spec = self.spec
        context = pb.ApplicationSubmissionContext(
            application_id=application_id,
            application_name=spec.name,
            application_type=spec.application_type or MARK,
            application_tags=spec.tags if spec.application_type in (None, MARK) else {*spec.tags, MARK},
            queue=spec.queue or "default",
            keep_containers_across_application_attempts=spec.keep_containers,
            **self._master_fields(),
        )
        with self._submitting:
            self._check_not_ending()
            self.application_id, self._submission = application_text(application_id), context
            self._client.submit(context)
            self._submission_answered = True

    def _connect(self, token: Token) -> None:
        self._channel = Channel(
            self.settings, token, lambda new: self.spec.on_token(self._id, self._for_attaching(new))
        )
        self._check_not_ending()

    def _open_channel(self) -> Channel:
        if self._channel is None:
            raise ClusterError("the application has not been accepted yet")
        return self._channel

    def _check_not_ending(self) -> None:
        if self._ending:
            raise ApplicationEndedError(
                f"the master of {self.application_id or 'the application'} has been closed"
            )

    @contextlib.contextmanager
    def _noticing_the_end(self) -> Iterator[None]:
        """Turn the many errors of an application that is over into the one that says why it is."""
        self._check_not_ending()
        try:
            yield
        except TokenRefusedError as refusal:
            self._check_not_ending()
            raise self._why_refused(refusal) from None
        except ClusterError:
            self._check_not_ending()
            raise

    @contextlib.contextmanager
    def _outliving_the_ticket(self) -> Iterator[None]:
        """Skip a call as the user if Kerberos no longer admits it. Workers need only the master's tokens."""
        try:
            yield
        except AuthenticationError as error:
            if not self._had_ticket:
                raise
            if not self._lacks_ticket:
                logger.warning(
                    "%s keeps running, but its list of nodes cannot be refreshed: %s", self._id, error
                )
            self._lacks_ticket = True
        else:
            self._had_ticket, self._lacks_ticket = True, False

    def _read_queue(self, name: str) -> None:
        """A restarted manager serves masters before users. To fail for that would mean registering twice."""
        try:
            with self._outliving_the_ticket():
                self._queue, self._labels = self._client.queue_info(name), self._client.labels()
        except UnreachableError:
            if self._largest is None:
                raise

    def _why_refused(self, refusal: TokenRefusedError) -> ClusterError:
        """An attempt ends, and loses its token, some time before its application is reported as over."""
        pauses = polls(time.monotonic() + CALL_SECONDS, f"{self._id} to end")
        try:
            while True:
                next(pauses)
                if is_under_way(self._client.attempt(self._live_report())):
                    return refusal
        except ApplicationEndedError as error:
            return error
        except AuthenticationError:
            return refusal

    def _live_report(self) -> Message:
        try:
            report = self._client.report(self._id)
        except UnknownApplicationError as error:
            raise ApplicationEndedError(str(error)) from None
        if (status := ApplicationStatus._from_report(report)).ended:
            raise ended_error(status)
        return report

    def _reply(self, response: Message) -> Reply:
        self.containers.add_tokens(response.nm_tokens)
        reply = Reply()
        reply.grants = list(map(self.containers.add, response.allocated_containers))
        reply.survivors = list(map(self.containers.add_survivor, response.containers_from_previous_attempts))
        reply.exits = self.containers.end(response.completed_container_statuses)
        reply.updated_nodes = [node._to_core() for node in self._nodes.update(response.updated_nodes)]
        doomed = [*response.preempt.strict_contract.container, *response.preempt.contract.container]
        reply.preemption_warnings = sorted({container_text(container.id) for container in doomed})
        reply.rejections = [
            Rejection(
                rejected.request.allocation_request_id, _REJECTIONS.get(rejected.reason, "YARN rejected it")
            )
            for rejected in response.rejected_scheduling_requests
        ]
        if response.HasField("limit"):
            reply.headroom = dict(resources_of(response.limit))
        return reply

    def _poll_for_survivors(self) -> list[Message]:
        """What the application holds, if it is time to look.

        A manager never announces the containers of a node that calls in after we have registered.
        """
        if not self._survivor_polls or self._survivor_polls[-1] > time.monotonic():
            return []
        # The heartbeat will say what is wrong.
        with contextlib.suppress(UnknownApplicationError, RemoteError), self._outliving_the_ticket():
            held = self._client.containers(self._id)
            self._survivor_polls = [due for due in self._survivor_polls if due > time.monotonic()]
            return held
        return []

    def _late_survivors(self, held: list[Message], reply: Reply) -> list[Grant]:
        """The ContainerReports, from before `reply`, that nothing has mentioned since registering."""
        self._reported.update(grant.container for grant in reply.grants + reply.survivors)
        self._reported.update(ended.container for ended in reply.exits)
        late = [report for report in held if container_text(report.container_id) not in self._reported]
        if not all(self.containers.can_call(report.node_id) for report in late):
            with contextlib.suppress(ClusterError):  # Registering is the only way to a node's token.
                self.containers.add_tokens(
                    self._open_channel().register(self.spec.tracking_url).nm_tokens_from_previous_attempts
                )
        survivors = [
            self.containers.add_survivor(
                pb.Container(
                    id=report.container_id,
                    node_id=report.node_id,
                    node_http_address=report.node_http_address,
                    resource=report.resource,
                )
            )
            for report in late
        ]
        self._reported.update(survivor.container for survivor in survivors)
        return survivors


def ended_error(status: ApplicationStatus) -> ApplicationEndedError:
    """The error for an application that is over, with the manager's diagnostics."""
    why = f": {status.diagnostics}" if status.diagnostics else ""
    if status.state == "killed":
        return ApplicationKilledError(f"{status.id} was killed{why}")
    return ApplicationEndedError(f"{status.id} has {status.state}{why}")

"""What any user may ask of a ResourceManager."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Self

from raddle._core import cluster as core
from raddle.base.arguments import is_text
from raddle.base.errors import ClusterError, InputError, UnreachableError
from raddle.hadoop.connection import RemoteError
from raddle.hadoop.rpc import CALL_SECONDS, RpcClient
from raddle.hadoop.sasl import user_identity
from raddle.hadoop.schema import Message
from raddle.hadoop.tokens import Token
from raddle.model.cluster import Cluster
from raddle.model.resources import Resources
from raddle.yarn.ids import application_message, application_text
from raddle.yarn.messages import pb
from raddle.yarn.nodes import NodeTable, resources_of, site_rules
from raddle.yarn.queues import read_quotas
from raddle.yarn.settings import RM, Settings

MARK = "raddle"
"""The type of raddle's applications, and a tag of those that have another type."""

_PROTOCOL = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB"
_STATES = {state.value: state.name.lower() for state in pb.YarnApplicationState}
_ENDED = "finished", "failed", "killed"
_FINAL_STATUSES = {
    status.value: status.name.removeprefix("APP_").lower() for status in pb.FinalApplicationStatus
}


class UnknownApplicationError(ClusterError):
    """The manager has no application with that id."""


class NotAViewerError(ClusterError):
    """The manager does not let this user see the application. The message has its own words."""


@dataclass(frozen=True)
class ApplicationStatus:
    """An application, as its manager reports it.

    Attributes:
        state: YARN's, in lower case: "accepted", "running", "finished", "failed", "killed" and so on.
        final_status: "undefined" until it ends; then "succeeded", "failed" or "killed".
        diagnostics: Why it waits, or why it ended.
        progress: From 0 to 1.
        containers: How many it holds.
        used: What they take together.
    """

    id: str
    name: str
    user: str
    queue: str
    tags: tuple[str, ...]
    state: str
    final_status: str
    diagnostics: str
    progress: float
    containers: int
    used: Resources
    tracking_url: str | None
    started: datetime
    finished: datetime | None

    @property
    def ended(self) -> bool:
        """Whether the application is over, with any result."""
        return self.state in _ENDED

    @classmethod
    def _from_report(cls, report: Message) -> Self:
        return cls(
            id=application_text(report.application_id),
            name=report.name,
            user=report.user,
            queue=report.queue,
            tags=tuple(sorted(report.application_tags)),
            state=_STATES.get(report.yarn_application_state, "unknown"),
            final_status=_FINAL_STATUSES.get(report.final_application_status, "undefined"),
            diagnostics=report.diagnostics.strip() if report.HasField("diagnostics") else "",
            progress=report.progress,
            containers=max(0, report.app_resource_usage.num_used_containers),
            used=resources_of(report.app_resource_usage.used_resources),
            tracking_url=None if report.tracking_url in ("", "N/A") else report.tracking_url,
            started=datetime.fromtimestamp(report.start_time / 1000, UTC),
            finished=datetime.fromtimestamp(report.finish_time / 1000, UTC) if report.finish_time else None,
        )


def polls(deadline: float, awaited: str) -> Iterator[None]:
    """Yield at once and then at growing intervals. Past the monotonic deadline, raise UnreachableError."""
    pause = 0.005
    while True:
        yield
        if time.monotonic() + pause >= deadline:
            raise UnreachableError(f"timed out waiting for {awaited}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)


class Client:
    """A user's calls to a ResourceManager. Threads may share it. Deadlines are monotonic times."""

    def __init__(self, settings: Settings, user: str | None = None) -> None:
        self.settings = settings
        identity = user_identity(settings.configuration, f"{RM}principal", user)
        self._rpc = RpcClient(settings.manager_name, _PROTOCOL, settings.client_addresses, identity)

    def disconnect(self) -> None:
        """Drop the connections. A later call makes a new one."""
        self._rpc.disconnect()

    def close(self) -> None:
        """Drop the connections for good."""
        self._rpc.close()

    def new_application(self) -> Message:
        """An id that nobody else is given, and the largest container."""
        return self._rpc.call("getNewApplication", pb.GetNewApplicationRequest())

    def submit(self, context: Message, deadline: float | None = None) -> None:
        """Submit an ApplicationSubmissionContext. The manager ignores a second one with the same id."""
        request = pb.SubmitApplicationRequest(application_submission_context=context)
        self._rpc.call("submitApplication", request, deadline)

    def report(self, application_id: str, deadline: float | None = None) -> Message:
        """The ApplicationReport. It has the master's token while the manager waits for it to register."""
        request = pb.GetApplicationReportRequest(application_id=application_message(application_id))
        try:
            reply = self._rpc.call("getApplicationReport", request, deadline)
        except RemoteError as error:
            if error.exception != "ApplicationNotFoundException":
                raise
            raise UnknownApplicationError(
                f"the ResourceManager does not know {application_id}: it is from another cluster, long over, "
                f"or was lost in a restart without {RM}recovery.enabled"
            ) from None
        return reply.application_report

    def viewed(self, application_id: str) -> Message:
        """As `report`, for a user who may be no viewer. The manager would give such a one a report with blanks."""
        report = self.report(application_id, self._rpc.prompt_deadline())
        if not _has_attempt(report):
            self.attempts(application_id)
        return report

    def attempts(self, application_id: str) -> list[Message]:
        """An ApplicationAttemptReport for each master that the application has had."""
        request = pb.GetApplicationAttemptsRequest(application_id=application_message(application_id))
        try:
            return list(self._rpc.call("getApplicationAttempts", request).application_attempts)
        except RemoteError as error:
            if "does not have privilege" not in error.detail:
                raise
            raise NotAViewerError(
                f"the ResourceManager refuses: {error.detail}; only its owner, its viewers (--viewer) and "
                "administrators may"
            ) from None

    def applications(self, *, ended: bool = False, queue: str | None = None) -> list[ApplicationStatus]:
        """Oldest first: raddle's that this user may see; or all in `queue`, those of others with blanks."""
        states = [number for number, name in _STATES.items() if name not in _ENDED]
        viewable = {"scope": pb.ApplicationsRequestScope.VIEWABLE}
        ours = [viewable | {name: [MARK]} for name in ("application_types", "applicationTags")]
        found: dict[str, ApplicationStatus] = {}
        for fields in [{"queues": [queue]}] if queue else ours:
            request = pb.GetApplicationsRequest(application_states=[] if ended else states, **fields)
            reports = self._rpc.call("getApplications", request).applications
            found |= {each.id: each for each in map(ApplicationStatus._from_report, reports)}
        return sorted(found.values(), key=lambda each: (each.started, each.id))

    def status(self, application_id: str, deadline: float | None = None) -> ApplicationStatus:
        """The application's state."""
        return ApplicationStatus._from_report(self.report(application_id, deadline))

    def kill(self, application_id: str, diagnostics: str, deadline: float) -> ApplicationStatus:
        """Kill the application unless it is over, and wait until the manager confirms that it is."""
        request = pb.KillApplicationRequest(
            application_id=application_message(application_id), diagnostics=diagnostics
        )
        waiting = polls(deadline, f"{application_id} to be killed")
        while not (status := self.status(application_id, deadline)).ended:
            next(waiting)
            self._rpc.call("forceKillApplication", request, deadline)
        return status

    def attempt(self, report: Message, deadline: float | None = None) -> Message:
        """The ApplicationAttemptReport of an ApplicationReport's present attempt; empty before the first."""
        if not _has_attempt(report):
            return pb.ApplicationAttemptReport()
        request = pb.GetApplicationAttemptReportRequest(
            application_attempt_id=report.current_application_attempt_id
        )
        reply = self._rpc.call("getApplicationAttemptReport", request, deadline)
        return reply.application_attempt_report

    def kill_container(self, container_id: Message, deadline: float) -> None:
        """Have a container's node kill it, on its next heartbeat."""
        request = pb.SignalContainerRequest(
            container_id=container_id, command=pb.SignalContainerCommand.FORCEFUL_SHUTDOWN
        )
        self._rpc.call("signalToContainer", request, deadline)

    def containers(self, application_id: str) -> list[Message]:
        """A ContainerReport for each container that the application holds. It waits as a heartbeat does."""
        deadline = self._rpc.prompt_deadline()
        report = self.report(application_id, deadline)
        if ApplicationStatus._from_report(report).ended or not _has_attempt(report):
            return []
        request = pb.GetContainersRequest(application_attempt_id=report.current_application_attempt_id)
        return list(self._rpc.call("getContainers", request, deadline).containers)

    def node_reports(self, deadline: float | None = None) -> list[Message]:
        """A NodeReport for each node manager, in any state. By default it waits as a heartbeat does."""
        deadline = deadline or self._rpc.prompt_deadline()
        reply = self._rpc.call("getClusterNodes", pb.GetClusterNodesRequest(), deadline)
        return list(reply.node_reports)

    def delegation_token(self, renewer: str) -> Token:
        """A delegation token, with which a process that has no ticket can make these calls as this user."""
        reply = self._rpc.call("getDelegationToken", pb.GetDelegationTokenRequest(renewer=renewer))
        # By this the manager knows the token for its own, when it comes to renew it.
        service = ",".join(map(str, self.settings.client_addresses))
        return replace(Token.from_message(reply.token), service=service)

    def labels(self) -> list[Message]:
        """A NodeLabel for each partition but the default one."""
        request = pb.GetClusterNodeLabelsRequest()
        try:
            return list(self._rpc.call("getClusterNodeLabels", request).node_labels)
        except RemoteError:  # A Router may not pass the call on.
            return []

    def queue_info(self, queue: str) -> Message:
        """The QueueInfo. It is empty if the queue does not exist, or is not ours to see."""
        try:
            reply = self._rpc.call("getQueueInfo", pb.GetQueueInfoRequest(queue_name=queue))
        except RemoteError:
            return pb.QueueInfo()
        return reply.queue_info

    def cluster(self, queue: str | None, owner: str | None = None) -> Cluster:
        """The nodes, with the rules and limits in `queue`: for a new application, or for one that `owner` has."""
        if queue is not None and not is_text(queue):
            raise InputError(f"queue must be a queue's name, got {queue!r:.80}")
        table = NodeTable()
        table.replace_all(self.node_reports(time.monotonic() + CALL_SECONDS))
        nodes = [node._to_core() for node in table.hosts()]
        info = self.queue_info(queue or "default")
        if queue and not info.ByteSize():
            raise ClusterError(f"the cluster has no queue {queue!r} that this user may see")
        site = site_rules(
            self.settings.configuration, self.new_application().maximum_capability, info, self.labels(), None
        )
        cluster = core.Cluster(nodes, [site])
        try:
            return Cluster._from_core(cluster, read_quotas(self.settings, queue, site, owner))
        except ClusterError as error:
            note = f"the queue's and the user's limits are not counted: {error}"
            return Cluster._from_core(cluster, notes=[note])


def is_under_way(attempt: Message) -> bool:
    """Whether an ApplicationAttemptReport's attempt has been launched, and has not begun to end."""
    states = pb.YarnApplicationAttemptState
    return attempt.yarn_application_attempt_state in (states.APP_ATTEMPT_LAUNCHED, states.APP_ATTEMPT_RUNNING)


def _has_attempt(report: Message) -> bool:
    """Whether the application has an attempt yet. Until then, the manager gives the attempt's number as -1."""
    return bool(report.current_application_attempt_id.attempt_id > 0)

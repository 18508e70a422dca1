"""A master's line to the scheduler: its token, its response ids, and never losing a reply."""

import re
import socket
from collections.abc import Callable

from raddle.backend.manager import AskRefusedError, NotRegisteredError
from raddle.base.errors import ClusterError
from raddle.hadoop.connection import RemoteError
from raddle.hadoop.digest import token_identity
from raddle.hadoop.rpc import RpcClient
from raddle.hadoop.sasl import accepted_qualities
from raddle.hadoop.schema import Message
from raddle.hadoop.tokens import Token
from raddle.yarn.client import polls
from raddle.yarn.messages import pb
from raddle.yarn.settings import RM, Settings

_PROTOCOL = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"
_REFUSALS = ("InvalidToken", "SaslException", "ApplicationAttemptNotFoundException")
_BAD_ASKS = ("InvalidResource", "InvalidLabelResource", "SchedulerInvalidReso")

# Asks for nothing, and each handler answers it in its own way. `scheduler` objects to the execution type,
# `placement-processor` drops it for having no tag, and the rest refuse every SchedulingRequest.
_HANDLER_PROBE = {
    "allocation_request_id": 0,
    "priority": {"priority": 2**31 - 1},
    "execution_type": {"execution_type": pb.ExecutionType.OPPORTUNISTIC},
    "resource_sizing": {"num_allocations": 0, "resources": {"memory": 1, "virtual_cores": 1}},
}


class TokenRefusedError(ClusterError):
    """The scheduler no longer accepts the master's token, most likely because the application is over."""


def expected_response(error: RemoteError) -> int:
    """The response id that the scheduler names when it is given a wrong one. Any other error is raised."""
    if not (expected := re.search(r"expect responseId to be ([0-9]+)", error.detail)):
        raise error
    return int(expected[1])


class Channel:
    """`finish` and `close` may come from any thread, and the rest from one at a time.

    `on_token` is given each new token, and returns before the token is used.
    """

    def __init__(self, settings: Settings, token: Token, on_token: Callable[[Token], None]) -> None:
        self.token, self._on_token = token, on_token
        self._qualities = accepted_qualities(settings.configuration)
        identity = token_identity(token, self._qualities)
        self._rpc = RpcClient(
            "the ResourceManager's scheduler", _PROTOCOL, settings.scheduler_addresses, identity
        )
        self._response_id = 0
        self._unanswered: Message | None = None
        self._unread = pb.AllocateResponse()
        self._takes_constraints = False

    def register(self, tracking_url: str | None, deadline: float | None = None) -> Message:
        """Register, for the first time or again."""
        request = pb.RegisterApplicationMasterRequest(
            host=socket.gethostname(), rpc_port=-1, tracking_url=tracking_url or ""
        )
        reply = self._call("registerApplicationMaster", request, deadline)
        self._response_id, self._unanswered, self._takes_constraints = 0, None, False
        return reply

    def recall_exits(self) -> None:
        """Just after attaching, keep for `receive` the exits in the last reply to the master before us.

        That one may have died before it saved them, and the scheduler reports an exit only once.
        """
        self._unread.completed_container_statuses.extend(self.last_reply().completed_container_statuses)

    def last_reply(self) -> Message:
        """Have the scheduler repeat itself. That counts as a sign of life, and acknowledges nothing."""
        previous_id = (self._response_id - 1) % 2**31  # Registering renumbers the last reply as 0.
        request = pb.AllocateRequest(response_id=previous_id)
        return self._call("allocate", request, self._rpc.prompt_deadline())

    def send(self, request: Message) -> None:
        """Send an AllocateRequest. What the scheduler answers is kept for `receive`."""
        if request.scheduling_requests and not self._takes_constraints:
            self._check_handler(request.progress)
        self._exchange(request)
        if self._unread.HasField("am_rm_token"):
            self.roll_over(Token.from_message(self._unread.am_rm_token))

    def receive(self) -> Message:
        """All that the scheduler has answered since the last time, as one AllocateResponse."""
        unread, self._unread = self._unread, pb.AllocateResponse()
        return unread

    def finish(self, status: str, diagnostics: str, tracking_url: str | None, deadline: float) -> bool:
        """Unregister, and return whether the manager has stored that yet. The application ends a moment later."""
        request = pb.FinishApplicationMasterRequest(
            final_application_status=pb.FinalApplicationStatus[f"APP_{status.upper()}"],
            diagnostics=diagnostics,
            tracking_url=tracking_url or "",
        )
        return bool(self._call("finishApplicationMaster", request, deadline).is_unregistered)

    def roll_over(self, token: Token) -> None:
        """Make later calls with this token."""
        if token.identifier != self.token.identifier:
            self._on_token(token)
            self.token = token
            self._rpc.set_identity(token_identity(token, self._qualities))

    def release_own_container(self, container: Message, deadline: float) -> None:
        """End the attempt, which another master may have been driving. Its exits are kept for `receive`."""
        for _ in polls(deadline, "the last master's container to end"):
            request = pb.AllocateRequest(release=[container], response_id=self._response_id)
            try:
                response = self._call("allocate", request, deadline)
            except TokenRefusedError:
                return
            except RemoteError as error:
                self._response_id = (expected_response(error) - 1) % 2**31  # Brings the last reply again.
            else:
                self._response_id = response.response_id
                self._unread.completed_container_statuses.extend(response.completed_container_statuses)

    def close(self) -> None:
        """Drop the connection for good."""
        self._rpc.close()

    def _exchange(self, request: Message) -> None:
        # Under an id that it has answered, the scheduler repeats its answer and ignores the request. So a
        # request whose fate is unknown goes again, unchanged, before any other.
        request.response_id = self._response_id
        if self._unanswered is not None and self._unanswered != request:
            self._exchange(self._unanswered)
            request.response_id = self._response_id
        self._unanswered = request
        try:
            response = self._call("allocate", request, self._rpc.prompt_deadline())
        except RemoteError as error:
            self._unanswered = None
            if any(name in str(error) for name in _BAD_ASKS) or "SchedulingRequest" in error.detail:
                raise AskRefusedError(f"YARN refused an ask: {error.detail}") from None
            if "responseId" in error.detail:
                raise ClusterError(
                    f"another master has attached to the application: {error.detail}"
                ) from None
            raise
        self._response_id, self._unanswered = response.response_id, None
        self._unread.MergeFrom(response)

    def _check_handler(self, progress: float) -> None:
        try:
            self._exchange(pb.AllocateRequest(scheduling_requests=[_HANDLER_PROBE], progress=progress))
            found = "it is placement-processor, which can neither queue nor cancel a request"
        except AskRefusedError as refusal:
            if "GUARANTEED" in str(refusal):
                self._takes_constraints = True
                return
            wrong_scheduler = "configured scheduler" in str(refusal)
            found = f"{RM}scheduler.class is another scheduler" if wrong_scheduler else "it is disabled"
        raise AskRefusedError(
            f"constraints that YARN evaluates need {RM}placement-constraints.handler=scheduler and the "
            f"Capacity Scheduler; on this cluster {found}"
        )

    def _call(self, method: str, request: Message, deadline: float | None = None) -> Message:
        try:
            return self._rpc.call(method, request, deadline)
        except RemoteError as error:
            if error.exception == "ApplicationMasterNotRegisteredException":
                raise NotRegisteredError("the ResourceManager has restarted; register again") from None
            if error.exception in _REFUSALS or "doesn't exist in cache" in error.detail:
                raise TokenRefusedError(f"the ResourceManager refused the master's token: {error}") from None
            raise

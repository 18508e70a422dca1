"""A master on a cluster with Kerberos.

YARN shows an unmanaged master's token only to a caller whose full name is the submitter's short one, which a
principal's never is. So the application gets an ordinary master container, the stand-in, which hands its token
to us and does nothing else.
"""

import logging
import math
import time
from contextlib import suppress
from dataclasses import replace

from raddle._core.protocol import Registration
from raddle.backend.manager import FinalStatus, NoLogError, NotRegisteredError
from raddle.base.errors import ClusterError, UnreachableError
from raddle.hadoop.connection import RemoteError
from raddle.hadoop.rpc import CALL_SECONDS
from raddle.hadoop.sasl import AuthenticationError
from raddle.hadoop.schema import Message
from raddle.hadoop.tokens import Token
from raddle.yarn.channel import TokenRefusedError
from raddle.yarn.client import ApplicationStatus, UnknownApplicationError, is_under_way, polls
from raddle.yarn.handover import master_token, new_key, stand_in_process
from raddle.yarn.ids import container_text
from raddle.yarn.launch_context import Shipment, launch_context
from raddle.yarn.log_source import LogSource
from raddle.yarn.master import Master, MasterSpec
from raddle.yarn.messages import pb
from raddle.yarn.nodes import label_for_master
from raddle.yarn.roster import STAND_IN
from raddle.yarn.settings import RM

logger = logging.getLogger(__name__)

_SIZE = {"memory": 128, "virtual_cores": 1}  # The scheduler rounds it up to its smallest container.
_ATTEMPTS = 2  # With one, YARN would not replace even a stand-in whose node was lost.
_NO_TOKEN = "under Kerberos the master's token comes from a node's web server, but"
_QUIET_SECONDS = 10.0  # For how long we wait for room before we say so.


class StandInMaster(Master):
    """A master behind a stand-in. If that is lost, YARN starts another and keeps the workers, and we register again."""

    def __init__(self, spec: MasterSpec) -> None:
        super().__init__(spec)
        self._key = new_key()
        self._activation.begun()  # By the time that we register, the stand-in runs.
        self._stand_ins: list[Message] = []  # The ContainerIds of those whose tokens we have had.

    def register(self) -> Registration:
        """Register with the manager: at first, after attaching, and after NotRegisteredError."""
        was_refused = False
        while True:
            try:
                return super().register()
            except NotRegisteredError:
                was_refused = True
            except RemoteError as error:
                if "already registered" not in error.detail:
                    raise
                if was_refused and self._largest is not None:
                    raise ClusterError(f"another master has attached to {self._id}") from None
                with self._heartbeat, self._noticing_the_end():
                    self._dismiss_stand_in()
            with self._heartbeat, self._noticing_the_end():
                self._open_channel().roll_over(self._await_token())
                self._may_have_survivors = True

    def _master_fields(self) -> dict[str, object]:
        shipment = Shipment(tokens=self.spec.shipment.tokens)
        context = launch_context(stand_in_process(self._key), shipment, self._viewers, STAND_IN)
        fields = {"am_container_spec": context, "resource": _SIZE, "max_app_attempts": _ATTEMPTS}
        if not self._client.labels():
            return fields
        label = label_for_master(
            self._client.node_reports(), self._client.queue_info(self.spec.queue or "default")
        )
        # The submission's own label would also hold for every worker.
        ask = {"priority": {"priority": 0}, "resource_name": "*", "capability": _SIZE, "num_containers": 1}
        return fields | (
            {"am_container_resource_request": [ask | {"node_label_expression": label}]} if label else {}
        )

    def _await_token(self) -> Token:
        """The token of a stand-in that we have not had. Room for one can take any time to come free."""
        complain_at = time.monotonic() + _QUIET_SECONDS
        pauses = polls(math.inf, "a stand-in")
        while True:
            next(pauses)
            report = self._live_report()
            if stand_in := self._stand_in_of(report):
                token = self._collect_token(stand_in, report.user)
                self._stand_ins.append(stand_in.container_id)
                if token:
                    return token
            elif time.monotonic() > complain_at:
                logger.warning("%s waits for its master's container: %s", self._id, report.diagnostics)
                complain_at = math.inf

    def _for_attaching(self, token: Token) -> Token:
        return replace(token, handover_key=self._key) if self.spec.keep_containers else token

    def _attach(self, application_id: str, token: Token) -> None:
        self._key = token.handover_key
        super()._attach(application_id, token)

    def _why_refused(self, refusal: TokenRefusedError) -> ClusterError:
        try:
            self._live_report()
        except AuthenticationError as error:  # A kinit in time saves the application.
            return UnreachableError(f"{refusal}, and a new one cannot be fetched: {error}")
        except ClusterError as error:
            return error
        return NotRegisteredError("the master's container has ended; register again")

    def _poll_for_survivors(self) -> list[Message]:
        held = super()._poll_for_survivors()
        if held and not self._stand_ins:  # We attached with a token that no master had registered with.
            self._stand_ins.append(self._client.attempt(self._live_report()).am_container_id)
        return [each for each in held if each.container_id not in self._stand_ins]

    def _finish(self, status: FinalStatus, diagnostics: str, deadline: float, *, may_kill: bool) -> None:
        """Also end the stand-in, since until then YARN keeps all the application's containers."""
        super()._finish(status, diagnostics, deadline, may_kill=may_kill)
        try:
            with suppress(UnknownApplicationError):
                self._end_attempt(deadline)
        except AuthenticationError as error:
            self.containers.stop_all(deadline)
            logger.warning("%s is over, but holds one container until YARN expires it: %s", self._id, error)

    def _end_attempt(self, deadline: float) -> None:
        report = self._client.report(self._id, deadline)
        if not ApplicationStatus._from_report(report).ended:  # It is not ours to end.
            return
        for _ in polls(deadline, f"the last container of {self._id} to end"):
            attempt = self._client.attempt(report, deadline)
            if attempt.yarn_application_attempt_state != pb.YarnApplicationAttemptState.APP_ATTEMPT_FINISHING:
                return
            with suppress(RemoteError):  # It may just have ended.
                self._client.kill_container(attempt.am_container_id, deadline)

    def _dismiss_stand_in(self) -> None:
        """An ordinary master registers only once, so taking over needs a new attempt."""
        if self.settings.most_attempts < _ATTEMPTS:
            raise ClusterError(f"under Kerberos, attaching needs {RM}am.max-attempts of {_ATTEMPTS} or more")
        if not self._key:
            raise ClusterError(f"{self._id} was not launched with keep_containers, so none can attach to it")
        stand_in = self._client.attempt(self._live_report()).am_container_id
        self._stand_ins.append(stand_in)
        self._open_channel().release_own_container(stand_in, time.monotonic() + CALL_SECONDS)

    def _stand_in_of(self, report: Message) -> Message | None:
        """The ContainerReport of the present stand-in, if it has been launched and is new to us."""
        attempt = self._client.attempt(report)
        if not is_under_way(attempt) or attempt.am_container_id in self._stand_ins:
            return None
        held = self._client.containers(self._id)
        return next((each for each in held if each.container_id == attempt.am_container_id), None)

    def _collect_token(self, stand_in: Message, owner: str) -> Token | None:
        """The stand-in's token, or None if it ends before handing that over. `owner` is the manager's name for us."""
        name, node = container_text(stand_in.container_id), stand_in.node_http_address
        deadline, problem = time.monotonic() + CALL_SECONDS, "it wrote nothing"
        logs, pauses, has_warned = LogSource(self.settings, owner), polls(math.inf, name), False
        while time.monotonic() < deadline:
            next(pauses)
            try:
                text = b"".join(logs.from_node(node, name, "handover")).decode(errors="replace")
            except (NoLogError, UnreachableError) as error:
                text, problem = "", str(error)
                if (
                    isinstance(error, UnreachableError) and not has_warned
                ):  # The node may be going, or come back.
                    logger.warning("%s %s; trying again", _NO_TOKEN, problem)
                    has_warned = True
            except ClusterError as error:
                raise type(error)(f"{_NO_TOKEN} {error}") from None
            if text.endswith("\n"):
                return master_token(text, self._key, name)
            if self._client.attempt(self._live_report()).am_container_id != stand_in.container_id:
                return None
        raise ClusterError(f"{_NO_TOKEN} {problem}")

"""The application of a submitted driver, as its `Manager`."""

import logging
import math
import os
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any, NoReturn

from raddle._core.protocol import Ask, AskRow, Call, ConstrainedAsk, Exit, Registration, Reply
from raddle.backend.manager import FinalStatus, NotRegisteredError, Submission
from raddle.backend.shipping import BUNDLE
from raddle.base.errors import ClusterError, UnreachableError
from raddle.hadoop.connection import RemoteError
from raddle.hadoop.schema import Message
from raddle.yarn.channel import TokenRefusedError
from raddle.yarn.ids import container_message
from raddle.yarn.managed.line import Line, SharedChannel
from raddle.yarn.managed.orders import Orders, this_attempt
from raddle.yarn.manager import YarnManager
from raddle.yarn.master import Master, MasterSpec

logger = logging.getLogger(__name__)

_TRUSTED_SECONDS = 2.0  # For how long an answer from the scheduler shows that we are still the master.
_STOP_SECONDS = 10.0
_RETRY_SECONDS = 1.0


class ManagedMaster(Master):
    """The master of this container's attempt, while it holds the line."""

    def __init__(self, spec: MasterSpec, line: Line) -> None:
        super().__init__(spec)
        self.application_id, attempt = this_attempt()
        self._line, self._channel = line, SharedChannel(self.settings, line)
        self._may_have_survivors = attempt > 1
        self._activation.begun()
        self._answered_at = -math.inf
        self._asks: dict[int, Ask | ConstrainedAsk] = {}  # By id, what would cancel each that is open.
        self._owed: Counter[int] = Counter()
        self._held: set[str] = set()

    def register(self) -> Registration:
        """Take up the attempt's registration, or make a new one after the manager's restart."""
        registration = super().register()
        self._held.update(survivor.container for survivor in registration.survivors)
        return registration

    def allocate(self, call: Call) -> Reply:
        """Send one heartbeat."""
        for ask in call.asks:
            last = ask.rows[-1]
            self._asks[ask.id] = Ask(ask.id, ask.priority, ask.size, ask.label, [AskRow("*", 0, last.relax)])
            self._owed[ask.id] = last.count
        for each in call.constrained_asks:
            fields = {name: getattr(each, name) for name in ("id", "priority", "size", "tag", "constraint")}
            self._asks[each.id], self._owed[each.id] = ConstrainedAsk(**fields, count=0), each.count
        began, reply = time.monotonic(), super().allocate(call)
        self._answered_at = began
        self._held.update(grant.container for grant in reply.grants + reply.survivors)
        self._held.difference_update(call.releases, (ended.container for ended in reply.exits))
        self._owed -= Counter(grant.ask for grant in reply.grants)
        self._asks = {number: ask for number, ask in self._asks.items() if number in self._owed}
        return reply

    def confirm(self) -> None:
        """Raise unless we are still the master. A node takes orders from an earlier attempt too."""
        if (now := time.monotonic()) - self._answered_at > _TRUSTED_SECONDS:
            with suppress(NotRegisteredError, RemoteError):  # The scheduler has accepted the token.
                self.keep_alive()
            self._answered_at = now

    def give_all_back(self) -> None:
        """Cancel the asks and end the workers. The application lasts until the driver exits."""
        if self._largest is None:
            self.register()
        plain, constrained = Call(), Call()
        plain.asks = [ask for ask in self._asks.values() if isinstance(ask, Ask)]
        constrained.constrained_asks = [ask for ask in self._asks.values() if isinstance(ask, ConstrainedAsk)]
        plain.progress = constrained.progress = 1.0
        try:
            self.allocate(plain)
        except NotRegisteredError:
            self.register()
            self.allocate(plain)
        self.containers.stop_all(time.monotonic() + _STOP_SECONDS)
        constrained.releases = sorted(self._held)
        self.allocate(constrained)

    def _why_refused(self, refusal: TokenRefusedError) -> NoReturn:
        self._line.end_attempt(refusal)

    def _poll_for_survivors(self) -> list[Message]:
        own = container_message(os.environ["CONTAINER_ID"])
        return [each for each in super()._poll_for_survivors() if each.container_id != own]


class SubmittedManager(YarnManager):
    """A submitted driver's manager. It submits and ends nothing: `finish` only gives back the workers and the line."""

    def __init__(self, orders: Orders, line: Line, submission: Submission) -> None:
        has_environment, has_files = (
            submission.environment == orders.environment,
            submission.files == orders.files,
        )
        further = replace(
            submission,
            environment=None if has_environment else submission.environment,
            files={} if has_files else submission.files,
        )
        super().__init__("yarn", further)
        self._submission, self._line = submission, line
        self._master = self._managed = ManagedMaster(self._spec, line)
        self._attaching = {"application_id": self._managed.application_id}
        self._has_shipped, self._has_finished = submission.remembered is not None, False
        if not self._has_shipped:
            files = {BUNDLE, *orders.files}
            resources = orders.staging["resources"].items()
            kept = {
                name: each for name, each in resources if (has_files if name in files else has_environment)
            }
            self._staging.take_over({**orders.staging, "resources": kept})

    def register(self) -> Registration:
        """Upload what the submitter did not, and take up the registration."""
        if not self._has_shipped:
            self._staging.add(f"attempt{this_attempt()[1]}-")
            self._has_shipped = True
            self._remember()
        registration = self._up_to_date().register()
        self._staging.keep_tokens_up()
        return registration

    def wait_until_confirmed(self) -> None:
        """Return once the scheduler has shown that we are still the master, however long it is away."""
        for tries in count():
            try:
                self._managed.confirm()
            except UnreachableError as error:
                if not tries:
                    logger.warning("closing waits, in case another attempt has the workers: %s", error)
                time.sleep(_RETRY_SECONDS)
            else:
                return

    def signal(self, container: str) -> None:
        """Pass this on to the node, but only while this attempt is still the master."""
        self._managed.confirm()
        super().signal(container)

    def stop(self, container: str, *, gracefully: bool) -> Exit | None:
        """Pass this on to the node, but only while this attempt is still the master."""
        self._managed.confirm()
        return super().stop(container, gracefully=gracefully)

    def finish(self, status: FinalStatus, diagnostics: str) -> None:
        """The supervisor adds `diagnostics` to its own, if the driver goes on to exit with a failure."""
        with self._ending:
            if self._has_finished:
                return
            self._has_finished = True
            self._staging.close(remove=False)
            self._line.write("diagnostics", diagnostics.encode(errors="backslashreplace"))
            self._line.write("tracking_url", (self._spec.tracking_url or "").encode())
            try:
                self._managed.give_all_back()
            except ClusterError as error:
                logger.warning("workers may run on until the driver exits: %s", error)
            finally:
                self._managed._disconnect()
                self._line.release()

    def _attach(self, remembered: Mapping[str, Any]) -> None:
        self._staging.take_over(remembered["staging"])

"""Calls to one Hadoop service, with time limits, retries and failover."""

import itertools
import secrets
import threading
import time
from collections.abc import Sequence

from raddle.base.errors import ClusterError, UnreachableError
from raddle.hadoop.configuration import Address
from raddle.hadoop.connection import Connection, ProtocolError, RemoteError
from raddle.hadoop.sasl import AuthenticationError, Identity
from raddle.hadoop.schema import Message

CALL_SECONDS = 60.0

_PROMPT_SECONDS = 15.0
_CONNECT_SECONDS = 10.0
_PAUSES = (0.0, 0.1, 0.5)  # Before each round over the addresses, in seconds.
_IDLE_CONNECTIONS = 2
_TRY_AGAIN = {
    "StandbyException",
    "RetriableException",
    "ObserverRetryOnActiveException",
    "NMNotYetReadyException",
    "InterruptedException",
}
_STOPPING = "java.lang.InterruptedException"  # The cause, when a server shuts down under a call.


class RpcClient:
    """A client of one service, which any number of threads may share.

    Args:
        name: What errors call the service, such as "the ResourceManager".
        protocol: The Java name of its protocol.
        addresses: Its servers, of which one is active.
        identity: Who we are to it.
    """

    def __init__(self, name: str, protocol: str, addresses: Sequence[Address], identity: Identity) -> None:
        self._name, self._protocol, self._addresses = name, protocol, addresses
        self._client_id = secrets.token_bytes(16)
        self._call_ids = itertools.count()
        self._closed = threading.Event()
        self._has_answered = self._is_answering = False
        self._lock = threading.Lock()  # Guards what follows.
        self._identity = identity
        self._active = 0
        self._idle: list[Connection] = []
        self._busy: dict[Connection, bool] = {}  # Whether each may be kept after its call.

    def call(self, method: str, request: Message, deadline: float | None = None) -> Message:
        """Call `method`, by a monotonic `deadline` or within a minute.

        A request that gets no answer is sent again unchanged, under the same call id, so it must be safe to
        repeat. After three rounds over the servers comes UnreachableError. A refusal is a RemoteError.
        """
        deadline = min(deadline or float("inf"), time.monotonic() + CALL_SECONDS)
        call_id = next(self._call_ids) % 2**31
        faults: dict[Address, str] = {}
        for retry, pause in enumerate(self._pauses()):
            if faults and time.monotonic() + pause >= deadline:
                break
            if self._closed.wait(pause):
                raise ClusterError(f"the connection to {self._name} has been closed")
            active = self._active
            address = self._addresses[active]
            try:
                reply = self._call_once(address, deadline, method, request, call_id, retry)
                self._has_answered = self._is_answering = True
                return reply
            except OSError as error:
                faults[address] = error.strerror or str(error)
            except ProtocolError as error:
                if not self._has_answered:  # The address is wrong, and trying again would not help.
                    raise
                faults[address] = str(error)
            except RemoteError as error:
                if error.exception not in _TRY_AGAIN and not error.detail.startswith(_STOPPING):
                    raise self._explained(error) from None
                faults[address] = str(error)
            self._active = (active + 1) % len(self._addresses)
            self.disconnect()
        self._is_answering = False
        tried = "; ".join(f"{address}: {fault}" for address, fault in faults.items())
        raise UnreachableError(f"cannot reach {self._name} ({tried})")

    def prompt_deadline(self) -> float:
        """The deadline for a call whose caller repeats it anyway, and wants to hear of silence early.

        After a call that got no answer it is the whole minute again, so that a slow server still gets through.
        """
        return time.monotonic() + (_PROMPT_SECONDS if self._is_answering else CALL_SECONDS)

    def set_identity(self, identity: Identity) -> None:
        """Make later calls as `identity`."""
        with self._lock:
            self._identity = identity
        self.disconnect()

    def disconnect(self) -> None:
        """Drop the connections, each once its call is over. A later call makes a new one."""
        with self._lock:
            idle, self._idle = self._idle, []
            self._busy = dict.fromkeys(self._busy, False)
        for connection in idle:
            connection.close()

    def close(self) -> None:
        """Drop all connections now. Calls under way, and later ones, fail."""
        self._closed.set()
        self.disconnect()
        with self._lock:
            busy = list(self._busy)
        for connection in busy:
            connection.close()

    def _pauses(self) -> list[float]:
        """The wait before each try. Servers drop idle connections, so a try on a kept one is extra."""
        others = [0.0] * (len(self._addresses) - 1)
        return [0.0] * bool(self._idle) + [wait for pause in _PAUSES for wait in (pause, *others)]

    def _call_once(
        self, address: Address, deadline: float, method: str, request: Message, call_id: int, retry: int
    ) -> Message:
        with self._lock:
            kept = self._idle.pop() if self._idle else None
        connect_by = min(deadline, time.monotonic() + _CONNECT_SECONDS)
        connection = kept or Connection(address, self._protocol, self._client_id, connect_by)
        try:
            with self._lock:
                self._busy[connection], identity = True, self._identity
            if self._closed.is_set():
                raise ConnectionAbortedError("closed")
            if not kept:
                connection.introduce(identity)
            return connection.call(method, request, call_id, retry, deadline)
        finally:
            with self._lock:
                wanted = self._busy.pop(connection, False) and not self._closed.is_set()
                if wanted and connection.reusable and len(self._idle) < _IDLE_CONNECTIONS:
                    self._idle.append(connection)
                else:
                    connection.close()

    def _explained(self, error: RemoteError) -> ClusterError:
        if "SIMPLE authentication is not enabled" not in error.detail:
            return error
        return AuthenticationError(
            f"{self._name} requires authentication, but the configuration does not set "
            f"hadoop.security.authentication to kerberos: {error.detail}"
        )

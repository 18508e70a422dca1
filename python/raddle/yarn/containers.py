"""An application's containers, and the calls to the node managers that run them."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from raddle._core.protocol import Exit, Grant
from raddle.backend.manager import ABORTED, StaleContainerError
from raddle.base.errors import ClusterError, UnreachableError
from raddle.base.threads import in_parallel
from raddle.hadoop.configuration import Address
from raddle.hadoop.connection import RemoteError
from raddle.hadoop.digest import token_identity
from raddle.hadoop.rpc import RpcClient
from raddle.hadoop.sasl import accepted_qualities
from raddle.hadoop.schema import Message
from raddle.hadoop.tokens import Token
from raddle.yarn.client import polls
from raddle.yarn.ids import container_message, container_text
from raddle.yarn.log_source import LogSource
from raddle.yarn.messages import pb
from raddle.yarn.nodes import resources_of
from raddle.yarn.output import note_container, noted_web_address
from raddle.yarn.settings import Settings

CONNECTED_NODES = 64

_PROTOCOL = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB"
_ENDED_KEPT = 10_000  # A service has no end of containers.
_POLL_SECONDS = 3.0
_GRACE_SECONDS = 1.0  # For reading an answer that came just in time.
_POLL_THREADS = 32
_STOP_SECONDS = 5.0


@dataclass(slots=True)
class _Container:
    node: Address
    web_address: str
    ask: int
    token: Token | None  # None once it has ended, or if it was running before the manager restarted.
    may_run: bool = False  # It may have a process.


class Containers:
    """Threads may share it. Only the nodes that were called last keep their connections."""

    def __init__(self, settings: Settings, user: str | None) -> None:
        self._logs = LogSource(settings, user)
        self._qualities = accepted_qualities(settings.configuration)
        self._lock = threading.Lock()  # Guards what follows.
        self._containers: dict[str, _Container] = {}
        self._lately_ended: deque[str] = deque()
        self._nodes: dict[Address, RpcClient] = {}
        self._recent: dict[Address, RpcClient] = {}

    def add_tokens(self, tokens: Iterable[Message]) -> None:
        """Take the NMTokens that the manager hands out once for each node, and again when its key changes."""
        for entry in tokens:
            node = _address(entry.node_id)
            identity = token_identity(Token.from_message(entry.token), self._qualities)
            with self._lock:
                rpc = self._nodes.setdefault(node, RpcClient("a NodeManager", _PROTOCOL, [node], identity))
            rpc.set_identity(identity)

    def add_survivor(self, container: Message) -> Grant:
        """Take a Container from before a registration."""
        grant = self.add(container)
        self._containers[grant.container].may_run = True
        return grant

    def add(self, container: Message) -> Grant:
        """Take a Container, new or not. A restarted manager has forgotten its ask, but we have not."""
        name, node = container_text(container.id), _address(container.node_id)
        with self._lock:
            new = _Container(node, container.node_http_address, container.allocation_request_id, None)
            known = self._containers.setdefault(name, new)
            if container.HasField("container_token"):
                known.token = Token.from_message(container.container_token)
        return Grant(name, known.ask, node.host, dict(resources_of(container.resource)))

    def end(self, statuses: Sequence[Message]) -> list[Exit]:
        """Take a heartbeat's ContainerStatuses."""
        return self._ended(list(map(_exit, statuses)))

    def can_call(self, node_id: Message) -> bool:
        """Whether we have the token for a NodeId."""
        return _address(node_id) in self._nodes

    def start(self, name: str, context: Message) -> None:
        """Start a container with a ContainerLaunchContext. Starting it twice is no error."""
        container = self._find(name)
        if (token := container.token) is None:
            return
        container.may_run = True
        note_container(name, container.web_address)
        request = pb.StartContainersRequest(
            start_container_request=[
                {"container_launch_context": context, "container_token": token.to_message()}
            ]
        )
        try:
            for failure in self._call(container.node, "startContainers", request).failed_requests:
                raise RemoteError(failure.exception.class_name, failure.exception.message)
        except RemoteError as error:
            if "allocated by a previous RM" in error.detail or "token is expired" in error.detail:
                raise StaleContainerError(f"{name} can no longer be launched: {error.detail}") from None
            if "Attempt to relaunch" not in error.detail and "already is running" not in error.detail:
                raise ClusterError(f"{container.node.host} refused to start {name}: {error}") from None

    def signal(self, name: str) -> None:
        """Send SIGTERM to a container's first process, and do not follow it with SIGKILL."""
        self._signal(name, pb.SignalContainerCommand.GRACEFUL_SHUTDOWN)

    def stop(self, name: str, *, gracefully: bool = False) -> Exit | None:
        """Kill a container's processes or, `gracefully`, end it once those that catch SIGTERM have exited.

        It does not wait, and may be repeated. It returns None while they run, and then the exit, whose status
        is -100 if the container has never started or is long gone.
        """
        if (container := self._containers.get(name)) is None:
            return Exit(name, ABORTED, "")
        ids, deadline = [container_message(name)], time.monotonic() + _STOP_SECONDS
        if not (found := self._statuses(container.node, ids, deadline)):
            return Exit(name, ABORTED, "")
        if _is_complete(found[0]):
            return self._ended([_exit(found[0])])[0]
        # A node drops the signals of a container whose files it is still fetching.
        if gracefully and found[0].container_sub_state != pb.ContainerSubState.CSS_SCHEDULED:
            self._signal(
                name, pb.SignalContainerCommand.OUTPUT_THREAD_DUMP, deadline
            )  # SIGQUIT: see the bootstrap.
            self._signal(name, pb.SignalContainerCommand.GRACEFUL_SHUTDOWN, deadline)
        else:
            self._kill(container.node, ids, deadline)
        return None

    def stop_all(self, deadline: float) -> None:
        """End the processes of all. A node that has not answered by the monotonic `deadline` is skipped."""
        with self._lock:
            names = [name for name, container in self._containers.items() if container.may_run]
        self._on_nodes(self._kill_and_wait, names, deadline - _GRACE_SECONDS)

    def poll_exits(self, names: Sequence[str]) -> list[Exit]:
        """Ask the nodes which of these have ended. A node that does not answer within seconds is skipped."""
        return self._ended(
            [_exit(each) for each in self._on_nodes(self._statuses, names) if _is_complete(each)]
        )

    def read_log(self, name: str, stream: str, tail: int | None = None) -> str:
        """What a container has written to "stdout" or "stderr", or the last `tail` bytes of it."""
        return self.read_log_bytes(name, stream, tail).decode(errors="replace")

    def read_log_bytes(self, name: str, stream: str, tail: int | None = None) -> bytes:
        """As `read_log`, for output that may not be text."""
        return b"".join(self.stream_log(name, stream, tail))

    def stream_log(self, name: str, stream: str, tail: int | None = None, start: int = 0) -> Iterator[bytes]:
        """As `read_log_bytes`, in small pieces. Without `tail`, they begin at byte `start`."""
        known = self._containers.get(name)
        web_address = known.web_address if known else noted_web_address(name)
        yield from self._logs.stream(web_address, name, stream, tail, start)

    def disconnect(self) -> None:
        """Drop the connections. A later call makes a new one."""
        with self._lock:
            for rpc in self._recent.values():
                rpc.disconnect()

    def close(self) -> None:
        """Drop the connections for good. Logs can still be read."""
        with self._lock:
            nodes = list(self._nodes.values())
        for rpc in nodes:
            rpc.close()

    def _ended(self, exits: list[Exit]) -> list[Exit]:
        with self._lock:
            for each in exits:
                if known := self._containers.get(each.container):
                    known.token, known.may_run = None, False
                    self._lately_ended.append(each.container)
            while len(self._lately_ended) > _ENDED_KEPT:
                self._containers.pop(self._lately_ended.popleft(), None)
        return exits

    def _on_nodes(
        self,
        ask: Callable[[Address, list[Message], float], list[Message]],
        names: Sequence[str],
        until: float | None = None,
    ) -> list[Message]:
        """The statuses that `ask` gets from the containers' nodes within seconds, or by the monotonic `until`."""
        by_node: dict[Address, list[Message]] = {}
        for name in names:
            if container := self._containers.get(name):
                by_node.setdefault(container.node, []).append(container_message(name))
        deadline = until or time.monotonic() + _POLL_SECONDS

        answers = in_parallel(
            lambda node: ask(node, by_node[node], deadline),
            by_node,
            deadline + _GRACE_SECONDS,
            "raddle-poll",
            _POLL_THREADS,
        )
        return [status for answer in answers.values() if isinstance(answer, list) for status in answer]

    def _statuses(self, node: Address, ids: list[Message], deadline: float) -> list[Message]:
        request = pb.GetContainerStatusesRequest(container_id=ids)
        return list(self._call(node, "getContainerStatuses", request, deadline).status)

    def _signal(self, name: str, command: int, deadline: float | None = None) -> None:
        request = pb.SignalContainerRequest(container_id=container_message(name), command=command)
        self._call(self._find(name).node, "signalToContainer", request, deadline)

    def _kill(self, node: Address, ids: list[Message], deadline: float) -> None:
        request = pb.StopContainersRequest(container_id=ids)
        self._call(node, "stopContainers", request, deadline)

    def _kill_and_wait(self, node: Address, ids: list[Message], deadline: float) -> list[Message]:
        self._kill(node, ids, deadline)
        statuses = self._statuses(node, ids, deadline)
        waiting = polls(deadline, "containers to end")
        with contextlib.suppress(UnreachableError):
            while not all(map(_is_complete, statuses)):
                next(waiting)
                statuses = self._statuses(node, ids, deadline)
        return statuses

    def _find(self, name: str) -> _Container:
        if name not in self._containers:
            raise ClusterError(f"{name} was not granted to this master")
        return self._containers[name]

    def _call(self, node: Address, method: str, request: Message, deadline: float | None = None) -> Message:
        if (rpc := self._nodes.get(node)) is None:
            raise ClusterError(f"the ResourceManager gave no token for the NodeManager at {node}")
        try:
            return rpc.call(method, request, deadline)
        finally:
            with self._lock:
                self._recent.pop(node, None)
                self._recent[node] = rpc
                if len(self._recent) > CONNECTED_NODES:
                    self._recent.pop(next(iter(self._recent))).disconnect()


def _is_complete(status: Message) -> bool:
    return bool(status.state == pb.ContainerState.C_COMPLETE)


def _exit(status: Message) -> Exit:
    diagnostics = status.diagnostics.strip() if status.HasField("diagnostics") else ""
    return Exit(container_text(status.container_id), status.exit_status, diagnostics)


def _address(node_id: Message) -> Address:
    return Address(node_id.host, node_id.port)

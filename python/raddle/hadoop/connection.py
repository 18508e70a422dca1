"""One connection of Hadoop's RPC: framing, authentication, and a call at a time."""

import contextlib
import io
import socket
import time
from typing import Any

from google.protobuf import proto
from google.protobuf.message import DecodeError

from raddle.base.errors import ClusterError
from raddle.hadoop.configuration import Address
from raddle.hadoop.messages import common
from raddle.hadoop.sasl import AuthenticationError, Identity, Mechanism
from raddle.hadoop.schema import Message, response_type

LARGEST_REPLY = 128 * 2**20  # As in Hadoop's own client.

_PLAIN_GREETING, _SASL_GREETING = b"hrpc\x09\x00\x00", b"hrpc\x09\x00\xdf"
_CONTEXT_CALL, _SASL_CALL = -3, -33
_State = common.SaslState


class RemoteError(ClusterError):
    """A server answered with a Java exception.

    Attributes:
        exception: The exception's class, without its package.
        detail: Its message, without the stack.
    """

    def __init__(self, exception: str, detail: str) -> None:
        super().__init__(exception, detail)
        self.exception = exception.replace("$", ".").rpartition(".")[2]
        self.detail = detail.partition("\n\tat ")[0].removeprefix(f"{exception}: ").strip()

    def __str__(self) -> str:
        return f"{self.detail} ({self.exception})"


class ProtocolError(ClusterError):
    """What a server sent is not Hadoop's RPC."""


class Connection:
    """Only `close` may come from a second thread. Network faults are OSErrors; deadlines are monotonic."""

    def __init__(self, address: Address, protocol: str, client_id: bytes, deadline: float) -> None:
        self.address = address
        self.reusable = False
        """Whether the last exchange ran to its end, so that another can follow."""
        self._protocol, self._client_id, self._deadline = protocol, client_id, deadline
        self._protection: Mechanism | None = None
        self._unwrapped = bytearray()
        self._socket = socket.create_connection(address, self._time_left())
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def introduce(self, identity: Identity) -> None:
        """Authenticate, before the first call."""
        self._write(_SASL_GREETING if identity.mechanism else _PLAIN_GREETING)
        if identity.mechanism:
            self._authenticate(identity.mechanism(self.address.host))
        user = {"effective_user": identity.user, "real_user": identity.real_user} if identity.user else None
        self._send(
            self._frame(_CONTEXT_CALL, common.IpcConnectionContext(user_info=user, protocol=self._protocol))
        )

    def call(self, method: str, request: Message, call_id: int, retry: int, deadline: float) -> Message:
        """Send a request and read its reply."""
        self.reusable, self._deadline = False, deadline
        header = common.RequestHeader(
            method_name=method, declaring_class_protocol_name=self._protocol, client_protocol_version=1
        )
        self._send(self._frame(call_id, header, request, retry=retry))
        return self._parse(
            self._receive(protected=self._protection is not None), call_id, response_type(request)
        )

    def close(self) -> None:
        """Hang up, which also ends a wait in another thread."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _authenticate(self, mechanism: Mechanism) -> None:
        reply = self._exchange(state=_State.NEGOTIATE)
        offers = {(offer.method, offer.mechanism): offer for offer in reply.auths}
        offer = offers.get((mechanism.method, mechanism.name))
        if reply.state != _State.NEGOTIATE or offer is None:
            offered = ", ".join(" ".join(filter(None, names)) for names in offers) or "no authentication"
            raise AuthenticationError(
                f"{self.address} offers {offered}, but {mechanism.method} {mechanism.name} is required"
            )
        response = mechanism.start(offer)
        offer.ClearField("challenge")
        reply = self._exchange(state=_State.INITIATE, token=response, auths=[offer])
        while reply.state == _State.CHALLENGE:
            reply = self._exchange(state=_State.RESPONSE, token=mechanism.respond(reply.token))
        if reply.state != _State.SUCCESS:
            raise self._nonsense(f"SASL state {reply.state}")
        mechanism.finish(reply.token)
        self._protection = mechanism if mechanism.wrap_size else None

    def _exchange(self, **fields: object) -> Message:
        self._write(self._frame(_SASL_CALL, common.RpcSasl(**fields)))
        return self._receive_sasl()

    def _receive_sasl(self) -> Message:
        return self._parse(self._receive(protected=False), _SASL_CALL, common.RpcSasl)

    def _frame(self, call_id: int, *messages: Message, retry: int = -1) -> bytes:
        header = common.RpcRequestHeader(
            rpc_kind=common.RpcKind.RPC_PROTOCOL_BUFFER,
            rpc_op=common.Operation.RPC_FINAL_PACKET,
            call_id=call_id,
            client_id=self._client_id,
            retry_count=retry,
        )
        body = io.BytesIO()
        for message in (header, *messages):
            proto.serialize_length_prefixed(message, body)
        return body.tell().to_bytes(4) + body.getvalue()

    def _send(self, frame: bytes) -> None:
        if self._protection is None:
            self._write(frame)
            return
        for start in range(0, len(frame), self._protection.wrap_size):
            wrapped = self._protection.wrap(frame[start : start + self._protection.wrap_size])
            self._write(self._frame(_SASL_CALL, common.RpcSasl(state=_State.WRAP, token=wrapped)))

    def _receive(self, *, protected: bool) -> bytes:
        read = self._read_protected if protected else self._read
        start = read(4)
        if start == b"HTTP":
            raise ProtocolError(f"{self.address} is a web server; raddle needs the RPC port")
        if (size := int.from_bytes(start)) > LARGEST_REPLY:
            raise self._nonsense(f"a reply of {size:,} bytes, past the limit of {LARGEST_REPLY // 2**20} MiB")
        return read(size)

    def _parse(self, frame: bytes, call_id: int, reply_type: Any) -> Message:
        stream = io.BytesIO(frame)
        header = self._next_message(stream, common.RpcResponseHeader)
        answers_us = header.HasField("status") and header.call_id == call_id % 2**32
        if header.status != common.RpcStatus.SUCCESS:
            self.reusable = answers_us and call_id >= 0 and header.status == common.RpcStatus.ERROR
            raise RemoteError(str(header.exception_class_name), str(header.error_msg))
        if not answers_us:
            raise self._nonsense("an answer to another call")
        reply = self._next_message(stream, reply_type)
        self.reusable = call_id >= 0
        return reply

    def _next_message(self, stream: io.BytesIO, message_type: Any) -> Message:
        try:
            message = proto.parse_length_prefixed(message_type, stream)
        except (DecodeError, ValueError, OverflowError):
            message = None
        if message is None:
            raise self._nonsense(f"a damaged {message_type.__name__}")
        return message

    def _read_protected(self, size: int) -> bytes:
        assert self._protection is not None
        while len(self._unwrapped) < size:
            self._unwrapped += self._protection.unwrap(self._receive_sasl().token)
        data = bytes(self._unwrapped[:size])
        del self._unwrapped[:size]
        return data

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            self._socket.settimeout(self._time_left())
            if not (part := self._socket.recv(min(size - len(data), 2**20))):
                raise ConnectionError("the reply was cut short" if data else "the server hung up")
            data += part
        return bytes(data)

    def _write(self, data: bytes) -> None:
        self._socket.settimeout(self._time_left())
        with contextlib.suppress(ConnectionError):  # The server may have said why it hung up. A read follows.
            self._socket.sendall(data)

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        return left

    def _nonsense(self, what: str) -> ProtocolError:
        return ProtocolError(f"{self.address} sent {what}; is it a Hadoop RPC port?")

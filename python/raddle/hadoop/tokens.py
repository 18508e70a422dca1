"""Hadoop's tokens, and the credentials that carry them."""

import base64
import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from google.protobuf import proto
from google.protobuf.message import DecodeError

from raddle.base.errors import InputError
from raddle.hadoop.messages import common
from raddle.hadoop.schema import Message

_WRITABLE_CREDENTIALS, _PROTOBUF_CREDENTIALS = b"HDTS\x00", b"HDTS\x01"


@dataclass(frozen=True)
class Token:
    """A secret that a server issued, and by which it knows us again. Its repr shows no secret.

    Attributes:
        handover_key: Ours, and never sent with the token. For a master under Kerberos, it opens later ones.
    """

    identifier: bytes = field(repr=False)
    password: bytes = field(repr=False)
    kind: str
    service: str
    handover_key: str = field(default="", repr=False)

    @classmethod
    def from_message(cls, message: Message) -> Self:
        """The token in a server's reply."""
        return cls(message.identifier, message.password, message.kind, message.service)

    def to_message(self) -> Message:
        """The token for a request."""
        return common.Token(
            identifier=self.identifier, password=self.password, kind=self.kind, service=self.service
        )

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Read what `to_text` wrote."""
        try:
            encoded, _, key = text.partition(".")
            message = common.Token.FromString(base64.b64decode(encoded, validate=True))
            token = replace(cls.from_message(message), handover_key=key)
        except (ValueError, TypeError, AttributeError, DecodeError):
            token = None
        if token is None or not (token.identifier and token.password and token.kind):
            raise InputError("the saved token is damaged")
        return token

    def to_text(self) -> str:
        """The token, secret included, for keeping in a private file."""
        encoded = base64.b64encode(self.to_message().SerializeToString()).decode()
        return f"{encoded}.{self.handover_key}".removesuffix(".")


def encode_credentials(tokens: Iterable[Token], secrets: Mapping[str, bytes]) -> bytes:
    """Tokens and named secrets, as a launch context or a token file holds them."""
    credentials = common.Credentials(
        tokens=[{"alias": token.service, "token": token.to_message()} for token in tokens],
        secrets=[{"alias": alias, "secret": secret} for alias, secret in secrets.items()],
    )
    encoded = io.BytesIO()
    encoded.write(_PROTOBUF_CREDENTIALS)
    proto.serialize_length_prefixed(credentials, encoded)
    return encoded.getvalue()


def decode_tokens(credentials: bytes) -> list[Token]:
    """The tokens in a container's token file. Raises ValueError if it is not one."""
    if credentials.startswith(_PROTOBUF_CREDENTIALS):
        try:
            stored = proto.parse_length_prefixed(
                common.Credentials, io.BytesIO(credentials[len(_PROTOBUF_CREDENTIALS) :])
            )
        except DecodeError as error:
            raise ValueError("the credentials are damaged") from error
        if stored is None:
            raise ValueError("the credentials end early")
        return [Token.from_message(each.token) for each in stored.tokens]
    stream = _Writables(credentials)
    if stream.take(len(_WRITABLE_CREDENTIALS)) != _WRITABLE_CREDENTIALS:
        raise ValueError("these are not credentials in the form that a NodeManager writes")
    entries = [[stream.text() for _ in range(5)] for _ in range(stream.number())]
    return [
        Token(id_, password, kind.decode(), service.decode()) for _, id_, password, kind, service in entries
    ]


def life_of(token: Token) -> tuple[float, float]:
    """When a delegation token was issued, and when it ends however it is renewed, in seconds since 1970."""
    stream = _Writables(token.identifier)
    stream.take(1)  # The version.
    for _ in "owner", "renewer", "real user":
        stream.text()
    return stream.number() / 1000, stream.number() / 1000


class _Writables:
    """Reads Hadoop's own serialisation. Raises ValueError at an early end."""

    def __init__(self, data: bytes) -> None:
        self._stream, self._size = io.BytesIO(data), len(data)

    def take(self, size: int) -> bytes:
        if len(data := self._stream.read(min(size, self._size))) != size:
            raise ValueError("the credentials are cut short")
        return data

    def number(self) -> int:
        """A VLong: up to 127 is itself, and otherwise the first byte says how many follow."""
        [first] = self.take(1)
        return first if first < 0x80 else int.from_bytes(self.take(0x90 - first))

    def text(self) -> bytes:
        return self.take(self.number())

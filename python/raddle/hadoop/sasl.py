"""What a connection needs of a SASL mechanism, and which one a configuration asks for."""

import importlib
import os
import pwd
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from raddle.base.errors import ClusterError, InputError
from raddle.hadoop.auth_to_local import short_name
from raddle.hadoop.configuration import Configuration
from raddle.hadoop.schema import Message

_QUALITIES = {"authentication": "auth", "integrity": "auth-int", "privacy": "auth-conf"}  # Weakest first.
SUBMITTER = "RADDLE_SUBMITTER"


class AuthenticationError(ClusterError):
    """We and a server could not prove to each other who we are, or not with the protection asked for."""


class Mechanism(Protocol):
    """The client's side of one SASL exchange, and then of the protection that it agreed on."""

    method: str
    """Hadoop's name for it: TOKEN or KERBEROS."""
    name: str
    """SASL's name for it: DIGEST-MD5 or GSSAPI."""
    wrap_size: int
    """After the exchange, the most bytes that `wrap` takes; 0 if traffic is not protected."""

    def start(self, offer: Message) -> bytes:
        """The first response to the server's offer, which has `protocol`, `server_id` and `challenge`."""

    def respond(self, challenge: bytes) -> bytes:
        """The response to a further challenge."""

    def finish(self, proof: bytes) -> None:
        """Take the server's last word, and raise AuthenticationError unless it has proved who it is."""

    def wrap(self, data: bytes) -> bytes:
        """Protect outgoing bytes."""

    def unwrap(self, data: bytes) -> bytes:
        """Check and open incoming bytes."""


@dataclass(frozen=True)
class Identity:
    """Who we are to a server.

    Attributes:
        user: The user to act as. None leaves that to the mechanism.
        mechanism: Makes the mechanism for one connection to a host. With None, the server takes our word.
        real_user: Who acts as `user`, by a proxy's rights. A mechanism tells that by itself.
    """

    user: str | None = None
    mechanism: Callable[[str], Mechanism] | None = None
    real_user: str | None = None


def user_identity(configuration: Configuration, principal_key: str, user: str | None = None) -> Identity:
    """The identity that the configuration asks for. `principal_key` holds the servers' principal."""
    if is_delegated(configuration):
        identity: Identity = importlib.import_module("raddle.hadoop.delegated").identity(
            configuration, principal_key
        )
        return identity
    if uses_kerberos(configuration):
        kerberos = importlib.import_module("raddle.hadoop.kerberos")
        return Identity(user or proxy_user(), kerberos.mechanisms(configuration, principal_key))
    if not user and proxy_user():
        return Identity(proxy_user(), real_user=login_name())
    return Identity(user or login_name())


def uses_kerberos(configuration: Configuration) -> bool:
    """Whether the configuration asks for it."""
    method = configuration.get("hadoop.security.authentication", "simple")
    if method.lower() not in ("simple", "kerberos"):
        raise InputError(f"hadoop.security.authentication must be simple or kerberos, got {method!r}")
    return method.lower() == "kerberos"


def is_delegated(configuration: Configuration) -> bool:
    """Whether this is a submitted driver under Kerberos, which has its submitter's tokens in place of a ticket."""
    return SUBMITTER in os.environ and uses_kerberos(configuration)


def login_name() -> str:
    """The name that a cluster without Kerberos knows this user by. As in Hadoop, $USER plays no part."""
    try:
        return os.environ.get("HADOOP_USER_NAME") or pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        raise InputError("this user has no name; set HADOOP_USER_NAME") from None


def proxy_user() -> str | None:
    """Whom this process acts for, if not for itself."""
    return os.environ.get("HADOOP_PROXY_USER") or None


def own_name(configuration: Configuration) -> str:
    """The short name of the user that we act as, who owns our applications and files."""
    return _short_name(proxy_user(), configuration)


def real_name(configuration: Configuration) -> str:
    """The short name of the user that has logged in. It is `own_name` unless we are a proxy."""
    return _short_name(None, configuration)


def _short_name(user: str | None, configuration: Configuration) -> str:
    if is_delegated(configuration):
        return os.environ[SUBMITTER]
    if not uses_kerberos(configuration):
        return short_name(user or login_name(), configuration)
    kerberos = importlib.import_module("raddle.hadoop.kerberos")
    return short_name(user or kerberos.user_principal(), configuration, kerberos.default_realm())


def accepted_qualities(configuration: Configuration) -> list[str]:
    """SASL's names for the protection levels that will do: those configured, then stronger ones."""
    levels = [level.lower() for level in configuration.get_list("hadoop.rpc.protection")] or [
        "authentication"
    ]
    if unknown := set(levels) - set(_QUALITIES):
        raise InputError(
            f"hadoop.rpc.protection has {min(unknown)!r}; its levels are {', '.join(_QUALITIES)}"
        )
    order = list(_QUALITIES)
    stronger = order[min(map(order.index, levels)) :]
    return [_QUALITIES[level] for level in dict.fromkeys(levels + stronger)]


def choose_quality(accepted: Sequence[str], offered: Sequence[str]) -> str:
    """The first of `accepted` that the server offers."""
    for quality in accepted:
        if quality in offered:
            return quality
    levels = [level for level, quality in _QUALITIES.items() if quality in offered]
    raise AuthenticationError(
        f"the server offers only {' or '.join(levels) or 'unknown'} protection, "
        "which is less than hadoop.rpc.protection asks for"
    )

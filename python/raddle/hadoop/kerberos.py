"""The user's Kerberos ticket, for RPC (SASL's GSSAPI mechanism, RFC 4752) and for web servers."""

import base64
import os
import secrets
import socket
import threading
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from raddle.base.errors import InputError, UnreachableError
from raddle.base.extras import needing
from raddle.hadoop.configuration import Configuration
from raddle.hadoop.globs import Step, expand
from raddle.hadoop.sasl import AuthenticationError, Mechanism, accepted_qualities, choose_quality
from raddle.hadoop.schema import Message

with needing("kerberos", "a cluster with Kerberos"):
    import gssapi
    from gssapi.raw.misc import GSSError

_LAYERS = {"auth": 1, "auth-int": 2, "auth-conf": 4}
_LARGEST_BUFFER = 2**24 - 1
_KERBEROS = gssapi.MechType.kerberos
_FLAGS = (
    gssapi.RequirementFlag.mutual_authentication
    | gssapi.RequirementFlag.replay_detection
    | gssapi.RequirementFlag.out_of_sequence_detection
    | gssapi.RequirementFlag.integrity
    | gssapi.RequirementFlag.confidentiality
)

# Minor status codes, from krb5.h.
_TICKET_EXPIRED, _KDC_UNREACHABLE = 0x96C73A20, 0x96C73A9C
_NO_CACHE = (0x96C73A8D, 0x96C73AC3)
# As in hdfs-default.xml: a router, a load balancer or a second HDFS answers under a name of its own.
_DEFAULT_PATTERNS = {"dfs.namenode.kerberos.principal": "*"}
_logging_in = threading.Lock()


def mechanisms(configuration: Configuration, principal_key: str) -> Callable[[str], Mechanism]:
    """Make the mechanism for each connection to a host, whose principal is configured under `principal_key`."""
    pattern = configuration.get(f"{principal_key}.pattern", _DEFAULT_PATTERNS.get(principal_key, ""))
    expected = _ExpectedServer(principal_key, configuration.get(principal_key), pattern)
    if not (expected.principal or expected.pattern):
        raise InputError(f"Kerberos is on, but {principal_key} is not set in {configuration.origin}")
    qualities = accepted_qualities(configuration)
    return lambda host: Gssapi(lambda offered: expected.check(offered, host), qualities)


def user_principal() -> str:
    """Who has logged in, such as ``alice@EXAMPLE.COM``."""
    return str(_ticket().name)


def default_realm() -> str:
    """The default realm of krb5.conf, or an empty string if it names none."""
    return _realm_of(gssapi.Name("any", gssapi.NameType.kerberos_principal))


def chosen_login() -> tuple[str | None, str | None]:
    """The principal and the keytab that Hadoop's variables name. Without a keytab, the ticket cache is used."""
    principal, keytab = os.environ.get("KRB5PRINCIPAL"), os.environ.get("KRB5KEYTAB")
    if keytab and not principal:
        raise InputError("KRB5KEYTAB is set, so KRB5PRINCIPAL must name whom to log in as")
    return principal or None, keytab or None


@dataclass(frozen=True)
class _ExpectedServer:
    """Who a server must be. As in Hadoop, a pattern wins over the principal."""

    key: str
    principal: str
    pattern: str

    def check(self, offered: str, host: str) -> list[str]:
        """The principals to try, given the ``service/host`` that the server at `host` claims.

        A server does not say its realm. The one that krb5.conf gives its host comes before any other.
        """
        name, _, configured = self.principal.partition("@")
        fitting: list[str] = []
        if "@" not in offered and self.pattern:
            globs = [each if "@" in each else f"{each}@*" for each in expand(self.pattern)]
            spelt = [step.text for each in globs if not (step := Step.parse(each.partition("@")[2])).pattern]
            realms = filter(None, [_realm_of_host(offered), *spelt, configured, default_realm()])
            principals = [f"{offered}@{realm}" for realm in dict.fromkeys(realms)] or [f"{offered}@"]
            fitting = [each for each in principals if any(_fits(each, glob) for glob in globs)]
        elif "@" not in offered and offered in _spellings(name, host):
            fitting = [f"{offered}@{configured or _realm_of_host(offered) or default_realm()}"]
        if not fitting:
            setting = (
                f"{self.key}.pattern is {self.pattern}" if self.pattern else f"{self.key} is {self.principal}"
            )
            raise AuthenticationError(f"the server on {host} says it is {offered!r}, but {setting}")
        return fitting


def _fits(principal: str, glob: str) -> bool:
    step = Step.parse(glob)
    return bool(step.pattern.fullmatch(principal)) if step.pattern else principal == step.text


def _realm_of_host(server: str) -> str:
    """What krb5.conf's domain_realm says of the host in ``service/host``; empty if it says nothing."""
    return _realm_of(gssapi.Name(server.replace("/", "@", 1), gssapi.NameType.hostbased_service))


def _realm_of(name: gssapi.Name) -> str:
    try:
        return str(name.canonicalize(_KERBEROS)).partition("@")[2]
    except GSSError:
        return ""


def _spellings(name: str, host: str) -> Iterator[str]:
    """What a configured name can stand for. The resolver is asked only if the host as dialled does not fit."""
    service, _, instance = name.partition("/")
    if instance != "_HOST":
        yield name
        return
    yield f"{service}/{host.lower()}"
    yield f"{service}/{socket.getfqdn(host).lower()}"


class Gssapi:
    """The client's side of one exchange. See `raddle.hadoop.sasl.Mechanism`."""

    method = "KERBEROS"
    name = "GSSAPI"

    def __init__(self, check_server: Callable[[str], Sequence[str]], qualities: Sequence[str]) -> None:
        self.wrap_size = 0
        self._check_server, self._qualities = check_server, qualities
        self._quality: str | None = None

    def start(self, offer: Message) -> bytes:
        """Present a ticket for the server, if it claims to be the configured one."""
        servers, ticket = self._check_server(f"{offer.protocol}/{offer.server_id}"), _ticket()
        failures = []
        for server in servers:
            try:
                return self._start_with(server, ticket)
            except (AuthenticationError, UnreachableError) as error:
                failures.append(error)
        raise failures[0]

    def _start_with(self, server: str, ticket: gssapi.Credentials) -> bytes:
        self._server = server
        with _explained(server):
            target = gssapi.Name(server, gssapi.NameType.kerberos_principal)
            self._context: Any = gssapi.SecurityContext(
                name=target, creds=ticket, mech=_KERBEROS, flags=_FLAGS, usage="initiate"
            )
            setattr(self._context, "__DEFER_STEP_ERRORS__", False)  # noqa: B010 (its types lack this switch)
            return self._context.step() or b""

    def respond(self, challenge: bytes) -> bytes:
        """Check the server's proof; after that, choose among the protections that it offers."""
        with _explained(self._server):
            if not self._context.complete:
                return self._context.step(challenge) or b""
            offer = self._context.unwrap(challenge).message
            if len(offer) != 4:
                raise AuthenticationError(f"{self._server} sent a malformed offer of protection")
            offered = [quality for quality, layer in _LAYERS.items() if offer[0] & layer]
            self._quality = choose_quality(self._qualities, offered)
            our_buffer = 0
            if self._quality != "auth":
                our_buffer = _LARGEST_BUFFER
                self.wrap_size = self._context.get_wrap_size_limit(int.from_bytes(offer[1:]), self._sealed)
                if not self.wrap_size:
                    raise AuthenticationError(f"{self._server} offers no room for protected messages")
            choice = bytes([_LAYERS[self._quality]]) + our_buffer.to_bytes(3)
            return bytes(self._context.wrap(choice, False).message)

    def finish(self, proof: bytes) -> None:
        """Refuse a success that comes before the server has proved who it is."""
        if self._quality is None:
            raise AuthenticationError(f"the server did not prove that it is {self._server}")

    def wrap(self, data: bytes) -> bytes:
        """Sign outgoing bytes, and at privacy level encrypt them."""
        with _explained(self._server):
            return self._as_agreed(self._context.wrap(data, self._sealed))

    def unwrap(self, data: bytes) -> bytes:
        """Check and open incoming bytes."""
        with _explained(self._server):
            return self._as_agreed(self._context.unwrap(data))

    @property
    def _sealed(self) -> bool:
        return self._quality == "auth-conf"

    def _as_agreed(self, result: Any) -> bytes:
        if self._sealed and not result.encrypted:
            raise AuthenticationError(f"a message to or from {self._server} was not encrypted")
        return bytes(result.message)


class NegotiateHandler(urllib.request.BaseHandler):
    """Answers a web server that asks for Kerberos (RFC 4559), with a ticket for ``HTTP/`` and its host."""

    def http_error_401(self, request: urllib.request.Request, reply: Any, *details: Any) -> Any:
        """Send the request again, once. A redirect does not carry the ticket on."""
        asks_for_it = "negotiate" in " ".join(reply.headers.get_all("WWW-Authenticate", [])).lower()
        if not asks_for_it or request.has_header("Authorization"):
            return None
        reply.close()
        server = f"HTTP@{urlsplit(request.full_url).hostname}"
        with _explained(server):
            name = gssapi.Name(server, gssapi.NameType.hostbased_service)
            context = gssapi.SecurityContext(name=name, creds=_ticket(), mech=_KERBEROS, usage="initiate")
            ticket = base64.b64encode(context.step() or b"").decode()
        request.add_unredirected_header("Authorization", f"Negotiate {ticket}")
        return self.parent.open(request, timeout=request.timeout)


@contextmanager
def _explained(server: str) -> Iterator[None]:
    try:
        yield
    except GSSError as error:
        if error.min_code == _TICKET_EXPIRED or isinstance(error, gssapi.exceptions.ExpiredCredentialsError):
            raise _no_ticket("Ticket expired") from None
        kind = UnreachableError if error.min_code == _KDC_UNREACHABLE else AuthenticationError
        raise kind(f"Kerberos failed with {server}: {_reason(error)}") from None


def _ticket() -> gssapi.Credentials:
    """Got anew for each connection, so that a later kinit or a new keytab takes effect."""
    principal, keytab = chosen_login()
    if principal and keytab:
        return _from_keytab(principal, keytab)
    name = gssapi.Name(principal, gssapi.NameType.kerberos_principal) if principal else None
    try:
        ticket = gssapi.Credentials(name=name, usage="initiate", mechs=[_KERBEROS])
        if ticket.lifetime == 0:
            raise _no_ticket("Ticket expired")
    except gssapi.exceptions.ExpiredCredentialsError:
        raise _no_ticket("Ticket expired") from None
    except GSSError as error:
        raise _no_ticket(_reason(error)) from None
    return ticket


def _from_keytab(principal: str, keytab: str) -> gssapi.Credentials:
    """The library logs in when the cache is empty or half its time is up. The user's own cache is left alone."""

    def log_in(cache: str) -> gssapi.Credentials:
        name = gssapi.Name(principal, gssapi.NameType.kerberos_principal)
        store: Any = {"client_keytab": os.fsencode(keytab), "ccache": os.fsencode(f"MEMORY:{cache}")}
        with _logging_in:
            return gssapi.Credentials(name=name, usage="initiate", mechs=[_KERBEROS], store=store)

    try:
        with suppress(gssapi.exceptions.ExpiredCredentialsError):
            if (ticket := log_in(f"{principal} {keytab}")).lifetime:
                return ticket
        return log_in(secrets.token_hex())  # Only with an empty cache does it say why a login fails.
    except GSSError as error:
        kind = UnreachableError if error.min_code == _KDC_UNREACHABLE else AuthenticationError
        reason = _reason(error)
        if not os.access(keytab.removeprefix("FILE:"), os.R_OK):
            reason = "the file is missing or unreadable"
        elif error.min_code in _NO_CACHE:  # The library tries no login for a principal that the keytab lacks.
            reason = "it has no key for that principal"
        raise kind(f"cannot log in as {principal} from the keytab {keytab}: {reason}") from None


def _no_ticket(reason: str) -> AuthenticationError:
    return AuthenticationError(f"there is no valid Kerberos ticket ({reason}); run kinit")


def _reason(error: Any) -> str:
    is_major = error.supplementary_code is not None or not error.min_code
    return " ".join(error.get_all_statuses(error.maj_code if is_major else error.min_code, is_major))

"""The one client of Hadoop's web servers."""

import html
import http.client
import json
import re
import ssl
import threading
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import BinaryIO
from urllib.error import HTTPError
from urllib.parse import urlencode, urljoin, urlsplit

from raddle.base.errors import ClusterError, UnreachableError
from raddle.hadoop.configuration import Configuration
from raddle.hadoop.sasl import is_delegated, own_name, uses_kerberos
from raddle.hadoop.trust import tls_context, trust_remedy

_MOST_REDIRECTS = 4
_BODY_BYTES = 2**14
_WORDS_SHOWN = 400
_BUSY = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)
_WRONG_NAME = (62, 64)  # OpenSSL's codes for a certificate of another host, and of another address.
_OUT_OF_DATE = (9, 10)


class SilentServerError(UnreachableError):
    """A server let a whole time-out pass without a word."""


class NotHereError(ClusterError):
    """The server does not have what was asked for.

    Attributes:
        elsewhere: The URL to which it points, if any.
    """

    def __init__(self, message: str, elsewhere: str | None = None) -> None:
        super().__init__(message)
        self.elsewhere = elsewhere


class WebClient:
    """Threads may share it. Like RPC, it goes straight to a server, whatever ``http_proxy`` says."""

    def __init__(self, configuration: Configuration, user: str | None = None) -> None:
        self.configuration, self._user = configuration, user
        self._lock = threading.Lock()  # Guards the context, which is made when HTTPS is first spoken.
        self._context: ssl.SSLContext | None = None
        self._speak_tls: set[str] = set()  # Servers that turned out to, though their URL did not say so.

    @property
    def user(self) -> str:
        """Who we are to YARN. A web server may take our word for it even where RPC needs Kerberos."""
        return self._user or own_name(self.configuration)

    @contextmanager
    def get(
        self, url: str, seconds: float, query: Mapping[str, str] | None = None, *, follow: bool = True
    ) -> Iterator[BinaryIO]:
        """The body of a reply. `seconds` limits each wait. With `follow`, go on to another of Hadoop's servers.

        Only after an UnreachableError is it worth asking again. Messages do not repeat the URL.
        """
        if "?" not in url:  # A redirect brings its own.
            url += "?" + urlencode({"user.name": self.user, **(query or {})})
        try:
            with self._follow(url, seconds, _MOST_REDIRECTS if follow else 0) as reply:
                yield reply
        except (OSError, http.client.HTTPException) as error:
            raise self._failure(_cause(error)) from None

    def _follow(self, url: str, seconds: float, redirects: int) -> BinaryIO:
        try:
            return self._open(url, seconds)
        except HTTPError as reply:
            with reply:
                refusal = self._refusal(reply)
        if redirects and isinstance(refusal, NotHereError) and refusal.elsewhere:
            return self._follow(refusal.elsewhere, seconds, redirects - 1)
        raise refusal

    def _open(self, url: str, seconds: float) -> BinaryIO:
        """Of YARN's messages only a container's report has a scheme, so a port that speaks TLS is believed."""
        parts = urlsplit(url)
        secure = parts._replace(scheme="https").geturl()
        if parts.scheme == "https" or parts.netloc in self._speak_tls:
            return self._send(secure, seconds)
        try:
            return self._send(url, seconds)
        except (http.client.BadStatusLine, ConnectionResetError) as error:
            is_alert = isinstance(error, http.client.BadStatusLine) and str(error).startswith("\x15\x03")
            try:
                reply = self._send(secure, seconds)
            except (OSError, http.client.HTTPException) as second:
                if is_alert or isinstance(_cause(second), HTTPError | ssl.SSLCertVerificationError):
                    raise
                raise error from None
        self._speak_tls.add(parts.netloc)
        return reply

    def _send(self, url: str, seconds: float) -> BinaryIO:
        opener = urllib.request.OpenerDirector()
        # A single sign-on handler takes any agent that it does not know for a browser, and none for a program.
        opener.addheaders = [("Accept", "application/json, */*;q=0.5")]
        opener.add_handler(urllib.request.HTTPDefaultErrorHandler())
        opener.add_handler(urllib.request.HTTPErrorProcessor())
        if uses_kerberos(self.configuration) and not is_delegated(self.configuration):
            from raddle.hadoop.kerberos import NegotiateHandler

            opener.add_handler(NegotiateHandler())
        if url.startswith("https:"):
            opener.add_handler(urllib.request.HTTPSHandler(context=self._tls_context()))
        else:
            opener.add_handler(urllib.request.HTTPHandler())
        reply: BinaryIO = opener.open(url, timeout=seconds)
        return reply

    def _tls_context(self) -> ssl.SSLContext:
        with self._lock:
            self._context = self._context or tls_context(self.configuration)
            return self._context

    def _refusal(self, reply: HTTPError) -> ClusterError:
        if 300 <= reply.code < 400 and (location := reply.headers.get("Location")):
            return _redirection(reply.url, location)
        words = _words(reply)
        said = f"HTTP {reply.code}: {words}"
        if reply.code == HTTPStatus.NOT_FOUND:
            return NotHereError(said)
        if reply.code in _BUSY:
            return UnreachableError(said)
        secure = uses_kerberos(self.configuration)
        if re.search("not authorized|unauthorized to|does not have privilege", words, re.IGNORECASE):
            how = "kinit as one of them" if secure else "HADOOP_USER_NAME says who you are"
            said += f"; only the application's owner, its viewers and those in yarn.admin.acl may read this; {how}"
        elif reply.code == HTTPStatus.UNAUTHORIZED and is_delegated(self.configuration):
            said += "; it wants a Kerberos ticket, and a submitted driver has none: use `raddle logs`"
        elif reply.code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            said += (
                "; it did not accept the ticket: check klist, the clocks, and that it is HTTP/ and this host name"
                if secure
                else f"; it wants a login, but {self.configuration.origin} does not turn on Kerberos"
            )
        return ClusterError(said)

    def _failure(self, error: BaseException) -> ClusterError:
        if isinstance(error, ssl.SSLCertVerificationError):
            with self._lock:
                self._context = None  # A store that is mended takes effect.
            if error.verify_code in _WRONG_NAME:
                remedy = "the site must issue one for that name, or set hadoop.ssl.hostname.verifier"
            elif error.verify_code in _OUT_OF_DATE:
                remedy = "check this machine's clock, or have the site renew it"
            else:
                remedy = trust_remedy(self.configuration)
            return ClusterError(f"its certificate was refused ({error.verify_message.rstrip('.')}); {remedy}")
        if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError | ssl.SSLSyscallError):
            return ClusterError(f"TLS failed ({error.reason}); check that yarn.http.policy is the cluster's")
        kind = SilentServerError if isinstance(error, TimeoutError) else UnreachableError
        return kind(_one_line(str(error)))


def _cause(error: BaseException) -> BaseException:
    """What urllib has wrapped."""
    reason = getattr(error, "reason", None)
    return reason if isinstance(reason, BaseException) else error


def _redirection(url: str, location: str) -> ClusterError:
    """Only Hadoop's own services are worth following, and never from HTTPS to HTTP."""
    try:
        target = urlsplit(urljoin(url, location))
        target.port  # noqa: B018 (this checks it)
    except ValueError:
        return ClusterError(f"it redirects to {_one_line(location)}, which is no URL")
    said = f"it redirects to {_one_line(target._replace(query='').geturl())}"
    if "/ws/v1/" not in target.path or target.scheme not in ("http", "https"):
        return ClusterError(
            f"{said}, which looks like a page for signing on; "
            "the site must let programs in, as Hadoop's AltKerberosAuthenticationHandler does"
        )
    if (urlsplit(url).scheme, target.scheme) == ("https", "http"):
        return NotHereError(f"{said}, which is not HTTPS")
    return NotHereError(said, target.geturl())


def _words(reply: HTTPError) -> str:
    """What a server says of a failure, as plain text, in a RemoteException, or on one of Jetty's pages."""
    body = ""
    with suppress(OSError, http.client.HTTPException):
        body = reply.read(_BODY_BYTES).decode(errors="replace")
    with suppress(ValueError, AttributeError, KeyError, RecursionError):
        fields = json.loads(body)
        return _one_line(str(fields.get("RemoteException", fields)["message"]))
    if body.lstrip().startswith("<"):
        message = re.search(r"<message>(.*?)</message>|MESSAGE:</th><td>(.*?)</td>", body, re.DOTALL)
        body = html.unescape(message[1] or message[2] or "" if message else re.sub(r"<[^<>]*>", " ", body))
    return _one_line(body) or _one_line(reply.reason)


def _one_line(text: str) -> str:
    """A server's text, with nothing that a terminal would obey."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())[:_WORDS_SHOWN]

"""Which servers to trust under HTTPS: those of the trust store that ``ssl-client.xml`` names."""

import hashlib
import os
import ssl
import warnings
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding, pkcs12

from raddle.base.errors import ClusterError
from raddle.hadoop.configuration import Configuration
from raddle.hadoop.cursor import Cursor, FormatError

_LOCATION, _PASSWORD = "ssl.client.truststore.location", "ssl.client.truststore.password"
_JKS_MAGICS = (b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce")  # JCEKS keeps certificates as JKS does.
_KEY_ENTRY, _CERTIFICATE_ENTRY = 1, 2
_DIGEST_BYTES = 20


def tls_context(configuration: Configuration) -> ssl.SSLContext:
    """Trusts the site's store and ``SSL_CERT_FILE``; with no store, what the system does."""
    settings = _client_settings(configuration)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Java, what is trusted need not be a root.
    context.check_hostname = configuration.get("hadoop.ssl.hostname.verifier").upper() != "ALLOW_ALL"
    location = settings.get(_LOCATION)
    if not location or os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        context.load_default_certs()
        if not (
            location and os.access(location, os.R_OK)
        ):  # The variable stands in for a store out of reach.
            return context
    try:
        context.load_verify_locations(
            cadata=_certificates(Path(location).read_bytes(), settings.get(_PASSWORD))
        )
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"cannot read the trust store {location}, which {_LOCATION} names in {settings.origin}: "
            f"{getattr(error, 'strerror', None) or error}"
        ) from None
    return context


def trust_remedy(configuration: Configuration) -> str:
    """What to do about a certificate whose issuer is not trusted."""
    if location := _client_settings(configuration).get(_LOCATION):
        return f"add the site's CA to the trust store {location}, or set SSL_CERT_FILE to a PEM file with it"
    return (
        f"name the site's trust store as {_LOCATION} in {_client_file(configuration)}, "
        "or set SSL_CERT_FILE to a PEM file with its CA"
    )


def _client_file(configuration: Configuration) -> str:
    return configuration.get("hadoop.ssl.client.conf", "ssl-client.xml")


def _client_settings(configuration: Configuration) -> Configuration:
    """The client's TLS settings. As in Hadoop, the site files may have them too."""
    return configuration.with_server_file(_client_file(configuration))


def _certificates(store: bytes, password: str) -> bytes | str:
    """The store's certificates, as DER or PEM. Like Java, this tells JKS from PKCS12 by the content alone."""
    if b"-----BEGIN CERTIFICATE-----" in store and not store.startswith(_JKS_MAGICS):
        return store.decode("ascii", "ignore")
    found = _from_jks(store, password) if store.startswith(_JKS_MAGICS) else _from_pkcs12(store, password)
    if not found:
        raise FormatError("it holds no certificate")
    return b"".join(found)


def _from_pkcs12(store: bytes, password: str) -> list[bytes]:
    try:
        with warnings.catch_warnings(
            action="ignore"
        ):  # Of old roots' serial numbers, which users cannot mend.
            content = pkcs12.load_pkcs12(store, password.encode() or None)
    except ValueError:
        why = "is wrong" if password else "is not set, and credential providers are not read"
        raise FormatError(f"it is neither JKS, PKCS12 nor PEM, or {_PASSWORD} {why}") from None
    entries = [content.cert, *content.additional_certs]
    return [each.certificate.public_bytes(Encoding.DER) for each in entries if each]


def _from_jks(store: bytes, password: str) -> list[bytes]:
    """Certificates are in the clear. The password, if there is one, only checks that nothing has changed."""
    content, digest = store[:-_DIGEST_BYTES], store[-_DIGEST_BYTES:]
    salted = password.encode("utf-16-be") + b"Mighty Aphrodite" + content
    if password and hashlib.sha1(salted, usedforsecurity=False).digest() != digest:
        raise FormatError(f"it is damaged, or {_PASSWORD} is wrong")
    data = Cursor([content[4:]])
    version, found = data.number(4), []

    def certificate() -> bytes:
        if version > 1:
            data.text()  # Its type, which is X.509.
        return data.take(data.number(4))

    for _ in range(data.number(4)):
        kind, alias, _date = data.number(4), data.text(), data.number(8)
        if kind == _CERTIFICATE_ENTRY:
            found.append(certificate())
        elif kind == _KEY_ENTRY:  # Java trusts the first of its chain.
            data.take(data.number(4))
            found += [certificate() for _ in range(data.number(4))][:1]
        else:
            raise FormatError(f"its entry {alias!r:.80} is neither a certificate nor a private key")
    return found

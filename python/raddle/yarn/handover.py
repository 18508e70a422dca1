"""The driver's end of stand_in.sh: its keys, and opening what it writes."""

import base64
import hashlib
import hmac
import secrets
from contextlib import suppress
from itertools import count
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, padding, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from raddle.backend.launch import LaunchSpec
from raddle.base.errors import ClusterError
from raddle.hadoop.tokens import Token, decode_tokens

_SCRIPT = Path(__file__).with_name("stand_in.sh")


def new_key() -> str:
    """A passphrase and a signing key for one application, as text for its journal."""
    return (
        f"{secrets.token_hex(32)}:{ec.generate_private_key(ec.SECP256R1()).private_numbers().private_value:x}"
    )


def stand_in_process(key: str) -> LaunchSpec:
    """The stand-in's process. Bash runs with -p, so that no variable of the node's can steer it."""
    passphrase, signer = _parts(key)
    pem = signer.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    files = {"passphrase": (None, passphrase), "signing-key": (None, pem)}
    return LaunchSpec(("bash", "-p", "-c", _SCRIPT.read_text()), {}, files)


def master_token(handover: str, key: str, container: str) -> Token:
    """The token that `container` handed over. Nothing is decrypted unless its signature is right."""
    sealed, _, signature = handover.strip().partition(" ")
    try:
        credentials = (_open if ":" in key else _open_format_1)(sealed, signature, key, container)
    except (InvalidSignature, ValueError):
        raise ClusterError(
            f"what {container} handed over was changed on its way, or sealed with another key"
        ) from None
    with suppress(ValueError):
        for token in decode_tokens(credentials):
            if token.kind == "YARN_AM_RM_TOKEN":
                return token
    raise ClusterError(f"what {container} handed over holds no master's token")


def _parts(key: str) -> tuple[bytes, ec.EllipticCurvePrivateKey]:
    passphrase, _, number = key.partition(":")
    return passphrase.encode(), ec.derive_private_key(int(number, 16), ec.SECP256R1())


def _open(sealed: str, signature: str, key: str, container: str) -> bytes:
    """``openssl enc`` writes "Salted__", a salt and the ciphertext. Its key and IV are from EVP_BytesToKey."""
    passphrase, signer = _parts(key)
    signed = f"{container} {sealed}".encode()
    signer.public_key().verify(base64.b64decode(signature, validate=True), signed, ec.ECDSA(hashes.SHA256()))
    content = base64.b64decode(sealed)
    salted = passphrase + content[8:16]
    secret = hashlib.sha256(salted).digest()
    decryptor = Cipher(
        algorithms.AES(secret), modes.CBC(hashlib.sha256(secret + salted).digest()[:16])
    ).decryptor()
    unpadder = padding.PKCS7(algorithms.AES.block_size).unpadder()
    return unpadder.update(decryptor.update(content[16:]) + decryptor.finalize()) + unpadder.finalize()


def _open_format_1(sealed: str, tag: str, key: str, container: str) -> bytes:
    """For attaching from a journal of format 1: YARN restarts a stand-in with the script that was submitted."""

    def keyed(text: str) -> bytes:
        return hmac.digest(key.encode(), text.encode(), "sha512")

    if not (key and hmac.compare_digest(tag.encode(), keyed(f"tag {container} {sealed}").hex().encode())):
        raise InvalidSignature
    pad = (byte for block in count() for byte in keyed(f"pad {container} {block}"))
    return bytes(byte ^ next(pad) for byte in bytes.fromhex(sealed))

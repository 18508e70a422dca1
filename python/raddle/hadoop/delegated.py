"""Who a submitted driver is under Kerberos. It has no ticket, only the delegation tokens of its submitter."""

import os
from pathlib import Path
from typing import NoReturn

from raddle.hadoop.configuration import Configuration
from raddle.hadoop.digest import token_identity
from raddle.hadoop.sasl import AuthenticationError, Identity, accepted_qualities
from raddle.hadoop.tokens import Token, decode_tokens

TOKEN_FILE = "HADOOP_TOKEN_FILE_LOCATION"


def held_tokens() -> list[Token]:
    """The delegation tokens that YARN has given this container."""
    try:
        return decode_tokens(Path(os.environ[TOKEN_FILE]).read_bytes())
    except (KeyError, OSError, ValueError):
        raise AuthenticationError(f"a submitted driver's tokens are no longer at ${TOKEN_FILE}") from None


def identity(configuration: Configuration, principal_key: str) -> Identity:
    """The token to log in to the ResourceManager with. A NameNode's client must pick its own, or is refused."""
    if principal_key.startswith("yarn."):
        for token in held_tokens():
            if token.kind == "RM_DELEGATION_TOKEN":
                return token_identity(token, accepted_qualities(configuration))
    return Identity(mechanism=_refuse)


def _refuse(host: str) -> NoReturn:
    raise AuthenticationError(
        f"a submitted driver has no Kerberos ticket, and no token for {host}: "
        "name each further HDFS when you submit, with --file-system"
    )

"""Finding the NameNode behind a URL, and calling it."""

import logging
import re
import secrets
import socket
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from raddle.base.errors import ClusterError, InputError, UnreachableError
from raddle.hadoop.configuration import Address, Configuration
from raddle.hadoop.connection import RemoteError
from raddle.hadoop.delegated import held_tokens
from raddle.hadoop.digest import token_identity
from raddle.hadoop.rpc import RpcClient
from raddle.hadoop.sasl import accepted_qualities, is_delegated, user_identity
from raddle.hadoop.schema import Message
from raddle.hadoop.tokens import Token
from raddle.hdfs.messages import hdfs

logger = logging.getLogger(__name__)

_PORT = 8020
_MOST_RETRIES = 10_000
_UNCHANGED = 2**64 - 1  # A time of -1, in a field that has no sign.
_CREATE_OR_OVERWRITE = 3
_PROTOCOL = "org.apache.hadoop.hdfs.protocol.ClientProtocol"
_URL = re.compile(r"hdfs://([^/]*)(.*)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class FileSystem:
    """One HDFS.

    Attributes:
        name_service: Its logical name; None if it is known by its NameNode's address.
        addresses: Its NameNodes.
    """

    name_service: str | None
    addresses: tuple[Address, ...]

    def __str__(self) -> str:
        return f"hdfs://{self.name_service or self.addresses[0]}"

    @classmethod
    def of(cls, url: str, configuration: Configuration) -> tuple[Self, str]:
        """The file system that a URL names, and the path in it. ``?``, ``#`` and ``%`` are part of the path."""
        if (match := _URL.fullmatch(url)) is None:
            raise InputError(f"an HDFS URL looks like hdfs:///path or hdfs://namenode/path, got {url!r}")
        authority, path = match.groups()
        if not authority:
            default = default_url(configuration)
            if (match := _URL.match(default)) is None or not (authority := match[1]):
                raise InputError(
                    f"{url} names no NameNode, and fs.defaultFS is {default} in {configuration.origin}"
                )
        name, _, port = authority.partition(":")
        addresses = _addresses_of(name, configuration)
        is_service = bool(addresses and configuration.get(f"dfs.client.failover.proxy.provider.{name}"))
        if is_service and port not in ("", str(_PORT)):
            raise InputError(f"{name} is a name service in {configuration.origin}, and has no port {port}")
        # Hadoop's own client needs the provider. Without one, we still know what a bare name stands for.
        if is_service or (len(addresses) > 1 and port in ("", str(_PORT))):
            return cls(name, addresses), path or "/"
        if port or not addresses:
            addresses = (Address.parse(authority, _PORT, f"the NameNode of {url}"),)
        return cls(None, addresses), path or "/"

    @classmethod
    def among(cls, url: str, configurations: Sequence[Configuration]) -> tuple[Self, str, Configuration]:
        """As `of`, with the configuration that it belongs to. Sub-clusters must agree on which it is."""
        found, errors = [], []
        for configuration in configurations:
            try:
                found.append((*cls.of(url, configuration), configuration))
            except InputError as error:
                errors.append(error)
        if not found:
            raise errors[0]
        found = [each for each in found if each[0]._is_known_to(each[2])] or found
        if len({frozenset(each[0].addresses) for each in found}) > 1:
            choices = " or ".join(f"{each[0]} of {each[2].origin}" for each in found)
            raise InputError(f"{url} could be in {choices}; name one, or use raddle.hdfs.locate(url, folder)")
        return found[0]

    def _is_known_to(self, configuration: Configuration) -> bool:
        with suppress(InputError):
            return self.name_service is not None or self == self.of("hdfs:///", configuration)[0]
        return False


def default_url(configuration: Configuration) -> str:
    """``fs.defaultFS``. As in Hadoop, a bare ``host:port`` is an HDFS."""
    url = configuration.get("fs.defaultFS", "local")
    return "file:///" if url == "local" else url if "/" in url else f"hdfs://{url}"


def _addresses_of(service: str, configuration: Configuration) -> tuple[Address, ...]:
    """A name service's NameNodes; none for any other name. As in Hadoop, one with no address is left out."""
    ids = configuration.get_list(f"dfs.ha.namenodes.{service}")
    keys = [f"dfs.namenode.rpc-address.{service}{suffix}" for suffix in [f".{id_}" for id_ in ids] or [""]]
    addresses = tuple(address for key in keys if (address := configuration.get_address(key, _PORT)))
    if ids and not addresses:
        raise InputError(f"{keys[0]} is not set to a NameNode's address in {configuration.origin}")
    return addresses


def retry_pauses(file_system: FileSystem, configuration: Configuration) -> list[float]:
    """The seconds for which Hadoop's client waits before each further try of a call."""
    setting = configuration.get_int
    if file_system.name_service is None:
        retries = min(setting("ipc.client.connect.max.retries", 10), _MOST_RETRIES)
        return [max(0, setting("ipc.client.connect.retry.interval", 1000)) / 1000] * retries
    retries = min(setting("dfs.client.failover.max.attempts", 15), _MOST_RETRIES)
    first = setting("dfs.client.failover.sleep.base.millis", 500)
    longest = setting("dfs.client.failover.sleep.max.millis", 15_000)
    return [max(0, min(first << retry, longest)) / 1000 if retry else 0.0 for retry in range(retries)]


def _has_address(host: str) -> bool:
    try:
        socket.getaddrinfo(host, None)
    except socket.gaierror as error:
        return error.errno != socket.EAI_NONAME
    return True


class Page(NamedTuple):
    """A part of a folder's listing. The next is `after` a name, which is None if this is the last."""

    entries: Sequence[Message]
    after: bytes | None


class NameNode:
    """A client of whichever NameNode of a file system is active.

    One that is `patient` waits out a failover or a busy NameNode, for as long as Hadoop's client would. That is
    for a caller that does not try again itself, as an application's heartbeat does.
    """

    def __init__(
        self, file_system: FileSystem, configuration: Configuration, *, patient: bool = False
    ) -> None:
        self.file_system, self._configuration = file_system, configuration
        self._pauses = retry_pauses(file_system, configuration) if patient else []
        identity = user_identity(configuration, "dfs.namenode.kerberos.principal")
        self._rpc = RpcClient(f"the NameNode of {file_system}", _PROTOCOL, file_system.addresses, identity)
        if is_delegated(configuration):
            self.use_token_among(held_tokens())

    def list(self, path: str, *, locations: bool) -> Iterator[Message]:
        """A folder's entries in order of name, or a file's own nameless entry.

        Raises FileNotFoundError if there is no such path.
        """
        after: bytes | None = b""
        while after is not None:
            entries, after = self.list_page(path, after, locations=locations)
            yield from entries

    def list_page(self, path: str, after: bytes, *, locations: bool) -> Page:
        """As many of `list`'s entries as one call gives, from after that name."""
        try:
            reply = self._call("getListing", src=path, start_after=after, need_location=locations)
        except RemoteError as error:
            if "is not a directory" in error.detail:
                raise FileNotFoundError(path) from None
            raise
        if not reply.HasField("dir_list"):
            raise FileNotFoundError(path)
        entries = reply.dir_list.partial_listing
        return Page(entries, entries[-1].path if entries and reply.dir_list.remaining_entries else None)

    def file_status(self, path: str) -> Message:
        """The entry of what must be a file."""
        reply = self._call("getFileInfo", src=path or "/")
        if not reply.HasField("fs"):
            raise InputError(f"there is no file {self.file_system}{path}")
        if reply.fs.file_type != hdfs.FileType.IS_FILE:
            raise InputError(f"{self.file_system}{path} is a folder, where a file is needed")
        return reply.fs

    def make_private_folder(self, path: str) -> None:
        """Make a folder, and its parents. One that is there already must be ours."""
        self._call("mkdirs", src=path, masked={"perm": 0o700}, create_parent=True)
        self._call("setPermission", src=path, permission={"perm": 0o700})

    def make_folder(self, path: str, mode: int, *, parents: bool) -> None:
        """Make a folder, unless it is there. A parent's default ACL wins over `mode`."""
        self._call("mkdirs", src=path, masked={"perm": mode}, unmasked={"perm": 0o777}, create_parent=parents)

    def make_empty_file(self, path: str, mode: int) -> None:
        """Make or replace a file, in a folder that exists. It has no block, so no DataNode takes part."""
        defaults = self._call("getServerDefaults").server_defaults
        ours = {"src": path, "client_name": f"raddle-{secrets.token_hex(8)}"}
        self._call(
            "create",
            None,
            **ours,
            masked={"perm": mode},
            unmasked={"perm": 0o666},
            create_flag=_CREATE_OR_OVERWRITE,
            create_parent=False,
            replication=defaults.replication,
            block_size=defaults.block_size,
            crypto_protocol_version=[hdfs.CryptoProtocolVersion.ENCRYPTION_ZONES],
        )
        self._call("complete", None, **ours)

    def set_modified(self, path: str, when: float) -> None:
        """Set a modification time, in seconds since 1970."""
        self._call("setTimes", src=path, mtime=int(when * 1000), atime=_UNCHANGED)

    def rename(self, path: str, new_path: str) -> None:
        """Move a file or folder in one step, to a path that is free."""
        self._call("rename2", src=path, dst=new_path, overwrite_dest=False)

    def remove(self, path: str, deadline: float | None = None, *, recursive: bool = True) -> None:
        """Remove a path if it is there, by a monotonic deadline. Unless `recursive`, a folder must be empty."""
        self._call("delete", deadline, src=path, recursive=recursive)

    def delegation_tokens(self, renewer: str) -> Sequence[Token]:
        """One token with which a node can act as this user, under each name by which a client looks it up.

        Hadoop's name comes first. Where that is the NameNode's IP address, hdfs-native wants its host.
        """
        reply = self._call("getDelegationToken", renewer=renewer)
        if not reply.token.identifier:
            raise ClusterError(f"{self.file_system} gives no delegation tokens")
        services = [self._token_service()]
        if not self.file_system.name_service:
            services.append(str(self.file_system.addresses[0]))
        return [replace(Token.from_message(reply.token), service=each) for each in dict.fromkeys(services)]

    def renew(self, token: Token) -> float:
        """Prolong a token whose renewer we are. Returns until when it now lasts, in seconds since 1970."""
        return int(self._call("renewDelegationToken", token=token.to_message()).new_expiry_time) / 1000

    def use_token_among(self, tokens: Iterable[Token]) -> bool:
        """Make later calls with this file system's delegation token, if there is one. It outlasts a ticket."""
        for token in tokens:
            if token.service == self._token_service():
                self._rpc.set_identity(token_identity(token, accepted_qualities(self._configuration)))
                return True
        return False

    def close(self) -> None:
        """Drop the connections."""
        self._rpc.close()

    def _token_service(self) -> str:
        if self.file_system.name_service:
            return f"ha-hdfs:{self.file_system.name_service}"
        host, port = self.file_system.addresses[0]
        by_address = self._configuration.get_bool("hadoop.security.token.service.use_ip", default=True)
        return f"{socket.gethostbyname(host) if by_address else host}:{port}"

    def _call(self, method: str, deadline: float | None = None, **fields: object) -> Message:
        request = hdfs.messages[f"{method[0].upper()}{method[1:]}Request"](**fields)
        last_try = time.monotonic() + sum(self._pauses)
        for retry, pause in enumerate(self._pauses):
            try:
                return self._rpc.call(method, request, deadline)
            except UnreachableError as error:
                left = last_try - time.monotonic()
                if left <= 0 or not any(_has_address(host) for host, _ in self.file_system.addresses):
                    raise
                if retry == 0:
                    logger.warning("%s; trying again for %.0f s", error, left)
                time.sleep(min(pause, left))
        return self._rpc.call(method, request, deadline)

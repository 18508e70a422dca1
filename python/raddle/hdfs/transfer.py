"""The bytes of HDFS files, through hdfs-native."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import IO, Any, cast

from raddle.base.errors import ClusterError, InputError
from raddle.base.extras import needing
from raddle.hadoop.configuration import Configuration
from raddle.hadoop.locator import configuration_of
from raddle.hadoop.sasl import is_delegated, proxy_user, uses_kerberos
from raddle.hdfs.namenode import FileSystem, NameNode

with needing("hdfs", "shipping files through HDFS"):
    import hdfs_native
    from hdfs_native import FileWriter as FileWriter

    from raddle.hdfs.as_user import ClientAs

_REPLACE = "dfs.client.block.write.replace-datanode-on-failure."
_SWITCHES = {
    f"{_REPLACE}enable": True,
    f"{_REPLACE}best-effort": False,
    "dfs.client.use.datanode.hostname": False,
}
_WORD_LISTS = "dfs.data.transfer.protection", "hadoop.rpc.protection", "hadoop.security.authentication"
_KEY_PROVIDER = "hadoop.security.key.provider.path"


@contextmanager
def create(file_system: FileSystem, configuration: Configuration, path: str) -> Iterator[IO[bytes]]:
    """Write a file that only its owner can read, in a folder that exists."""
    with (
        _explained(f"upload to {file_system}{path}"),
        _client(file_system, configuration).create(path, private_file()) as writer,
    ):
        yield cast(IO[bytes], writer)


def private_file() -> hdfs_native.WriteOptions:
    """The options for a file that only its owner can read, in a folder that exists."""
    return hdfs_native.WriteOptions(permission=0o600, overwrite=True, create_parent=False)


def download(url: str, target: IO[bytes]) -> None:
    """Copy a file from the HDFS that `url` names in HADOOP_CONF_DIR."""
    configuration = configuration_of("yarn")
    file_system, path = FileSystem.of(url, configuration)
    with closing(NameNode(file_system, configuration)) as name_node:
        name_node.file_status(path)
    with _explained(f"download {url}"), _client(file_system, configuration).read(path) as reader:
        for chunk in reader:
            target.write(chunk)


def client_settings(configuration: Configuration) -> dict[str, str]:
    """The settings for hdfs-native, with Hadoop's defaults, and each in its plainest spelling."""
    policy = configuration.get(f"{_REPLACE}policy", "DEFAULT").upper()
    if policy not in ("DEFAULT", "ALWAYS", "NEVER", "DISABLE"):
        raise InputError(f"{_REPLACE}policy in {configuration.origin} must be DEFAULT, ALWAYS or NEVER")
    settings = {
        f"{_REPLACE}policy": policy,
        "dfs.client.socket-timeout": str(configuration.get_int("dfs.client.socket-timeout", 60_000)),
        _KEY_PROVIDER: configuration.get(_KEY_PROVIDER),
        **{key: str(configuration.get_bool(key, default)).lower() for key, default in _SWITCHES.items()},
        **{key: ",".join(configuration.get_list(key)).lower() for key in _WORD_LISTS},
    }
    return {key: value for key, value in settings.items() if value}


@contextmanager
def open_ranges(
    file_system: FileSystem, configuration: Configuration, path: str
) -> Iterator[Callable[[int, int], bytes]]:
    """Open a file, as a function that gives the bytes at an offset, up to a count."""

    def fetch(offset: int, count: int) -> bytes:
        count = min(count, len(reader) - offset)
        return reader.read_range(offset, count) if count > 0 else b""

    with _explained(f"read {file_system}{path}"), _client(file_system, configuration).read(path) as reader:
        yield fetch


def own_client(file_system: FileSystem, configuration: Configuration) -> hdfs_native.Client:
    """A client for a process that is nobody's proxy."""
    return hdfs_native.Client(**_arguments(file_system, configuration))


def _client(file_system: FileSystem, configuration: Configuration) -> hdfs_native.Client | ClientAs:
    if not uses_kerberos(configuration) and (user := proxy_user()):
        return ClientAs(user, _arguments(file_system, configuration))
    return own_client(file_system, configuration)


def _arguments(file_system: FileSystem, configuration: Configuration) -> dict[str, Any]:
    """The arguments for hdfs-native's client, which gets our reading of the settings and reads no site file."""
    settings = client_settings(configuration)
    if service := file_system.name_service:
        addresses = {f"nn{index}": str(address) for index, address in enumerate(file_system.addresses)}
        settings[f"dfs.ha.namenodes.{service}"] = ",".join(addresses)
        settings |= {f"dfs.namenode.rpc-address.{service}.{id_}": text for id_, text in addresses.items()}
    arguments: dict[str, Any] = {"url": str(file_system), "config": settings, "config_dir": os.devnull}
    if uses_kerberos(configuration) and not is_delegated(configuration):
        from raddle.hadoop.kerberos import chosen_login

        login = zip(("kerberos_principal", "kerberos_keytab"), chosen_login(), strict=True)
        arguments |= {name: value for name, value in login if value}
    return arguments


@contextmanager
def _explained(purpose: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:
        reason = str(error).partition("\n\tat ")[0]
        raise ClusterError(f"cannot {purpose}: {reason}") from None

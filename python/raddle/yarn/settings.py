"""Where a cluster's ResourceManagers are, and how it is set up."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from raddle.base.errors import InputError
from raddle.hadoop.configuration import WILDCARDS, Address, Configuration
from raddle.hadoop.locator import NOT_FOUND, Locator, folders_of

RM = "yarn.resourcemanager."

_FILES = ("core-site.xml", "hdfs-site.xml", "yarn-site.xml", "resource-types.xml")
_CLIENT_PORT, _SCHEDULER_PORT, _HTTP_PORT, _HTTPS_PORT = 8032, 8030, 8088, 8090
_PROXY_PORT = 9099
_TWO_PORTS = re.compile(r"(.+:[0-9]+):([0-9]+)")


@dataclass(frozen=True)
class Settings:
    """One cluster, as its client knows it. The address lists have an entry for each ResourceManager."""

    configuration: Configuration
    client_addresses: tuple[Address, ...]
    scheduler_addresses: tuple[Address, ...]
    web_addresses: tuple[Address, ...]

    @classmethod
    def read(cls, on: Locator) -> Self:
        """Read what `on` names. No network is involved."""
        if folders := folders_of(on):
            return cls._from(_from_folders(folders))
        if on == "yarn":
            raise InputError(
                f"no YARN cluster is configured: {NOT_FOUND}; set HADOOP_CONF_DIR or YARN_CONF_DIR to the "
                "folder with yarn-site.xml, or give that folder or the ResourceManager's host:port"
            )
        return cls._from(_from_addresses(str(on)))

    @property
    def manager_name(self) -> str:
        """What an error calls the manager when it cannot be reached."""
        if (
            self.client_addresses[0].host == "localhost"
            and self.configuration.get(f"{RM}hostname") in WILDCARDS
        ):
            return f"a ResourceManager on this machine, as {self.configuration.origin} sets no {RM}hostname"
        return "the ResourceManager"

    @property
    def is_from_files(self) -> bool:
        """False if the cluster was named by its addresses."""
        return bool(self.configuration.get(f"{RM}hostname"))

    @property
    def knows_web_addresses(self) -> bool:
        """False for a bare address with an unusual port, whose manager's web port is anyone's guess."""
        return self.is_from_files or all(each.port == _CLIENT_PORT for each in self.client_addresses)

    @property
    def web_scheme(self) -> str:
        """``http`` or ``https``, for the manager's and the nodes' web servers."""
        return _web_scheme(self.configuration)

    @property
    def web_proxy(self) -> Address | None:
        """The proxy for applications' pages, unless the manager is its own."""
        return self.configuration.get_address("yarn.web-proxy.address", _PROXY_PORT)

    @property
    def most_attempts(self) -> int:
        """How many masters' containers one application may have, one after another."""
        setting = self.configuration.get_int
        return setting(f"{RM}am.global.max-attempts", setting(f"{RM}am.max-attempts", 2))

    @property
    def settling_seconds(self) -> float:
        """A node reports its containers to a restarted manager only after its retry interval."""
        setting = self.configuration.get_int
        retry_ms = setting(f"{RM}connect.retry-interval.ms", 30_000)
        retry_ms = setting("yarn.nodemanager.resourcemanager.connect.retry-interval.ms", retry_ms)
        return (retry_ms + max(10_000, setting(f"{RM}work-preserving-recovery.scheduling-wait-ms", 0))) / 1000

    @property
    def fair_queue_is_users(self) -> bool:
        """Whether the Fair Scheduler takes the queue "default" for one with the user's name."""
        return self.configuration.get_bool("yarn.scheduler.fair.user-as-default-queue", default=True)

    @classmethod
    def _from(cls, configuration: Configuration) -> Self:
        suffixes = [""]
        if configuration.get_bool(f"{RM}ha.enabled"):
            suffixes = [f".{name}" for name in configuration.get_list(f"{RM}ha.rm-ids")]
            if not suffixes:
                raise InputError(
                    f"{RM}ha.enabled is true in {configuration.origin}, but {RM}ha.rm-ids is not set"
                )
        return cls(
            configuration, *zip(*(_addresses(configuration, suffix) for suffix in suffixes), strict=True)
        )


def _from_folders(folders: list[Path]) -> Configuration:
    configuration = Configuration.read(folders, _FILES)
    # Hadoop's default, which a cluster of one machine relies on. A folder without the file is a mistake.
    if any(os.path.lexists(folder / "yarn-site.xml") for folder in folders):
        return configuration.with_defaults({f"{RM}hostname": WILDCARDS[0]})
    return configuration


def _addresses(configuration: Configuration, suffix: str) -> tuple[Address, Address, Address]:
    """One manager's addresses. One that is not set, or is a wildcard, is on the manager's host."""

    def configured(name: str, port: int) -> Address | None:
        return configuration.get_listening_address(f"{RM}{name}{suffix}", port)

    hosts = [each.host for name in ("hostname", "address") if (each := configured(name, _CLIENT_PORT))]
    if not hosts:
        raise InputError(
            f"{configuration.origin} names no ResourceManager: it needs a yarn-site.xml with "
            f"{RM}hostname{suffix} or {RM}address{suffix}"
        )
    host = next((host for host in hosts if host not in WILDCARDS), "localhost")

    def address(name: str, port: int) -> Address:
        found = configured(name, port) or Address(host, port)
        return found._replace(host=host) if found.host in WILDCARDS else found

    secure = _web_scheme(configuration) == "https"
    web = address("webapp.https.address", _HTTPS_PORT) if secure else address("webapp.address", _HTTP_PORT)
    return address("address", _CLIENT_PORT), address("scheduler.address", _SCHEDULER_PORT), web


def _web_scheme(configuration: Configuration) -> str:
    return "https" if configuration.get("yarn.http.policy").upper() == "HTTPS_ONLY" else "http"


def _from_addresses(text: str) -> Configuration:
    """``host:client port``, with ``:scheduler port`` if that is unusual, and commas between HA managers."""
    managers = [manager.strip() for manager in text.split(",")]
    values = {f"{RM}ha.enabled": "true", f"{RM}ha.rm-ids": ",".join(map(str, range(len(managers))))}
    for index, manager in enumerate(managers):
        both = _TWO_PORTS.fullmatch(manager)
        client = Address.parse(both[1] if both else manager, _CLIENT_PORT, "a ResourceManager's address")
        values[f"{RM}address.{index}"] = str(client)
        if both:
            values[f"{RM}scheduler.address.{index}"] = str(Address(client.host, int(both[2])))
    return Configuration(values, text)

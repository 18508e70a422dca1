"""A production-like site: each of Hadoop's daemons in a JVM of its own, on hosts of their own."""

import os
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from raddle.testing import hadoop, hosts
from raddle.testing.kdc import Kdc
from raddle.testing.processes import Daemons
from raddle.testing.production_files import (
    CLIENT,
    CONF,
    DISKS,
    EXCLUDED,
    KDC,
    KEY_STORE,
    KEYTAB,
    MANAGER,
    NAME_NODE,
    USERS,
    ProductionDeployment,
)

if TYPE_CHECKING:
    from raddle.testing.authority import Authority

# The client is whoever started the site, under another name, so that it can use that user's Python and files.
_ACCOUNTS = {"alice": 0, "hdfs": 64001, "yarn": 64002, "bob": 64003, "service": 64004, "alice.smith": 64005}


class Site:
    """The hosts, the KDC and the daemons' JVMs, which last until `cleanup` closes.

    Attributes:
        nodes, data_nodes: The JVMs of the running NodeManagers and of the DataNodes, by host.
    """

    def __init__(self, deployment: ProductionDeployment, jars: str, cleanup: ExitStack) -> None:
        self._deployment, self._jars, self._cleanup = deployment, jars, cleanup
        self._folder = deployment.folder
        self._java_home = Path(shutil.which("java") or "java").resolve().parents[1]
        workers = [node.host for node in deployment.nodes]
        servers = [MANAGER, NAME_NODE, *workers]
        addresses = hosts.addresses([KDC, CLIENT, *servers])

        from raddle.testing.authority import Authority  # Not above: every run of pytest loads this package.

        authority = Authority() if deployment.options.https else None
        if authority:
            authority.write_trust(self._folder / "ca.pem", self._folder / "conf/truststore.jks")
        self._write_etc(addresses)
        self.hosts = hosts.Hosts(self._folder, addresses, cleanup)
        self.hosts.add(CLIENT)
        self.kdc = self._start_kdc() if deployment.options.kerberos else None
        for host in servers:
            self._add_server(host, authority)
        self.manager, self.name_node = self._jvm(MANAGER, "yarn"), self._jvm(NAME_NODE, "hdfs")
        self.nodes = {host: self._jvm(host, "yarn", dispensable=True) for host in workers}
        self._drained: set[str] = set()
        self._specs: dict[str, Sequence[object]] = {}
        self.data_nodes = {host: self._jvm(host, "hdfs") for host in workers}

    def start(self, specs: Sequence[Sequence[object]]) -> None:
        """Start the daemons, given each node's words for ``NodeSpec.java``, and wait until all can be used."""
        masters: list[tuple[Daemons, list[object]]]
        masters = [(self.manager, ["start-manager"]), (self.name_node, ["start-name-node"])]
        self._specs = dict(zip(self.nodes, specs, strict=True))
        nodes = [(jvm, ["start-node", *self._specs[host]]) for host, jvm in self.nodes.items()]
        nodes += [(jvm, ["start-data-node"]) for jvm in self.data_nodes.values()]
        pool = ThreadPoolExecutor()
        try:
            for stage in masters, nodes:
                for call in [pool.submit(jvm.call, *words) for jvm, words in stage]:
                    call.result()
        finally:
            pool.shutdown(wait=False)  # After a failure, the calls end with their JVMs.
        self.name_node.call("make-homes", len(specs), *(user.lower() for user in USERS))
        self.await_nodes()

    def await_nodes(self) -> None:
        """Wait until the manager has every NodeManager that runs."""
        self.manager.call("await-nodes", len(self.nodes))

    def kill_node(self, host: str) -> None:
        """Kill a NodeManager, then its containers, so that it reports nothing, and have it found lost."""
        if jvm := self.nodes.pop(host, None):
            jvm.stop()
            self.hosts.kill(host, _ACCOUNTS["yarn"])
            self.manager.call("lose-node", host)

    def drain_node(self, host: str, seconds: int) -> None:
        """Have the manager decommission a node gracefully. A negative time means no limit."""
        self._drained.add(host)
        self.manager.call("drain", host, seconds)

    def revive_node(self, host: str) -> None:
        """Start a new NodeManager on a host, unless it has one that was never drained."""
        if host in self._drained:
            self._drained.remove(host)
            self.kill_node(host)  # It may have been told to shut down at any moment.
            self.manager.call("readmit", host)
        if host not in self.nodes:
            self.nodes[host] = self._jvm(host, "yarn", dispensable=True)
            self.nodes[host].call("start-node", *self._specs[host])
            self.await_nodes()

    def disk(self, host: str) -> Path:
        """The folder that a daemon's host has as ``/``."""
        return self._folder / "disks" / host

    def on_client(self, command: Sequence[str | Path], env: Mapping[str, str]) -> list[str]:
        """The words that run `command` on the client's host, in the present folder, with `env` added."""
        cache = str(hadoop.cache_folder().parent)
        own = {"USER": "alice", "LOGNAME": "alice", "XDG_CACHE_HOME": cache, **env}
        variables = (f"{name}={value}" for name, value in own.items())
        return [*self.hosts.prefix(CLIENT), "env", f"--chdir={Path.cwd()}", *variables, *map(str, command)]

    def _write_etc(self, addresses: Mapping[str, str]) -> None:
        with (self._folder / "conf/racks").open("a") as racks:  # Hadoop looks a rack up by address.
            racks.writelines(f"{addresses[node.host]} {node.rack}\n" for node in self._deployment.nodes)
        etc = self._folder / "etc"
        shutil.copytree(self._folder / "conf", self._folder / CONF.relative_to("/"))
        for daemon in ("hdfs", "datanode", "static"):
            (etc / "hadoop/pages/webapps" / daemon).mkdir(parents=True)
        names = (f"{address} {host} {host.partition('.')[0]}" for host, address in addresses.items())
        files = {
            "hosts": ["127.0.0.1 localhost", *names],
            "nsswitch.conf": [
                f"{kind}: files" for kind in ("passwd", "group", "hosts", "protocols", "services")
            ],
            "resolv.conf": [],
            "passwd": [f"{name}:x:{id_}:{id_}::/home/{name}:/bin/bash" for name, id_ in _ACCOUNTS.items()],
            "group": [f"{name}:x:{id_}:" for name, id_ in _ACCOUNTS.items()],
            "krb5.conf": Kdc.client_profile(KDC).splitlines(),
        }
        for name, lines in files.items():
            (etc / name).write_text("".join(f"{line}\n" for line in lines))
        _open_to_all(etc)

    def _start_kdc(self) -> Kdc:
        principals = self._deployment.principals
        kdc = Kdc(self._folder / "kdc", KDC, principals, USERS, self.hosts.prefix(KDC))
        self._cleanup.callback(kdc.stop)
        kdc.wait_until_up()
        return kdc

    def _add_server(self, host: str, authority: "Authority | None") -> None:
        def on_disk(path: str | Path) -> Path:
            return self.disk(host) / Path(path).relative_to("/")

        on_disk(KEYTAB).parent.mkdir(parents=True)
        if self.kdc:
            shutil.copyfile(self.kdc.keytab("daemons"), on_disk(KEYTAB))
        if authority:
            authority.write_key_store(host, on_disk(KEY_STORE))
        files: list[str | Path] = [
            self._jars.split(os.pathsep)[0],
            hadoop.daemons_jar(self._jars),
            hadoop.class_archive(self._jars),
        ]
        shared = [self._java_home, *(Path(file).parent for file in files)]
        scratch = ["/tmp", "/var/tmp", *DISKS]
        for folder in *map(str, shared), *scratch:
            on_disk(folder).mkdir(parents=True, exist_ok=True)
        _open_to_all(self.disk(host))
        for folder in scratch:
            on_disk(folder).chmod(0o1777)
        if host == MANAGER:
            on_disk(EXCLUDED).write_text("<hosts/>")
            os.chown(on_disk(EXCLUDED), _ACCOUNTS["yarn"], -1)
        self.hosts.add(host, self.disk(host), shared)

    def _jvm(self, host: str, user: str, dispensable: bool = False) -> Daemons:
        env = {
            "PATH": f"{self._java_home}/bin:{hosts.SYSTEM_PATH}",
            "JAVA_HOME": self._java_home,
            "HADOOP_CONF_DIR": CONF,
            "LANG": "C.UTF-8",
            "MALLOC_ARENA_MAX": 4,  # As Hadoop's scripts set it.
        }
        variables = (f"{name}={value}" for name, value in env.items())
        prefix = [*self.hosts.prefix(host, _ACCOUNTS[user]), "env", "--ignore-environment", *variables]
        properties = {"raddle.daemon": f"{user}@{host.partition('.')[0]} "}
        resources = [CONF, CONF.with_name("pages")]
        jvm = Daemons(self._jars, self._folder, resources, properties, prefix=prefix, dispensable=dispensable)
        self._cleanup.callback(jvm.stop)
        return jvm


def _open_to_all(folder: Path) -> None:
    """Let the hosts' users read it, whatever the umask. The site's folder keeps this machine's users out."""
    for path in folder, *folder.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)

"""A real Hadoop cluster on this machine."""

import math
import os
import shutil
import socket
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

from raddle.base.arguments import as_path, name_list, whole_number
from raddle.base.errors import ClusterError, InputError
from raddle.base.units import Duration, parse_duration
from raddle.model.cluster import Node
from raddle.model.resources import DEFAULT_SIZE, Resources, check_size
from raddle.testing import hadoop
from raddle.testing.hosts import why_unavailable
from raddle.testing.kdc import USER, Kdc
from raddle.testing.layout import Network, as_nodes, on_loopback
from raddle.testing.processes import Daemons
from raddle.testing.production import Site
from raddle.testing.production_files import CLIENT, DOMAIN, KDC, MANAGER, NAME_NODE, ProductionDeployment
from raddle.testing.records import ApplicationRecord, BytesRead, ContainerRecord, Rival
from raddle.testing.site_files import URGENT_QUEUE, Deployment, Options

_ENDED = {"FINISHED", "FAILED", "KILLED"}


class YarnCluster:
    """Hadoop's own daemons, each at its own loopback address or on its own host. It runs inside a ``with`` block.

    Nothing of it outlives the block or this process. Every operation returns once the manager has seen it.

    Args:
        nodes: A count of nodes with 8 cores and 8 GiB, dealt in turn to ``/rack1`` and ``/rack2``, or a list.
            A node gets a 127.x address as its host, unless it has one; operations take either name.
            By default 4, or 2 with `production`.
        production: Run each daemon in its own JVM, on hosts in network namespaces, as other users, with HDFS,
            ACLs, log aggregation and Hadoop's defaults. It needs root, and clients need `on_client`.
        scheduler: Which of YARN's schedulers runs.
        queues: The percentage of the cluster that each queue is guaranteed. Any may use all that is idle.
        preemption: Let `preempt` work, by adding a queue ``urgent`` that is guaranteed 99%.
        placement_constraints: The manager's handler for them.
        protection: The value of ``hadoop.rpc.protection``.
        ha: Run an active and a standby manager, with recovery.
        recovery: Keep applications through a restart of the manager.
        kerberos: Run a KDC, and secure every daemon. `env` leads clients to a ticket.
        https: With `production`, serve the web by HTTPS only, with certificates from a private authority.
        exclusive_labels: Keep labelled nodes for those who ask for their label.
        hdfs: Run a NameNode (``"ha"``: an active and a standby one), and a DataNode on each node.
        phantom_nodes: Further nodes, which heartbeat and are granted but cannot start a container.
        heartbeat: The time between a node's heartbeats; by default 100 ms, or with `production` Hadoop's 1 s.
        settings: Any Hadoop settings, which win over the above.
        version: The Hadoop release; by default ``RADDLE_HADOOP_VERSION``, or else 3.4.2.
    """

    def __init__(
        self,
        nodes: int | Iterable[Node] | None = None,
        *,
        production: bool = False,
        scheduler: Literal["capacity", "fair"] = "capacity",
        queues: Mapping[str, float] | None = None,
        preemption: bool = False,
        placement_constraints: Literal["disabled", "scheduler", "placement-processor"] = "disabled",
        protection: Literal["authentication", "integrity", "privacy"] = "authentication",
        ha: bool = False,
        recovery: bool = False,
        kerberos: bool = False,
        https: bool = False,
        exclusive_labels: bool = True,
        hdfs: bool | Literal["ha"] = False,
        phantom_nodes: int | Iterable[Node] = 0,
        heartbeat: Duration | None = None,
        settings: Mapping[str, object] | None = None,
        version: str | None = None,
    ) -> None:
        _check_choice("scheduler", scheduler, ["capacity", "fair"])
        handlers = ["disabled", "scheduler", "placement-processor"]
        _check_choice("placement_constraints", placement_constraints, handlers)
        _check_choice("protection", protection, ["authentication", "integrity", "privacy"])
        _check_choice("hdfs", hdfs, [False, True, "ha"])
        if https and not production:
            raise InputError("https needs YarnCluster(production=True)")
        in_one_jvm = {"ha": ha, 'hdfs="ha"': hdfs == "ha", "phantom_nodes": phantom_nodes}
        if production and (refused := [name for name, value in in_one_jvm.items() if value]):
            raise InputError(f"production=True cannot be combined with {' or '.join(refused)}")
        heartbeat_ms = None if production else 100
        if heartbeat is not None:
            heartbeat_ms = math.ceil(parse_duration(heartbeat, "heartbeat").total_seconds() * 1000)
        self._options = Options(
            scheduler=scheduler,
            queues=_shares({"default": 100} if queues is None else queues, preemption),
            preemption=preemption,
            placement_constraints=placement_constraints,
            protection=protection,
            ha=ha,
            recovery=recovery or ha,
            kerberos=kerberos,
            https=https,
            hdfs=bool(hdfs) or production,
            hdfs_ha=hdfs == "ha",
            heartbeat_ms=heartbeat_ms,
            settings=dict(settings or {}),
        )
        if heartbeat_ms == 0:
            raise InputError("heartbeat must be more than 0")
        real = as_nodes((2 if production else 4) if nodes is None else nodes, "nodes")
        self._given, self._real = real + as_nodes(phantom_nodes, "phantom_nodes"), len(real)
        if len({node.host for node in self._given}) < len(self._given):
            raise InputError("two nodes have the same host")
        self._version, self._production, self._exclusive_labels = version, production, exclusive_labels
        self._cleanup = ExitStack()
        self._running: tuple[Deployment, Daemons] | None = None
        self._kdc: Kdc | None = None
        self._site: Site | None = None

    def __enter__(self) -> Self:
        if self._running:
            raise ClusterError("the test cluster is already running")
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Kill the daemons and their containers, and remove their files."""
        self._running = self._kdc = self._site = None
        self._cleanup.close()

    @property
    def conf_dir(self) -> Path:
        """The folder for ``HADOOP_CONF_DIR``."""
        return self._deployment.folder / "conf"

    @property
    def env(self) -> dict[str, str]:
        """A client's environment: ``HADOOP_CONF_DIR``, and under Kerberos the realm and a ticket cache."""
        return {"HADOOP_CONF_DIR": str(self.conf_dir)} | (self._kdc.env if self._kdc else {})

    @property
    def nodes(self) -> list[Node]:
        """The nodes in the order given, phantoms last, with the hosts that YARN knows them by."""
        return list(self._deployment.nodes)

    @property
    def hosts(self) -> list[str]:
        """The host of each of `nodes`."""
        return [node.host for node in self._deployment.nodes]

    @property
    def address(self) -> str:
        """The ``host:port`` at which the active manager takes clients."""
        return self._deployment.manager_address(self._active_master())

    @property
    def web_url(self) -> str:
        """The active manager's web server."""
        return self._deployment.web_url(self._active_master())

    @property
    def log_file(self) -> Path:
        """The log of all daemons."""
        return self._deployment.folder / "server.log"

    def applications(self, *, ended: bool = False) -> list[ApplicationRecord]:
        """The live applications, oldest first; with `ended`, also those that are over."""
        records = map(ApplicationRecord._from_row, self._daemons.call("list-applications"))
        return [record for record in records if ended or record.state not in _ENDED]

    def containers(self) -> list[ContainerRecord]:
        """The containers that hold room, started or not."""
        return [ContainerRecord._from_row(row) for row in self._daemons.call("list-containers")]

    def node_states(self) -> dict[str, str]:
        """YARN's state of each host, such as ``"RUNNING"``, ``"DECOMMISSIONING"`` or ``"LOST"``."""
        return {row[0]: row[1] for row in self._daemons.call("list-nodes")}

    def drain(self, host: str, timeout: Duration | None = None) -> None:
        """Decommission a node gracefully: it goes when its applications end, or after `timeout`."""
        seconds = -1 if timeout is None else math.ceil(parse_duration(timeout, "timeout").total_seconds())
        seconds = min(seconds, 2**31 - 1)
        if self._site:
            self._site.drain_node(self._host(host), seconds)
        else:
            self._daemons.call("drain", self._host(host), seconds)

    def kill_node(self, host: str) -> None:
        """Kill a NodeManager and its containers. The manager finds it lost without the usual ten minutes."""
        if self._site:
            self._site.kill_node(self._host(host))
        else:
            self._daemons.call("kill-node", self._host(host))

    def recommission(self, host: str) -> None:
        """Bring back a node that was drained or killed."""
        if self._site:
            self._site.revive_node(self._host(host))
        else:
            self._daemons.call("recommission", self._host(host))

    def break_node(self, host: str) -> None:
        """Make every launch on a node fail, while it still reports itself healthy."""
        self._all_daemons("break_node").call("break-node", self._host(host))

    def mend_node(self, host: str) -> None:
        """Undo `break_node`."""
        self._all_daemons("mend_node").call("mend-node", self._host(host))

    def occupy(
        self,
        hosts: str | Iterable[str],
        count: int | None = None,
        *,
        size: Resources = DEFAULT_SIZE,
        tags: Sequence[str] = (),
        queue: str | None = None,
    ) -> Rival:
        """Have another application take `count` containers on a node, or on each of several; by default, all that fit.

        They carry the allocation tags `tags`, and are in `queue`, by default the first.
        """
        most = -1 if count is None else whole_number(count, "count")
        arguments = [queue or next(iter(self._options.queues)), _spell(size), most]
        names = [hosts] if isinstance(hosts, str) else list(hosts)
        if not names:
            raise InputError("occupy() needs at least one host")
        addresses = ",".join(self._host(name, phantom=True) for name in names)
        [[application]] = self._daemons.call("occupy", addresses, *arguments, *name_list(tags, "tags"))
        return Rival(self._daemons, application)

    def preempt(self, count: int = 1, *, size: Resources = DEFAULT_SIZE) -> Rival:
        """Have an urgent application take all free room, and then ask for `count` containers more.

        The scheduler chooses its victims, warns their masters, and kills them 4 s later, but never before a
        master has fetched its warning. This returns before the warning; the rival's `wait`, after the kill.
        """
        if not self._options.preemption:
            raise InputError("preempt() needs YarnCluster(preemption=True)")
        [[application]] = self._daemons.call(
            "preempt", URGENT_QUEUE, _spell(size), whole_number(count, "count")
        )
        return Rival(self._daemons, application)

    def expire(self, application_id: str) -> None:
        """Have the manager give up on an application's master, without the usual minutes of silence."""
        self._daemons.call("expire", application_id)

    def roll_key(self) -> None:
        """Change the key behind the masters' tokens, as the manager does daily. Each is offered a new token."""
        self._daemons.call("roll-key")

    def kill_manager(self) -> None:
        """Stop the active manager. Its ports close; nodes and containers carry on."""
        self._daemons.call("kill-manager")

    def restart_manager(self) -> None:
        """Replace the manager, killed or not, with a new one at the same address."""
        self._daemons.call("restart-manager")
        if self._site:
            self._site.await_nodes()

    def failover(self) -> None:
        """Make the standby manager active. The other one becomes the standby, unless it was killed."""
        if not self._options.ha:
            raise InputError("failover() needs YarnCluster(ha=True)")
        self._daemons.call("fail-over")

    def kinit(self, lifetime: Duration = "1d", *, user: str = USER) -> None:
        """Replace the ticket that `env` leads to."""
        self._realm_of(user, "kinit").kinit(parse_duration(lifetime, "lifetime"), user)

    def keytab(self, user: str = USER) -> Path:
        """The file with a user's keys."""
        return self._realm_of(user, "keytab").keytab(user)

    def write_file(self, path: str, blocks: Sequence[Sequence[str]], *, block_bytes: int = 1024) -> str:
        """Write an HDFS file with one block for each list of hosts, held by just those. Returns its URL."""
        if not self._options.hdfs:
            raise InputError("write_file() needs YarnCluster(hdfs=True)")
        replicas = [",".join(map(self._host, hosts)) for hosts in blocks]
        name_node = self._site.name_node if self._site else self._daemons
        [[url]] = name_node.call("write-file", path, block_bytes, *replicas)
        return url

    def put(
        self,
        folder: str | os.PathLike[str],
        path: str = "/data",
        *,
        block_bytes: int = 2**20,
        hosts: Iterable[str] = (),
    ) -> str:
        """Copy the files under a folder of this machine into HDFS, for every user to read. Returns their URL.

        With `hosts`, just those hold every block. Otherwise HDFS chooses.
        """
        if not self._options.hdfs:
            raise InputError("put() needs YarnCluster(hdfs=True)")
        if not (source := as_path(folder, "a folder")).is_dir():
            raise InputError(f"there is no folder {source} to put in HDFS")
        if not path.startswith("/"):
            raise InputError(f"put() needs a whole path in HDFS, such as /data; got {path!r}")
        if whole_number(block_bytes, "block_bytes", least=512) % 512:
            raise InputError(f"block_bytes must be a multiple of 512, got {block_bytes}")
        holders = dict.fromkeys(map(self._host, name_list(hosts, "hosts")))
        name_node = self._site.name_node if self._site else self._daemons
        disk = self._site.disk(NAME_NODE) if self._site else Path("/")
        # A copy has a plain name, and is where a NameNode with a disk of its own can see it.
        with tempfile.NamedTemporaryFile(dir=disk / "tmp" if self._site else self._deployment.folder) as copy:
            os.fchmod(copy.fileno(), 0o644)
            for parent, _, names in os.walk(source, followlinks=True):
                for file in (Path(parent, name) for name in sorted(names)):
                    try:
                        shutil.copyfile(file, copy.name)
                    except OSError as error:
                        raise InputError(f"cannot put {file} in HDFS: {error.strerror or error}") from None
                    seen_as = "/" / Path(copy.name).relative_to(disk)
                    target = Path(path, file.relative_to(source))
                    name_node.call("put-file", seen_as, target, block_bytes, *holders)
        return f"hdfs://{path}"

    def failover_hdfs(self) -> None:
        """Swap the active and the standby NameNode."""
        if not self._options.hdfs_ha:
            raise InputError('failover_hdfs() needs YarnCluster(hdfs="ha")')
        self._daemons.call("fail-over-hdfs")

    def on_client(self, *command: str | Path, env: Mapping[str, str] | None = None) -> list[str]:
        """The words that run a command on a production-like site's client, with the cluster's `env` and this one."""
        return self._the_site("on_client").on_client(command, self.env | dict(env or {}))

    def cut_link(self, one: str, other: str) -> None:
        """Drop all packets between two of the nodes, ``"client"``, ``"manager"``, ``"namenode"`` and ``"kdc"``."""
        site = self._the_site("cut_link")
        if self._machine(one) == self._machine(other):
            raise InputError(f"a link is between two hosts, and both of these are {self._machine(one)}")
        site.hosts.cut(self._machine(one), self._machine(other))

    def limit_link(self, host: str, megabits: float) -> None:
        """Limit a host to so many megabits a second, each way."""
        site = self._the_site("limit_link")
        if self._machine(host) == KDC:
            raise InputError("the KDC is on the switch itself, and has no link to limit")
        if not 0.01 <= megabits < math.inf:
            raise InputError(f"megabits must be 0.01 or more, got {megabits!r}")
        site.hosts.limit(self._machine(host), round(megabits * 1e6))

    def mend_links(self) -> None:
        """Undo every `cut_link` and `limit_link`."""
        self._the_site("mend_links").hosts.mend()

    def bytes_read(self) -> dict[str, BytesRead]:
        """What each DataNode of a production-like site has served, by its own count."""
        data_nodes = self._the_site("bytes_read").data_nodes
        return {host: BytesRead(*map(int, jvm.call("count-reads")[0])) for host, jvm in data_nodes.items()}

    def disk(self, host: str) -> Path:
        """The folder that a production-like site's node has as ``/``."""
        return self._the_site("disk").disk(self._host(host))

    def _start(self) -> None:
        if self._production and (reason := why_unavailable()):
            raise ClusterError(reason)
        jars = hadoop.classpath(self._version)
        folder = Path(tempfile.mkdtemp(prefix="raddle-yarn-"))
        self._cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        self._running = (self._start_site if self._production else self._start_on_loopback)(jars, folder)

    def _start_site(self, jars: str, folder: Path) -> tuple[Deployment, Daemons]:
        nodes = [
            replace(node, host=f"node{number}.{DOMAIN}", aliases=(node.host, *node.aliases))
            for number, node in enumerate(self._given, 1)
        ]
        deployment = ProductionDeployment(self._options, folder, (MANAGER, NAME_NODE), nodes)
        deployment.write()
        site = self._site = Site(deployment, jars, self._cleanup)
        self._kdc = site.kdc
        site.start(self._describe(nodes, site.manager))
        return deployment, site.manager

    def _start_on_loopback(self, jars: str, folder: Path) -> tuple[Deployment, Daemons]:
        network = Network()
        self._cleanup.callback(network.release)
        taken = {node.host for node in self._given}
        addresses = (address for address in network.node_addresses() if address not in taken)
        nodes = [on_loopback(node, addresses) for node in self._given]
        deployment = Deployment(self._options, folder, (network.master(0), network.master(1)), nodes)
        deployment.write()
        (folder / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
        (folder / "excluded.xml").write_text("<hosts/>")
        for daemon in ("hdfs", "datanode"):  # Their jar leaves out the static pages, but needs the folders.
            (folder / "pages/webapps" / daemon).mkdir(parents=True)
        if self._options.kerberos:
            served = [*deployment.masters, *(node.host for node in nodes[: self._real])]
            principals = [deployment.principal, *(f"HTTP/{host}" for host in served)]
            self._kdc = Kdc(folder / "kdc", deployment.masters[0], principals)
            self._cleanup.callback(self._kdc.stop)
            self._kdc.wait_until_up()
        properties = {
            "jdk.net.hosts.file": folder / "hosts",  # No look-up leaves the machine.
            "java.io.tmpdir": tempfile.mkdtemp(dir=folder),
            "java.security.krb5.conf": self._kdc.env["KRB5_CONFIG"] if self._kdc else os.devnull,
            "hadoop.home.dir": folder,
        }
        resources = [folder / "conf", folder / "pages"]
        daemons = Daemons(jars, folder, resources, properties, holding=[network.claim])
        self._cleanup.callback(daemons.stop)
        self._describe(nodes, daemons)
        daemons.start()
        return deployment, daemons

    def _describe(self, nodes: Sequence[Node], manager: Daemons) -> list[list[object]]:
        """Tell the manager's JVM of the nodes, and return the words for each."""
        specs: list[list[object]] = []
        for index, node in enumerate(nodes):
            attributes = (word for pair in node.attributes.items() for word in pair)
            specs.append([node.host, index >= self._real, _spell(node.resources), node.label, *attributes])
            manager.call("add-node", *specs[-1])
        if not self._exclusive_labels:
            manager.call("share-labels")
        return specs

    def _started(self) -> tuple[Deployment, Daemons]:
        if self._running is None:
            raise ClusterError("the test cluster is not running: use it inside `with YarnCluster() as yarn:`")
        return self._running

    @property
    def _deployment(self) -> Deployment:
        return self._started()[0]

    @property
    def _daemons(self) -> Daemons:
        return self._started()[1]

    def _all_daemons(self, operation: str) -> Daemons:
        if self._production:
            raise InputError(f"{operation}() cannot be used with production=True; kill_node() can")
        return self._daemons

    def _the_site(self, operation: str) -> Site:
        if self._site is None:
            raise InputError(f"{operation}() needs a running YarnCluster(production=True)")
        return self._site

    def _realm_of(self, user: str, operation: str) -> Kdc:
        if self._kdc is None:
            raise InputError(f"{operation}() needs a running YarnCluster(kerberos=True)")
        _check_choice("user", user, self._kdc.users)
        return self._kdc

    def _active_master(self) -> int:
        [[index]] = self._daemons.call("find-manager")
        return int(index)

    def _machine(self, name: str) -> str:
        others = (host for host in (CLIENT, MANAGER, NAME_NODE, KDC) if host in (name, f"{name}.{DOMAIN}"))
        return next(others, None) or self._host(name)

    def _host(self, name: str, *, phantom: bool = False) -> str:
        nodes = self._deployment.nodes if phantom else self._deployment.nodes[: self._real]
        for node in nodes:
            if name == node.host or name in node.aliases:
                return node.host
        raise InputError(f"the test cluster has no NodeManager on {name!r}")


def _check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def _shares(queues: Mapping[str, float], preemption: bool) -> dict[str, float]:
    if not math.isclose(sum(queues.values()), 100) or min(queues.values()) < 0:
        raise InputError(f"the percentages of queues must be 0 or more and add up to 100, got {dict(queues)}")
    if not preemption:
        return dict(queues)
    if URGENT_QUEUE in queues:
        raise InputError(f"the queue name {URGENT_QUEUE!r} is taken when preemption is on")
    return {queue: percent / 100 for queue, percent in queues.items()} | {URGENT_QUEUE: 99}


def _spell(size: Resources) -> str:
    check_size(size)
    return ",".join(f"{kind}={amount}" for kind, amount in size.with_yarn_names().items())

"""A production-like site's configuration: what an administrator must set, and otherwise Hadoop's defaults."""

from pathlib import Path

from raddle.testing.site_files import REALM, Deployment, Settings, under

DOMAIN = REALM.lower()
KDC, CLIENT, MANAGER, NAME_NODE = (f"{name}.{DOMAIN}" for name in ("kdc", "client", "manager", "namenode"))
USERS = ("alice", "bob", "service", "Alice.Smith")
"""The principals. Each one's short name is in lower case, and ``service`` may act as any other."""

# These are paths on the hosts.
CONF = Path("/etc/hadoop/conf")
KEYTAB = Path("/var/lib/hadoop/daemons.keytab")
KEY_STORE = Path("/var/lib/hadoop/host.p12")
EXCLUDED = Path("/var/lib/hadoop/excluded.xml")
STORE_PASSWORD = "changeit"
DISKS = ("/data/1", "/data/2")

_SHORT_NAMES = f"""
RULE:[2:$1@$0]([rn]m@{REALM})s/.*/yarn/
RULE:[2:$1@$0]([nd]n@{REALM})s/.*/hdfs/
RULE:[1:$1@$0](.*@{REALM})s/@.*///L
DEFAULT
"""


class ProductionDeployment(Deployment):
    """The files of a site whose daemons each have a host."""

    @property
    def file_system(self) -> str:
        """The value of ``fs.defaultFS``."""
        return f"hdfs://{NAME_NODE}:8020"

    def manager_address(self, index: int) -> str:
        """Where the manager takes clients."""
        return f"{MANAGER}:8032"

    def web_url(self, index: int) -> str:
        """The manager's web server."""
        return f"https://{MANAGER}:8090" if self.options.https else f"http://{MANAGER}:8088"

    @property
    def principals(self) -> list[str]:
        """The daemons' Kerberos principals."""
        services = {MANAGER: ["rm"], NAME_NODE: ["nn"]} | {node.host: ["nm", "dn"] for node in self.nodes}
        return [f"{service}/{host}" for host, own in services.items() for service in (*own, "HTTP")]

    @property
    def _daemons_conf(self) -> Path:
        return CONF

    @property
    def _state(self) -> Path:
        return Path(DISKS[0])

    def _leniency(self) -> Settings:
        # Preemption leaves the queues a hundredth of their guarantees, which must not shrink their users' limits.
        shrunk = [queue for queue in self.options.queues if self.options.preemption]
        limits: Settings = {
            f"yarn.scheduler.capacity.root.{queue}.user-limit-factor": 100 for queue in shrunk
        }
        # How full this machine's disk is says nothing about a site.
        return limits | {"yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100}

    def _layout(self) -> Settings:
        def on_disks(folder: str) -> str:
            return ",".join(f"{disk}/{folder}" for disk in DISKS)

        return self._https() | {
            "hadoop.proxyuser.service.hosts": "*",
            "hadoop.proxyuser.service.users": "*",
            "yarn.resourcemanager.hostname": MANAGER,
            "yarn.resourcemanager.nodes.exclude-path": EXCLUDED,
            "yarn.acl.enable": True,
            "yarn.admin.acl": "yarn",
            "yarn.scheduler.capacity.root.acl_administer_queue": "yarn",
            "yarn.log-aggregation-enable": True,
            "yarn.nodemanager.local-dirs": on_disks("local"),
            "yarn.nodemanager.log-dirs": on_disks("logs"),
            "dfs.replication": max(1, min(3, len(self.nodes))),
            "dfs.namenode.fs-limits.min-block-size": 512,  # For write_file().
        }

    def _https(self) -> Settings:
        if not self.options.https:
            return {}
        trust = {"truststore.location": CONF / "truststore.jks", "truststore.password": STORE_PASSWORD}
        key = {"location": KEY_STORE, "type": "pkcs12", "password": STORE_PASSWORD}
        policies: Settings = {"yarn.http.policy": "HTTPS_ONLY", "dfs.http.policy": "HTTPS_ONLY"}
        stores = (
            under("ssl.client.", trust) | under("ssl.server.", trust) | under("ssl.server.keystore.", key)
        )
        return policies | stores

    def _kerberos(self) -> Settings:
        settings: Settings = {
            "hadoop.security.authentication": "kerberos",
            "hadoop.security.authorization": True,
            "hadoop.security.auth_to_local": _SHORT_NAMES,
            "hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer",
            "hadoop.http.authentication.type": "kerberos",
            "dfs.block.access.token.enable": True,
            "dfs.data.transfer.protection": self.options.protection,
            "dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding",
        }
        if not self.options.https:
            settings["ignore.secure.ports.for.testing"] = True  # Otherwise a DataNode needs root.
        for service, principal, keytab in [
            ("rm", "yarn.resourcemanager.principal", "yarn.resourcemanager.keytab"),
            ("nm", "yarn.nodemanager.principal", "yarn.nodemanager.keytab"),
            ("nn", "dfs.namenode.kerberos.principal", "dfs.namenode.keytab.file"),
            ("dn", "dfs.datanode.kerberos.principal", "dfs.datanode.keytab.file"),
            ("HTTP", "dfs.web.authentication.kerberos.principal", "dfs.web.authentication.kerberos.keytab"),
            (
                "HTTP",
                "hadoop.http.authentication.kerberos.principal",
                "hadoop.http.authentication.kerberos.keytab",
            ),
        ]:
            settings |= {principal: f"{service}/_HOST@{REALM}", keytab: KEYTAB}
        return settings

"""Spark's private classes, which only this file and `racks` know.

Spark only lets a class in the JVM be a cluster manager. But its standalone scheduler accepts any executor that knows
the secret, so raddle starts executors itself, and a Master with no workers only has to say yes to the driver.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import pyspark
from py4j.java_gateway import JavaGateway
from pyspark import SparkConf, SparkContext
from pyspark.find_spark_home import _find_spark_home

from raddle.base.errors import RaddleError

EXECUTOR_CLASS = "org.apache.spark.executor.CoarseGrainedExecutorBackend"
SECRET_VARIABLE = "_SPARK_AUTH_SECRET"
DEFAULT_PROFILE = 0

TaskCounts = tuple[dict[str, int], int]
"""The tasks that prefer each host, and those that prefer any."""

_KNOWN_RELEASES = ("3.5", "4.0", "4.1", "4.2", "4.3")
_HANDSHAKE_SETTINGS = ("spark.authenticate", "spark.network.", "spark.ssl.")
_BLOCK_MANAGER = re.compile(r"BlockManagerId\((\d+), ([^,]+),")
_PROFILE_SETTINGS = {
    "cores": ("spark.executor.cores", ""),
    "memory": ("spark.executor.memory", "m"),
    "memoryOverhead": ("spark.executor.memoryOverhead", "m"),
    "pyspark.memory": ("spark.executor.pyspark.memory", "m"),
    "offHeap": ("spark.memory.offHeap.size", "m"),
}


def check_version(version: str) -> None:
    """Refuse a Spark whose private classes this file may not fit."""
    if ".".join(version.split(".")[:2]) not in _KNOWN_RELEASES:
        first, last = _KNOWN_RELEASES[0], _KNOWN_RELEASES[-1]
        raise RaddleError(
            f"raddle.spark reads Spark's internals, and knows those of {first} to {last}, not of {version}: "
            f"pip install 'pyspark=={last}.*'"
        )


def spark_home() -> str:
    """The folder of the Spark that PySpark starts."""
    return str(_find_spark_home())


def conf_folder() -> Path:
    """Where spark-defaults.conf and log4j2.properties would be."""
    return Path(os.environ.get("SPARK_CONF_DIR") or Path(spark_home(), "conf"))


class Site:
    """What the driver's JVM knows of the site, having read spark-env.sh and Hadoop's files."""

    def __init__(self, context: SparkContext) -> None:
        self._jvm, self._context = cast(Any, context._jvm), context

    def variable(self, name: str) -> str:
        """One of its environment, or empty."""
        return str(self._jvm.System.getenv(name) or "")

    def cluster_id(self) -> str:
        """The ResourceManager's, or empty."""
        return str(
            self._yarn().get(self._jvm.org.apache.hadoop.yarn.conf.YarnConfiguration.RM_CLUSTER_ID, "")
        )

    def substituted(self, text: str) -> str:
        """With Hadoop's settings in place of each ``${hadoopconf-NAME}``."""
        return re.sub(
            r"\$\{hadoopconf-([^}$\s]+)\}", lambda found: self._yarn().get(found[1], found[0]), text
        )

    def hadoop_class_path(self) -> str:
        """That of applications on the nodes, in terms of the nodes' variables."""
        env = self._jvm.scala.collection.mutable.HashMap()
        client = getattr(getattr(self._jvm.org.apache.spark.deploy.yarn, "Client$"), "MODULE$")
        client.populateHadoopClasspath(self._yarn(), env)
        return str(env.apply("CLASSPATH"))

    def _yarn(self) -> Any:
        return self._jvm.org.apache.hadoop.yarn.conf.YarnConfiguration(
            self._context._jsc.hadoopConfiguration()
        )


def proxy_filter_class(hadoops: str) -> str:
    """The servlet filter to use for Hadoop's, of which Spark 4 has its own copy."""
    return hadoops if pyspark.__version__.startswith("3.") else "org.apache.spark.deploy.yarn.AmIpFilter"


def adopt_gateway(gateway: JavaGateway | None) -> JavaGateway | None:
    """Make `gateway` the JVM that PySpark uses, and return the one that was."""
    earlier = SparkContext._gateway
    SparkContext._gateway, SparkContext._jvm = gateway, gateway and gateway.jvm
    return earlier


def active_context() -> SparkContext | None:
    """This process's SparkContext, of which Spark allows one."""
    return SparkContext._active_spark_context


@dataclass(frozen=True)
class Master:
    """Spark's standalone Master: where the driver reaches it, and the object in the JVM."""

    url: str
    java: Any
    endpoint: Any

    def wait_until_up(self, jvm: Any) -> None:
        """Wait until it answers, and close the web server that it has opened by then."""
        _ask(jvm, self.endpoint, jvm.org.apache.spark.deploy.master, "MasterMessages$BoundPortsRequest$")
        getattr(self.java, "org$apache$spark$deploy$master$Master$$webUi")().stop()


def start_master(gateway: JavaGateway, application_id: str) -> Master:
    """Begin to start a Master inside the driver's JVM, on loopback. It ends with the JVM."""
    jvm = gateway.jvm
    spark, log4j = jvm.org.apache.spark, jvm.org.apache.logging.log4j
    check_version(getattr(getattr(spark, "package$"), "MODULE$").SPARK_VERSION())
    # They would warn of what is intended: that it has no workers, and that shuffles are both tracked and moved.
    for name in "org.apache.spark.deploy.master", "org.apache.spark.ExecutorAllocationManager":
        log4j.core.config.Configurator.setLevel(name, log4j.Level.ERROR)
    conf = spark.SparkConf(False)
    for name, value in SparkConf().getAll():
        if name.startswith(_HANDSHAKE_SETTINGS):
            conf.set(name, value)
    conf.set("spark.master.rest.enabled", "false").set("spark.ui.killEnabled", "false")
    conf.set("spark.deploy.appIdPattern", application_id)
    no_secret_file = getattr(spark.SecurityManager, "$lessinit$greater$default$3")()
    security = spark.SecurityManager(conf, jvm.scala.Option.empty(), no_secret_file)
    rpc = spark.rpc.RpcEnv.create("sparkMaster", "127.0.0.1", 0, conf, security, False)
    master = spark.deploy.master.Master(rpc, rpc.address(), 0, security, conf)
    return Master(rpc.address().toSparkURL(), master, rpc.setupEndpoint("Master", master))


def _ask(jvm: Any, endpoint: Any, package: Any, message: str) -> Any:
    """Send one of Scala's case objects to an endpoint, and wait for the answer."""
    return endpoint.askSync(
        getattr(getattr(package, message), "MODULE$"), jvm.scala.reflect.ClassTag.AnyRef()
    )


@dataclass(frozen=True)
class Executors:
    """The executors that Spark knows, by id.

    Attributes:
        registered: All of them.
        decommissioning: Those that take no tasks, and are moving their blocks.
        killed: Those that Spark wants stopped.
        unreachable: Those whose connection has closed. Spark waits to be told why.
    """

    registered: frozenset[int]
    decommissioning: frozenset[int]
    killed: frozenset[int]
    unreachable: frozenset[int]

    @property
    def active(self) -> frozenset[int]:
        """Those that take tasks."""
        return self.registered - self.decommissioning - self.killed - self.unreachable


@dataclass(frozen=True)
class Stage:
    """An attempt at a stage that is running, or waiting for executors."""

    id: int
    attempt: int
    profile: int
    tasks: int


class Scheduler:
    """A SparkContext's scheduler.

    Some of its collections are read without their lock, so a read can raise or be a moment out
    of step with another. Callers poll, and try again.
    """

    def __init__(self, context: SparkContext, master: Master) -> None:
        self._gateway, self._jvm = cast(Any, context._gateway), cast(Any, context._jvm)
        self._context = context._jsc.sc()
        self._backend = backend = self._context.schedulerBackend()
        self._tasks = self._context.taskScheduler()
        self._stages = self._context.dagScheduler().runningStages()
        # The allocation manager's own targets pass through too high a value on their way to each new one.
        is_dynamic = self._context.executorAllocationManager().nonEmpty()
        self._requests = master.java.apps().head() if is_dynamic else None
        self._departing = (
            backend.executorsPendingDecommission().keySet(),
            backend.executorsPendingToRemove().keySet(),
            backend.executorsPendingLossReason(),
        )
        jackson = self._jvm.com.fasterxml.jackson
        self._mapper = jackson.databind.ObjectMapper().registerModule(
            jackson.module.scala.DefaultScalaModule()
        )

    def is_stopped(self) -> bool:
        """Whether the SparkContext has been stopped."""
        return bool(self._context.isStopped())

    def stop(self) -> None:
        """Stop the SparkContext, which fails its jobs."""
        self._context.stop()

    def driver_url(self) -> str:
        """Where executors register."""
        return f"spark://CoarseGrainedScheduler@{self._backend.rpcEnv().address().hostPort()}"

    def startup_settings(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that an executor needs in order to fetch the others from the driver."""
        is_needed = self._jvm.org.apache.spark.SparkConf.isExecutorStartupConf
        # Spark leaves TLS's passwords out, as it would use the command line.
        return [name for name in names if name.startswith("spark.ssl.") or is_needed(name)]

    def executors(self) -> Executors:
        """Who is there, and who is going."""
        sets = self._backend.getExecutorIds(), *self._departing
        return Executors(*(frozenset(map(int, self._copy(ids))) for ids in sets))

    def block_hosts(self) -> dict[int, str]:
        """The host of each executor that is ready to be sent blocks."""
        # Not through SparkEnv, which in 4.3 names a class that PySpark lacks, so that Py4J cannot call it.
        spark = self._jvm.org.apache.spark
        master = spark.util.RpcUtils.makeDriverRef(
            "BlockManagerMaster", self._context.conf(), self._backend.rpcEnv()
        )
        managers = _ask(self._jvm, master, spark.storage, "BlockManagerMessages$GetMemoryStatus$").mkString()
        return {int(executor): host for executor, host in _BLOCK_MANAGER.findall(managers)}

    def targets(self) -> dict[int, int]:
        """By resource profile, the executors that dynamic allocation wants. Empty if it is off."""
        if self._requests is None:
            return {}
        profiles = self._copy(self._requests.getRequestedRPIds())
        return {profile: self._requests.getTargetExecutorNumForRPId(profile) for profile in profiles}

    def excluded_hosts(self) -> set[str]:
        """The hosts on which too many tasks have failed."""
        return set(self._copy(self._tasks.excludedNodes()))

    def stages(self) -> list[Stage]:
        """The running stages, by id."""
        return [
            Stage(info.stageId(), info.attemptNumber(), info.resourceProfileId(), info.numTasks())
            for info in self._stage_infos()
        ]

    def task_hosts(self, profile: int) -> list[list[str]]:
        """For each task of a profile's running stages that prefers any host, those hosts."""
        infos = (info for info in self._stage_infos() if info.resourceProfileId() == profile)
        tasks = (task for info in infos for task in self._copy(info.taskLocalityPreferences()))
        return [[place["host"] for place in task] for task in tasks if task]

    def host_counts(self, profile: int) -> TaskCounts:
        """A profile's tasks, as of the last change of its target. Only dynamic allocation counts them."""
        by_host = self._copy(self._backend.rpHostToLocalTaskCount())
        totals = self._copy(self._backend.numLocalityAwareTasksPerResourceProfileId())
        return by_host.get(str(profile), {}), totals.get(str(profile), 0)

    def tasks_per_executor(self, profile: int) -> int:
        """How many tasks run at once on an executor of the profile."""
        return int(self._profile(profile).maxTasksPerExecutor(self._context.conf()))

    def profile_settings(self, profile: int) -> dict[str, str]:
        """What a resource profile asks of its executors, as the settings that would ask the same."""
        settings = {}
        for kind, request in self._copy(self._profile(profile).executorResources()).items():
            name, unit = _PROFILE_SETTINGS.get(kind, (f"spark.executor.resource.{kind}.amount", ""))
            settings[name] = f"{request['amount']}{unit}"
        return settings

    def decommission(self, reasons: Mapping[int, str]) -> None:
        """Have executors finish their tasks, move their blocks to those that are not among them, and exit."""
        scala, scheduler = self._jvm.scala, self._jvm.org.apache.spark.scheduler
        pairs = self._gateway.new_array(scala.Tuple2, len(reasons))
        for index, (executor, why) in enumerate(reasons.items()):
            info = scheduler.ExecutorDecommissionInfo(why, scala.Option.empty())
            pairs[index] = scala.Tuple2(str(executor), info)
        self._backend.decommissionExecutors(pairs, False, False)

    def remove(self, executor: int, exit_status: int, counts_as_failure: bool, why: str) -> None:
        """Report an executor's end. Its tasks are run again, and charged only if it `counts_as_failure`."""
        reason = self._jvm.org.apache.spark.scheduler.ExecutorExited(exit_status, counts_as_failure, why)
        self._backend.removeExecutor(str(executor), reason)

    def cancel(self, stage: Stage, why: str) -> None:
        """Fail the jobs that need a stage."""
        self._context.cancelStage(stage.id, why)

    def _profile(self, profile: int) -> Any:
        return self._context.resourceProfileManager().resourceProfileFromId(profile)

    def _stage_infos(self) -> list[Any]:
        stages = self._stages.toVector()
        infos = [stages.apply(index).latestInfo() for index in range(stages.size())]
        # A stage counts as running while its tasks' hosts are still being looked up.
        submitted = [info for info in infos if info.submissionTime().nonEmpty()]
        return sorted(submitted, key=lambda info: info.stageId())

    def _copy(self, collection: Any) -> Any:
        """A Scala collection as Python data, in one round trip however large it is."""
        return json.loads(self._mapper.writeValueAsString(collection))

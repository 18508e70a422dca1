"""What Spark's settings mean to raddle, and what raddle sets in Spark."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

from raddle.backend.launch import check_environment
from raddle.backend.manager import has_tokens
from raddle.base.errors import InputError
from raddle.model.constraints import Constraint, as_constraint, label
from raddle.model.policy import Policy
from raddle.model.resources import Resources
from raddle.spark import distributed, internals, sizes
from raddle.spark.conf import Conf
from raddle.spark.unsupported import FIXED, effective, without_effect

APPLICATION_TYPE = "SPARK"

_DEFAULTS = {
    "spark.eventLog.overwrite": "true",  # Each attempt of a submitted driver has the same id.
    "spark.executor.cores": "1",
    "spark.storage.decommission.enabled": "true",
    "spark.storage.decommission.rddBlocks.enabled": "true",
    "spark.storage.decommission.shuffleBlocks.enabled": "true",
    # A drained executor only notices that it is done at these intervals, which are 30 s by default.
    "spark.storage.decommission.replicationReattemptInterval": "1s",
    "spark.ui.killEnabled": "false",  # Or whoever can see the UI can cancel jobs.
}
# These are read once the JVM runs.
_READ_LATER = (
    "spark.yarn.config.gatewayPath",
    "spark.yarn.config.replacementPath",
    "spark.yarn.historyServer.address",
    *(yarns for _, yarns in distributed.SETTINGS.values()),
)


@dataclass(frozen=True)
class Settings:
    """A session's settings, as raddle takes them.

    Attributes:
        workers: The executors to start with.
        dynamic: Whether Spark decides how many there are from then on.
        enough_ratio: The share of `workers` that the session waits for.
        enough_within: How long it waits.
    """

    name: str
    queue: str | None
    tags: tuple[str, ...]
    application_type: str | None
    viewers: tuple[str, ...]
    file_systems: tuple[str, ...]
    size: Resources
    where: Constraint
    policy: Policy
    workers: int
    dynamic: bool
    enough_ratio: float
    enough_within: timedelta

    @classmethod
    def of(cls, conf: Conf, where: Constraint | str | None = None, policy: Policy | None = None) -> Self:
        """Map `conf`. A label in it is added to `where`, and what `policy` changes wins over it."""
        constraint = as_constraint(where)
        if partition := conf.text("spark.yarn.executor.nodeLabelExpression"):
            constraint &= label(partition)
        dynamic = bool(conf.flag("spark.dynamicAllocation.enabled"))
        ratio = conf.ratio("spark.scheduler.minRegisteredResourcesRatio")
        longest = conf.time("spark.scheduler.maxRegisteredResourcesWaitingTime")
        return cls(
            name=conf.text("spark.app.name") or "pyspark",
            queue=conf.text("spark.yarn.queue"),
            tags=tuple(conf.items("spark.yarn.tags")),
            application_type=conf.text("spark.yarn.applicationType"),
            viewers=_viewers(conf),
            file_systems=_file_systems(conf),
            size=sizes.container_size(conf),
            where=constraint,
            policy=_policy(conf, Policy() if policy is None else policy),
            workers=_initial_workers(conf, dynamic),
            dynamic=dynamic,
            enough_ratio=0.8 if ratio is None else min(ratio, 1),
            enough_within=timedelta(seconds=30) if longest is None else longest,
        )


def _viewers(conf: Conf) -> tuple[str, ...]:
    """Those whom Spark's own client puts in the application's view ACL."""
    users = [*conf.items("spark.ui.view.acls"), *conf.items("spark.admin.acls")]
    groups = [*conf.items("spark.ui.view.acls.groups"), *conf.items("spark.admin.acls.groups")]
    return *users, *(group if group == "*" else f"@{group}" for group in groups)


def _file_systems(conf: Conf) -> tuple[str, ...]:
    """Those for which executors get tokens."""
    names = [f"spark.{kind}.access.hadoopFileSystems" for kind in ("kerberos", "yarn")]
    names.append("spark.yarn.access.namenodes")
    urls = conf.items(*names)
    in_hdfs = tuple(filter(has_tokens, urls))
    if len(in_hdfs) < len(urls):
        conf.reject({str(conf.find(*names)): "raddle gets tokens only for HDFS"})
    return in_hdfs


def for_spark(conf: Conf, settings: Settings) -> dict[str, str]:
    """The user's settings, with what Spark needs to run safely on raddle's workers. They hold a secret.

    It rejects those that would have no effect.
    """
    check_environment(executor_env(conf))
    for name in _READ_LATER:
        conf.find(name)
    conf.flag("spark.yarn.populateHadoopClasspath")
    conf.reject(without_effect(conf))
    values = _DEFAULTS | effective(conf) | FIXED
    reason_wait = settings.policy.to_dict()["loss_reason_wait"]
    return values | {
        "spark.app.name": settings.name,
        "spark.authenticate.secret": conf.text("spark.authenticate.secret") or secrets.token_hex(32),
        "spark.executor.memory": f"{sizes.heap_mib(conf)}m",  # Off YARN, a bare number would be bytes.
        "spark.standalone.executorRemoveDelayOnDisconnection": reason_wait,
    }


def executor_env(conf: Conf) -> dict[str, str]:
    """The variables that are set for executors."""
    return conf.prefixed("spark.executorEnv.")


def cluster_named(conf: Conf) -> str:
    """The ``on=`` that spark.master stands for."""
    master = conf.text("spark.master") or "local"
    if master == "yarn":
        return master
    if master.partition("[")[0] != "local":
        raise InputError(
            f"spark.master is {master!r:.80}, and raddle runs executors on YARN or on this machine: pass "
            'on="yarn" or on="local"'
        )
    if master not in ("local", "local[*]"):
        conf.reject({"spark.master": "the numbers in it: use workers= and size="})
    return "local"


def for_proxy(conf: Conf, ui_settings: Mapping[str, str]) -> dict[str, str]:
    """The settings that put Spark's UI behind the cluster's proxy."""
    if conf.find("spark.ui.proxyBase"):
        conf.reject({"spark.ui.proxyBase": "the UI is behind YARN's proxy"})
    filter_class = internals.proxy_filter_class(ui_settings["filter"])
    parameters = {name: value for name, value in ui_settings.items() if name not in ("proxy_base", "filter")}
    return {
        "spark.ui.proxyBase": ui_settings["proxy_base"],
        "spark.ui.filters": ",".join([filter_class, *conf.items("spark.ui.filters")]),
    } | {f"spark.{filter_class}.param.{name}": value for name, value in parameters.items()}


def _initial_workers(conf: Conf, dynamic: bool) -> int:
    instances = conf.count("spark.executor.instances")
    if not dynamic:
        if instances == 0:
            raise InputError("with no workers, nothing would run: set spark.dynamicAllocation.enabled=true")
        return instances or 2
    least = conf.count("spark.dynamicAllocation.minExecutors") or 0
    initial = max(least, instances or 0, conf.count("spark.dynamicAllocation.initialExecutors") or 0)
    most = conf.count("spark.dynamicAllocation.maxExecutors", least=1)
    if most is not None and initial > most:
        raise InputError(f"spark.dynamicAllocation.maxExecutors is {most}, below the {initial} to start with")
    return initial


def _policy(conf: Conf, given: Policy) -> Policy:
    if not isinstance(given, Policy):
        raise InputError(f"policy must be a raddle.Policy, got {given!r:.80}")
    window_names = "spark.executor.failuresValidityInterval", "spark.yarn.executor.failuresValidityInterval"
    mapped: dict[str, Any] = {
        "locality_wait": conf.time("spark.locality.wait"),
        "heartbeat": conf.time("spark.yarn.scheduler.initial-allocation.interval"),
        "idle_heartbeat": conf.time("spark.yarn.scheduler.heartbeat.interval-ms"),
        "max_failures": conf.count(
            "spark.executor.maxNumFailures", "spark.yarn.max.executor.failures", least=1
        ),
        "exclude_on_failure": conf.flag("spark.yarn.executor.launch.excludeOnFailure.enabled"),
        "max_failures_per_node": conf.count("spark.excludeOnFailure.application.maxFailedExecutorsPerNode"),
        "exclude_for": conf.time("spark.excludeOnFailure.timeout"),
    }
    changes = {name: value for name, value in mapped.items() if value is not None}
    if window := conf.text(*window_names):
        changes["window"] = None if window.startswith("-") else conf.time(*window_names)
    default = Policy()
    changes = {
        name: value for name, value in changes.items() if getattr(given, name) == getattr(default, name)
    }
    return given._with(exclude=[*given.exclude, *conf.items("spark.yarn.exclude.nodes")], **changes)

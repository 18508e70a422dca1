"""Starts a session's parts, in order."""

import logging
import os
import sys
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from pathlib import Path

import pyspark
from py4j.protocol import Py4JError
from pyspark import SparkConf
from pyspark.sql import SparkSession

from raddle.backend.environments import installed
from raddle.backend.packing import progress
from raddle.base.arguments import whole_number
from raddle.base.errors import InputError, RaddleError
from raddle.driver.application import Application
from raddle.driver.errors import UnplaceableError, WaitTimeoutError
from raddle.driver.groups import Hint, Service
from raddle.driver.sites import On, Simulated, sites_of
from raddle.hadoop.locator import class_path, exported_folders, folders_of
from raddle.inputs.resolver import is_address
from raddle.model.constraints import Constraint
from raddle.model.policy import Policy
from raddle.model.resources import Resources
from raddle.spark import internals, sizes
from raddle.spark.conf import Conf, ConfSource, given_settings, site_settings
from raddle.spark.groups import GroupMaker
from raddle.spark.jvm import driver_jvm
from raddle.spark.sessions import Context, Session
from raddle.spark.settings import Settings, cluster_named, for_proxy, for_spark
from raddle.spark.supervisor import Supervisor

logger = logging.getLogger("raddle")

_REGISTER_WITHIN = "2m"


def session(
    name: str | None = None,
    *,
    on: On | None = None,
    workers: int | None = None,
    size: Resources | None = None,
    where: Constraint | str | None = None,
    near: Hint | None = None,
    conf: ConfSource | None = None,
    policy: Policy | None = None,
    environment: str | os.PathLike[str] | None = None,
) -> Session:
    """Start Spark with its executors in raddle's workers. Use it in ``with``, or `stop` it.

    It returns once 80% of the workers are ready, or after 30 s. Arguments win over `conf`, and `conf` over
    spark-defaults.conf. A setting that would have no effect is refused; if the site made it, it is warned of.

    Args:
        name: What Spark and the cluster list it as.
        on: The cluster, as for an `Application`. By default, YARN if spark.master is yarn, else local.
        workers: How many executors; under dynamic allocation, how many to start with.
        size: Each executor's container, with its overhead.
        where: A constraint on every executor, or its text.
        near: The data to be near, whenever Spark's running tasks prefer no host.
        conf: Spark's settings: a dict, a SparkConf, or a file like spark-defaults.conf.
        policy: How to treat waiting, failures and drains.
        environment: What executors run in, with pyspark in it, as `Application` takes it.

    Raises:
        UnplaceableError: If no executor can come.
        GroupFailedError: If executors cannot start, with the end of the last one's standard error.
    """
    _check_can_start()
    site = site_settings()
    given = Conf(_with_arguments(site | given_settings(conf), name, workers, size), site)
    on = cluster_named(given) if on is None else on
    is_local = _is_local(on)
    settings = Settings.of(given, where, policy)
    values = for_spark(given, settings)
    if is_local:
        _reject_addresses(given)
    with ExitStack() as parts:
        application = parts.enter_context(
            Application(
                settings.name,
                on,
                policy=settings.policy,
                queue=settings.queue,
                tags=settings.tags,
                viewers=() if is_local else settings.viewers,
                file_systems=settings.file_systems,
                environment=environment,
            )
        )
        application._cancel_checked_in()
        _wait_registered(application)

        context, scheduler = _start_spark(parts, application, given, values, on, is_local=is_local)
        launching_python, context.pythonExec = _pythons(given, environment)
        spark = Session(context)
        parts.callback(_stop_spark, spark)
        if context.uiWebUrl:
            application.set_tracking_url(context.uiWebUrl)

        groups = GroupMaker(
            application,
            context,
            scheduler,
            settings.where,
            launching_python,
            is_local,
            _hadoop_folders(on, is_local=is_local),
        )
        supervisor = Supervisor(groups, settings.workers, near, dynamic=settings.dynamic)
        supervisor.start()
        parts.callback(supervisor.stop)
        _wait_for_enough(supervisor.executors, settings)
        context.own(application, supervisor.executors, parts.pop_all())
    return spark


def _check_can_start() -> None:
    internals.check_version(pyspark.__version__)
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        raise RaddleError("raddle starts Spark's driver itself: run this with python, not spark-submit")
    if internals.active_context() is not None:
        raise RaddleError("a process can have one SparkContext, and this one has: stop() it first")


def _wait_registered(application: Application) -> None:
    """The limit is for the cluster's answer. An environment takes as long to upload as it does."""
    while True:
        was_packing = progress.is_under_way()
        try:
            return application.wait_registered(timeout=_REGISTER_WITHIN)
        except WaitTimeoutError:
            if not (was_packing or progress.is_under_way()):
                raise


def _is_local(on: On) -> bool:
    """Whether the nodes are virtual. That must hold for all or none."""
    if isinstance(on, Simulated):
        raise InputError('Spark needs real processes, and a simulation has none: use on="local"')
    sites = sites_of(on)
    local = [name for name, site in sites.items() if site.address is None]
    if 0 < len(local) < len(sites):
        raise InputError(
            f"Spark cannot span this machine and YARN: the executors of {', '.join(local)} would listen on "
            "loopback, where YARN's could not fetch their blocks. Leave that out of the federation"
        )
    return bool(local)


def _reject_addresses(given: Conf) -> None:
    names = "spark.driver.host", "spark.driver.bindAddress"
    others = [name for name in names if given.text(name) not in (None, "localhost", "127.0.0.1")]
    given.reject(dict.fromkeys(others, "on the local backend, the driver listens on loopback"))


def _with_arguments(
    values: dict[str, str], name: str | None, workers: int | None, size: Resources | None
) -> dict[str, str]:
    if name is not None:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"name must be text that is not blank, got {name!r:.80}")
        values["spark.app.name"] = name
    if workers is not None:
        values["spark.executor.instances"] = str(whole_number(workers, "workers"))
        values.pop("spark.dynamicAllocation.initialExecutors", None)
    if size is not None:
        values |= sizes.settings_to_fill(size, Conf(values))
    return values


def _start_spark(
    parts: ExitStack, application: Application, given: Conf, values: dict[str, str], on: On, *, is_local: bool
) -> tuple[Context, internals.Scheduler]:
    host = bound = application.driver_address()
    if not is_local:
        host = given.text("spark.driver.host") or os.environ.get("SPARK_LOCAL_IP") or host
        bound = given.text("spark.driver.bindAddress") or host
    values = values | {"spark.driver.host": host, "spark.driver.bindAddress": bound}
    if not _is_loopback(bound):  # YARN's proxy takes a visitor from its own machine for a loop, and refuses.
        values |= for_proxy(given, application.ui_settings())
    env = {"SPARK_LOCAL_IP": bound}  # Without it, the UI listens on every interface.
    if folders := _hadoop_folders(on, is_local=is_local):
        env["HADOOP_CONF_DIR"] = class_path(folders)

    gateway = parts.enter_context(driver_jvm(values, env))
    master = internals.start_master(gateway, application.id)
    context = Context(conf=SparkConf().setMaster(master.url))
    parts.callback(context.stop)
    return context, internals.Scheduler(context, master)


def _stop_spark(spark: Session) -> None:
    with suppress(Py4JError, ConnectionError):  # The JVM has died, which the supervisor has reported.
        SparkSession.stop(spark)


def _hadoop_folders(on: On, *, is_local: bool) -> list[Path]:
    """As with stock Spark, a local session has the machine's site files only if they are exported."""
    if is_local:
        return exported_folders()
    return (folders_of(on) if isinstance(on, str | os.PathLike) else []) or folders_of("yarn")


def _is_loopback(host: str) -> bool:
    return is_address(host) and ip_address(host).is_loopback


def _pythons(given: Conf, environment: str | os.PathLike[str] | None) -> tuple[str, str]:
    """The interpreter that starts an executor, and the one that its tasks run in."""
    if environment is not None:
        if (found := installed(os.fspath(environment))) and found.kind == "python":
            return found.path, found.path
        return "python", "python3"  # The launcher has python3 mean its own interpreter.
    chosen = given.text("spark.pyspark.python") or os.environ.get("PYSPARK_PYTHON") or sys.executable
    is_in_archive = "/" in chosen and not chosen.startswith("/")  # Spark has yet to unpack it.
    return "python3" if is_in_archive else chosen, chosen


def _wait_for_enough(executors: Service, settings: Settings) -> None:
    try:
        if executors.wait_enough(settings.enough_ratio, settings.enough_within):
            return
    except UnplaceableError:
        if not executors.status().containers:
            raise
    logger.warning("Spark starts with %s. %s", executors.status(), executors.explain())

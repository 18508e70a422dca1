"""Starts a session's parts, in order."""

import logging
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import pyspark
from py4j.java_gateway import JavaGateway
from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkFiles
from pyspark.sql import SparkSession

from raddle.backend.environments import installed
from raddle.backend.packing import progress
from raddle.base.arguments import whole_number
from raddle.base.errors import InputError, RaddleError
from raddle.driver.application import Application
from raddle.driver.errors import UnplaceableError, WaitTimeoutError
from raddle.driver.groups import Hint, Service
from raddle.driver.sites import On, Simulated, sites_of
from raddle.driver.submitted import submitted_as
from raddle.hadoop.locator import class_path, configuration_of, exported_folders, folders_of
from raddle.inputs.resolver import is_address
from raddle.model.constraints import Constraint
from raddle.model.policy import Policy
from raddle.model.resources import Resources
from raddle.spark import internals, racks, sizes
from raddle.spark.conf import Conf, ConfSource, given_settings, site_settings
from raddle.spark.distributed import Distribution, items_of, make_importable
from raddle.spark.groups import GroupMaker
from raddle.spark.jvm import driver_jvm
from raddle.spark.sessions import Context, Session, keep_text
from raddle.spark.settings import APPLICATION_TYPE, Settings, cluster_named, for_proxy, for_spark
from raddle.spark.supervisor import Supervisor

logger = logging.getLogger("raddle")

_REGISTER_WITHIN = "2m"
_SPARKS_STOP = SparkSession.stop  # `raddle.spark.job` replaces it.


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
    site = site_settings()
    given = Conf(_with_arguments(site | given_settings(conf), name, workers, size), site)
    return open_session(given, on=on, where=where, near=near, policy=policy, environment=environment)


def open_session(
    given: Conf,
    *,
    on: On | None = None,
    where: Constraint | str | None,
    near: Hint | None,
    policy: Policy | None = None,
    environment: str | os.PathLike[str] | None,
    announce: Callable[[str], None] = lambda _: None,
    context_arguments: Mapping[str, Any] | None = None,
) -> Session:
    """As `session`. `announce` gets the application's id as soon as there is one."""
    _check_can_start()
    on = cluster_named(given) if on is None else on
    is_local = _is_local(on)
    settings = Settings.of(given, where, policy)
    values = for_spark(given, settings)
    if is_local:
        _reject_addresses(given)
    items = items_of(given)
    can_upload = is_local or (any(item.is_here for item in items) and _can_upload(on))
    shipped = Distribution.of(items, from_here=can_upload, from_hdfs=not is_local)
    is_typed = is_local or submitted_as(on) is not None  # Then it has its type, or needs none.
    with ExitStack() as parts:
        values = shipped.for_spark(values, _scratch(parts))
        application = parts.enter_context(
            Application(
                settings.name,
                on,
                policy=settings.policy,
                queue=settings.queue,
                tags=settings.tags,
                application_type=settings.application_type or (None if is_typed else APPLICATION_TYPE),
                viewers=() if is_local else settings.viewers,
                file_systems=settings.file_systems,
                files=shipped.files,
                environment=environment,
            )
        )
        application._cancel_checked_in()
        _wait_registered(application)

        announce(application.id)

        modules = make_importable(list(shipped.early), _scratch(parts))
        parts.callback(_forget, modules)
        gateway = _start_jvm(parts, application, given, values, on, modules, is_local=is_local)
        master = internals.start_master(gateway, application.id)
        url = master.url if is_local else racks.url_with_racks(gateway, master.url, _scratch(parts))
        master.wait_until_up(gateway.jvm)
        # spark-submit drops the names that are not Spark's, but a job may set them, as for Hive.
        others = [(name, value) for name, value in values.items() if not name.startswith("spark.")]
        try:
            context = Context(conf=SparkConf().setAll(others).setMaster(url), **context_arguments or {})
        except Exception as error:
            keep_text(error)
            raise
        parts.callback(context.stop)
        context.master = master.url
        racks.warn_if_unknown(context)
        scheduler = internals.Scheduler(context, master)
        shipped.link_for_driver(Path(SparkFiles.getRootDirectory()))
        launching_python, context.pythonExec = _pythons(given, environment, application)
        after_supervisor = parts.enter_context(ExitStack())
        if context.uiWebUrl:
            application.set_tracking_url(context.uiWebUrl)
        if address := given.text("spark.yarn.historyServer.address"):
            page = f"{internals.Site(context).substituted(address)}/history/{context.applicationId}"
            parts.callback(_link_history, application, page if "://" in page else f"http://{page}")

        groups = GroupMaker(
            application,
            context,
            scheduler,
            settings.where,
            launching_python,
            is_local,
            _hadoop_folders(on, is_local=is_local),
            shipped.kinds,
        )
        supervisor = Supervisor(groups, settings.workers, near, dynamic=settings.dynamic)
        supervisor.start()
        parts.callback(supervisor.stop)
        spark = Session(context)  # It takes seconds, in which the executors start.
        after_supervisor.callback(_stop_spark, spark)
        _wait_for_enough(supervisor.executors, settings)
        context.own(application, supervisor.executors, parts.pop_all())
    return spark


def _check_can_start() -> None:
    internals.check_version(pyspark.__version__)
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        raise RaddleError(
            "raddle starts Spark's driver itself: use python or `raddle spark-submit`, not spark-submit"
        )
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


def _can_upload(on: On) -> bool:
    from raddle.yarn.staging import can_upload  # It loads protobuf.

    assert not isinstance(on, Simulated)
    addresses = [site.address for site in sites_of(on).values()]
    return all(address and can_upload(configuration_of(address)) for address in addresses)


def _scratch(parts: ExitStack) -> Path:
    return Path(parts.enter_context(tempfile.TemporaryDirectory(prefix="raddle-spark-")))


def _forget(modules: list[str]) -> None:
    sys.path[:] = [path for path in sys.path if path not in modules]


def _link_history(application: Application, page: str) -> None:
    with suppress(RaddleError):  # The cluster has ended the application.
        application.set_tracking_url(page)


def _start_jvm(
    parts: ExitStack,
    application: Application,
    given: Conf,
    values: dict[str, str],
    on: On,
    modules: list[str],
    *,
    is_local: bool,
) -> JavaGateway:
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
    if modules:  # For the Python processes that the driver's JVM starts.
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [*modules, os.environ.get("PYTHONPATH")]))
    return parts.enter_context(driver_jvm(values, env))


def _stop_spark(spark: Session) -> None:
    with suppress(Py4JError, ConnectionError):  # The JVM has died, which the supervisor has reported.
        _SPARKS_STOP(spark)


def _hadoop_folders(on: On, *, is_local: bool) -> list[Path]:
    """As with stock Spark, a local session has the machine's site files only if they are exported."""
    if is_local:
        return exported_folders()
    return (folders_of(on) if isinstance(on, str | os.PathLike) else []) or folders_of("yarn")


def _is_loopback(host: str) -> bool:
    return is_address(host) and ip_address(host).is_loopback


def _pythons(
    given: Conf, environment: str | os.PathLike[str] | None, application: Application
) -> tuple[str, str]:
    """The interpreter that starts an executor, and the one that its tasks run in."""
    named = given.text("spark.pyspark.python") or os.environ.get("PYSPARK_PYTHON")
    # A submitted driver's workers have an environment even if the script names none.
    if (in_use := application._runner.context.submission.environment) is not None:
        found = installed(in_use)
        # The launcher has python3 mean its own interpreter.
        first, second = (
            (found.path, found.path) if found and found.kind == "python" else ("python", "python3")
        )
        return first, named if named and environment is None else second
    chosen = named or sys.executable
    is_in_archive = "/" in chosen and not chosen.startswith("/")  # The launcher has yet to unpack it.
    return "python3" if is_in_archive else chosen, chosen


def _wait_for_enough(executors: Service, settings: Settings) -> None:
    try:
        if executors.wait_enough(settings.enough_ratio, settings.enough_within):
            return
    except UnplaceableError:
        if not executors.status().containers:
            raise
    logger.warning("Spark starts with %s. %s", executors.status(), executors.explain())

"""Runs a script that was written for spark-submit, in this process."""

import atexit
import inspect
import runpy
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from raddle.base.errors import InputError
from raddle.driver.groups import Hint
from raddle.spark import internals
from raddle.spark.conf import Conf
from raddle.spark.distributed import items_of, make_importable
from raddle.spark.sessions import Context
from raddle.spark.startup import open_session


@dataclass(frozen=True)
class Job:
    """A command line of ``raddle spark-submit``.

    Attributes:
        script: A path of this machine, or an ``hdfs://`` URL.
        settings: Spark's, from the site and the options.
        where: The text of a constraint on executors.
    """

    script: str
    arguments: Sequence[str]
    settings: Mapping[str, str]
    where: str | None
    near: Hint | None
    environment: str | None


def run(job: Job, announce: Callable[[str], None]) -> int:
    """Run the script as Python would, and return its exit status. `announce` gets each application's id.

    Nothing starts until the script makes its context, so the settings in its source count.
    """
    scratch = tempfile.TemporaryDirectory(prefix="raddle-job-")
    atexit.register(scratch.cleanup)
    fetched, linked = Path(scratch.name, "fetched"), Path(scratch.name, "linked")
    fetched.mkdir()
    linked.mkdir()
    modules = [item for item in items_of(Conf(job.settings)) if item.kind == "python"]
    script = _here(job.script, fetched)
    sys.path[0] = str(Path(script).resolve().parent)
    make_importable([replace(item, source=_here(item.source, fetched)) for item in modules], linked)
    sys.argv = [script, *job.arguments]
    _take_over_pyspark(job, announce)
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as error:
        if error.code not in (None, 0):
            _fail(error)
        raise
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        _fail(error)
        return 1
    return 0


def _here(source: str, folder: Path) -> str:
    """A copy of a file in HDFS, or the path of one that every machine has. Any other stays as it is."""
    if source.startswith("local:"):
        return "/" + source.removeprefix("local:").lstrip("/")
    if not source.startswith("hdfs://"):
        return source
    with (path := folder / PurePosixPath(source).name).open("wb") as file:
        import_module("raddle.hdfs.transfer").download(source, file)
    return str(path)


def _fail(error: BaseException) -> None:
    if isinstance(context := internals.active_context(), Context):
        context.end(error)


def _take_over_pyspark(job: Job, announce: Callable[[str], None]) -> None:
    """Make every way to a SparkContext lead to raddle's, for the rest of this process."""
    make_conf = SparkConf.__init__

    def conf_with_options(conf: SparkConf, loadDefaults: bool = True, *rest: Any, **named: Any) -> None:
        make_conf(conf, loadDefaults, *rest, **named)
        if loadDefaults and SparkContext._jvm is None:  # Under spark-submit, the JVM has them by now.
            conf.setAll(list(job.settings.items()))

    def new_context(kind: type[SparkContext], *arguments: Any, **named: Any) -> SparkContext:
        if kind is Context:
            return object.__new__(kind)
        if kind is not SparkContext:
            raise InputError(f"raddle makes the SparkContext, so it cannot be a {kind.__name__}")
        _, *given = inspect.signature(SparkContext.__init__).bind(None, *arguments, **named).arguments.items()
        return _open(job, dict(given), announce)

    SparkConf.__init__ = conf_with_options  # type: ignore[assignment, method-assign]
    SparkContext.__new__ = staticmethod(new_context)  # type: ignore[assignment, method-assign]
    # PySpark's own goes on to call the JVM, which has ended with the context.
    SparkSession.stop = lambda self: self.sparkContext.stop()  # type: ignore[method-assign]


def _open(job: Job, arguments: dict[str, Any], announce: Callable[[str], None]) -> SparkContext:
    """`arguments` are those of SparkContext. The ones that are no settings go on to it."""
    conf = arguments.pop("conf", None)
    settings = {**job.settings, **dict(conf.getAll() if conf else ())}
    for argument, name in ("master", "spark.master"), ("appName", "spark.app.name"):
        if value := arguments.pop(argument, None):
            settings[name] = value
    for name, value in (arguments.pop("environment", None) or {}).items():
        settings[f"spark.executorEnv.{name}"] = str(value)
    context = open_session(
        Conf(settings, settings),
        where=job.where,
        near=job.near,
        environment=job.environment,
        announce=announce,
        context_arguments=arguments,
    ).sparkContext
    atexit.register(context.stop)
    return context

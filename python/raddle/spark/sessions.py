"""A SparkSession that takes its application and its JVM with it when it stops."""

import sys
import threading
from contextlib import ExitStack, suppress
from typing import Any, cast

from py4j.protocol import Py4JError
from pyspark import SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from raddle.driver.application import Application
from raddle.driver.groups import Service
from raddle.spark import internals


def keep_text(error: BaseException | None) -> None:
    """Let an error and its causes be printed after the JVM has ended.

    Py4J's errors and PySpark's ask the JVM for their text.
    """
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if isinstance(error, Py4JError | PySparkException):
            with suppress(Py4JError, ConnectionError):
                _fix_text(error, str(error))
        error = error.__cause__ or error.__context__


def _fix_text(error: BaseException, text: str) -> None:
    kind = type(error)
    error.__class__ = type(kind.__name__, (kind,), {"__str__": lambda _: text, "__module__": kind.__module__})


class Context(SparkContext):
    """A SparkContext that owns everything which was started for it."""

    application: Application
    executors: Service
    _parts: ExitStack | None = None
    _ending = threading.RLock()

    def __init__(self, *arguments: Any, **named: Any) -> None:
        if (
            self._parts is None
        ):  # Python calls this again when a job's SparkContext() has returned a running one.
            super().__init__(*arguments, **named)

    def own(self, application: Application, executors: Service, parts: ExitStack) -> None:
        """Take over `parts`, one of which stops Spark itself."""
        self.application, self.executors, self._parts = application, executors, parts

    def stop(self) -> None:
        """Stop Spark, the application and the driver's JVM. It may be repeated."""
        self.end(None)

    def end(self, error: BaseException | None) -> None:
        """As `stop`. With an `error`, the application ends as failed."""
        with self._ending:
            parts, self._parts = self._parts, None
            if parts is not None:
                keep_text(error or sys.exception())  # A script may stop Spark while an error passes.
                parts.__exit__(None if error is None else type(error), error, None)
            elif internals.active_context() is self:  # Or PySpark would forget a later context.
                super().stop()


class Session(SparkSession):
    """A SparkSession whose executors are raddle's workers. Make one with `raddle.spark.session`."""

    @property
    def application(self) -> Application:
        """The application that holds the executors: for its id, its events and notices."""
        return self._context.application

    @property
    def executors(self) -> Service:
        """The default resource profile's group. Its worker ``executor-3`` is Spark's executor 3."""
        return self._context.executors

    def stop(self) -> None:
        """Stop Spark, the application and the driver's JVM. It may be repeated."""
        self._context.stop()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._context.end(error)

    @property
    def _context(self) -> Context:
        return cast(Context, self.sparkContext)

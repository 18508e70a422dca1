"""The driver's JVM, which belongs to one session and ends with it."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import javaproperties
from py4j.java_gateway import JavaGateway
from py4j.protocol import INPUT_CONVERTER
from pyspark.java_gateway import launch_gateway

from raddle.base.threads import start_thread
from raddle.spark import internals

_EXIT_WITHIN_SECONDS = 30


@contextmanager
def driver_jvm(settings: Mapping[str, str], env: Mapping[str, str]) -> Iterator[JavaGateway]:
    """Run a JVM as PySpark's own. `settings` reach it in a private file, so they may hold secrets."""
    with tempfile.NamedTemporaryFile("w", prefix="raddle-spark-", suffix=".conf") as file:
        # spark-submit only needs to know the kind of master. The real one starts in this JVM.
        file.write(javaproperties.dumps({**settings, "spark.master": "spark://127.0.0.1:0"}))
        file.flush()
        with _environment(
            **env,
            PYSPARK_SUBMIT_ARGS=f"--properties-file {shlex.quote(file.name)} pyspark-shell",
            PATH=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
        ):
            loading = start_thread("raddle-spark-imports", _load_converters)
            gateway = launch_gateway()  # type: ignore[no-untyped-call]
            loading.join()
    earlier = internals.adopt_gateway(gateway)
    try:
        yield gateway
    finally:
        internals.adopt_gateway(earlier)
        gateway.shutdown()
        _end(gateway.proc)


def _load_converters() -> None:
    """Have PySpark import NumPy and pandas while the JVM starts. It would do so on the first call into Java."""
    with suppress(Exception):  # That call then raises it.
        for converter in INPUT_CONVERTER:
            converter.can_convert(object())


def _end(process: "subprocess.Popen[bytes]") -> None:
    try:
        process.communicate(timeout=_EXIT_WITHIN_SECONDS)  # It exits when its input closes.
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


@contextmanager
def _environment(**variables: str) -> Iterator[None]:
    """Set variables for a while: PySpark gives its JVM no environment but this process's."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value

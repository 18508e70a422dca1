"""The options of spark-submit. Spark's own parser would cost a JVM, and knows none of raddle's."""

from collections.abc import Collection, Sequence

from raddle.base.errors import InputError

SETTINGS = {
    "--archives": "spark.archives",
    "--deploy-mode": "spark.submit.deployMode",
    "--driver-class-path": "spark.driver.extraClassPath",
    "--driver-cores": "spark.driver.cores",
    "--driver-java-options": "spark.driver.extraJavaOptions",
    "--driver-library-path": "spark.driver.extraLibraryPath",
    "--driver-memory": "spark.driver.memory",
    "--exclude-packages": "spark.jars.excludes",
    "--executor-cores": "spark.executor.cores",
    "--executor-memory": "spark.executor.memory",
    "--files": "spark.files",
    "--jars": "spark.jars",
    "--keytab": "spark.kerberos.keytab",
    "--master": "spark.master",
    "--name": "spark.app.name",
    "--num-executors": "spark.executor.instances",
    "--packages": "spark.jars.packages",
    "--principal": "spark.kerberos.principal",
    "--py-files": "spark.submit.pyFiles",
    "--queue": "spark.yarn.queue",
    "--repositories": "spark.jars.repositories",
    "--total-executor-cores": "spark.cores.max",
}
"""The setting that each option stands for."""

Options = list[tuple[str, str]]

_WITH_A_VALUE = *SETTINGS, "--conf", "-c", "--properties-file"
_SWITCHES = "--load-spark-defaults", "--verbose", "-v"


def split_options(words: Sequence[str], further: Collection[str] = ()) -> tuple[Options, list[str]]:
    """The leading options, each with its value, and the words from the first that is no option."""
    options, rest = [], list(words)
    while rest and rest[0].startswith("-"):
        option, equals, value = rest.pop(0).partition("=")
        if option not in (*_WITH_A_VALUE, *_SWITCHES, *further):
            raise InputError(f"raddle does not support {option!r:.80}")
        if option not in _SWITCHES and not equals:
            if not rest:
                raise InputError(f"{option} needs a value")
            value = rest.pop(0)
        options.append((option, value))
    return options, rest

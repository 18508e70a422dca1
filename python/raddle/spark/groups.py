"""Makes the group of workers that runs one resource profile's executors."""

import json
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from pyspark import SparkContext

from raddle.backend.launch import python_arguments
from raddle.base.errors import InputError
from raddle.driver.application import Application
from raddle.driver.groups import Service
from raddle.model.constraints import Constraint
from raddle.spark import internals, sizes
from raddle.spark.conf import Conf
from raddle.spark.distributed import conf_files
from raddle.spark.internals import Scheduler
from raddle.spark.settings import executor_env

# YARN's shell would expand these. In any other variable, a dollar may be part of a password.
_NAMES_PATHS = re.compile(r".*(PATH|_HOME|_DIRS?)")


@dataclass(frozen=True)
class GroupMaker:
    """What all of a session's groups have in common.

    Attributes:
        python: The interpreter that starts an executor on a node.
        is_local: Whether the nodes are virtual.
        hadoop_folders: Where the driver's Hadoop site files are. The first that has a file counts.
        shipped: The kind of each of the job's files that the application ships, by name.
    """

    application: Application
    context: SparkContext
    scheduler: Scheduler
    where: Constraint
    python: str
    is_local: bool
    hadoop_folders: list[Path]
    shipped: dict[str, str]

    def add(self, profile: int, first_id: int) -> Service:
        """Add an empty group. Its worker with index n will be the executor `first_id` + n."""
        values = dict(self.context.getConf().getAll())
        is_default = profile == internals.DEFAULT_PROFILE
        conf = Conf(values if is_default else values | self.scheduler.profile_settings(profile))
        size = sizes.container_size(conf)
        site, own = internals.Site(self.context), executor_env(conf)
        paths = {
            name: value
            for name, value in own.items()
            if _NAMES_PATHS.fullmatch(name) and re.search("[${<]", value)
        }
        spec = {
            "first_id": first_id,
            "version": self.context.version,
            "home": internals.spark_home(),
            "is_local": self.is_local,
            "web_scheme": self.application.ui_settings().get("PROXY_URI_BASES", "").partition(":")[0],
            "cluster_id": "" if self.is_local else site.cluster_id(),
            "shipped": self.shipped,
            "variables": paths,
            "class_path": _on_nodes(conf, conf.text("spark.executor.extraClassPath")),
            "hadoop_class_path": _on_nodes(conf, self._hadoop_class_path(conf, site)),
            "library_path": _on_nodes(conf, conf.text("spark.executor.extraLibraryPath")),
            "python_path": _on_nodes(conf, os.environ.get("PYTHONPATH")),
            "java_options": self._java_options(conf),
            "arguments": [
                internals.EXECUTOR_CLASS,
                *("--driver-url", self.scheduler.driver_url()),
                *("--app-id", self.context.applicationId),
                *("--cores", str(size.cores)),
                *("--resourceProfileId", str(profile)),
            ],
        }
        env = {"SPARK_USER": self.context.sparkUser()} | {
            name: own[name] for name in own if name not in paths
        }
        env[internals.SECRET_VARIABLE] = values["spark.authenticate.secret"]
        return self.application.add_service(
            "executor" if is_default else f"executor_profile{profile}",
            [self.python, *python_arguments("launcher.py")],
            size=size,
            where=self.where,
            env=env,
            private_files={
                **conf_files(self.hadoop_folders),
                "launcher.py": Path(__file__).with_name("launcher.py").read_bytes(),
                "executor.json": json.dumps(spec),
            },
            check_in=True,
            signal_on_drain=False,
        )

    def _hadoop_class_path(self, conf: Conf, site: internals.Site) -> str:
        """Where a build of Spark that holds no Hadoop finds it."""
        populates = conf.flag("spark.yarn.populateHadoopClasspath")
        if populates is None:
            populates = not self.is_local and not any(Path(internals.spark_home()).glob("jars/hadoop-*.jar"))
        parts = site.hadoop_class_path() if populates else "", site.variable("SPARK_DIST_CLASSPATH")
        return os.pathsep.join(filter(None, parts))

    def _java_options(self, conf: Conf) -> list[str]:
        options = [f"-Xmx{sizes.heap_mib(conf)}m", "-XX:+ExitOnOutOfMemoryError"]
        options.append("-Dspark.yarn.app.container.log.dir=<LOG_DIR>")
        for name in "spark.executor.defaultJavaOptions", "spark.executor.extraJavaOptions":
            try:
                options += shlex.split(
                    (conf.text(name) or "").replace("{{APP_ID}}", self.context.applicationId)
                )
            except ValueError as error:
                raise InputError(f"{name} cannot be split into options: {str(error).lower()}") from None
        startup = self.scheduler.startup_settings(conf.values)
        return options + [f"-D{name}={conf.values[name]}" for name in startup]


def _on_nodes(conf: Conf, paths: str | None) -> str:
    """Paths of this machine, as the nodes have them."""
    here, there = (conf.text(f"spark.yarn.config.{name}Path") for name in ("gateway", "replacement"))
    return paths.replace(here, there) if paths and here and there else paths or ""

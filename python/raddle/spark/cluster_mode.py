"""Spark's cluster mode: a job's driver as a submitted one."""

import os
import pickle
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from raddle.base.errors import InputError
from raddle.driver.submitted.submit import submit
from raddle.model.constraints import label
from raddle.spark import launcher, sizes
from raddle.spark.conf import Conf
from raddle.spark.distributed import Distribution, Item, conf_files, items_of, with_items
from raddle.spark.job import Job
from raddle.spark.settings import APPLICATION_TYPE, Settings, for_spark

_JOB_FILE = "spark-job.pickle"
_OF_THIS_MACHINE = "spark.driver.host", "spark.driver.bindAddress", "spark.local.dir"
_FORWARDED = "SPARK_HOME", "SPARK_DIST_CLASSPATH", "PYSPARK_PYTHON", "PYTHONHASHSEED"


def submit_job(job: Job, command: Sequence[str]) -> tuple[str, bool]:
    """Have YARN run `command`, which is to call `received`. Returns the id, and whether to wait for the end."""
    values = {name: value for name, value in job.settings.items() if name != "spark.submit.deployMode"}
    conf = Conf(values, values)
    if conf.text("spark.master") != "yarn":
        raise InputError("cluster mode needs --master yarn")
    size, partition = sizes.driver_size(conf), conf.text("spark.yarn.am.nodeLabelExpression")
    waits = conf.flag("spark.yarn.submit.waitAppCompletion") is not False
    env = {name: os.environ[name] for name in _FORWARDED if name in os.environ}
    env |= conf.prefixed("spark.yarn.appMasterEnv.")
    used = {name for name in conf.asked if name.startswith("spark.yarn.")}
    settings = Settings.of(conf, job.where)
    for_spark(conf, settings)  # The submitter is the one who sees errors and warnings.

    script = Item("file", job.script, PurePosixPath(job.script).name)
    items = items_of(conf)
    if any(item.name == script.name and item.source != script.source for item in items):
        raise InputError(f"the job and one of its files would both be named {script.name}")
    shipped = Distribution.of([*items, script], from_here=True, from_hdfs=True)
    kept = {name: value for name, value in values.items() if name not in (*used, *_OF_THIS_MACHINE)}
    inside = replace(job, settings=kept, environment=None)
    application_id = submit(
        command,
        name=settings.name,
        queue=settings.queue,
        tags=settings.tags,
        application_type=settings.application_type or APPLICATION_TYPE,
        size=size,
        where=label(partition) if partition else None,
        env=env,
        private_files={**conf_files([]), _JOB_FILE: pickle.dumps((inside, items, shipped))},
        files=shipped.files,
        environment=job.environment,
        file_systems=settings.file_systems,
        viewers=settings.viewers,
    )
    return application_id, waits


def received() -> Job:
    """In the driver's container, put the job's files in place, and return it as it is to run here."""
    private, container = Path(os.environ["RADDLE_FILES"]), Path.cwd()
    sent: tuple[Job, list[Item], Distribution] = pickle.loads((private / _JOB_FILE).read_bytes())
    job, items, shipped = sent
    os.environ["SPARK_CONF_DIR"] = str(private)
    os.environ["SPARK_LOCAL_DIRS"] = os.environ["LOCAL_DIRS"]
    launcher.place(shipped.kinds, container)

    def arrived(item: Item) -> Item:
        if item not in shipped.early:
            return item
        path = container / (launcher.SHIPPED + item.name) if item.kind == "archive" else Path(item.name)
        return replace(item, source=str(path.absolute()))

    settings = with_items(job.settings, list(map(arrived, items)))
    for name, first in (
        ("spark.driver.extraJavaOptions", "-Dspark.yarn.app.container.log.dir=<LOG_DIR> {}"),
        ("spark.driver.extraClassPath", "{}:{{{{PWD}}}}"),
    ):
        settings[name] = launcher.expanded(first.format(settings.get(name, "")).strip(" :"))
    script = Item("file", job.script, PurePosixPath(job.script).name)
    return replace(job, script=arrived(script).source, settings=settings)

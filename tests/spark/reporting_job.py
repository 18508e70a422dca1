"""An ordinary job, which knows nothing of raddle. It writes what it sees to the file that its argument names."""

import json
import os
import sys
from importlib import import_module
from pathlib import Path

from pyspark import SparkConf, SparkFiles
from pyspark.sql import SparkSession

report, *words = sys.argv[1:]
MODULES = [word.removeprefix("import=") for word in words if word.startswith("import=")]
FILES = [word.removeprefix("read=") for word in words if word.startswith("read=")]
at_the_top = [import_module(name).VALUE for name in MODULES]
given = SparkConf().get("spark.own.setting", None)


def look(_):
    return {
        "modules": [import_module(name).VALUE for name in MODULES],
        "files": {name: [Path(name).read_text(), Path(SparkFiles.get(name)).read_text()] for name in FILES},
        "variables": {name: os.environ.get(name) for name in ("MODE", "FROM_SOURCE", "SPARK_USER")},
        "python": sys.executable if "python" in words else None,
    }


def logs(_):
    return [path.name for folder in os.environ["LOG_DIRS"].split(",") for path in Path(folder).iterdir()]


spark = SparkSession.builder.config("spark.executorEnv.FROM_SOURCE", "yes").getOrCreate()
context = spark.sparkContext
one = context.parallelize([0], 1)
seen = {
    "id": context.applicationId,
    "driver": [at_the_top, given, context.appName, os.environ.get("DRIVER_MODE")],
    "sums": sorted(context.parallelize(range(10), 2).map(lambda n: (n % 2, n)).reduceByKey(max, 1).collect()),
    "executor": one.map(look).first(),
    "logs": one.map(logs).first(),
}
store = context._jsc.sc().statusStore()
context._jsc.sc().listenerBus().waitUntilEmpty(240_000)
listed = store.executorList(True)
executors = [listed.apply(index) for index in range(listed.size())]
seen["executors"] = [[each.totalCores(), each.maxMemory()] for each in executors if each.id() != "driver"]
Path(report).write_text(json.dumps(seen))
if "fail" in words:
    raise ValueError("the job gives up")
if "stop" in words:
    SparkSession(context).stop()

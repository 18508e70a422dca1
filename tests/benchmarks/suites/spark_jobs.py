"""The same unchanged PySpark jobs, under stock ``spark-submit --master yarn`` and under ``raddle spark-submit``.

They run on a production-like site of six nodes in two racks, in client mode, with two executors of one core. The two
commands take turns, and so does which of them goes first. Spark's JVMs use only the quick compiler, since on one
machine the optimising one would take the cores that the other hosts need.

Stock Spark uploads neither its jars nor PySpark: the nodes have both. raddle's command line is stock Spark's, with
``--near`` added for a scan. Figures are means, since a scan's time depends on where YARN happens to put executors.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import pyspark

from benchmarks.measure import Row
from raddle.testing import YarnCluster
from raddle.yarn.client import polls
from spark.watching import QUICK_JVM

NEEDS_YARN = True

MEGABITS = 250  # One core's share, where 40 cores have a link of 10 Gbit/s.
NOTICE_SECONDS = 30
BLOCK = 32 * 2**20
LINE = 256

HOME = Path(pyspark.__file__).parent
NODES_PYTHON = f"/usr/bin/python3.{sys.version_info.minor}"
STOCK = (HOME / "bin/spark-submit", "--conf", f"spark.yarn.jars=local:{HOME}/jars/*")
RADDLE = (sys.executable, "-m", "raddle", "spark-submit")
DECOMMISSIONING = [
    f"--conf=spark.{name}.enabled=true"
    for name in ("decommission", "storage.decommission", "storage.decommission.shuffleBlocks")
]

WARNINGS_ONLY = """\
rootLogger.level = warn
rootLogger.appenderRef.errors.ref = errors
appender.errors.type = Console
appender.errors.name = errors
appender.errors.target = SYSTEM_ERR
"""

SESSION = """\
import os, sys, time
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
"""
FIRST = SESSION + "print(spark.sparkContext.parallelize(range(100), 2).sum(), flush=True)"
SCAN = SESSION + """print(spark.read.text(sys.argv[1]).where("value like 'ERROR%'").count(), flush=True)"""
# The map stage writes 256 MiB. The reduce stage mostly waits, so that it outlasts the notice on any machine.
SHUFFLE = f"""{SESSION}
pause = float(sys.argv[1])
def rows(part):
    return ((key, os.urandom(2**16)) for key in range(256))
def slowly(rows):
    time.sleep(pause)
    yield sum(len(value) for _, value in rows)
shuffled = spark.sparkContext.parallelize(range(16), 16).flatMap(rows).partitionBy(64)
print(shuffled.mapPartitions(slowly).sum(), flush=True)
"""


@dataclass(frozen=True)
class Run:
    """The seconds from a command to its answer, and its event log."""

    seconds: float
    events: list


class Client:
    """Submits jobs from the site's edge node."""

    def __init__(self, site, folder):
        self.site, self.folder = site, folder
        for host in site.hosts:
            shutil.copytree(HOME, site.disk(host) / HOME.relative_to("/"), copy_function=link_or_copy)
        settings = {
            "spark.master": "yarn",
            "spark.executor.instances": 2,
            "spark.sql.files.maxPartitionBytes": BLOCK,  # A task for each block, as with the defaults.
            **{f"spark.{jvm}.extraJavaOptions": QUICK_JVM for jvm in ("driver", "executor", "yarn.am")},
            "spark.eventLog.enabled": "true",
            "spark.eventLog.dir": (folder / "events").as_uri(),
            "spark.eventLog.compress": "false",
            "spark.eventLog.rolling.enabled": "false",
        }
        (folder / "spark-defaults.conf").write_text("".join(f"{k} {v}\n" for k, v in settings.items()))
        (folder / "log4j2.properties").write_text(WARNINGS_ONLY)
        self.env = {
            "SPARK_HOME": HOME,
            "SPARK_CONF_DIR": folder,
            "PYSPARK_PYTHON": NODES_PYTHON,
            "PYSPARK_DRIVER_PYTHON": sys.executable,
            "PYSPARK_ARCHIVES_PATH": ",".join(f"local:{path}" for path in HOME.glob("python/lib/*.zip")),
            "RADDLE_STATE_DIR": folder / "state",
        }

    def run(self, command, source, *arguments, answer, meanwhile=lambda: None):
        script, errors = self.folder / "job.py", self.folder / "stderr"
        script.write_text(source)
        shutil.rmtree(self.folder / "events", ignore_errors=True)
        (self.folder / "events").mkdir()
        words = self.site.on_client(*command, script, *map(str, arguments), env=self.env)
        start = time.perf_counter()
        with errors.open("w") as log, subprocess.Popen(words, stdout=subprocess.PIPE, stderr=log) as job:
            meanwhile()
            printed = next((line for line in job.stdout if line.strip().isdigit()), None)
            seconds = time.perf_counter() - start
            job.stdout.read()
        if job.returncode or printed != b"%d\n" % answer:
            raise RuntimeError(f"the job printed {printed}, not {answer}:\n{errors.read_text()[-4000:]}")
        for _ in polls(time.monotonic() + 120, "the job's containers to go"):
            if not self.site.containers():
                break
        return Run(seconds, self.events())

    def events(self):
        """Those of the latest job, so far."""
        lines = [line for log in self.folder.glob("events/app*") for line in log.read_text().split("\n")[:-1]]
        return list(map(json.loads, lines))

    def limit(self, megabits):
        """Limit every node's link, or with None none."""
        self.site.mend_links()
        for host in self.site.hosts if megabits else ():
            self.site.limit_link(host, megabits)

    def put_logs(self, path, blocks, hosts):
        """Write files of one block, in which every 16th line is an error. Returns how many errors that is."""
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            noise, first = random.Random(1), Path(folder, "part-0")
            levels = ["ERROR", *["DEBUG"] * 15] * (BLOCK // LINE // 16)
            first.write_text("".join(f"{level}{noise.randbytes(125).hex()}\n" for level in levels))
            for number in range(1, blocks):
                first.with_name(f"part-{number}").symlink_to(first)
            self.site.put(folder, path, block_bytes=BLOCK, hosts=hosts)
        return blocks * levels.count("ERROR")


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


def of_kind(events, kind):
    return [event for event in events if event["Event"] == f"SparkListener{kind}"]


def tasks_run_again(events):
    """How many tasks started in a stage that had already succeeded."""
    finished, count = set(), 0
    for event in events:
        if event["Event"] == "SparkListenerStageCompleted" and "Failure Reason" not in event["Stage Info"]:
            finished.add(event["Stage Info"]["Stage ID"])
        count += event["Event"] == "SparkListenerTaskStart" and event["Stage ID"] in finished
    return count


def local_percent(events):
    """Of the first stage's tasks."""
    tasks = [event["Task Info"] for event in of_kind(events, "TaskEnd") if event["Stage ID"] == 0]
    return 100 * mean(task["Locality"] == "NODE_LOCAL" for task in tasks)


def in_pairs(pairs, ours, theirs):
    """The results of each of the two functions."""
    results = {ours: [], theirs: []}
    for pair in range(pairs):
        for side in (theirs, ours) if pair % 2 else (ours, theirs):
            results[side].append(side())
    return results[ours], results[theirs]


def row(work, sides, figure, unit, target=None, peer="stock Spark", **rest):
    ours, theirs = ([figure(run) for run in runs] for runs in sides)
    print(f"{work}, in {unit}:", *([round(each, 1) for each in side] for side in (ours, theirs)), flush=True)
    return Row(work, mean(ours), unit, peer, mean(theirs), target, **rest)


def first_result(client, pairs):
    client.limit(MEGABITS)
    sides = in_pairs(
        pairs, lambda: client.run(RADDLE, FIRST, answer=4950), lambda: client.run(STOCK, FIRST, answer=4950)
    )
    yield row("command to first result", sides, lambda run: run.seconds, "s", 1.3)


def scan(client, pairs, layout, errors, megabits):
    client.limit(megabits)
    url = f"hdfs:///{layout}"
    sides = in_pairs(
        pairs,
        lambda: client.run([*RADDLE, "--near", url], SCAN, url, answer=errors),
        lambda: client.run(STOCK, SCAN, url, answer=errors),
    )
    work = f"scan, {layout}, " + (f"{megabits} Mbit/s" if megabits else "unlimited")
    yield row(work, sides, lambda run: run.seconds, "s", 1.5 if megabits else 1)
    yield row(f"{work}: node-local", sides, lambda run: local_percent(run.events), "%", less_is_better=False)


def spot_notice(client, pairs, notice=NOTICE_SECONDS):
    """Once the map stage has ended, an executor's node gets notice, and when that runs out it is killed."""
    site = client.site

    def take_a_node():
        for _ in polls(time.monotonic() + 600, "the map stage"):
            if of_kind(client.events(), "StageCompleted"):
                break
        hosts = [event["Task Info"]["Host"] for event in of_kind(client.events(), "TaskEnd")]
        masters = {each.host for each in site.containers() if each.id.endswith("_000001")}
        victim = max(hosts, key=lambda host: (host not in masters, hosts.count(host)))
        site.drain(victim, f"{notice}s")
        time.sleep(notice)
        site.kill_node(victim)

    def through_notice(command):
        run = client.run(
            [*command, *DECOMMISSIONING], SHUFFLE, notice / 25, answer=2**28, meanwhile=take_a_node
        )
        for host in site.hosts:
            site.recommission(host)
        return run

    client.limit(MEGABITS)
    sides = in_pairs(pairs, lambda: through_notice(RADDLE), lambda: through_notice(STOCK))
    work = "shuffle through a spot notice"
    yield row(f"{work}: run again", sides, lambda run: tasks_run_again(run.events), "tasks", 1)
    yield row(work, sides, lambda run: run.seconds, "s")


@contextmanager
def edge_node(nodes):
    with tempfile.TemporaryDirectory() as folder, YarnCluster(nodes, production=True) as site:
        yield Client(site, Path(folder))


def run(bench):
    nodes, blocks, pairs = (3, 2, 1) if bench.quick else (6, 32, 4)
    with edge_node(nodes) as client:
        layouts = {"on-half": client.site.hosts[: nodes // 2]} | ({} if bench.quick else {"on-all": []})
        errors = {name: client.put_logs(f"/{name}", blocks, hosts) for name, hosts in layouts.items()}
        if not bench.quick:
            list(first_result(client, 1))  # The daemons load their classes.
        yield from first_result(client, pairs)
        for layout in layouts:
            for megabits in [MEGABITS] if bench.quick else [MEGABITS, None]:
                yield from scan(client, pairs, layout, errors[layout], megabits)
        yield from spot_notice(client, 1, 5 if bench.quick else NOTICE_SECONDS)

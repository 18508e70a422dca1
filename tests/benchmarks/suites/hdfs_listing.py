"""Finding the blocks of 100,000 files in 1,000 folders, which is what ``near="hdfs://..."`` does.

FilledNameNode.java is a real NameNode, whose DataNodes only report. The peer is Hadoop's own
`FileInputFormat.getSplits` (pyspark's copy), in one JVM with its defaults and no logging: on one thread, which is its
default, and on as many as raddle has calls under way. They take turns, and each figure is the median of three
runs, after two each.
"""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from benchmarks.hadoop_client import hadoop_client_jars
from benchmarks.measure import Row
from raddle.hdfs import locate
from raddle.hdfs.listings import LISTINGS_AT_ONCE
from raddle.testing import hadoop

NEEDS_YARN = True


@contextmanager
def java(name, jars, folder, *arguments):
    """One of the programs beside this folder, which ends with its input."""
    source = Path(__file__).parents[1] / f"{name}.java"
    hadoop.run(
        ["javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", jars, "-d", folder, source],
        f"compile {name}",
    )
    command = ["java", "-cp", os.pathsep.join([folder, jars]), name, *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
        yield process


def ours(url, folder):
    start = time.perf_counter()
    return len(locate(url, folder)), time.perf_counter() - start


def theirs(peer, threads):
    print(threads, file=peer.stdin)
    count, seconds = peer.stdout.readline().split()
    return int(count), float(seconds)


def run(bench):
    folders, files = (10, 10) if bench.quick else (1000, 100)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        Path(folder, "webapps/hdfs").mkdir(parents=True)  # A NameNode insists on a web site.
        filled = java("FilledNameNode", hadoop.classpath(), folder, f"{folder}/disk", folders, files)
        port = next(line for line in map(str.strip, stack.enter_context(filled).stdout) if line.isdigit())
        url = f"hdfs://127.0.0.1:{port}/data"
        peer = stack.enter_context(java("Splits", hadoop_client_jars(), folder, url))
        turns = [[ours(url, folder), theirs(peer, 1), theirs(peer, LISTINGS_AT_ONCE)] for _ in range(5)]
    if (counts := {count for turn in turns for count, _ in turn}) != {folders * files}:
        raise AssertionError(f"the listings disagree: {counts}")
    mine, alone, threaded = (median(seconds for _, seconds in side) for side in zip(*turns[2:], strict=True))
    name = f"{folders * files:,} files in {folders:,} folders"
    yield Row(name, mine, "s", "getSplits", alone, 2)
    yield Row(name, mine, "s", f"getSplits on {LISTINGS_AT_ONCE} threads", threaded)

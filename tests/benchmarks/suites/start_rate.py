"""Workers started a second, on real YARN.

The cluster has four real nodes, which heartbeat ten times a second and have room for all the workers. The peer is
AsyncMaster.java: an unmanaged master on Hadoop's AMRMClientAsync and NMClientAsync (pyspark's copy), compiled
beforehand and run with the JVM's defaults and no logging. It heartbeats every 100 ms, twice as often as raddle, and
starts the bare command, where raddle starts its bootstrap and keeps a journal.

The clock runs from the order to a master that has registered, until the last container's command has written to a
pipe. So no process's start is counted. Each master gets two orders, and its code is warm for the second. The
masters take turns, and each figure is the median of three runs, after one each.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from select import select
from statistics import median

from benchmarks.hadoop_client import hadoop_client_jars
from benchmarks.measure import Row
from raddle import Node, Resources
from raddle.testing import YarnCluster

NEEDS_YARN = True

DRIVER = """\
import sys, raddle
with raddle.Application("start-rate", on="yarn") as app:
    app.wait_registered()
    print(flush=True)
    for number, count in enumerate(sys.stdin):
        app.add_job(f"batch{number}", ["bash", sys.argv[1]], count=int(count)).join()
        print(flush=True)
"""
WORKER = 'cd "${0%/*}"; exec <held; printf . >started; read -r; exit 0'


def rate(master, count, folder):
    """Workers a second. They run until all have started."""
    with (folder / "started").open("r+b", buffering=0) as started, (folder / "held").open("r+b", buffering=0):
        start = time.perf_counter()
        master.stdin.write(b"%d\n" % count)
        for _ in range(count):
            if not select([started], [], [], 120)[0]:
                raise TimeoutError(f"{master.args[0]} did not start its containers")
            started.read(1)
        taken = time.perf_counter() - start
    master.stdout.readline()
    time.sleep(1)  # For the nodes to clean up.
    return count / taken


def rates(command, env, count, folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "bufsize": 0}
    with subprocess.Popen([*command, folder / "worker.sh"], env=env, **pipes) as master:
        master.stdout.readline()
        figures = [rate(master, count, folder) for _ in range(2)]
    if master.returncode:
        raise subprocess.CalledProcessError(master.returncode, command[0])
    return figures


def masters(folder, conf_dir):
    """Prepares the folder, and returns the commands of raddle's master and the peer."""
    jars, sources = hadoop_client_jars(), Path(__file__).parents[1].glob("*Master.java")
    subprocess.run(["javac", "-proc:none", "-nowarn", "-cp", jars, "-d", folder, *sources], check=True)
    for pipe in "started", "held":
        os.mkfifo(folder / pipe)
    (folder / "worker.sh").write_text(WORKER)
    classpath = os.pathsep.join([str(folder), str(conf_dir), jars])
    return [sys.executable, "-c", DRIVER], ["java", "-cp", classpath, "AsyncMaster"]


def run(bench):
    count, turns = (8, 2) if bench.quick else (48, 4)
    nodes = [Node(f"n{number}", resources=Resources(cores=16, memory="16g")) for number in range(4)]
    with tempfile.TemporaryDirectory() as name, YarnCluster(nodes) as yarn:
        folder, env = Path(name), os.environ | yarn.env | {"RADDLE_STATE_DIR": name}
        commands = masters(folder, yarn.conf_dir)
        runs = [[rates(command, env, count, folder) for command in commands] for _ in range(turns)]
    for order, which in enumerate(["a master's first", "its second"]):
        ours, theirs = (median(turn[side][order] for turn in runs[1:]) for side in range(2))
        yield Row(
            f"{which} {count} workers", ours, "a second", "Java master", theirs, 1, less_is_better=False
        )

"""Recording and counting a failure inside the core, against Spark's tracker inside its JVM."""

import os
import statistics
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import Row

HERE = Path(__file__).resolve().parents[1]
CORE = HERE.parents[1] / "cpp"
SOURCES = [CORE / "raddle/health/node_health.cpp", HERE / "failure_tracker.cpp"]
HOSTS, WINDOW_MS, RUNS = 1000, 60_000, 7


def time_core(times, optimisation):
    with TemporaryDirectory() as folder:
        program = Path(folder, "failure_tracker")
        compiler = os.environ.get("CXX", "c++")
        subprocess.run(
            [compiler, "-std=c++20", optimisation, "-I", CORE, *SOURCES, "-o", program], check=True
        )
        printed = subprocess.check_output([program, *map(str, (HOSTS, WINDOW_MS, times, RUNS))])
    return statistics.median(map(float, printed.split())) / times


def run(bench):
    times, optimisation = (1000, "-O0") if bench.quick else (2_000_000, "-O2")
    spark = bench.peers.time_spark_failure_tracker(hosts=HOSTS, window_ms=WINDOW_MS, times=times)
    yield Row("record and count a failure", time_core(times, optimisation), "s", "Spark", spark, 3)

"""Node-local bytes on files of very different sizes: against HiGHS, and in time against the unweighted plan.

The unweighted plan is for the same blocks on the same hosts, with no lengths and no files.
"""

import time
import timeit
from dataclasses import replace

from benchmarks import highs
from benchmarks.measure import Row
from benchmarks.skewed import MIB, Skew, few_huge, many_tiny, mixed

HIGHS_S = 10

FILES = {
    "many tiny files": (many_tiny, False, 1500),
    "a few huge files": (few_huge, False, 400),
    "whole files": (mixed, True, 300),
    "a few huge whole files": (few_huge, True, 400),
}
# Hosts, workers, and how the data lies.
CLUSTERS = {
    "few workers": (200, 20, {}),
    "every host": (40, 40, {}),
    "hot hosts": (100, 30, {"skew": 1.0, "replicas": 2}),
    "nearly full": (100, 30, {"full": 0.7}),
}
SMALL = {
    f"{name}, {cluster}": Skew((hosts, files, workers), lengths, whole, data)
    for name, (lengths, whole, files) in FILES.items()
    for cluster, (hosts, workers, data) in CLUSTERS.items()
}
LARGE = {
    f"{name}, {hosts:,} / {files:,} / {workers:,}": Skew((hosts, files, workers), lengths, whole)
    for name, (lengths, whole, _) in FILES.items()
    for hosts, files, workers in [(1000, 15_000, 200), (1000, 15_000, 1000), (10_000, 200_000, 10_000)]
}


def timed(name, files):
    """The least processor time of five calls each."""
    files.place(), files.workload.place()  # The inputs are built on first use.
    both = files.place, files.workload.place
    pairs = [[timeit.timeit(place, timer=time.process_time, number=1) for place in both] for _ in range(5)]
    ours, unweighted = map(min, zip(*pairs, strict=True))
    return Row(f"{name}: time", ours, "s", "unweighted", unweighted, 1 / 3)


def run(bench):
    for name, skew in SMALL.items():
        files = (replace(skew, sizes=(40, 30, 4)) if bench.quick else skew).files(bench.seed)
        plan, best = files.place(), highs.solve_in_bytes(files, seconds=0.02 if bench.quick else HIGHS_S)
        if not (plan.node_local_bytes <= best.bound and best.node_local <= plan.node_local_bytes_bound):
            raise AssertionError(
                f"{name}: {plan}, bounded by {plan.node_local_bytes_bound}, contradicts {best}"
            )
        ours = plan.node_local_bytes / MIB
        yield Row(f"{name}: node-local", ours, "MiB", "HiGHS's bound", best.bound / MIB, 0.98, False)
        yield Row(f"{name}: HiGHS's best", best.node_local / MIB, "MiB")
        yield Row(
            f"{name}: bound", plan.node_local_bytes_bound / MIB, "MiB", "HiGHS's bound", best.bound / MIB
        )
        yield timed(name, files)
    for name, skew in {} if bench.quick else LARGE.items():
        yield timed(name, skew.files(bench.seed))

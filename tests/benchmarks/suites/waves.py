"""The largest job, in waves on a simulated cluster, beside one a tenth its size.

1,000 nodes hold 4,000 workers at a time, and each worker has 4 blocks and runs for 10 s. Each size has a
process of its own, whose address space is capped at 8 GB. Time is its processor time from `add_job` to the
end of `join`, and memory is the rise in its resident memory meanwhile.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import raddle
from benchmarks.measure import Row, peak_bytes
from benchmarks.phantoms import NODE_SIZE
from benchmarks.workloads import SIZE, generate

CAP = 8 * 10**9


def cost(seed, hosts, count):
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    workload = generate(seed, hosts, 4 * count, count)
    nodes = [raddle.Node(n.host, rack=n.rack, resources=NODE_SIZE) for n in workload.nodes()]
    blocks = workload.blocks
    with raddle.Application("waves", raddle.Simulation(raddle.Cluster(nodes), trace=False)) as app:
        start = time.process_time()
        memory = peak_bytes(lambda: app.add_job("w", ["work"], count=count, size=SIZE, near=blocks).join())
        return time.process_time() - start, memory


def run(bench):
    hosts, count = (80, 1000) if bench.quick else (1000, 1_000_000)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        tenth, whole = (pool.submit(cost, bench.seed, hosts, n).result() for n in (count // 10, count))
    for what, unit, small, large in zip(("time", "memory"), "sB", tenth, whole, strict=True):
        yield Row(f"{count:,} workers in waves: {what}", large, unit, "12 x a tenth of them", 12 * small, 1)

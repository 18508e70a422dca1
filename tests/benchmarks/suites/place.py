"""The time, memory and quality of `place` at scale. Sizes are hosts / blocks / workers."""

from dataclasses import replace

import raddle
from benchmarks.measure import Row, peak_bytes, seconds
from benchmarks.workloads import LARGE, MEDIUM, SIZE, TENFOLD, Shape, generate, label, problem, scaled

HARD_SHAPES = {
    "hot hosts": Shape(MEDIUM, {"skew": 1.0}),
    "one replica": Shape(MEDIUM, {"replicas": 1}),
    "nearly full": Shape(MEDIUM, {"full": 0.6}),
    "tight caps": Shape(MEDIUM, {"skew": 0.5}, per_node=2, per_rack=20),
    "tags between groups": Shape(MEDIUM, beside_others=True),
    "few workers": Shape((1000, 20_000, 200)),
}


def time_of(workload, runs, **options):
    workload.place(**options)  # Also builds the input, which is not timed.
    return seconds(lambda: workload.place(**options).hosts, runs)


def share_of_bound(name, plan, target=0.97):
    bound = plan.node_local_bound
    return Row(f"{name}: node-local", plan.node_local, "blocks", "own bound", bound, target, False)


def as_a_group(workload):
    """Five zones of whole racks. For `same`, the workers are as many as fill half of one."""
    nodes = [
        replace(node, attributes={"zone": f"z{rack % 5}"})
        for node, rack in zip(workload.nodes(), workload.rack_of, strict=True)
    ]
    cluster = raddle.Cluster(nodes)

    def timed(count, where):
        def work():
            return raddle.place(cluster, count, size=SIZE, near=workload.blocks, where=where).hosts

        work()
        return seconds(work, 7)

    counts = {
        "spread(zone)": workload.count,
        "spread(rack)": workload.count,
        "same(zone)": workload.count // 5,
        "same(rack)": workload.rack_size,
    }
    for where, count in counts.items():
        name = f"place, {label((*TENFOLD[:2], count))}, {where}"
        yield Row(name, timed(count, where), "s", "2 x the time without", 2 * timed(count, None), 1)


def run(bench):
    medium, tenfold, large = (
        generate(bench.seed, *scaled(sizes, bench)) for sizes in (MEDIUM, TENFOLD, LARGE)
    )
    warm_on = medium.spark_arguments()

    name, taken = f"place, {label(MEDIUM)}", time_of(medium, 21)
    yield Row(
        name, taken, "s", "Spark", bench.peers.time_spark_requests(warm_on, warm_on=warm_on, runs=7), 100
    )
    yield Row(name, taken, "s", "limit", 0.05, 1)
    yield share_of_bound(name, medium.place())

    name = f"place, {label(TENFOLD)}"
    yield Row(name, time_of(tenfold, 7), "s", "15 x a tenth the size", 15 * taken, 1)
    memory = peak_bytes(tenfold.place)
    yield Row(f"{name}: memory", memory, "B", "15 x a tenth the size", 15 * peak_bytes(medium.place), 1)
    yield share_of_bound(name, tenfold.place())
    yield from as_a_group(tenfold)

    name, taken = f"place, {label(LARGE)}", time_of(large, 3)
    spark = bench.peers.time_spark_requests(large.spark_arguments(), warm_on=warm_on, runs=1)
    yield Row(name, taken, "s", "Spark", spark, 300)
    yield Row(f"{name}: memory", peak_bytes(large.place), "B", "limit", 300e6, 1)
    yield share_of_bound(name, large.place())

    for hardship, shape in HARD_SHAPES.items():
        name = f"place, {label(shape.sizes)}, {hardship}"
        workload, options, _ = problem(replace(shape, sizes=scaled(shape.sizes, bench)), bench.seed)
        yield Row(name, time_of(workload, 7, **options), "s")
        # With few workers the relaxation itself is loose, so the bound says little about the plan.
        yield share_of_bound(name, workload.place(**options), 0.97 if shape.sizes == MEDIUM else None)

"""What users get in the end: node-local blocks on the containers that a real ResourceManager grants.

Hadoop's manager, with the Capacity Scheduler's stock locality settings, has 520 nodes in racks of 40 that only
heartbeat, once a second. Each has room for four workers. There are 20 blocks a worker, with three replicas
placed as HDFS does. An application asks with raddle's plan, and another with `Policy(strategy="spark")`, which
sends the rows that Hadoop's client makes of Spark's requests.

    idle    nothing else runs
    busy    another application has filled 60% of the nodes
    raced   it fills them after raddle has looked at the cluster, so that the plan is wrong

The hosts come from the manager's own list of containers. For both strategies, node-local is the most blocks
that those containers can serve, 20 each, by SciPy's maximum flow. The time runs from adding the workers to the
last grant. Each figure is a mean over four seeds. The same runs are repeated in `raddle.Simulation`, where
"agreement" is 100 less the distance, in points, between the two shares of node-local blocks.
"""

from collections import Counter, defaultdict
from contextlib import nullcontext
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

import raddle
from benchmarks.measure import Row
from benchmarks.phantoms import GRACE, RACK_SIZE, Unlaunched, phantom_cluster
from benchmarks.workloads import SIZE, generate

NEEDS_YARN = True

BLOCKS_A_WORKER = 20
FULL_SHARE = 0.6
STRATEGIES = ("plan", "spark")


@dataclass(frozen=True)
class Case:
    nodes: list
    replicas: np.ndarray  # By block, indexes into `nodes`.
    count: int
    full: list
    state: str
    seed: int

    @classmethod
    def of(cls, nodes, count, state, seed):
        replicas = generate(seed, len(nodes), BLOCKS_A_WORKER * count, count, rack_size=RACK_SIZE).replicas
        order = np.random.default_rng(seed).permutation(len(nodes))
        full = [] if state == "idle" else [nodes[n].host for n in order[: int(FULL_SHARE * len(nodes))]]
        return cls(nodes, replicas, count, full, state, seed)

    @property
    def blocks(self):
        return raddle.Blocks([[self.nodes[n].host for n in block] for block in self.replicas.tolist()])

    def node_local(self, hosts):
        """The flow from a source through each block, and through its replicas' hosts, to a sink."""
        workers, blocks, nodes = Counter(hosts), len(self.replicas), len(self.nodes)
        source, sink = blocks + nodes, blocks + nodes + 1
        edges = [(source, block, 1) for block in range(blocks)]
        edges += [(block, blocks + n, 1) for block, held in enumerate(self.replicas.tolist()) for n in held]
        edges += [
            (blocks + n, sink, BLOCKS_A_WORKER * workers[node.host]) for n, node in enumerate(self.nodes)
        ]
        tails, heads, capacities = np.array(edges, np.int32).T
        graph = csr_array((capacities, (tails, heads)), shape=(sink + 1, sink + 1))
        return int(maximum_flow(graph, source, sink).flow_value)


def ask(on, case, strategy, hosts_of, meanwhile=lambda: None):
    """The node-local blocks that an application gets, and the seconds that it waits."""
    blocks = case.blocks
    with raddle.Application("granted", on=on, policy=raddle.Policy(strategy=strategy, grace=GRACE)) as app:
        app.wait_registered()
        start = app.now
        service = app.add_service("w", ["true"], count=case.count, size=SIZE, near=blocks)
        meanwhile()
        service.wait_ready(timeout="2m")
        waited = (app.now - start).total_seconds()
        hosts = hosts_of(app, service)
    assert len(hosts) == case.count
    return case.node_local(hosts), waited


def on_yarn(yarn, case, strategy):
    def hosts_of(app, service):
        kept = {worker.container for worker in service.workers()}
        return [container.host for container in yarn.containers() if container.id in kept]

    return ask(Unlaunched(yarn, yarn.nodes if case.state == "raced" else None), case, strategy, hosts_of)


def simulated(case, strategy):
    site = raddle.sim.Site(raddle.Cluster(case.nodes), memory_only=True)
    simulation = raddle.Simulation(site, seed=case.seed, launch_time="1ms", trace=False)

    def fill():
        simulation.load(case.full)

    def fill_once_it_has_looked():
        simulation.advance("1ms")
        fill()

    if case.state == "busy":
        fill()
    meanwhile = fill_once_it_has_looked if case.state == "raced" else lambda: None
    return ask(simulation, case, strategy, lambda _, service: [w.host for w in service.workers()], meanwhile)


def rows(name, state, blocks, planned, real, model):
    """`real` and `model` hold the mean node-local blocks and seconds, by strategy."""
    (ours, our_time), (sparks, spark_time) = (real[strategy] for strategy in STRATEGIES)
    yield Row(f"{name}: node-local", ours, "blocks", "Spark", sparks, 1, False)
    yield Row(f"{name}: time", our_time, "s", "Spark", spark_time)
    if state == "idle":
        yield Row(f"{name}: node-local", ours, "blocks", "the plan", planned, 0.95, False)
    else:
        yield Row(f"{name}: time", our_time, "s", "Spark + 2 s", spark_time + 2, 1)
    for strategy in STRATEGIES:
        agreement = 100 - 100 * abs(model[strategy][0] - real[strategy][0]) / blocks
        yield Row(f"{name}, {strategy}: simulated agreement", agreement, "%", "exact", 100, 0.95, False)
        yield Row(f"{name}, {strategy}: simulated time", model[strategy][1], "s", "YARN", real[strategy][1])


def run(bench):
    hosts, counts, seeds = (80, [8], 1) if bench.quick else (520, [52, 130, 520], 4)
    with phantom_cluster(hosts) as yarn:
        for state in ("idle", "busy", "raced"):
            real, model, planned = defaultdict(list), defaultdict(list), defaultdict(list)
            for seed in range(bench.seed, bench.seed + seeds):
                cases = [Case.of(yarn.nodes, count, state, seed) for count in counts]
                with yarn.occupy(cases[0].full, size=SIZE) if cases[0].full else nullcontext():
                    for case in cases:
                        plan = raddle.place(
                            raddle.Cluster(case.nodes), case.count, size=SIZE, near=case.blocks
                        )
                        planned[case.count].append(plan.node_local)
                        for strategy in STRATEGIES:
                            real[case.count, strategy].append(on_yarn(yarn, case, strategy))
                            model[case.count, strategy].append(simulated(case, strategy))
            for count in counts:
                means = [{s: np.mean(runs[count, s], axis=0) for s in STRATEGIES} for runs in (real, model)]
                name = f"{count} workers on {hosts} nodes, {state}"
                yield from rows(name, state, BLOCKS_A_WORKER * count, fmean(planned[count]), *means)

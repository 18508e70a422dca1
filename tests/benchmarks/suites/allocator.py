"""What it costs to keep workers, once they are placed. Sizes are hosts / blocks / workers.

The allocator runs a service against the embedded manager, and only the calls into the allocator are timed,
from Python. A replacement is all of them from the heartbeat that reports a preempted container until the new
worker is ready, with any listing of the nodes that it asks for; the figure is the median of 21. It is measured
again with a host that holds replicas joining before each, in a listing that is not timed. An idle heartbeat is
one round of those calls with nothing to say, on the same cluster with few workers and with many.
"""

import statistics
import time
from datetime import timedelta

from benchmarks.measure import Row, seconds
from benchmarks.workloads import LARGE, SIZE, generate, label, scaled
from raddle import Policy
from raddle._core import allocator as core
from raddle._core import sim
from raddle._core.protocol import Exit

ABORTED, PREEMPTED = -100, -102
RUNS = 21


class Driver:
    def __init__(self, workload, count):
        self.now, self.spent, self.count, self.ready = timedelta(0), 0, count, []
        self.allocator = core.Allocator(Policy()._to_core(), [core.SiteSpec()], core.LogBuffer(), 0)
        nodes = workload.cluster._core.nodes()
        self.latecomers = nodes[-RUNS:]
        self.manager = sim.EmbeddedManager(sim.ManagerSettings(), nodes[:-RUNS])
        self.allocator.registered(self.now, 0, self.manager.register_master())
        spec = core.GroupSpec(name="w", size=dict(SIZE))
        self.allocator.add_group(self.now, spec, count, workload.blocks._core)
        self.fill()
        for _ in range(40):  # Until the workers count as stable, and heartbeats are slow.
            self.beat()

    def timed(self, call, *arguments):
        start = time.perf_counter()
        result = call(*arguments)
        self.spent += time.perf_counter() - start
        return result

    def beat(self):
        allocator, manager, timed = self.allocator, self.manager, self.timed
        self.now = now = max(self.now, timed(allocator.next_errand, 0))
        if (errand := timed(allocator.take_errand, now, 0)).kind.name == "list":
            timed(allocator.listed, now, 0, manager.list_nodes())
            errand = timed(allocator.take_errand, now, 0)
        timed(allocator.replied, now, 0, manager.allocate(errand.call))
        for action in timed(allocator.take_actions):
            if (
                action.kind.name != "launch"
            ):  # The kill of a preempted container, which its node has forgotten.
                timed(allocator.node_answered, now, 0, action.attempt.container, Exit("", ABORTED, ""))
                continue
            timed(allocator.may_launch, now, 0, container := action.attempt.container)
            manager.start(container)
            timed(allocator.launched, now, 0, container)
            self.ready.append(container)
        timed(allocator.take_events)
        manager.settle()

    def fill(self):
        while len(self.ready) < self.count:
            self.beat()

    def replace_one(self):
        for _ in range(10):  # Until the last listing is too old to count as fresh.
            self.beat()
        self.manager.complete(self.ready.pop(0), PREEMPTED, "")
        self.spent = 0
        self.fill()
        return self.spent

    def replace_one_after_a_join(self):
        self.manager.add_node(self.latecomers.pop())
        self.allocator.listed(self.now, 0, self.manager.list_nodes())
        return self.replace_one()

    def idle_beat(self, beats=200):
        self.spent = 0
        for _ in range(beats):
            self.beat()
        return self.spent / beats


def run(bench):
    workload = generate(bench.seed, *scaled(LARGE, bench))
    many, few = Driver(workload, workload.count), Driver(workload, 10)

    idle = [(many.idle_beat(), few.idle_beat()) for _ in range(RUNS)]
    with_many, with_few = map(statistics.median, zip(*idle, strict=True))
    yield Row("an idle heartbeat, 10,000 workers", with_many, "s", "1.2 x with 10 workers", 1.2 * with_few, 1)

    name, plan = f"replacing one worker, {label(LARGE)}", seconds(workload.place, 3)
    for work, replace in ((name, many.replace_one), (f"{name}, after a join", many.replace_one_after_a_join)):
        yield Row(work, statistics.median(replace() for _ in range(RUNS)), "s", "a full plan", plan, 100)

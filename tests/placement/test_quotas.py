"""Plans under the limits of queues and users. tests/yarn/test_queues.py has them on real schedulers."""

import pickle
import random
from collections import Counter

import pytest

import raddle
from benchmarks.skewed import Skew, few_huge
from benchmarks.workloads import SIZE
from raddle import Cluster, Node, Resources, place
from raddle._core.allocator import Quota

GIB = 1024


def limited(nodes, *quotas):
    return Cluster._from_core(Cluster(nodes)._core, quotas)


def etl(limit, used=0, label="", soft=False):
    return Quota(
        holder="the queue etl",
        label=label,
        limit={"memory": limit * GIB},
        used={"memory": used * GIB},
        soft=soft,
    )


def test_the_limit_is_counted_and_named():
    cluster = pickle.loads(pickle.dumps(limited(Cluster.virtual(), etl(6, used=2), etl(20))))
    plan = place(cluster, 12)
    assert list(plan.hosts.values()) == [1] * 4
    assert str(plan.explain()) == (
        "4 of 12 workers fit\nthe queue etl is limited to 6 GiB and holds 2 GiB, which leaves room for 4 workers"
    )


def test_many_files_are_shared_out_when_the_limit_leaves_out_a_few_workers():
    files = Skew((200, 5000, 200), few_huge).files(1)
    plan = place(limited(files.workload.nodes(), etl(8 * 198)), 200, size=SIZE, near=files.blocks)
    assert plan.unplaced == 2
    assert plan.node_local_bytes >= 0.99 * plan.node_local_bytes_bound


@pytest.mark.parametrize(
    ("used", "soft", "placed"), [(0, False, 1), (0, True, 2), (4, False, 0), (4, True, 1), (5, True, 0)]
)
def test_only_a_soft_limit_is_passed_and_only_by_the_last_worker(used, soft, placed):
    plan = place(limited(Cluster.virtual(), etl(4, used, soft=soft)), 5, size=Resources(memory="3g"))
    assert plan.explain().placed == placed


def test_a_limit_that_is_not_in_the_way_is_not_named():
    assert place(limited(Cluster.virtual(), etl(4)), 4).explain().notes == ()
    full = limited(
        [Node("a", resources=Resources(cores=8, memory="4g")), Node("b", label="x")],
        etl(4),
        etl(0, label="x"),
    )
    assert place(full, 5).explain().notes == ()


def test_a_fallback_gets_what_the_first_stage_left():
    where = (raddle.hosts("node1") & raddle.max_per_node(2)).or_after("1s")
    assert place(limited(Cluster.virtual(), etl(3)), 9, where=where).unplaced == 6


def test_running_workers_count_against_it():
    assert place(limited(Cluster.virtual(), etl(3)), 9, running=["node1", "node2"]).unplaced == 6


@pytest.mark.parametrize("seed", range(30))
def test_each_site_is_filled_up_to_its_own_limit_and_no_further(seed):
    rng = random.Random(seed)
    limits, count = {"east": rng.randrange(6), "west": rng.randrange(6)}, rng.randrange(1, 12)
    cluster = Cluster._federated(
        {
            site: limited([Node(f"{site}{n}", rack=f"/r{n % 2}") for n in range(5)], etl(most))
            for site, most in limits.items()
        }
    )
    near = [rng.sample([node.host for node in cluster], 2) for _ in range(30)]
    plan = place(cluster, count, near=near)
    placed = Counter(worker.site for worker in plan.workers if worker.host)
    assert placed <= Counter(limits)
    assert placed.total() == min(count, sum(limits.values()))
    assert plan.node_local <= plan.node_local_bound

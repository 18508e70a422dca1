"""Plans with enough blocks to be tried without a search, judged by counts made here."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

import raddle
from benchmarks.skewed import MIB, Skew, few_huge, many_tiny, mixed
from benchmarks.workloads import SIZE, Shape, Workload, generate, problem

SIZES = (200, 5000, 200)
ENOUGH_WORKERS = {
    "plain": Shape(SIZES),
    "no host is full": Shape(SIZES, {"full": 0}),
    "two replicas": Shape(SIZES, {"replicas": 2, "full": 0.1}),
    "caps": Shape(SIZES, {"skew": 0.5}, per_node=2, per_rack=20),
    "seats to spare": Shape((200, 5001, 300)),
}
TOO_LITTLE = {
    "few workers": Shape((200, 5000, 40)),
    "few workers, and no host is full": Shape((200, 5000, 100), {"full": 0}),
    "more workers than fit": Shape((200, 5000, 600)),
    "hot hosts": Shape(SIZES, {"skew": 1.2}),
    "half full": Shape(SIZES, {"full": 0.5}),
    "one replica": Shape(SIZES, {"replicas": 1}),
    "caps too tight for sole holders": Shape((200, 5000, 100), per_rack=10),
}


def most_served(workload, workers):
    """The most node-local blocks with so many workers on each host, as a flow."""
    blocks, copies = workload.replicas.shape
    hosts = blocks + np.arange(len(workers))
    source, sink = hosts[-1] + 1, hosts[-1] + 2
    tails = np.r_[np.full(blocks, source), np.arange(blocks).repeat(copies), hosts]
    heads = np.r_[np.arange(blocks), blocks + workload.replicas.ravel(), np.full(len(hosts), sink)]
    room = np.r_[np.ones(blocks * (1 + copies)), workers * workload.share]
    edges = room.astype(np.int32), (tails.astype(np.int32), heads.astype(np.int32))
    return maximum_flow(csr_array(edges, shape=(sink + 1, sink + 1)), source, sink).flow_value


def workers_by_host(plan, workload):
    return np.bincount(plan.node_of[plan.node_of >= 0], minlength=len(workload.slots))


def is_node_local(plan, workload):
    return (workload.replicas == plan.node_of[plan.worker_of][:, None]).any(axis=1)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", ENOUGH_WORKERS | TOO_LITTLE)
def test_limits_hold_and_the_blocks_are_matched_as_well_as_a_flow_does_it(name, seed):
    workload, options, limits = problem((ENOUGH_WORKERS | TOO_LITTLE)[name], seed)
    plan = workload.place(**options)
    workers = workers_by_host(plan, workload)

    assert (workers <= limits["on_host"]).all()
    assert np.bincount(workload.rack_of, workers).max() <= limits["in_rack"]
    assert workers.sum() == min(workload.count, limits["on_host"].sum())
    assert np.bincount(plan.worker_of).max() <= workload.share
    assert plan.node_local == is_node_local(plan, workload).sum() == most_served(workload, workers)
    if name in ENOUGH_WORKERS:
        assert plan.node_local == most_served(workload, limits["on_host"])
        assert len(plan.hosts) >= 0.98 * np.count_nonzero(limits["on_host"])


def test_workers_that_no_host_needs_go_to_the_rack_of_the_blocks_that_are_left():
    # Only the first two racks hold data, and the hosts of the second that do are full.
    random = np.random.default_rng(1)
    first = np.array([random.choice(20, 2, replace=False) for _ in range(3000)])
    slots = np.r_[np.full(20, 10), np.zeros(10, int), np.full(30, 10)]
    plan = Workload(slots, np.r_[first, np.tile([20, 21], (2000, 1))], 100, rack_size=20).place()

    assert (plan.node_local, plan.rack_local) == (3000, 2000)


def test_hosts_that_hold_the_same_blocks_do_not_take_the_workers_that_others_need():
    # Thirty hosts each hold one set of 2,000 blocks, and ten pairs of hosts hold 300 each.
    hosts = [f"h{n}" for n in range(50)]
    near = [hosts[:30]] * 2000 + [hosts[n : n + 2] for n in range(30, 50, 2)] * 300
    cluster = Workload(np.full(50, 4), np.empty((0, 3)), 50, rack_size=10).cluster

    assert raddle.place(cluster, 50, size=SIZE, near=near).node_local == 5000


def test_a_fallback_gets_only_the_workers_that_its_first_stage_cannot_hold():
    workload = generate(1, *SIZES)
    plan = workload.place(where=raddle.max_per_node(1).or_after("1m", raddle.max_per_node(2)))
    workers = workers_by_host(plan, workload)

    assert ((workers > 0) == (workload.slots > 0)).all()
    assert (workers.sum(), workers.max()) == (200, 2)
    assert plan.node_local == most_served(workload, workers)


@pytest.mark.parametrize("workers", [40, 200])
@pytest.mark.parametrize(("lengths", "whole"), [(many_tiny, False), (few_huge, False), (mixed, True)])
def test_byte_shares_keep_their_limit_and_with_enough_workers_come_near_the_bound(lengths, whole, workers):
    files = Skew((200, 5000, workers), lengths, whole).files(1)
    plan = files.place()
    worker_of = np.zeros(len(files.weights), int)
    worker_of[files.piece_of] = plan.worker_of

    assert (worker_of[files.piece_of] == plan.worker_of).all()
    assert (workers_by_host(plan, files.workload) <= files.workload.slots).all()
    assert plan.unplaced == 0
    shared = np.bincount(worker_of) > 1
    assert np.bincount(plan.worker_of, files.lengths + MIB)[shared].max() <= files.limit
    assert plan.node_local_bytes == files.lengths[is_node_local(plan, files.workload)].sum()
    assert plan.node_local_bytes <= plan.node_local_bytes_bound
    if workers == 200:
        assert plan.node_local_bytes >= 0.99 * plan.node_local_bytes_bound

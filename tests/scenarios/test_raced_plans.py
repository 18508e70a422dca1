"""Another application fills some of the planned hosts, after the plan is made."""

from random import Random
from statistics import fmean

import pytest

from raddle import Cluster, Simulation
from scenarios.helpers import WORK, nodes


def race(start, seed, count, lag="0s", **policy):
    random = Random(seed)
    names = [node.host for node in nodes(120, 4)]
    blocks = [random.sample(names, 3) for _ in range(20 * count)]
    simulation = Simulation(Cluster(nodes(120, 4)), seed=seed)
    job = start(simulation, **policy).add_job("j", WORK, count=count, near=blocks)
    simulation.run_until(lambda: simulation.rows("asked"))
    simulation.advance(lag)
    simulation.load(share=0.6)
    job.join()
    return simulation, job


def test_workers_that_lose_their_planned_hosts_do_not_crowd_onto_the_next_best(start):
    jobs = [race(start, seed, 30)[1] for seed in range(6)]
    assert fmean(len({end.worker.host for end in job.ended()}) for job in jobs) >= 27


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("count", "lag", "within"), [(30, "0s", 3), (120, "0s", 3), (30, "700ms", 4)])
def test_no_worker_waits_for_a_host_that_has_filled(start, count, lag, within, seed):
    simulation, _ = race(start, seed, count, lag, locality_wait="1m")
    assert simulation.rows("granted")[-1].time < within


@pytest.mark.parametrize("seed", range(4))
def test_hosts_that_a_plan_fills_itself_do_not_count_as_taken(start, seed):
    names = [node.host for node in nodes(60, 2)]
    simulation = Simulation(Cluster(nodes(60, 2)), seed=seed)
    job = start(simulation).add_job("j", WORK, count=120, near=[[name] for name in names * 2])
    assert job.join().node_local == 120
    assert len(simulation.rows("asked")) == 1

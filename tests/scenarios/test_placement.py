from random import Random

import pytest

import raddle
from raddle import Cluster, Resources, Simulation
from raddle.sim import Site
from scenarios.helpers import WORK, causes, hosts, nodes


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("is_full", [True, False])
def test_a_constraint_holds_while_the_wish_to_be_near_the_data_is_given_up(start, is_full, seed):
    mixed = Cluster(nodes(4, slots=2, os="rhel9") + nodes(8, slots=2, name="other"))
    simulation = Simulation(Site(mixed, constraints=False), seed=seed)  # It would refuse a timed fallback.
    app = start(simulation, locality_wait="3s")
    if is_full:
        simulation.load("node1")
    job = app.add_job("j", WORK, near=[["node1"]], where="os=rhel9")
    job.join()
    [grant] = simulation.rows("granted")
    assert grant.host in ({"node2", "node3", "node4"} if is_full else {"node1"})
    assert (3 <= grant.time < 8) if is_full else grant.time < 3


@pytest.mark.parametrize("seed", range(4))
def test_a_worker_whose_hosts_are_full_goes_to_their_rack(start, seed):
    simulation = Simulation(8, seed=seed)
    simulation.load("node1")
    assert start(simulation).add_job("j", WORK, near=[["node1"]]).join().rack_local == 1
    assert simulation.rows("granted")[0].time < 6


def test_a_job_in_many_waves_stays_near_its_data(start):
    random = Random(0)
    blocks = [random.sample([node.host for node in nodes(10, 4)], 3) for _ in range(4000)]
    job = start(Simulation(Cluster(nodes(10, 4)))).add_job("j", WORK, count=1000, near=blocks)
    assert job.join().node_local > 0.98 * len(blocks)


def test_attribute_tests_joined_by_a_comma_are_refused_with_the_fix(start):
    with pytest.raises(raddle.ConstraintError, match=r"AND\(os=linux:disk=ssd\)") as error:
        start(Simulation()).add_service("w", WORK, where="os=linux,disk=ssd")
    assert error.value.position == len("os=linux")


def test_a_scheduler_on_a_stable_node_outlives_all_the_spot_nodes(start):
    mixed = nodes(2, 2, "stable", lifecycle="stable") + nodes(20, 2, "spot", lifecycle="spot")
    simulation = Simulation(Cluster(mixed))
    app = start(simulation)
    scheduler = app.add_service("scheduler", WORK, count=1, where="lifecycle=stable")
    workers = app.add_service("w", WORK, count=30, where="lifecycle=spot")
    simulation.kill_node(where="lifecycle=spot", at="1m", lasting="10m", replaced=True)
    simulation.advance("5m")
    assert (scheduler.status().ready, scheduler.ended()) == (1, [])
    assert (causes(workers), workers.status().pending) == ({"node_lost": 30}, 30)

    workers.wait_ready(timeout="7m")
    assert all(host.startswith("spot") and host.endswith("-2") for host in hosts(workers))


def test_a_role_that_no_node_can_hold_is_refused_at_once(start):
    simulation = Simulation(Cluster(nodes(20, 2, "spot", lifecycle="spot")))
    scheduler = start(simulation).add_service("scheduler", WORK, count=1, where="lifecycle=stable")
    with pytest.raises(raddle.UnplaceableError, match="20 lack lifecycle=stable"):
        scheduler.wait_ready()
    assert simulation.now.total_seconds() < 1


def test_workers_held_back_by_the_queue_are_explained_by_its_headroom(start):
    app = start(Simulation(Site(4, queue_limit=Resources(memory="8g"))))
    app.add_service("master", WORK, count=1, size=Resources(cores=1, memory="2g")).wait_ready()
    workers = app.add_service("w", WORK, count=4, size=Resources(cores=1, memory="5g"))
    with pytest.raises(raddle.WaitTimeoutError, match="needs 5 GiB, but the queue has 1 GiB of headroom"):
        workers.wait_ready(timeout="10m")
    status = workers.status()
    assert (status.ready, status.pending, status.asked, workers.ended()) == (1, 3, 3, [])
    assert "The resource manager has yet to grant 3 requested containers." in workers.explain().notes


def test_a_cluster_that_has_shrunk_to_nothing_is_asked_again_after_a_grant_over_the_cap(start):
    simulation = Simulation(1)
    simulation.kill_node(at="10s", lasting="2m")
    simulation.silence(at="125s", lasting="20s")  # So that both grants come in one reply.
    simulation.kill_node(at="5m")
    app = start(simulation)
    simulation.advance("20s")
    service = app.add_service("w", WORK, count=2, where=raddle.max_per_node(1))
    simulation.advance("4m")
    assert (len(simulation.rows("granted")), service.status().ready) == (2, 1)
    simulation.advance("2m")
    assert (service.status().pending, service.status().asked) == (2, 2)


def test_the_locality_of_finished_workers_outlasts_their_nodes(start):
    simulation = Simulation(4)
    app = start(simulation)
    job = app.add_job("j", WORK, count=2, near=[["node1"], ["node2"]])
    reached = job.join()
    for _ in range(2):
        simulation.kill_node(lasting="1m", replaced=True)
        simulation.advance("5m")
    assert (job.locality(), reached.node_local) == (reached, 2)


@pytest.mark.parametrize("may_use", [None, []])
def test_a_shared_partition_is_within_reach_and_an_exclusive_one_is_not(start, may_use):
    room = raddle.Resources(cores=1, memory="1g")
    nodes = raddle.Cluster([raddle.Node(name, resources=room, label=name) for name in ("core", "gpu")])
    simulation = Simulation(Site(nodes, shared_labels=["core"], labels=may_use))
    service = start(simulation).add_service("w", WORK, count=2, size=room)
    simulation.advance("1m")
    assert [worker.host for worker in service.workers() if worker.container] == ["core"]
    assert "1 is in partition gpu" in str(service.explain())

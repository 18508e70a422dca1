from collections import Counter
from datetime import timedelta

import pytest

import raddle
from raddle import Simulation
from raddle.events import GroupBlocked, ManagerLost, ManagerRegained, NodeExcluded
from scenarios.helpers import WORK, causes, cluster, hosts, seen, total


def test_preempted_workers_are_no_failures_even_if_they_disconnect_first(start):
    simulation = Simulation()
    service = start(simulation, max_failures=3).add_service("w", WORK, count=10)
    service.wait_ready()
    simulation.advance("1m")
    workers = service.workers()
    simulation.preempt(notice="0s")
    reasons = [service.disconnected(worker) for worker in workers]
    assert not any(reason.done() for reason in reasons)
    assert service.status().ready == 0

    outcomes = [reason.result() for reason in reasons]
    assert {(outcome.cause, outcome.application_fault) for outcome in outcomes} == {("preempted", False)}
    assert [service.disconnected(worker).result() for worker in workers] == outcomes
    service.wait_ready()
    assert (service.status().failures, total(simulation, "started")) == (0, 20)


@pytest.mark.parametrize("seed", range(8))
def test_one_broken_node_does_not_use_up_the_failure_limit(start, seed):
    simulation = Simulation(4, seed=seed)
    simulation.bad_node("node1")
    app = start(simulation, max_failures_per_node=1, max_failures=6)
    service = app.add_service("w", WORK, count=4, near={"node1": 4})
    simulation.advance("2m")
    assert [event.host for event in seen(app, NodeExcluded)] == ["node1"]
    assert 2 <= causes(service)["exited"] <= 4  # Those that were launched there at the same time.
    assert hosts(service).total() == 4
    assert "node1" not in hosts(service)
    assert service.status().failures <= 2


def test_a_node_is_excluded_by_exactly_its_second_failure(start):
    simulation = Simulation(4)
    simulation.bad_node("node1")
    app = start(simulation, max_failures_per_node=1, max_failures=6)
    for failures, excluded in (1, set()), (2, {"node1"}), (2, {"node1"}):
        app.add_job(f"j{len(app.groups)}", WORK, near=[["node1"]]).join()
        assert (total(simulation, "failed"), app.excluded()) == (failures, excluded)


@pytest.mark.parametrize(("good", "bad"), [(3, 1), (8, 4), (60, 20)])
def test_broken_nodes_fail_no_service_even_if_they_have_the_only_room(start, good, bad):
    simulation = Simulation(cluster(good + bad, slots=1))
    broken = {f"node{n + 1}" for n in range(bad)}
    simulation.bad_node(sorted(broken))
    app = start(simulation)
    service = app.add_service("w", WORK, count=good)
    simulation.advance("15m")
    service.scale(good + bad)
    simulation.advance("30m")
    assert (service.status().ready, service.status().failed, app.excluded()) == (good, False, broken)


def test_a_command_that_breaks_later_excludes_no_more_nodes_than_it_runs_well_on(start):
    simulation = Simulation(cluster(10, slots=1))
    app = start(simulation)
    service = app.add_service("w", WORK, count=2)
    simulation.advance("5m")
    simulation.model("w", run_time="1s", exit_code=1)
    service.scale(10)
    with pytest.raises(raddle.GroupFailedError):
        service.wait_ready(11)
    assert len(app.excluded()) <= 3  # One failure can settle a retry's last two at once.


def test_exits_that_say_nothing_of_a_node_never_exclude_it(start):
    simulation = Simulation(2)
    app = start(simulation, max_failures_per_node=1)
    for number, status in enumerate([-100, -102, -104, -106, -109, 137] * 2):
        job = app.add_job(f"j{number}", WORK, near=[["node1"]])
        job.wait_ready()
        simulation.crash(job.name, hosts="node1", status=status)
        simulation.load("node1", lasting="15s")  # Doing well elsewhere is what would put the blame on node1.
        job.join()
        simulation.advance("10s")
        first, second = job.ended()
        assert (first.worker.host, second.worker.host) == ("node1", "node2")
        assert first.outcome.application_fault == (status in (-104, -109, 137))
        assert ("more memory than it asked for" in str(first.outcome)) == (status == -104)
    assert seen(app, NodeExcluded) == []


@pytest.mark.parametrize("seed", range(4))
def test_a_manager_that_has_just_failed_over_and_knows_no_nodes_ends_nothing(start, seed):
    simulation = Simulation(cluster(50, slots=1), node_heartbeat="10s", seed=seed)
    app = start(simulation, exclude=["node1", "node2"])
    service = app.add_service("w", WORK, count=50)
    service.wait_ready(48)
    simulation.restart_manager(lasting="20s")
    restarted = simulation.now.total_seconds()
    simulation.run_until(lambda: seen(app, ManagerLost))
    service.stop("w-0", replace=False)
    with pytest.raises(raddle.WaitTimeoutError):
        service.wait_ready(timeout="2m")

    assert (len(seen(app, ManagerRegained)), seen(app, GroupBlocked)) == (1, [])
    assert total(simulation, "registered", restarted) == 1
    assert total(simulation, "asked", restarted) <= 3  # Two wait, and one of them first for the freed node.
    assert [row.host for row in simulation.rows("blacklisted") if row.time > restarted] == ["node1", "node2"]
    assert causes(service) == {"killed_by_us": 1}
    assert (service.status().ready, simulation.rows()[-1].asked) == (48, 1)


def test_old_failures_are_forgotten_and_a_burst_is_not(start):
    simulation = Simulation(1)
    simulation.crash(count=1, at="30m", every="1h", until="48h")
    service = start(simulation, max_failures=3, window="10m").add_service("w", WORK, count=1)
    simulation.advance("48h")
    assert (causes(service), service.status().failed) == ({"exited": 48}, False)

    simulation.crash(count=1, every="20s")
    with pytest.raises(raddle.GroupFailedError, match="3 failures in 10 min") as failure:
        service.wait_ready(2, timeout="1m")
    assert [line.split()[0] for line in str(failure.value).splitlines()[1:4]] == ["w-48", "w-49", "w-50"]


def test_a_command_that_fails_on_every_node_needs_only_a_few_asks_at_a_time(start):
    simulation = Simulation(200)
    simulation.model("w", run_time="2s", exit_code=1)
    service = start(simulation, max_failures=10_000).add_service("w", WORK, count=400)
    simulation.advance("15s")
    assert service.status().failures > 800
    assert max(Counter(row.time for row in simulation.rows("asked")).values()) <= 18


@pytest.mark.parametrize("add", ["add_job", "add_service"])
def test_a_broken_command_fails_with_its_error_and_excludes_no_node(start, add):
    simulation = Simulation(10)
    simulation.model("w", run_time="2s", exit_code=1, stderr="ModuleNotFoundError: No module named 'dusk'\n")
    app = start(simulation)
    group = getattr(app, add)("w", WORK, count=20, check_in=True)
    with pytest.raises(raddle.GroupFailedError, match="No module named 'dusk'") as failure:
        group.wait_ready()
    assert failure.value.outcome.exit_status == 1
    assert (seen(app, NodeExcluded), simulation.rows("blacklisted")) == ([], [])
    asked_again = simulation.rows("asked")[1].time
    assert asked_again - simulation.rows("failed")[0].time >= 0.5
    assert simulation.now < timedelta(minutes=1)

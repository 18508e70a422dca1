"""Jobs whose workers start, stop and start again together."""

from collections import Counter
from datetime import timedelta

import pytest

from raddle import Cluster, GroupFailedError, InputError, Simulation, UnplaceableError, events, max_per_node
from raddle.sim import Behaviour, Site
from scenarios.helpers import WORK, causes, cluster, hosts, nodes, seen, total

COLLECTIVE = {"run_time": "10m", "exit_without_peer": "10ms"}


def running_gang(start, simulation, count=4, **policy):
    app = start(simulation, **policy)
    gang = app.add_job("w", WORK, count=count, together=True, where=max_per_node(1))
    gang.wait_ready()
    return app, gang


def attempts(gang):
    return {worker.attempt for worker in gang.workers()}


def test_nothing_starts_until_all_can(start):
    simulation = Simulation(cluster(4, 1))
    simulation.load("node4", lasting="90s")
    gang = start(simulation).add_job("w", WORK, count=4, together=True)
    simulation.advance("80s")
    assert (total(simulation, "granted"), total(simulation, "started")) == (3, 0)
    assert "3 workers are holding a container" in str(gang.explain())
    gang.join()
    assert total(simulation, "granted") == total(simulation, "started") == 4


def test_a_gang_that_is_not_whole_in_time_gives_all_back_and_pauses_for_longer_each_time(start):
    simulation = Simulation(cluster(4, 1))
    simulation.load("node4", lasting="20m")
    gang = start(simulation).add_job("w", WORK, count=4, together=True)
    simulation.run_until(lambda: total(simulation, "released") == 3)
    assert simulation.rows("released")[0].time - simulation.rows("granted")[0].time == pytest.approx(
        120, abs=1
    )
    assert "was not whole within 2 min" in str(gang.explain())
    gang.join()
    given_back = sorted({row.time for row in simulation.rows("released")})
    pauses = [
        min(row.time for row in simulation.rows("asked") if row.time > time) - time for time in given_back
    ]
    assert 5 <= pauses[0] <= 10 <= pauses[1] <= 20 <= pauses[2] <= 40
    assert max(pauses) <= 60
    assert gang.status().failures == 0


def test_ranks_run_in_rack_and_host_order_and_all_know_the_first(start):
    simulation, launches = Simulation(cluster(4, 2)), []
    simulation.model("w", lambda launch: launches.append(launch) or Behaviour(run_time="1m"))
    gang = start(simulation).add_job("w", WORK, count=8, together=True)
    gang.join()
    launches.sort(key=lambda launch: int(launch.env["RANK"]))
    by_rank = ["node1", "node1", "node3", "node3", "node2", "node2", "node4", "node4"]
    assert [launch.worker.host for launch in launches] == by_rank
    assert [launch.worker.rank for launch in launches] == list(range(8))
    assert [launch.env["LOCAL_RANK"] for launch in launches] == ["0", "1"] * 4
    shared = {
        "WORLD_SIZE": "8",
        "LOCAL_WORLD_SIZE": "2",
        "MASTER_ADDR": "node1",
        "MASTER_PORT": str(launches[0].worker.port),
        "RADDLE_PEERS": ",".join(by_rank),
    }
    assert all(shared.items() <= launch.env.items() for launch in launches)


@pytest.mark.parametrize(
    ("world", "where", "message"),
    [
        (cluster(3, 1), None, "only 3 of 4 workers fit"),
        (
            cluster(3, 8),
            "max_per_node(1)",
            "only 3 of 4 workers fit: of 3 nodes, 3 are at the limit of 1 worker per node",
        ),
        (Site(cluster(4, 4), queue_limit={"memory": "2g"}), None, "the queue is limited to 2 GiB"),
    ],
)
def test_a_gang_that_can_never_fit_says_so_at_once_and_takes_nothing(start, world, where, message):
    simulation = Simulation(world)
    gang = start(simulation).add_job("w", WORK, count=4, together=True, where=where)
    with pytest.raises(UnplaceableError, match=message):
        gang.join()
    assert simulation.now.total_seconds() < 1
    simulation.advance("5m")
    assert total(simulation, "asked") == 0


def test_a_gang_waits_for_a_node_that_is_only_away(start):
    simulation = Simulation(cluster(4, 1))
    simulation.kill_node("node1", lasting="5m")
    start(simulation).add_job("w", WORK, count=4, together=True).join()
    assert total(simulation, "started") == 4


@pytest.mark.parametrize("seed", range(5))
def test_preemptions_cost_no_attempt_and_the_gang_keeps_its_other_nodes(start, seed):
    simulation = Simulation(cluster(12, 1), seed=seed)
    simulation.model("w", **COLLECTIVE)
    app, gang = running_gang(start, simulation)
    for attempt in range(1, 7):
        victim, *others = gang.workers()
        simulation.preempt(victim, notice="0s")
        simulation.run_until(lambda: attempts(gang) == {attempt} and gang.status().ready == 4)  # noqa: B023
        assert {worker.host for worker in others} <= hosts(gang).keys()
    gang.join()
    assert causes(gang) == {"preempted": 6, "peer_ended": 18, "succeeded": 4}
    assert (gang.status().failures, app.excluded()) == (0, set())


def test_a_dead_node_is_the_cause_though_the_manager_misses_it_only_long_after_its_peers_fail(start):
    simulation = Simulation(cluster(5, 1))
    simulation.model("w", **COLLECTIVE)
    _, gang = running_gang(start, simulation, max_attempts=1)
    victim = gang.workers()[2]
    simulation.kill_node(victim.host, delay="10m")
    simulation.run_until(lambda: attempts(gang) == {1} and gang.status().ready == 4, timeout="2m")
    ends = {end.worker.name: (end.outcome.cause, end.outcome.application_fault) for end in gang.ended()}
    assert ends.pop(victim.name) == ("node_lost", False)
    assert list(ends.values()) == [("peer_ended", False)] * 3
    gang.join()


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize(
    ("status", "words"), [(3, "exited with code 3"), (-104, "was killed for using more memory")]
)
def test_the_error_names_the_first_cause_though_its_exit_is_reported_last(start, count, status, words):
    simulation = Simulation(cluster(4, 1))
    simulation.model("w", run_time="10m")
    _, gang = running_gang(start, simulation, count, max_attempts=1)
    *peers, victim = gang.workers()
    simulation.crash(peers, status=1)
    simulation.crash(victim, status=status)
    with pytest.raises(
        GroupFailedError, match=f"w has failed once.*\n  {victim.name} on {victim.host} {words}"
    ):
        gang.join()
    assert causes(gang)["peer_ended"] == count - 1


def test_among_exits_alike_the_first_reported_is_the_cause(start):
    simulation = Simulation(cluster(4, 1))
    simulation.model("w", **COLLECTIVE)
    _, gang = running_gang(start, simulation, max_attempts=1)
    simulation.crash("w-2", status=1)
    with pytest.raises(GroupFailedError) as failure:
        gang.join()
    assert failure.value.worker.name == "w-2"


def test_a_broken_command_costs_the_gang_one_attempt_a_run_and_excludes_no_node(start):
    simulation = Simulation(cluster(16, 1))
    simulation.model("w", run_time="5s", exit_code=1)
    app = start(simulation)
    with pytest.raises(GroupFailedError, match="w has failed 4 times"):
        app.add_job("w", WORK, count=8, together=True).join()
    assert (total(simulation, "started"), total(simulation, "failed"), app.excluded()) == (32, 4, set())


def test_all_of_a_gang_leaves_a_bad_node_after_one_failure(start):
    simulation = Simulation(cluster(3, 8))
    simulation.model("w", **COLLECTIVE)
    simulation.bad_node("node1")
    gang = start(simulation).add_job("w", WORK, count=12, together=True)
    gang.join()
    assert attempts(gang) == {1}
    assert "node1" not in {worker.host for worker in gang.workers()}


def test_failures_never_exclude_a_node_that_the_gang_cannot_do_without(start):
    simulation = Simulation(cluster(4, 1))
    simulation.bad_node("node1", lasting="1m")
    app = start(simulation, max_failures_per_node=0)
    app.add_job("probe", WORK, count=4).join()
    assert app.excluded() == {"node1"}
    simulation.advance("1m")
    app.add_job("w", WORK, count=4, together=True).join(timeout="1m")


def test_a_worker_that_had_succeeded_runs_again_with_the_rest(start):
    simulation = Simulation(cluster(4, 1))

    def model(launch):
        fails = (launch.worker.index, launch.worker.attempt) == (1, 0)
        return Behaviour(run_time="60s" if fails else "10s", exit_code=int(fails))

    simulation.model("w", model)
    app, gang = running_gang(start, simulation)
    gang.join()
    assert [(worker.state, worker.attempt) for worker in gang.workers()] == [("succeeded", 1)] * 4
    assert causes(gang) == {"exited": 1, "peer_ended": 3, "succeeded": 4}
    assert [app.history[-1]] == seen(app, events.GroupSucceeded)


def test_a_drain_warns_every_worker_and_a_slow_save_keeps_its_time(start):
    simulation = Simulation(cluster(5, 1))
    saving = Counter({0: 100})
    simulation.model(
        "w", lambda launch: Behaviour(run_time="10m", exit_on_signal=f"{saving[launch.worker.rank] + 1}s")
    )
    app, gang = running_gang(start, simulation)
    victim = next(worker for worker in gang.workers() if worker.rank == 3)
    simulation.spot(victim.host, notice="2m")
    gang.join()
    warnings = seen(app, events.WorkerDraining)
    assert len(warnings) == 4
    assert len({(each.time, each.reason, each.deadline) for each in warnings}) == 1
    assert Counter(row.detail for row in simulation.rows("exited")) == {"143": 4, "0": 4}
    assert gang.status().failures == 0


def test_a_rank_with_time_to_save_has_only_its_grace_once_the_gang_is_cancelled(start):
    simulation = Simulation(cluster(5, 1))
    simulation.model(
        "w", lambda launch: Behaviour(run_time="1h", exit_on_signal="1s" if launch.worker.rank else "1h")
    )
    app, gang = running_gang(start, simulation)
    simulation.spot(next(worker.host for worker in gang.workers() if worker.rank == 3), notice="2m")
    simulation.run_until(lambda: gang.status().stopping == 1 == gang.status().containers)
    gang.cancel()
    simulation.advance(app.policy.grace + timedelta(seconds=5))
    assert gang.status().containers == 0


def test_a_warning_that_comes_to_nothing_is_called_off_for_all(start):
    simulation = Simulation(cluster(4, 1))
    simulation.model("w", run_time="10m")
    app, gang = running_gang(start, simulation)
    simulation.drain("node1", notice="1h")
    simulation.run_until(lambda: gang.status().draining == 4)
    simulation.recommission("node1")
    gang.join()
    assert (len(seen(app, events.WorkerResumed)), attempts(gang)) == (4, {0})


def test_a_gang_runs_on_through_a_take_over_with_its_ranks_and_is_still_one(start):
    simulation = Simulation(cluster(5, 1))
    simulation.model("w", run_time="10m")
    _, gang = running_gang(start, simulation)
    before = gang.workers()
    simulation.restart_driver(away="1m")
    simulation.advance("1m")
    assert gang.workers() == before
    simulation.crash("w-0")
    gang.join()
    assert attempts(gang) == {1}


@pytest.mark.parametrize("away", ["0s", "5m"])
def test_a_gang_that_breaks_while_the_driver_is_away_starts_again_whole(start, away):
    simulation = Simulation(cluster(5, 1))
    simulation.model("w", lambda launch: Behaviour(run_time="10s" if launch.worker.index == 3 else "10m"))
    _, gang = running_gang(start, simulation)
    simulation.advance("1m")
    simulation.preempt("w-0", notice="0s")
    simulation.restart_driver(away=away)
    gang.join()
    assert (attempts(gang), gang.status().failures) == ({1}, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"keep_going": True}, "together or keep_going"),
        ({"env": {"MASTER_PORT": "29500"}}, "env cannot set MASTER_PORT"),
    ],
)
def test_what_a_gang_could_not_honour_is_refused(start, arguments, message):
    with pytest.raises(InputError, match=message):
        start(Simulation(Cluster(nodes(2, 1)))).add_job("w", WORK, together=True, **arguments)


def test_a_gang_in_one_rack_moves_to_another_rather_than_fail_on_a_bad_node(start):
    simulation = Simulation(cluster(8, 1))
    simulation.model("w", **COLLECTIVE)
    gang = start(simulation).add_job("w", WORK, count=4, together=True, where="same(rack)")
    gang.wait_ready()
    victim = gang.workers()[1]
    simulation.bad_node(victim.host)
    simulation.crash(victim)
    gang.join()
    assert victim.host not in {worker.host for worker in gang.workers()}


def test_a_gang_in_one_rack_keeps_its_healthy_nodes_if_the_rack_has_another(start):
    simulation = Simulation(cluster(10, 1))
    simulation.model("w", **COLLECTIVE)
    gang = start(simulation).add_job("w", WORK, count=4, together=True, where="same(rack)")
    gang.wait_ready()
    victim, *others = gang.workers()
    simulation.crash(victim)
    gang.join()
    assert {worker.host for worker in others} < {worker.host for worker in gang.workers()}


@pytest.mark.parametrize("count", [1, 2])
def test_a_small_gang_gets_all_its_attempts(start, count):
    simulation = Simulation(cluster(4, 1))
    simulation.model("w", run_time="5s", exit_code=1)
    gang = start(simulation, max_attempts=8).add_job("w", WORK, count=count, together=True)
    with pytest.raises(GroupFailedError, match="w has failed 8 times"):
        gang.join()
    assert gang.status().failure_limit == 8


def test_a_worker_that_finishes_early_does_not_put_a_broken_commands_failure_on_a_node(start):
    simulation = Simulation(cluster(8, 1))
    fine, broken = Behaviour(run_time="1s"), Behaviour(run_time="10s", exit_code=3)
    simulation.model("w", lambda launch: broken if launch.worker.index == 0 else fine)
    app = start(simulation, max_failures_per_node=0)
    with pytest.raises(GroupFailedError, match="w has failed 4 times"):
        app.add_job("w", WORK, count=2, together=True).join()
    assert seen(app, events.NodeExcluded) == []


@pytest.mark.parametrize(("size", "excluded"), [(2, 0), (3, 1)])
def test_a_gangs_success_puts_its_failure_on_the_node_only_if_it_did_without_it(start, size, excluded):
    simulation = Simulation(cluster(size, 1))
    simulation.model("w", lambda launch: Behaviour(run_time=f"{10 + 10 * launch.worker.index}s"))
    app, gang = running_gang(start, simulation, 2, max_failures_per_node=0)
    simulation.crash("w-0")
    gang.join()
    assert len(app.excluded()) == excluded


def test_a_success_from_before_a_take_over_is_reported_with_the_rest(start):
    simulation = Simulation(cluster(4, 1))
    simulation.model("w", lambda launch: Behaviour(run_time="10s" if launch.worker.index == 3 else "10m"))
    _, gang = running_gang(start, simulation)
    simulation.advance("1m")
    simulation.restart_driver()
    gang.join()
    assert causes(gang) == {"succeeded": 4}


def test_a_failed_worker_has_its_logs_and_can_disconnect_while_its_peers_stop(start):
    simulation = Simulation(cluster(4, 1))
    simulation.model("w", run_time="10m", exit_on_signal="20s", stdout="step 1")
    _, gang = running_gang(start, simulation)
    victim = gang.workers()[0]
    simulation.crash(victim, status=3)
    simulation.run_until(lambda: gang.status().stopping == 3)
    assert gang.logs(victim) == "step 1"
    assert gang.disconnected(victim).result().exit_status == 3


def test_a_warning_outlasts_the_calling_off_of_a_sooner_one(start):
    simulation = Simulation(cluster(4, 1))
    simulation.model("w", run_time="3h")
    app, gang = running_gang(start, simulation, migrate_for="50m")
    simulation.drain("node1", notice="1h")
    simulation.drain("node2", notice="55m")
    simulation.advance("40m")
    sooner = {each.worker.host: each.deadline for each in seen(app, events.WorkerDraining)}
    simulation.recommission("node2")
    simulation.advance("1m")
    later = {each.worker.host: each.deadline for each in seen(app, events.WorkerDraining)}
    assert sooner["node3"] == sooner["node2"] < sooner["node1"] == later["node3"] == later["node2"]
    assert gang.status().draining == 4


def test_a_gang_whose_list_of_hosts_is_too_long_for_a_variable_runs_without_it(start):
    simulation, told = Simulation(Cluster(nodes(8, 70, name="h" * 240))), []
    simulation.model("w", lambda launch: told.append(set(launch.env)) or Behaviour(run_time="1s"))
    start(simulation).add_job("w", WORK, count=560, together=True).join()
    assert "MASTER_ADDR" in told[0]
    assert "RADDLE_PEERS" not in told[0]

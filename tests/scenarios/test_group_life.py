"""Cancelling a group, its own policy, going on past failures, time limits and ports."""

import pickle

import pytest

from raddle import GroupCancelledError, GroupFailedError, InputError, Policy, Simulation, events
from raddle.driver.final_status import final_status
from raddle.sim import Behaviour
from scenarios.helpers import WORK, causes, cluster, seen, total


def test_a_cancelled_group_gives_back_its_containers_and_asks_and_frees_its_name(start):
    simulation = Simulation(cluster(2, 2))
    simulation.model("w", run_time="1h", exit_on_signal="10s")
    app = start(simulation)
    other = app.add_service("other", WORK, count=1)
    other.wait_ready()
    old = app.add_job("w", WORK, count=10)
    old.wait_ready(3)
    old.cancel()
    assert list(app.groups) == ["other"]
    simulation.model("w", run_time="1m")
    new = app.add_job("w", WORK, count=3)
    old.cancel()
    with pytest.raises(InputError, match="already has a group named w"):
        app.add_job("w", WORK)
    new.join(timeout="2m")
    with pytest.raises(GroupCancelledError, match="w was cancelled"):
        old.join()
    assert (causes(old), str(old.status())) == ({"killed_by_us": 3}, "cancelled: no workers of 10")
    assert (simulation.rows()[-1].asked, other.status().ready) == (0, 1)
    assert final_status(app._groups, None) == ("succeeded", "")


def test_no_worker_waits_once_the_application_is_closed(start):
    simulation = Simulation(cluster(1, 2))
    simulation.model("w", run_time="1h")
    app = start(simulation)
    job = app.add_job("w", WORK, count=5)
    job.wait_ready(2)
    app.close()
    assert [worker.state for worker in job.workers()] == ["ended"] * 5
    assert (job.status().pending, job.status().backing_off) == (0, 0)


def test_a_cancelled_service_cannot_be_scaled_and_stays_cancelled_after_a_take_over(start):
    simulation = Simulation()
    simulation.model("w", exit_on_signal="20s")
    app = start(simulation)
    old = app.add_service("w", WORK, count=2)
    old.wait_ready()
    old.cancel()
    new = app.add_service("w", WORK, count=1)
    simulation.restart_driver()
    simulation.advance("2m")
    assert (old.workers(), new.status().ready, simulation.rows()[-1].running) == ([], 1, 1)
    with pytest.raises(GroupCancelledError):
        old.scale(3)


def test_cancelling_is_an_event_that_comes_once_and_not_for_a_group_that_was_over(start):
    simulation = Simulation()
    app = start(simulation)
    done, service = app.add_job("done", WORK), app.add_service("w", WORK, count=1)
    done.join()
    for group in done, service, service:
        group.cancel()
    simulation.restart_driver()
    simulation.advance("1m")
    ends = [(type(event).__name__, str(event)) for event in seen(app, events.GroupFailed)]
    assert ends == [("GroupCancelled", "w was cancelled")]


def test_cancelling_a_finished_job_keeps_its_result(start):
    app = start(Simulation())
    job = app.add_job("w", WORK)
    job.join()
    job.cancel()
    job.join()
    app.add_job("w", WORK).join()


def test_a_groups_policy_holds_over_the_applications_even_where_it_gives_a_default(start):
    simulation = Simulation()
    simulation.model(None, run_time="1s", exit_code=1)
    app = start(simulation, max_attempts=1, max_failures=50, backoff="20s")
    own = pickle.loads(pickle.dumps(Policy(max_attempts=4)))
    plain, patient = app.add_job("plain", WORK), app.add_job("patient", WORK, policy=own)
    with pytest.raises(GroupFailedError, match="4 times"):
        patient.join()
    assert (len(plain.ended()), patient.status().failure_limit) == (1, 50)
    assert simulation.now.total_seconds() > 60


def test_a_groups_own_wait_for_its_data_holds(start):
    simulation = Simulation(cluster(2, 2))
    simulation.load("node1", lasting="1m")
    app = start(simulation)
    hasty = app.add_job("hasty", WORK, near=[["node1"]])
    patient = app.add_job("patient", WORK, near=[["node1"]], policy=Policy(locality_wait="5m"))
    assert (hasty.join().node_local, patient.join().node_local) == (0, 1)


def test_a_setting_of_the_whole_application_is_refused_for_a_group(start):
    app = start(Simulation())
    with pytest.raises(InputError, match="exclude concerns the whole application"):
        app.add_service("w", WORK, policy=Policy(exclude=["node1"]))
    with pytest.raises(InputError, match="policy must be a Policy"):
        app.add_job("w", WORK, policy={"max_attempts": 1})


@pytest.mark.parametrize("takes_over", [False, True])
def test_a_job_that_keeps_going_finishes_the_rest_and_names_those_that_failed(start, takes_over):
    simulation = Simulation(cluster(2, 2))
    simulation.model("w", lambda launch: Behaviour(run_time="5m") if launch.worker.index % 4 == 0 else BROKEN)
    job = start(simulation).add_job("w", WORK, count=8, keep_going=True)
    simulation.run_until(lambda: job.status().given_up == 6)
    if takes_over:
        simulation.restart_driver()
    with pytest.raises(
        GroupFailedError, match="6 of w's 8 workers have used up their attempts: w-1, w-2, w-3, w-5,"
    ):
        job.join()
    assert [worker.state for worker in job.workers()] == ["succeeded", "failed", "failed", "failed"] * 2
    assert total(simulation, "started") == 2 + 6 * 4


BROKEN = Behaviour(run_time="1s", exit_code=2, stderr="no such column")


def test_a_wait_for_more_workers_than_have_attempts_left_ends_at_once(start):
    simulation = Simulation(cluster(2, 2))
    simulation.model("w", lambda launch: Behaviour() if launch.worker.index else BROKEN)
    job = start(simulation).add_job("w", WORK, count=4, keep_going=True)
    simulation.run_until(lambda: job.status().given_up)
    job.wait_ready(3)
    with pytest.raises(GroupFailedError, match="cannot have 4 workers ready: 1 of its 4"):
        job.wait_ready(timeout="1h")


def test_a_limit_on_failures_that_was_set_still_ends_a_job_that_keeps_going(start):
    simulation = Simulation()
    simulation.model("w", BROKEN)
    job = start(simulation, max_failures=5).add_job("w", WORK, count=4, keep_going=True)
    with pytest.raises(GroupFailedError, match="5 failures"):
        job.join()


def test_an_attempt_past_its_time_limit_has_failed_and_is_retried_elsewhere(start):
    simulation = Simulation(cluster(2, 1))
    simulation.model("w", lambda launch: Behaviour(run_time="30s" if launch.worker.attempt else None))
    job = start(simulation).add_job("w", WORK, time_limit="1m")
    job.join()
    hung, done = job.ended()
    assert (hung.outcome.cause, hung.outcome.application_fault) == ("time_limit", True)
    assert hung.time.total_seconds() - simulation.rows("started")[0].time == pytest.approx(60, abs=1)
    assert hung.worker.host != done.worker.host


def test_time_spent_waiting_is_not_counted_against_the_limit(start):
    simulation = Simulation(cluster(1, 1))
    job = start(simulation).add_job("w", WORK, count=10, time_limit="15s")
    job.join()
    assert causes(job) == {"succeeded": 10}


def test_each_worker_gets_a_port_of_its_own_which_outlasts_a_take_over(start):
    simulation, told = Simulation(cluster(1, 8)), {}
    simulation.model(
        "w", lambda launch: told.update({launch.worker.name: launch.env["RADDLE_PORT"]}) or Behaviour()
    )
    service = start(simulation).add_service("w", WORK, count=4, port=True)
    service.wait_ready()
    simulation.restart_driver()
    service.scale(8)
    service.wait_ready()
    assert {worker.name: str(worker.port) for worker in service.workers()} == told
    assert len(set(told.values())) == 8


def test_a_taken_port_is_nobodys_failure_unless_every_port_seems_to_be(start):
    simulation = Simulation()
    taken = Behaviour(run_time="0s", exit_code=98)
    simulation.model("unlucky", lambda launch: taken if launch.worker.index < 4 else Behaviour())
    simulation.model("broken", taken)
    app = start(simulation)
    unlucky, broken = (app.add_service(name, WORK, count=1, port=True) for name in ("unlucky", "broken"))
    simulation.advance("10m")
    assert (causes(unlucky), unlucky.status().failures, unlucky.status().ready) == ({"port_taken": 4}, 0, 1)
    assert broken.status().failed

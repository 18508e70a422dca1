import asyncio
import gc
import weakref
from datetime import timedelta

import pandas as pd
import pytest

import raddle
from raddle import Application, InputError, Resources, Simulation
from raddle.events import WorkerDraining, WorkerEnded, WorkerReady
from raddle.sim import Behaviour, Row, Site

WORK = ["work"]


def stormy_trace(seed):
    simulation = Simulation(8, seed=seed)
    simulation.spot(at="20s", every="1m", count=2, notice="30s", lasting="10s", replaced=True)
    simulation.messages(late=0.3, lost=0.2, duplicated=0.3)
    with Application("a", simulation) as app:
        app.add_service("w", WORK, count=6)
        simulation.advance("5m")
    return simulation.trace


def test_a_seed_fixes_the_whole_trace():
    assert stormy_trace(1) == stormy_trace(1) != stormy_trace(2)


def test_pandas_takes_the_trace_and_it_holds_the_levels_for_a_plot():
    trace = pd.DataFrame(stormy_trace(0))
    assert tuple(trace.columns) == Row._fields
    assert trace.time.is_monotonic_increasing
    assert trace.ready.max() >= 6
    assert (trace.ready <= trace.running).all()
    assert set(trace.group) == {"", "w"}
    assert list(trace.iloc[-1][["asked", "running", "ready"]]) == [0, 0, 0]


def test_time_moves_only_in_waits_and_a_time_out_takes_exactly_its_time():
    simulation = Simulation()
    simulation.advance("1h")
    simulation.load()
    with Application("a", simulation) as app:
        service = app.add_service("w", WORK, count=1)
        assert app.now == timedelta(hours=1)
        assert not service.wait_enough(longest="30s")
        assert app.now == simulation.now == timedelta(hours=1, seconds=30)


def test_a_wait_that_would_never_end_fails_with_the_reason():
    with Application("a", Simulation(2)) as app:
        service = app.add_service("w", WORK, count=3, where=raddle.max_per_node(1))
        with pytest.raises(raddle.WaitTimeoutError, match=r"after a simulated 24 h.*\nw: 2 of 3 workers fit"):
            service.wait_ready()


def test_workers_that_only_wait_for_their_grants_are_not_said_not_to_fit():
    with Application("a", Simulation(2, node_heartbeat="1m")) as app:
        app.wait_registered()
        service = app.add_service("w", WORK, count=2, where=raddle.max_per_node(1))
        assert service.explain().summary == "0 of 2 workers have a container"
        service.scale(3)
        assert service.explain().summary == "0 of 3 workers fit"


def test_a_model_sees_what_would_be_run_and_decides_what_happens():
    simulation, launches = Simulation(), []

    def model(launch):
        launches.append(launch)
        fails = launch.env["RADDLE_ATTEMPT"] == "0"
        return Behaviour(run_time="1h", exit_code=3 * fails, stdout=f"attempt {launch.worker.attempt} é")

    simulation.model(None, model)
    with Application("a", simulation) as app:
        job = app.add_job("j", ["scan", "--all"], near=[["node2"], ["node2"]], env={"K": "v"})
        job.join()
        assert [end.outcome.exit_status for end in job.ended()] == [3, 0]
        assert (job.logs(0, attempt=0), job.logs(0, tail=4), job.logs(0, "stderr")) == (
            "attempt 0 é",
            "1 é",
            "",
        )
    first = launches[0]
    assert (first.command, first.env["K"], first.blocks, first.worker.host) == (
        ("scan", "--all"),
        "v",
        [0, 1],
        "node2",
    )
    assert simulation.now.total_seconds() == pytest.approx(7200, abs=20)


@pytest.mark.parametrize(
    ("model", "error"), [(lambda _: 1 / 0, ZeroDivisionError), (lambda _: None, InputError)]
)
def test_a_broken_model_fails_the_wait(model, error):
    simulation = Simulation()
    simulation.model("j", model)
    with pytest.raises(error), Application("a", simulation) as app:
        app.add_job("j", WORK).join()


@pytest.mark.parametrize("call", ["advance", "close", "restart_driver"])
def test_a_model_cannot_pull_the_world_from_under_its_step(call):
    simulation = Simulation()
    with Application("a", simulation) as app:
        calls = {
            "advance": lambda: simulation.advance("1s"),
            "close": app.close,
            "restart_driver": simulation.restart_driver,
        }
        simulation.model("j", lambda _: calls[call]())
        with pytest.raises(InputError, match="a model runs inside a step"):
            app.add_job("j", WORK).join()


def test_a_worker_may_exit_on_the_drain_signal():
    simulation = Simulation()
    simulation.model("w", exit_on_signal="3s")
    with Application("a", simulation) as app:
        service = app.add_service("w", WORK, count=1)
        service.wait_ready()
        service.drain("w-0")
        began = app.now
        end = next(app.events(WorkerEnded))
        assert (end.outcome.exit_status, end.outcome.cause) == (143, "killed_by_us")
        assert timedelta(seconds=3) <= end.time - began < timedelta(seconds=7)


def test_callbacks_run_at_their_event_and_may_call_the_driver_and_wait():
    simulation, times = Simulation(), []

    def migrate(event):
        times.append(simulation.now - event.time)
        simulation.advance("5s")
        event.acknowledge()

    with Application("a", simulation) as app:
        app.on_event(migrate, WorkerDraining)
        service = app.add_service("w", WORK, count=1, where=raddle.hosts("node1"))
        simulation.drain("node1", at="60s", notice="10m")
        simulation.advance("70s")
        assert times == [timedelta(0)]
        assert [end.outcome.cause for end in service.ended()] == ["decommissioned"]


def test_tasks_that_wait_together_each_end_at_their_own_time():
    simulation = Simulation()
    simulation.model("j", run_time="1h")

    async def timed(wait):
        await wait
        return simulation.now

    async def main():
        async with Application("a", simulation) as app:
            job, service = app.add_job("j", WORK), app.add_service("w", WORK, count=1)
            waits = job.join_async(), simulation.advance_async("90s"), service.wait_ready_async()
            ends = await asyncio.gather(*map(timed, waits))
            [ready] = (e for e in app.history if isinstance(e, WorkerReady) and e.worker.group == "w")
            assert ends == [job.ended()[0].time, timedelta(seconds=90), ready.time]

    asyncio.run(main())


def test_applications_follow_one_another():
    simulation = Simulation()
    with Application("first", simulation) as first:
        first.add_service("a", WORK, count=2).wait_ready()
    with Application("second", simulation) as second:
        second.add_job("b", WORK).join()
    assert (first.id, second.id) == ("application_1_0001", "application_1_0002")
    assert [row.group for row in simulation.rows("asked")] == ["a", "b"]


def test_a_master_that_is_not_heard_from_expires():
    simulation = Simulation(master_expiry="1m")
    with Application("a", simulation) as app:
        service = app.add_service("w", WORK, count=1)
        simulation.silence(at="10s", lasting="2m")
        with pytest.raises(raddle.ApplicationEndedError, match="expired"):
            service.wait_ready(2)
    assert [row.time for row in simulation.rows("exited")] == [70]


def test_a_closed_simulation_is_freed():
    simulation = Simulation()
    with Application("a", simulation) as app:
        app.add_job("j", WORK).join()
    runner = weakref.ref(app._runner)
    del app, simulation
    gc.collect()
    assert runner() is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.drain("node9"), "drain: there is no node node9"),
        (lambda s: s.drain("node1", at=60), "at needs a number and a unit"),
        (lambda s: s.drain(notise="1m"), "did you mean notice"),
        (lambda s: s.drain([]), "at least one"),
        (lambda s: s.spot(share=2), "share must be a number from 0 to 1"),
        (lambda s: s.spot(count=1, share=0.5), "not both"),
        (lambda s: s.spot(replaced=True), "replaced needs lasting"),
        (lambda s: s.spot(where="os=plan9"), "no node matches os=plan9"),
        (lambda s: s.crash("w-0"), "no running worker matches w-0"),
        (lambda s: s.silence(site="east"), "no named sites"),
        (lambda s: s.crash(every="0s"), "at least 1 ms"),
        (lambda s: s.model("w", run_time=5), "run_time needs a number and a unit"),
        (lambda s: s.model("w", "5s"), "a model is a Behaviour"),
        (lambda s: s.model("w", runtime="5s"), "did you mean run_time"),
        (lambda s: s.model("w", exit_code=1), "exit_code has no effect without run_time"),
        (lambda s: s.spot(until="1h"), "until has no effect without every"),
        (lambda s: s.spot(at="1h", every="1m", until="10m"), "every has no effect"),
        (lambda s: s.spot(where=raddle.same("rack")), "where has no effect through .* same"),
        (lambda s: s.spot(where=raddle.anti_affinity("w")), "where has no effect through tags"),
        (lambda s: s.spot(kind="drain"), "spot takes no kind"),
        (lambda s: s.restart_manager(lasting=None), "lasting has no effect without a value"),
        (lambda s: s.messages(lost=0.5, delay="1m"), "delay has no effect"),
        (lambda _: Simulation(Site(2, queue_limit=Resources(gpus=1))), "on gpus, which no node has"),
        (
            lambda _: Simulation(Site(2, queue_limit=Resources(cores=1), memory_only=True)),
            "since memory_only",
        ),
        (lambda _: Simulation(trace="never"), "trace must be one of"),
        (lambda s: s.rows("grantd"), "an event must be one of"),
        (lambda s: s.run_until(bool), "no application yet"),
        (lambda _: Simulation("four"), "a Cluster or a number of nodes"),
        (lambda s: raddle.Federation({"east": s}), "is one Simulation"),
        (lambda _: Simulation({}), "at least one site"),
        (lambda _: Simulation(seed=-1), "a seed must be"),
        (lambda _: Simulation(node_heartbeat="0s"), "node_heartbeat must be"),
        (lambda _: Simulation(trace=False).trace, "trace=False"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(InputError, match=message):
        call(Simulation())


def test_the_time_moves_under_the_lock_with_no_application_too(monkeypatch):
    simulation, locked = Simulation(), []
    monkeypatch.setattr("raddle._core.sim.World.step", lambda *_: locked.append(simulation._lock._is_owned()))
    simulation.advance("1m")
    assert locked == [True]


def test_a_fault_whose_time_has_passed_says_that_it_comes_now(caplog):
    simulation = Simulation()
    simulation.advance("1h")
    simulation.kill_node("node1", at="5m")
    assert "kill_node: at counts from 0, and has passed" in caplog.text

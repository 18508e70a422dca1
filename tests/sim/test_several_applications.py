import asyncio

import pytest

from raddle import Application, InputError, Simulation, events
from raddle.sim import Behaviour, Site
from scenarios.helpers import WORK, cluster


def test_applications_share_the_nodes_and_each_hears_its_own_events_whoever_waits():
    simulation, heard = Simulation(cluster(2, 2)), []
    simulation.model(
        "w", lambda launch: Behaviour(run_time={"first": "1m", "second": "5m"}[launch.application])
    )
    with Application("first", simulation) as first, Application("second", simulation) as second:
        first.on_event(heard.append, events.WorkerEnded)
        early = first.add_job("w", WORK, count=3)
        early.wait_ready()
        late = second.add_job("w", WORK, count=3)
        simulation.advance("30s")
        assert (late.status().ready, late.status().pending) == (1, 2)
        late.join()
        assert (len(heard), early.status().succeeded) == (3, 3)
        assert first.id != second.id
    assert max(row.running for row in simulation.rows()) == 4
    assert [row.application for row in simulation.rows("group_succeeded")] == ["first", "second"]


def test_they_share_the_queues_limit_and_closing_one_leaves_the_other_its_room():
    simulation = Simulation(Site(cluster(4, 4), queue_limit={"memory": "4g"}))
    with Application("stays", simulation) as stays:
        with Application("goes", simulation) as goes:
            goes.add_service("a", WORK, count=3).wait_ready()
            service = stays.add_service("b", WORK, count=4)
            simulation.advance("1m")
            [only] = [worker for worker in service.workers() if worker.state == "ready"]
        service.wait_ready()
        assert only in service.workers()


def test_a_constraint_sees_another_applications_tags():
    simulation = Simulation(cluster(4, 4))
    with Application("database", simulation) as database, Application("cache", simulation) as cache:
        region = database.add_service("region", WORK, count=1, visible_tags=True)
        region.wait_ready()
        beside = cache.add_service("beside", WORK, count=2, where=f"in,node,app-id/{database.id}/region")
        beside.wait_ready(timeout="1m")
        assert {worker.host for worker in beside.workers()} == {region.workers()[0].host}


def test_a_notice_reaches_every_driver_and_a_restart_only_the_one_named():
    simulation = Simulation(cluster(1, 4))
    with Application("a", simulation) as one, Application("b", simulation) as other:
        services = [app.add_service("w", WORK, count=1) for app in (one, other)]
        simulation.advance("10s")
        with pytest.raises(InputError, match="several applications"):
            simulation.restart_driver()
        simulation.restart_driver(one, away="10s")
        simulation.advance("10s")
        assert [row.application for row in simulation.rows("registered")] == ["a", "b", "a"]
        simulation.spot("node1", notice="30s")
        assert [service.status().draining for service in services] == [1, 1]


def test_tasks_of_different_applications_wait_side_by_side():
    simulation = Simulation(cluster(2, 1))

    async def run(name, seconds):
        simulation.model(name, run_time=f"{seconds}s")
        with Application(name, simulation) as app:
            await app.add_job(name, WORK).join_async()
            return simulation.now.total_seconds()

    async def main():
        return await asyncio.gather(run("slow", 300), run("quick", 30))

    assert asyncio.run(main()) == pytest.approx([300, 30], abs=10)


@pytest.mark.parametrize("seed", range(5))
def test_two_gangs_that_each_hold_half_of_the_cluster_both_finish(seed):
    simulation = Simulation(cluster(10, 1), seed=seed)
    halves = [f"node{n}" for n in range(1, 6)], [f"node{n}" for n in range(6, 11)]
    with Application("a", simulation) as one, Application("b", simulation) as other:
        gangs = []
        for app, closed in zip((one, other), halves, strict=True):
            app.set_scheduler_excluded(closed)
            gangs.append(app.add_job("w", WORK, count=6, together=True))
        simulation.advance("30s")
        for app in one, other:
            app.set_scheduler_excluded([])
        simulation.advance("30s")
        assert [gang.explain().placed for gang in gangs] == [5, 5]
        for gang in gangs:
            gang.join(timeout="10m")
    assert len(simulation.rows("started")) == 12

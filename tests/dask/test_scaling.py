"""Workers come and go, and the data stays. Scattered data cannot be computed again, so its loss would show."""

import os
import signal
import time
from collections import Counter
from contextlib import contextmanager

import dask.config
import pytest
from distributed import Client, Event, Status

import raddle
from raddle.dask import RaddleCluster
from raddle.dask.cluster import Adaptive


@contextmanager
def running(n_workers, **options):
    local = raddle.Local(raddle.Cluster.virtual(6))
    options = {"where": raddle.max_per_node(1), "worker_class": "distributed.Worker"} | options
    with (
        RaddleCluster(on=local, n_workers=n_workers, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        if n_workers:
            cluster.wait_for_workers(n_workers)
        yield local, cluster, client


def ends(cluster):
    return {end.worker.name: end.outcome.cause for end in cluster.service.ended()}


def holder(cluster, future):
    [state] = cluster.scheduler.tasks[future.key].who_has
    return cluster.workers[state.name]


def test_scaling_down_keeps_data_and_lets_running_tasks_finish(until):
    def wait_for_go():
        Event("go").wait()
        return os.environ["RADDLE_WORKER"]

    with running(2) as (_, cluster, client):
        names = sorted(cluster.workers)
        data = [client.scatter(f"on {name}", workers=[name]) for name in names]
        tasks = [
            client.submit(wait_for_go, workers=[name], allow_other_workers=True, pure=False) for name in names
        ]
        states = list(cluster.scheduler.workers.values())
        until(lambda: all(state.executing for state in states))

        cluster.scale(1)
        [leaver] = set(names) - set(cluster.workers)
        until(lambda: any(state.status == Status.closing_gracefully for state in states))
        until(
            lambda: all(
                task.who_has & cluster.scheduler.running
                for task in cluster.scheduler.tasks.values()
                if task.who_has
            )
        )
        Event("go", client).set()
        until(lambda: ends(cluster))

        assert client.gather(tasks) == names
        assert client.gather(data) == [f"on {name}" for name in names]
        assert ends(cluster) == {leaver: "killed_by_us"}

        cluster.scale(0)
        until(lambda: len(ends(cluster)) == 2)
        assert cluster.service.status().failures == 0


def test_workers_that_go_cost_no_data_and_do_not_sit_out_their_grace(until, processes_of, is_gone):
    policy = raddle.Policy(grace="1h")  # Longer than a test may take.
    with running(3, worker_class="distributed.Nanny", policy=policy) as (_, cluster, client):
        names, processes = sorted(cluster.workers), processes_of(cluster)
        data = [client.scatter(name, workers=[name]) for name in names]

        cluster.scale(2)
        until(lambda: ends(cluster))
        cluster.application.notice(holder(cluster, data[0]).host, "59s")
        until(lambda: len(ends(cluster)) == 2)

        assert client.gather(data) == names
        assert cluster.service.status().failures == 0
        endless = client.submit(time.sleep, 3600)
        until(lambda: any(state.executing for state in list(cluster.scheduler.workers.values())))
        assert not endless.done()
    assert all(map(is_gone, processes))


def test_the_only_worker_hands_its_data_to_its_replacement(until):
    with running(1) as (local, cluster, client):
        data = client.scatter("precious")
        causes = []
        for give_notice in (
            lambda worker: local.drain(worker.host),
            lambda worker: local.preempt(worker.container, "10m"),
        ):
            give_notice(worker := holder(cluster, data))
            causes.append(until(lambda name=worker.name: ends(cluster).get(name)))
            assert client.submit(str.upper, data, pure=False).result() == "PRECIOUS"

        assert causes == ["decommissioned", "killed_by_us"]
        assert cluster.service.status().failures == 0


def test_a_worker_that_is_still_busy_at_its_deadline_has_not_handed_over(until):
    with running(2) as (_, cluster, client):
        task = client.submit(lambda: Event("never").wait(), workers=["dask-0"])
        until(lambda: any(state.executing for state in list(cluster.scheduler.workers.values())))

        cluster.service.drain("dask-1", replace=False, within="1h")
        cluster.service.drain("dask-0", replace=True, within="6s")
        until(lambda: len(ends(cluster)) == 2)

        handed_over = {end.worker.name: end.outcome.handed_over for end in cluster.service.ended()}
        assert handed_over == {"dask-0": False, "dask-1": True}
        task.cancel()


def test_two_workers_that_hold_the_only_copies_drain_together(until):
    with running(2) as (local, cluster, client):
        data = client.scatter("precious", broadcast=True)

        for worker in cluster.workers.values():
            local.drain(worker.host)
        until(lambda: len(ends(cluster)) == 2)

        assert client.submit(str.upper, data).result() == "PRECIOUS"


def test_a_draining_worker_hands_over_its_data_and_serves_its_actor_meanwhile(until):
    with running(1) as (local, cluster, client), client.as_current():
        data, actor = client.scatter("precious"), client.submit(Counter, "aab", actor=True)
        counter, leaver = actor.result(), holder(cluster, data)

        local.drain(leaver.host)
        until(
            lambda: any(
                state.name != leaver.name for state in list(cluster.scheduler.tasks[data.key].who_has)
            )
        )

        assert counter.total().result() == 3
        client.cancel(actor)
        assert until(lambda: ends(cluster)) == {leaver.name: "decommissioned"}
        assert client.submit(str.upper, data).result() == "PRECIOUS"


@pytest.mark.parametrize("state", ["processing", "memory"])
def test_shrinking_spares_the_worker_that_holds_an_actor_or_is_making_one(until, state):
    def make(event):
        Event(event).wait()
        return Counter("aab")

    with running(2) as (_, cluster, client), client.as_current():
        ballast = client.scatter(bytes(2**20), workers=["dask-1"])  # Dask spares the fuller worker.
        actor = client.submit(make, "go", actor=True, workers=["dask-0"])
        if state == "memory":
            Event("go").set()
        until(lambda: getattr(cluster.scheduler.tasks.get(actor.key), "state", None) == state)

        assert "dask-0" not in cluster.sync(Adaptive(cluster, interval=0).workers_to_close, 1)
        cluster.scale(1)
        Event("go").set()

        assert list(cluster.workers) == ["dask-0"]
        assert (actor.result().total().result(), len(ballast.result())) == (3, 2**20)


def test_a_drain_that_is_called_off_leaves_the_worker_working(until):
    local = raddle.Local(raddle.Cluster.virtual(1))
    with (
        RaddleCluster(on=local, n_workers=1, worker_class="distributed.Worker") as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        cluster.wait_for_workers(1)
        data = client.scatter("precious")

        local.drain("node1")
        until(lambda: cluster.service.status().draining)
        local.recommission("node1")
        until(lambda: "dask-0" in cluster.workers)

        assert client.submit(str.upper, data).result() == "PRECIOUS"
        assert list(cluster.workers) == ["dask-0"]


def test_lost_retired_and_restarted_workers_are_replaced_and_nobody_is_blamed(until):
    with running(1) as (local, cluster, client):
        square = client.submit(pow, 3, 2)
        square.result()

        local.kill_node(holder(cluster, square).host)
        until(lambda: ends(cluster))
        assert client.submit(abs, square).result() == 9

        square.release()
        until(lambda: not cluster.scheduler.tasks)
        client.retire_workers(list(cluster.scheduler.workers))
        assert client.submit(os.getenv, "RADDLE_WORKER").result() == "dask-2"

        client.restart(timeout=300)
        assert client.submit(os.getenv, "RADDLE_WORKER", pure=False).result() == "dask-3"

        until(lambda: len(ends(cluster)) == 3)
        assert ends(cluster) == {"dask-0": "node_lost", "dask-1": "killed_by_us", "dask-2": "killed_by_us"}
        assert cluster.service.status().failures == 0


def test_adapting_grows_from_zero_keeps_data_and_shrinks_to_zero(until):
    with running(0) as (_, cluster, client):
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=1)
        name = client.submit(os.getenv, "RADDLE_WORKER")
        assert name.result() == "dask-0"

        # Until the first drain step, the worker and its replacement both look ready.
        cluster.application.notice(holder(cluster, name).host, "2h")
        cluster.wait_for_workers(2)
        assert list(cluster.workers) == ["dask-1"]
        cluster.service.drain("dask-0")
        until(lambda: ends(cluster))
        assert client.submit(str, name).result() == "dask-0"

        name.release()
        until(lambda: not cluster.service.workers())
        assert list(ends(cluster)) == ["dask-0", "dask-1"]


def test_workers_that_cannot_start_fail_waits_and_computations(tmp_path, caplog):
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\necho No module named distributed >&2\nexit 1\n")
    python.chmod(0o755)
    options = {
        "environment": f"python://{python}",
        "worker_restarts": 1,
        "policy": raddle.Policy(backoff="1ms"),
    }

    with running(0, **options) as (_, cluster, client):
        waiting = client.map(abs, range(20))
        cluster.scale(1)

        for wait in (lambda: cluster.wait_for_workers(1), waiting[7].result, client.submit(abs, -1).result):
            with pytest.raises(raddle.GroupFailedError, match="No module named distributed"):
                wait()
        assert len(ends(cluster)) == 2
        assert "No module named distributed" in cluster.get_logs()["dask-1"]
        assert "no more Dask workers will come" in caplog.text


def test_cancelling_the_service_fails_the_tasks_that_wait_for_it(caplog):
    with running(0) as (_, cluster, client):
        waiting = client.submit(abs, -1)
        cluster.service.cancel()
        with pytest.raises(raddle.GroupCancelledError):
            waiting.result(timeout=300)
    assert "Traceback" not in caplog.text


def test_workers_that_fit_no_node_fail_the_wait_at_once():
    with running(0, worker_memory="1 TiB") as (_, cluster, _):
        cluster.scale(1)
        with pytest.raises(raddle.UnplaceableError, match="too small"):
            cluster.wait_for_workers(1)


def test_closing_the_scheduler_closes_the_cluster(until):
    with RaddleCluster() as cluster:
        cluster.sync(cluster.scheduler.close)
        until(lambda: cluster.application.closed)
        assert cluster.status == Status.closed
    with pytest.raises(raddle.ApplicationEndedError):
        cluster.scale(1)


def test_a_worker_that_only_dask_has_lost_is_replaced(until):
    with (
        running(1, policy=raddle.Policy(loss_reason_wait="1ms")) as (_, cluster, client),
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"}),
    ):
        [state] = cluster.scheduler.workers.values()
        os.kill(state.pid, signal.SIGSTOP)
        cluster.sync(cluster.scheduler.remove_worker, state.address, stimulus_id="silent for too long")

        assert client.submit(os.getenv, "RADDLE_WORKER").result() == "dask-1"
        assert until(lambda: ends(cluster)) == {"dask-0": "unknown"}

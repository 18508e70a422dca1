"""The driver API's own behaviour, on the local backend. tests/contract has what all backends share."""

import asyncio
import logging
import queue
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import islice

import pytest

import raddle
from raddle import Application, Cluster, Federation, InputError, Local, Node, Policy, Resources, events
from raddle.base.mailbox import Mailbox
from raddle.local.manager import LocalManager

LONG = "2m"
STAY = ["sleep", "600"]
PATIENT = Policy(locality_wait="1h", loss_reason_wait="1h")  # So that no slow machine outlasts them.


@pytest.fixture(autouse=True)
def callbacks_end_within_their_test(monkeypatch):
    monkeypatch.setattr("raddle.driver.application._CALLBACKS_END_WITHIN_S", 3600)


@pytest.fixture
def app():
    with Application("test", policy=PATIENT) as app:
        yield app


def test_importing_loads_no_extra():
    extras = "matplotlib", "pandas", "pyspark", "distributed", "gssapi", "hdfs_native", "pytest"
    code = f"import sys; from raddle import *; print([name for name in {extras} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_with_no_cluster_the_nodes_are_those_of_the_data(app):
    app.wait_registered()
    job = app.add_job(
        "scan", ["true"], count=2, near=[["a.example"], ["b.example"]], size=Resources(memory="500g")
    )
    assert job.join(timeout=LONG).node_local == 2
    assert [node.host for node in app.cluster()] == ["a.example", "b.example"]


def test_blocks_that_match_no_node_are_reported(caplog):
    with Application("test", Local(Cluster.virtual(2)), policy=PATIENT) as app:
        job = app.add_job("scan", ["true"], near=[["node1"], ["elsewhere.example"]])
        assert job.join(timeout=LONG) == raddle.Locality(blocks=2, node_local=1, rack_local=0, unmatched=1)
    assert "1 of scan's 2 blocks have no replica on any node" in caplog.text


def test_a_stuck_or_failing_callback_holds_up_nothing(app, caplog):
    release, heard = threading.Event(), queue.SimpleQueue()
    app.on_event(lambda _: release.wait())
    app.on_event(lambda event: (heard.put(event.worker.name), 1 / 0), events.WorkerEnded)
    try:
        app.add_job("scan", ["true"], count=3).join(timeout=LONG)
        assert {heard.get(timeout=120) for _ in range(3)} == {"scan-0", "scan-1", "scan-2"}
    finally:
        release.set()
    app.close()
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError] * 3


def test_closing_leaves_a_stuck_callback_behind(app, monkeypatch):
    monkeypatch.setattr("raddle.driver.application._CALLBACKS_END_WITHIN_S", 0)
    release, heard = threading.Event(), queue.SimpleQueue()
    app.on_event(lambda event: (release.wait(), heard.put(event.group)), events.GroupSucceeded)
    app.add_job("scan", ["true"]).join(timeout=LONG)
    app.close()
    release.set()
    assert heard.get(timeout=120) == "scan"


def test_a_driver_may_log_its_groups_while_raddle_logs(app, caplog):
    """A handler holds its lock while it formats, and a group's repr needs the application's."""
    app.wait_registered()
    with caplog.at_level(logging.DEBUG, "raddle"), ThreadPoolExecutor(1) as other_thread:
        with caplog.handler.lock:
            job = other_thread.submit(app.add_job, "scan", ["true"]).result(timeout=60)
            other_thread.submit(job.join).result(timeout=60)
            assert repr(job) == "<Job scan: 1 succeeded of 1>"
        app.close()
    assert "scan succeeded" in caplog.messages


def test_a_manager_that_hangs_delays_no_drain(app, monkeypatch):
    app.add_service("cache", STAY, count=1).wait_ready(timeout=LONG)
    hanging, release = threading.Event(), threading.Event()
    allocate = LocalManager.allocate
    monkeypatch.setattr(
        LocalManager, "allocate", lambda *call: (hanging.set(), release.wait(), allocate(*call))[-1]
    )
    hanging.wait()
    app.notice("node1", "200ms")
    assert "terminated" in (step.phase for step in app.events(events.NodeDrainStep, timeout=LONG))
    release.set()


def test_a_callback_may_call_back_and_can_be_unsubscribed(app):
    service = app.add_service("cache", STAY)
    unsubscribe = app.on_event(lambda event: service.stop(event.worker, replace=False), events.WorkerReady)
    service.scale(1)
    next(app.events(events.WorkerEnded, timeout=LONG))
    unsubscribe()
    service.scale(1)
    service.wait_ready(timeout=LONG)
    assert [worker.name for worker in service.workers()] == ["cache-1"]


def test_closing_from_another_thread_wakes_a_waiter(app):
    app.on_event(lambda _: app.close(), events.WorkerReady)
    job = app.add_job("scan", STAY)
    with pytest.raises(raddle.ApplicationEndedError, match="closed"):
        job.join(timeout=LONG)


def test_a_callback_that_closes_during_a_close_does_not_hold_it_up(app, monkeypatch):
    entered, returned = threading.Event(), threading.Event()
    finish = LocalManager.finish
    monkeypatch.setattr(LocalManager, "finish", lambda *call: (entered.wait(), finish(*call))[-1])
    app.add_service("cache", STAY, count=1).wait_ready(timeout=LONG)
    app.on_event(lambda _: (entered.set(), app.close(), returned.set()), events.WorkerEnded)
    app.close()
    assert returned.is_set()


def test_closing_waits_for_log_lines_longer_than_for_callbacks(app, monkeypatch, caplog):
    monkeypatch.setattr("raddle.driver.application._CALLBACKS_END_WITHIN_S", 0)
    joining, join = threading.Event(), Mailbox.join
    monkeypatch.setattr(Mailbox, "join", lambda *call: (joining.set(), join(*call)))
    with app._runner.lock:
        app._runner.log_lines.post(joining.wait)
        for _ in range(1000):
            app._runner.log(logging.WARNING, "late")
    app.close()
    assert caplog.messages == ["late"] * 1000


def test_closing_with_an_unfinished_job_says_so(caplog):
    with Application("test") as app:
        app.add_job("scan", STAY)
    assert caplog.record_tuples == [
        ("raddle", logging.WARNING, "closing test stops scan: join() a job to wait for it")
    ]


def test_many_threads_may_scale_one_service(app):
    service = app.add_service("cache", STAY)

    def churn(seed):
        for step in range(50):
            service.scale((seed * step) % 7)
            service.explain()
            service.stop(service.workers()[:1])

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(churn, range(6)))
    service.scale(3)
    service.wait_ready(timeout=LONG)
    status = service.status()
    assert (status.ready, status.pending, status.starting, status.failures) == (3, 0, 0, 0)


def test_blocking_calls_work_inside_a_running_loop(app):
    async def cell():
        return app.add_job("scan", ["true"]).join(timeout=LONG)

    assert asyncio.run(cell()).blocks == 0


def test_a_loss_reason_can_be_awaited():
    async def drive(app):
        service = app.add_service("cache", STAY, count=1)
        await service.wait_ready_async(timeout=LONG)
        [worker] = service.workers()
        reason = service.disconnected(worker)
        local.preempt(worker.container)
        return await reason

    with Application("test", local := Local(), policy=PATIENT) as app:
        outcome = asyncio.run(drive(app))
    assert (outcome.cause, outcome.application_fault, outcome.exit_status) == ("preempted", False, -102)


def test_a_loss_with_no_exit_is_unknown_after_the_wait():
    with Application("test", policy=Policy(loss_reason_wait="50ms")) as app:
        service = app.add_service("cache", STAY, count=1)
        service.wait_ready(timeout=LONG)
        assert service.disconnected("cache-0").result(120).cause == "unknown"
        service.wait_ready(timeout=LONG)
        assert service.workers()[-1].name == "cache-1"


def test_an_iterator_times_out_and_names_what_it_waited_for(app):
    with pytest.raises(raddle.WaitTimeoutError, match="no WorkerEnded came within 10 ms"):
        next(app.events(events.WorkerEnded, timeout="10ms"))


def test_a_federation_sends_workers_to_their_data_and_keeps_equal_hosts_apart():
    east = Local(Cluster([Node("shared"), Node("east-only")]))
    west = Local(Cluster([Node("shared"), Node("west-only")]))
    with Application("test", Federation({"east": east, "west": west}), policy=PATIENT) as app:
        job = app.add_job("scan", ["true"], count=2, near=[["east-only"], ["west-only"]])
        assert job.join(timeout=LONG).node_local == 2
        service = app.add_service(
            "cache", STAY, count=2, where=raddle.hosts("shared") & raddle.max_per_node(1)
        )
        service.wait_ready(timeout=LONG)
        east.kill_node("shared")
        [lost] = islice(app.events(events.WorkerEnded, timeout=LONG), 2, 3)
        assert (lost.worker.site, lost.outcome.cause) == ("east", "node_lost")
        assert [worker.site for worker in service.workers() if worker.state == "ready"] == ["west"]
        assert list(app.ids) == ["east", "west"]


def test_a_local_application_cannot_be_detached(app):
    with pytest.raises(InputError, match="end with the driver"):
        app.detach()
    assert not app.closed


def test_a_callback_that_exits_still_gets_later_events(app):
    seen = queue.SimpleQueue()
    app.on_event(lambda event: sys.exit(seen.put(event.worker.name)), events.WorkerEnded)
    app.add_job("scan", ["true"], count=2)
    assert {seen.get(timeout=120) for _ in range(2)} == {"scan-0", "scan-1"}


def test_hosts_to_exclude_may_be_one_text():
    assert Policy(exclude="n1, n2").exclude == ("n1", "n2")
    assert raddle.NodeHealth(exclude=["n1,n2"]).excluded() == {"n1", "n2"}


def test_the_limit_on_processes_is_part_of_the_explanation():
    with Application("test", on=Local(max_processes=1)) as app:
        cache = app.add_service("cache", STAY, count=2)
        cache.wait_ready(1, timeout=LONG)
        assert "at most 1 at a time; Local(max_processes=)" in str(cache.explain())
        cache.scale(1)
        assert cache.explain().notes == ()


def test_a_value_that_no_node_has_is_shown_beside_theirs():
    with Application("test", on=Local(Cluster([Node("n1", attributes={"disk": "ssd"})]))) as app:
        job = app.add_job("scan", ["true"], where="disk=SSD")
        with pytest.raises(raddle.UnplaceableError, match='no node passes disk=SSD: its values are "ssd"'):
            job.join(timeout=LONG)


def test_a_deleted_working_folder_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    with pytest.raises(InputError, match="current folder, which has been deleted"):
        Application("test")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: Application(""), "name"),
        (lambda _: Application("a", on=3), 'on must be "local"'),
        (lambda _: Application("a", on="lcoal"), "lcoal"),
        (lambda _: Application("a", policy={}), "policy must be a Policy"),
        (lambda _: Application("a", files=["no-such-file"]), "no such file"),
        (lambda _: Federation({}), "by name"),
        (lambda _: Federation({"a": "local"}, {"b": 1}), "weight for 'b'"),
        (lambda _: Federation({"a": "local"}, {"a": 0}), "above 0"),
        (lambda app: app.add_job("a", "python work.py"), "a command is a list"),
        (lambda app: app.add_job("a", ["true"], count=0), "count must be"),
        (lambda app: app.add_job("a", ["true"], count=10**7), "1,000,000"),
        (lambda app: app.add_job("a", ["true"], size="1g"), "size must be"),
        (lambda app: app.add_job("a", ["true"], env={"A": 1}), "the value of A"),
        (lambda app: app.add_job("a b", ["true"]), "a b"),
        (lambda app: [app.add_service("a", STAY) for _ in "12"], "already has a group named a"),
        (lambda app: app.add_service("a", STAY).scale(-1), "count must be"),
        (lambda app: app.add_service("a", STAY).stop("b-0"), "not a worker of a"),
        (lambda app: app.add_service("a", STAY).wait_ready(timeout=5), "timeout"),
        (lambda app: app.add_service("a", STAY).logs(0), "has had no container"),
        (lambda app: app.add_job("a", STAY).stop("a-0", replace=False), "is a job"),
        (lambda app: app.on_event(events.WorkerEnded), "takes a function"),
        (lambda app: app.on_event(asyncio.Queue().put), "async for"),
        (lambda _: Application("a", on=raddle.Simulation), "not the class"),
        (lambda _: Local(log_dir=3), "log_dir"),
        (lambda app: app.events("WorkerEnded"), "raddle.events"),
        (lambda app: app.notice("a", "1m", "spot"), "vanishing"),
        (lambda _: Policy(locality_wait=3), "locality_wait"),
        (lambda _: Policy.from_dict({"localty_wait": "1s"}), "no setting 'localty_wait'"),
    ],
)
def test_bad_input_is_named(app, call, message):
    with pytest.raises(InputError, match=message):
        call(app)


def test_a_policy_reads_back_equal():
    policy = Policy(window=None, exclude=["a"], locality_wait="1500ms", migrate_at=0.25, max_failures=7)
    assert Policy.from_dict(policy.to_dict()) == policy


def test_leaving_on_a_signal_is_no_failure_even_if_the_drain_was_called_off():
    simulation = raddle.Simulation(2)
    simulation.model("scan", run_time="10m", exit_on_signal="1m")
    with Application("test", simulation) as app:
        job = app.add_job("scan", ["scan"])
        job.wait_ready()
        host = job.workers()[0].host
        simulation.drain(host)
        simulation.recommission(host, at=simulation.now + timedelta(seconds=20))
        job.join()
    assert any(isinstance(event, events.WorkerResumed) for event in app.history)
    assert [end.outcome.cause for end in job.ended()] == ["decommissioned", "succeeded"]

"""What a driver may rely on, whichever cluster it runs on."""

import asyncio
import json
import os
from collections import Counter
from contextlib import suppress
from itertools import islice

import pytest

import raddle
from raddle import Application, Resources, events
from yarn.driving import eventually

LONG = "3m"


def take(app, kind, count=1):
    return list(islice(app.events(kind, timeout=LONG), count))


def has_said(group, text):
    with suppress(raddle.ClusterError):  # Its log may not exist yet.
        return text in group.logs(0)


def hosts_of(group, state="ready"):
    return Counter(worker.host for worker in group.workers() if worker.state == state)


def test_a_job_runs_each_worker_once_on_its_blocks(backend):
    first, _, third, _ = backend.hosts
    with backend.start() as app:
        job = app.add_job("scan", backend.command("succeed"), count=2, near=[[first]] * 3 + [[third]] * 3)
        assert job.join(timeout=LONG) == raddle.Locality(blocks=6, node_local=6, rack_local=0, unmatched=0)
        assert hosts_of(job, "succeeded") == {first: 1, third: 1}
        for worker in job.workers():
            assert job.logs(worker) == f"{worker.name} of 2 on {worker.host}\n"
    story = [
        type(event) for event in app.history if getattr(event, "worker", None) and event.worker.index == 0
    ]
    assert story[0] is events.WorkerStarted
    assert story.count(events.WorkerEnded) == 1
    assert isinstance(app.history[-1], events.GroupSucceeded)


def test_a_job_larger_than_its_room_runs_in_waves(app, backend):
    where = raddle.hosts(backend.hosts[1]) & raddle.max_per_node(2)
    job = app.add_job("waves", backend.command("succeed"), count=5, where=where)
    job.join(timeout=LONG)
    assert hosts_of(job, "succeeded") == {backend.hosts[1]: 5}
    running = most = 0
    for event in app.history:
        running += isinstance(event, events.WorkerStarted) - isinstance(event, events.WorkerEnded)
        most = max(most, running)
    assert most <= 2


def test_a_failed_worker_is_retried_elsewhere_and_the_node_takes_the_blame(app, backend):
    job = app.add_job("flaky", backend.command("fail-once"))
    job.join(timeout=LONG)
    failed, succeeded = job.ended()
    assert (failed.outcome.cause, failed.outcome.exit_status, failed.outcome.application_fault) == (
        "exited",
        1,
        True,
    )
    assert (succeeded.outcome.cause, succeeded.worker.attempt) == ("succeeded", 1)
    assert failed.worker.host != succeeded.worker.host
    assert job.status().failures == 0


def test_a_broken_command_fails_with_its_stderr_and_excludes_no_node(app, backend):
    job = app.add_job("broken", backend.command("fail"), count=2)
    with pytest.raises(raddle.GroupFailedError, match="no module named pandas") as raised:
        job.join(timeout=LONG)
    assert raised.value.outcome.exit_status == 3
    assert app.excluded() == set()


def test_a_service_follows_its_target_under_its_constraint(app, backend):
    where = raddle.attribute("os", "rhel9") & raddle.max_per_node(2)
    service = app.add_service("cache", backend.command("stay"), count=6, where=where)
    service.wait_ready(timeout=LONG)
    assert hosts_of(service) == dict.fromkeys(backend.hosts[:3], 2)

    service.scale(2)
    assert {end.outcome.cause for end in take(app, events.WorkerEnded, 4)} == {"killed_by_us"}
    status = service.status()
    assert (status.ready, status.containers, status.asked, status.failures) == (2, 2, 0, 0)


def test_a_wait_that_runs_out_says_why(app, backend):
    where = raddle.attribute("os", "rhel9") & raddle.max_per_node(1)
    service = app.add_service("cache", backend.command("stay"), count=5, where=where)
    service.wait_ready(3, timeout=LONG)
    with pytest.raises(
        raddle.WaitTimeoutError, match=r"3 of 5 workers.*1 lacks? os=rhel9.*3 are at the limit"
    ) as raised:
        service.wait_ready(timeout="100ms")
    assert raised.value.explanation == service.explain()
    assert service.wait_enough(0.6)
    assert not service.wait_enough(0.8, "100ms")


def test_a_size_that_can_never_fit_fails_at_once_with_both_sizes(app, backend):
    job = app.add_job("huge", backend.command("succeed"), size=Resources(cores=1, memory="100g"))
    with pytest.raises(raddle.UnplaceableError, match=r"(?s)100 GiB.*8 GiB"):
        job.join()


def test_groups_keep_their_own_sizes_and_see_each_others_tags(app, backend):
    store = app.add_service("store", backend.command("stay"), count=2, where=raddle.max_per_node(1))
    store.wait_ready(timeout=LONG)
    size = Resources(cores=1, memory="2g")
    near = app.add_service(
        "near", backend.command("stay"), count=2, size=size, where=raddle.affinity("store")
    )
    apart = app.add_service("apart", backend.command("stay"), count=2, where=raddle.anti_affinity("store"))
    near.wait_ready(timeout=LONG)
    apart.wait_ready(timeout=LONG)
    assert hosts_of(near).keys() <= hosts_of(store).keys()
    assert not hosts_of(apart).keys() & hosts_of(store).keys()
    assert {worker.granted.memory_mib for worker in near.workers()} == {2048}


def test_a_worker_whose_data_host_is_full_goes_elsewhere_after_the_wait(backend):
    data = backend.hosts[0]
    with backend.start(locality_wait="300ms") as app:
        hog = Resources(cores=1, memory="8g")
        app.add_service(
            "hog", backend.command("stay"), count=1, size=hog, where=raddle.hosts(data)
        ).wait_ready(timeout=LONG)
        job = app.add_job(
            "scan", backend.command("succeed"), near=[[data]], where=raddle.attribute("os", "rhel9")
        )
        assert job.join(timeout=LONG).node_local == 0
        assert job.workers()[0].host in backend.hosts[1:3]


def test_a_timed_fallback_is_taken_when_the_first_choice_cannot_be_had(app, backend):
    where = raddle.attribute("os", "plan9").or_after("200ms", raddle.attribute("os", "ubuntu22"))
    job = app.add_job("scan", backend.command("succeed"), where=where)
    job.join(timeout=LONG)
    assert job.workers()[0].host == backend.hosts[3]


def test_a_stopped_worker_is_replaced_under_a_new_name_or_not_at_all(app, backend):
    service = app.add_service("cache", backend.command("stay"), count=2)
    service.wait_ready(timeout=LONG)
    service.stop("cache-0")
    service.stop(["cache-1", "cache-1"], replace=False)
    take(app, events.WorkerEnded, 2)
    service.wait_ready(timeout=LONG)
    assert [worker.name for worker in service.workers()] == ["cache-2"]
    assert service.status().target == 1


def test_exclusions_are_obeyed_and_wake_a_waiter_when_they_leave_nothing(backend):
    *others, last = backend.hosts
    with backend.start(exclude=others[:2]) as app:
        app.set_scheduler_excluded([others[2], last])
        service = app.add_service("cache", backend.command("stay"), count=2)
        with pytest.raises(raddle.UnplaceableError, match="Every eligible node is excluded"):
            service.wait_ready()
        app.set_scheduler_excluded([others[2]])
        service.wait_ready(timeout=LONG)
        assert hosts_of(service) == {last: 2}
        assert app.excluded() == set(others)


def test_a_worker_is_ready_at_its_check_in_and_not_after_a_disconnect(app, backend):
    service = app.add_service("executor", backend.command("stay"), count=1, check_in=True)
    [started] = take(app, events.WorkerStarted)
    assert service.status().ready == 0
    assert service.check_in(started.worker)
    assert service.status().ready == 1

    reason = service.disconnected(started.worker)
    assert (service.status().ready, reason.done()) == (0, False)
    assert not service.check_in(started.worker)
    service.stop(started.worker)
    assert (reason.result(180).cause, reason.result().application_fault) == ("killed_by_us", False)
    assert service.disconnected(started.worker).result() == reason.result()


def test_a_notice_brings_the_replacement_before_the_worker_goes(app, backend):
    service = app.add_service("cache", backend.command("stay"), count=1, signal_on_drain=False)
    service.wait_ready(timeout=LONG)
    [old] = service.workers()
    assert app.notice(old.host, "1h", "graceful")
    assert not app.notice(old.host, "2h", "graceful")
    [draining] = take(app, events.WorkerDraining)
    service.wait_ready(timeout=LONG)
    assert [(worker.state, worker.host == old.host) for worker in service.workers()] == [
        ("draining", True),
        ("ready", False),
    ]
    draining.acknowledge()
    [end] = take(app, events.WorkerEnded)
    assert (end.worker.name, end.outcome.cause, service.status().failures) == (old.name, "decommissioned", 0)


def test_a_jobs_worker_on_a_vanishing_node_runs_again_after_it_has_ended(app, backend):
    job = app.add_job("scan", backend.command("stay-once"))
    job.wait_ready(timeout=LONG)
    app.notice(job.workers()[0].host, "5s")
    job.join(timeout=LONG)
    story = [
        (type(event).__name__, event.worker.attempt)
        for event in app.history
        if isinstance(event, events.WorkerStarted | events.WorkerEnded)
    ]
    assert story == [("WorkerStarted", 0), ("WorkerEnded", 0), ("WorkerStarted", 1), ("WorkerEnded", 1)]
    assert [end.outcome.cause for end in job.ended()] == ["decommissioned", "succeeded"]


def test_everything_can_be_awaited(backend):
    async def drive():
        async with backend.start() as app:
            jobs = [app.add_job(name, backend.command("succeed")) for name in ("a", "b")]
            await asyncio.gather(*(job.join_async(timeout=LONG) for job in jobs))
        return {event.group async for event in app.events(events.GroupSucceeded)}

    assert asyncio.run(drive()) == {"a", "b"}


def test_closing_ends_the_workers_and_refuses_more(backend):
    with backend.start() as app:
        service = app.add_service("cache", backend.command("stay"), count=2)
        service.wait_ready(timeout=LONG)
    app.close()
    assert [end.outcome.cause for end in service.ended()] == ["killed_by_us"] * 2
    assert (app.closed, service.status().containers, len(app.cluster())) == (True, 0, 4)
    for call in (
        lambda: service.scale(3),
        lambda: app.add_job("late", ["true"]),
        lambda: service.wait_ready(1),
    ):
        with pytest.raises(raddle.ApplicationEndedError, match="closed"):
            call()


REPORT = """
import json, os, pathlib, stat, sys
secret = pathlib.Path(os.environ["RADDLE_FILES"], "key")
print(json.dumps({
    "arguments": sys.argv[1:],
    "value": os.environ["ODD"],
    "secret": [secret.read_bytes().hex(), stat.S_IMODE(secret.stat().st_mode)],
    "blocks": [block["index"] for block in json.load(open(os.environ["RADDLE_BLOCKS"]))],
}))
"""


def test_arguments_variables_files_and_blocks_arrive_unchanged(real, real_backend):
    odd = [
        "",
        "two words",
        "$(echo run) `echo run` $HOME",
        "'\"\\",
        "a\nb",
        "*",
        "{{PWD}} <CPS> <LOG_DIR>",
        "größe",
    ]
    secret = os.urandom(64)
    job = real.add_job(
        "report",
        [real_backend.python, "-c", REPORT, *odd],
        count=2,
        near=[[node.host] for node in real.cluster()],
        env={"ODD": "|".join(odd)},
        private_files={"key": secret},
    )
    job.join(timeout=LONG)
    reports = [json.loads(job.logs(index)) for index in range(2)]
    assert sorted(block for report in reports for block in report.pop("blocks")) == [0, 1, 2, 3]
    assert reports == [{"arguments": odd, "value": "|".join(odd), "secret": [secret.hex(), 0o600]}] * 2


@pytest.mark.parametrize(("code", "reported"), [(75, 75), (0, 143)])
def test_a_plain_command_can_catch_its_drain_and_runs_again(real, code, reported):
    script = 'trap "echo saved; exit $1" TERM; [ "$RADDLE_ATTEMPT" = 1 ] && exit; echo up; sleep 600 & wait'
    job = real.add_job("scan", ["bash", "-c", script, "-", str(code)])
    job.wait_ready(timeout=LONG)
    eventually(lambda: has_said(job, "up"))
    job.drain("scan-0", within="1h")
    job.join(timeout=LONG)
    assert job.logs(0, attempt=0) == "up\nsaved\n"
    assert [(end.outcome.exit_status, end.outcome.application_fault) for end in job.ended()] == [
        (reported, False),
        (0, False),
    ]


def test_a_program_that_does_not_exist_is_named(real):
    with pytest.raises(raddle.GroupFailedError, match="no-such-program"):
        real.add_job("typo", ["no-such-program"]).join(timeout=LONG)


def test_a_worker_with_a_notice_is_ready_but_no_longer_a_member(backend):
    with backend.start() as app:
        cache = app.add_service("cache", backend.command("stay"), count=1)
        cache.wait_ready(timeout=LONG)
        [first] = cache.members()

        app.notice(first.host, "2h")

        assert cache.workers()[0] == first
        assert [worker.name for worker in cache.members()] == ["cache-1"]


def test_workers_are_given_the_drivers_address_on_their_network(backend):
    with backend.start() as app:
        assert app.driver_address() == backend.driver_address


# The shell has no handler, and its child takes a moment to save.
SAVING = """
sh -c 'trap "sleep 2; echo saved; exit" TERM; echo up; while :; do sleep 0.1; done'
sleep 600
"""


@pytest.mark.parametrize(
    "stop", [lambda app: app.groups["w"].scale(0), Application.close], ids=["scale", "close"]
)
def test_a_stop_waits_for_processes_that_catch_sigterm_and_for_no_others(real_backend, stop):
    with real_backend.start(grace="1h") as app:
        service = app.add_service("w", ["sh", "-c", SAVING], count=1)
        app.add_service("deaf", ["sleep", "600"], count=2).wait_ready()
        service.wait_ready(timeout=LONG)
        eventually(lambda: has_said(service, "up"))
        stop(app)
        eventually(service.ended)
    assert service.logs(0) == "up\nsaved\n"
    assert [end.outcome.cause for group in app.groups.values() for end in group.ended()] == [
        "killed_by_us"
    ] * 3

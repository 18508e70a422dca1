import threading

import pytest

import raddle
import raddle.yarn
from raddle.display import workers
from raddle.display.cards import card_of
from raddle.sim import Behaviour
from yarn.driving import eventually

WORK = ["work"]


@pytest.fixture
def simulation():
    return raddle.Simulation(23)


@pytest.fixture
def app(simulation):
    with raddle.Application("etl", on=simulation) as app:
        yield app


def bar(group):
    return {label: count for label, count, _ in card_of(group).shares if count}


def odd_ones_fail(stderr="reading\nKeyError: 'shop'\n"):
    def behave(launch):
        fails = launch.worker.index % 2
        return Behaviour(run_time="1s", exit_code=3 * fails, stderr=stderr * fails)

    return behave


def failed_job(app, simulation, behaviour, **options):
    simulation.model("scan", behaviour)
    job = app.add_job("scan", WORK, count=4, **options)
    with pytest.raises(raddle.GroupFailedError):
        job.join()
    app.close()
    return job


@pytest.mark.parametrize("keep_going", [False, True])
def test_a_failed_job_shows_its_failed_workers_and_what_they_said(app, simulation, keep_going):
    job = failed_job(app, simulation, odd_ones_fail(), keep_going=keep_going)

    card = card_of(job)
    assert card.title == "Job scan: failed"
    assert bar(job) == {"failed": 2, "succeeded": 2}
    assert card.table["name"] == ["scan-1", "scan-3", "scan-0", "scan-2"]
    assert card.table["last end"] == ["exited with code 3"] * 2 + [None] * 2
    assert card.lines[0] == str(job._failure)
    assert "closed" not in card.text()
    [(heading, text)] = card.excerpts
    assert ("scan-1" in heading, "scan-3" in heading, text) == (True, True, "reading\nKeyError: 'shop'")
    assert job.to_frame()["state"].tolist() == ["succeeded", "failed"] * 2


def test_a_job_that_keeps_going_owns_up_to_failures_while_it_runs(app, simulation):
    simulation.model(
        "w", lambda launch: Behaviour(run_time="1s" if launch.worker.index else "9h", exit_code=1)
    )
    job = app.add_job("w", WORK, count=3, keep_going=True)
    simulation.run_until(lambda: job.status().given_up == 2)
    assert card_of(job).title == "Job w: running, but 2 workers failed"
    assert bar(job) == {"failed": 2, "ready": 1}


def test_standard_error_stays_text_and_only_its_end_is_shown(app, simulation):
    said = "early\n" + "line\n" * 20 + "\x1b[31m</pre><img src=x>\x1b[0m\x07\n"
    card = card_of(failed_job(app, simulation, odd_ones_fail(said)))
    assert card.excerpts[0][1] == "line\n" * 7 + "</pre><img src=x>"
    assert "<img" not in card.html()


def test_a_silent_node_delays_one_redraw_only(app, simulation, monkeypatch):
    job, answers, asked = failed_job(app, simulation, odd_ones_fail()), threading.Event(), []

    def logs(worker, *_, **__):
        asked.append(worker.name)
        answers.wait()
        raise raddle.ClusterError("its node is down")

    monkeypatch.setattr(job, "logs", logs)
    monkeypatch.setattr(workers, "_READ_AGAIN_AFTER_SECONDS", 600)
    monkeypatch.setattr(workers, "_READ_WITHIN_SECONDS", 0)
    assert "is being read" in card_of(job).text()
    answers.set()
    monkeypatch.setattr(workers, "_READ_WITHIN_SECONDS", 600)
    assert "cannot be read: its node is down" in card_of(job).text()
    assert sorted(asked) == ["scan-1", "scan-3"]


def test_a_gang_has_ranks_and_blames_only_the_first_cause(app, simulation):
    simulation.model(
        "w", lambda launch: Behaviour(run_time="1s" if launch.worker.index == 2 else "1h", exit_code=1)
    )
    gang = app.add_job("w", WORK, count=4, together=True)
    gang.wait_ready()
    assert (card_of(gang).title, card_of(gang).table["rank"]) == ("Gang w: running", [0, 1, 2, 3])
    simulation.run_until(lambda: gang.status().failed and not gang.status().containers)
    assert bar(gang) == {"failed": 1, "stopped": 3}
    assert card_of(gang).table["name"][0] == "w-2"


def test_a_failed_service_lists_the_last_workers_to_fail(app, simulation):
    simulation.model("web", run_time="1s", exit_code=1, stderr="no licence")
    web = app.add_service("web", WORK, count=2)
    simulation.run_until(lambda: web.status().failed and not web.status().containers)
    card = card_of(web)
    assert (card.title, bar(web), card.excerpts[0][1]) == ("Service web: failed", {"failed": 2}, "no licence")


def test_closing_shows_unfinished_groups_as_stopped_and_leaves_finished_ones_alone(app, simulation):
    simulation.model("short", run_time="1s")
    simulation.model("long", run_time="9h")
    short, long = app.add_job("short", WORK), app.add_job("long", WORK, count=4)
    web, dropped = app.add_service("web", WORK, count=2), app.add_service("dropped", WORK, count=3)
    short.join()
    long.wait_ready()
    dropped.cancel()
    finished = card_of(short)
    app.close()

    assert card_of(short) == finished
    assert [(card_of(group).title, bar(group)) for group in (short, long, web, dropped)] == [
        ("Job short: succeeded", {"succeeded": 1}),
        ("Job long: stopped", {"stopped": 4}),
        ("Service web: stopped", {"stopped": 2}),
        ("Service dropped: cancelled", {"stopped": 3}),
    ]
    assert set(long.to_frame()["state"]) == {"stopped"}
    assert repr(long) == "<Job long: stopped: no workers of 4>"


def test_the_workers_that_wait_come_first_with_the_reason_in_plain_words(app):
    web = app.add_service("web", WORK, count=30, where=raddle.max_per_node(1))
    web.wait_ready(23)

    card = card_of(web)
    assert card.title == "Service web: 23 of 30 workers ready"
    assert card.table["state"][:12] == ["pending"] * 7 + ["ready"] * 5
    assert "23 are at the limit of 1 worker per node" in card.lines[0]
    assert "anywhere" not in card_of(app.add_service("free", WORK)).text()


def test_a_snapshot_says_when_it_was_true_unless_the_group_has_ended():
    with raddle.Application("etl") as app:
        job = app.add_job("w", ["sleep", "600"])
        assert "As of 20" in job._repr_html_()
    assert "As of" not in job._repr_html_()


@pytest.mark.yarn
def test_on_yarn_a_card_tells_a_detach_from_a_kill_and_has_standard_error_after_the_end(yarn):
    with raddle.Application("etl", on=yarn.conf_dir) as app:
        web = app.add_service("web", ["sleep", "600"], count=2)
        web.wait_ready()
        application_id = app.detach()
    assert (card_of(web).title, bar(web), card_of(web).as_of) == ("Service web: detached", {"ready": 2}, None)

    with raddle.Application.attach(application_id, timeout="5m") as app:
        once = raddle.Policy(max_attempts=1)
        job = app.add_job("scan", ["sh", "-c", "echo no such shop >&2; exit 3"], policy=once)
        with pytest.raises(raddle.GroupFailedError):
            job.join()
        raddle.yarn.kill(application_id, on=yarn.conf_dir)
        eventually(lambda: app.closed)
    card = card_of(app.groups["web"])
    assert (card.title, bar(app.groups["web"])) == ("Service web: failed", {"stopped": 2})
    assert "killed" in card.lines[0].lower()
    eventually(lambda: "no such shop" in card_of(job).text(), pause=1)

"""Jobs that save their work, and what faults cost them."""

import json
import re
from pathlib import Path

import pytest

from raddle import Application, InputError, Simulation
from raddle.cli import main
from raddle.sim import Behaviour, Scenario

SPOT_GANG = Path(__file__).parents[2] / "examples" / "spot-gang.yaml"
SAVING = {"run_time": "1h", "save_every": "10m", "save_time": "30s", "restart_time": "1m"}
RANKS = 4


def gang(*faults, duration="1d", **settings):
    group = {"kind": "job", "together": True, "count": RANKS, "size": {"memory": "64g"}} | SAVING | settings
    return Scenario(
        {"duration": duration, "cluster": {"nodes": 8}, "groups": {"train": group}, "faults": list(faults)}
    ).run()


def crash(at):
    return {"kind": "crash", "at": at, "workers": "train-0"}


def preempt(at, notice):
    return {"kind": "preempt", "at": at, "workers": "train-0", "notice": notice}


def each(seconds):
    """Summed over the ranks, give or take the time that launches and signals need."""
    return pytest.approx(RANKS * seconds, abs=RANKS * 6)


def test_an_undisturbed_gang_pays_for_one_start_and_its_saves():
    result = gang()
    assert (result.kept_work, result.saving_time, result.lost_work) == (RANKS * 3600, RANKS * 6 * 30, 0)
    assert result.restarting_time == each(60)
    assert result.job_time == pytest.approx(60 + 3600 + 6 * 30, abs=10)
    assert result.goodput == pytest.approx(3600 / result.job_time)
    assert result.trace["event"].count("saved") == 6


@pytest.mark.parametrize(
    ("at", "lost"),
    [("30s", 0), ("6m", 300), ("11.25m", 600), ("15.5m", 240)],
    ids=["while starting", "before any save", "during a save", "after a save"],
)
def test_one_ranks_crash_costs_all_the_work_since_the_last_whole_save(at, lost):
    result = gang(crash(at))
    assert result.lost_work == each(lost)
    assert result.kept_work == pytest.approx(RANKS * 3600)
    spent = result.kept_work + result.lost_work + result.saving_time + result.restarting_time
    assert spent == pytest.approx(result.container_hours * 3600)


@pytest.mark.parametrize("at", ["30s", "6m", "11.25m"], ids=["starting", "working", "saving"])
def test_a_gang_that_saves_on_the_signal_loses_nothing(at):
    result = gang(preempt(at, "2m"), save_on_signal=True)
    assert (result.lost_work, result.failures, result.launches) == (0, 0, 2 * RANKS)
    assert result.kept_work == pytest.approx(RANKS * 3600)


def test_a_save_that_outlasts_the_notice_saves_nothing():
    assert gang(preempt("6m", "20s"), save_on_signal=True).lost_work == each(300)


def test_a_gang_that_has_lost_a_rank_cannot_save_on_the_signal_that_stops_it():
    result = gang(crash("6m"), save_on_signal=True, save_time="1s")
    assert result.lost_work == each(300)
    assert result.restarting_time > RANKS * 120 + (RANKS - 1) * 30  # The others hang for their grace.


def test_without_a_handler_a_gang_works_through_the_notice_and_loses_that_too():
    assert gang(preempt("6m", "2m")).lost_work == each(420)


def test_the_workers_of_a_plain_job_lose_only_their_own_work():
    assert gang(crash("6m"), together=False).lost_work == pytest.approx(300, abs=6)


def test_work_that_is_under_way_at_the_end_is_kept():
    result = gang(duration="6m")
    assert (result.kept_work, result.lost_work, result.job_time) == (each(300), 0, None)


def test_a_run_that_ends_in_failure_loses_its_last_stretch_each_time():
    result = gang(exit_code=3, run_time="15m")
    assert "failed 4 times" in result.failure
    assert (result.kept_work, result.lost_work) == pytest.approx((RANKS * 600, 4 * RANKS * 300))


def test_a_job_that_does_not_save_has_no_such_figures():
    result = gang(crash("6m"), **dict.fromkeys(["save_every", "save_time", "restart_time"]))
    assert (result.goodput, result.kept_work, result.lost_work) == (None, None, each(360))


def test_a_drivers_own_gang_goes_on_from_its_save_even_across_a_new_driver():
    simulation = Simulation(8)
    simulation.model("train", **SAVING, save_on_signal=True)
    with Application("a", simulation) as app:
        job = app.add_job("train", ["train"], count=RANKS, together=True)
        simulation.advance("5m")
        simulation.restart_driver(away="1m")
        simulation.advance("10s")
        simulation.spot(job.workers()[0].host)
        job.join()
    assert (simulation.work.kept, simulation.work.lost) == (pytest.approx(RANKS * 3600), 0)
    assert simulation.now.total_seconds() == pytest.approx(2 * 60 + 3600 + 7 * 30, abs=20)


def test_a_gang_in_which_only_rank_0_saves_finishes():
    simulation = Simulation(8)
    simulation.model(
        "train", lambda launch: Behaviour(run_time="1h") if launch.worker.rank else Behaviour(**SAVING)
    )
    with Application("a", simulation) as app:
        app.add_job("train", ["train"], count=RANKS, together=True).join()
    assert simulation.work.kept == 3600


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"save_on_signal": True, "exit_on_signal": "1s"}, "save_on_signal or exit_on_signal, not both"),
        ({"save_every": "0s"}, "save_every must be at least 1 ms"),
        ({"run_time": None, "tasks": {"count": 4}}, "a worker that saves needs run_time"),
    ],
)
def test_saving_that_cannot_be_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        gang(**settings)


def test_a_service_cannot_save():
    simulation = Simulation()
    simulation.model("web", **SAVING)
    with pytest.raises(InputError, match="web is a service"), Application("a", simulation) as app:
        app.add_service("web", ["serve"], count=1).wait_ready()


def test_the_command_shows_what_a_notice_saves_a_gang(capsys):
    def run(notice):
        assert main(["simulate", str(SPOT_GANG), "--json", "--set", f"faults.0.notice={notice}"]) == 0
        return json.loads(capsys.readouterr().out)

    warned, surprised = run("2m"), run("0s")
    assert warned["lost_work"] == 0 < surprised["lost_work"]
    assert warned["goodput"] > surprised["goodput"]
    assert main(["simulate", str(SPOT_GANG)]) == 0
    assert re.search(rf"goodput +{warned['goodput']:.1%}", capsys.readouterr().out)

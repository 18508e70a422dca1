"""Faults that come at random, against the arithmetic of a Poisson process."""

import math
import statistics
from itertools import pairwise

import pytest

from raddle import Application, InputError, Simulation
from raddle.sim import Scenario, sweep

HOUR = 3600


def times(simulation):
    return [row.time for row in simulation.rows("fault", "fault_missed")]


def crashing(mean_interval, duration):
    """A service whose failures all count against it, since a node is never blamed for a memory overrun."""
    crash = {"kind": "crash", "mean_interval": mean_interval, "count": 1, "status": -104}
    return Scenario(
        {"duration": duration, "cluster": {"nodes": 4}, "groups": {"web": {"count": 4}}, "faults": [crash]}
    )


def fewer_than(count, mean):
    return sum(math.exp(-mean) * mean**each / math.factorial(each) for each in range(count))


def test_the_gaps_between_arrivals_are_exponential():
    simulation = Simulation(1)
    simulation.crash(mean_interval="1h")
    simulation.advance("4000h")
    gaps = sorted(later - earlier for earlier, later in pairwise([0, *times(simulation)]))
    distance = max(abs(1 - math.exp(-gap / HOUR) - rank / len(gaps)) for rank, gap in enumerate(gaps))
    assert len(gaps) == pytest.approx(4000, abs=200)
    assert distance < 1.63 / math.sqrt(len(gaps))  # Kolmogorov and Smirnov's test, at 1%.


def test_arrivals_lie_between_at_and_until():
    simulation = Simulation(1)
    simulation.crash(at="1h", mean_interval="1m", until="2h")
    simulation.advance("3h")
    assert HOUR < min(times(simulation)) < max(times(simulation)) < 2 * HOUR


def test_a_random_fault_counts_from_now_and_needs_no_victim_yet():
    simulation = Simulation()
    simulation.advance("10h")
    simulation.crash("web", mean_interval="1h", count=1)
    with Application("a", simulation) as app:
        app.add_service("web", ["serve"], count=2)
        simulation.advance("10h")
    assert min(times(simulation)) > 10 * HOUR
    assert len(simulation.rows("failed")) == len(times(simulation))


def test_policies_meet_the_same_arrivals_and_seeds_do_not():
    def arrivals(policy, seed):
        trace = crashing("1h", "8h").changed({"policy": policy}).run(seed).trace
        return [time for time, event in zip(trace["time"], trace["event"], strict=True) if event == "fault"]

    assert arrivals({}, 1) == arrivals({"base": "spark", "max_failures": 99}, 1) != arrivals({}, 2)


def test_a_limit_that_outlasts_regular_crashes_falls_to_random_ones():
    random = crashing("2h", "30d").changed({"policy": {"window": "1h", "max_failures": 3}})
    regular = random.changed({"faults.0.mean_interval": None, "faults.0.every": "2h"})
    assert regular.run(trace=False).failure is None
    assert all(sweep(random, seeds=10)["failure"])


@pytest.mark.parametrize(("window", "limit"), [(1, 3), (2, 4), (12, 8)])
def test_the_chance_of_a_false_stop_is_that_of_the_scan_statistic(window, limit):
    rate, hours, seeds = 0.5, 12, 300
    scenario = crashing("2h", "12h").changed({"policy": {"window": f"{window}h", "max_failures": limit}})
    stopped = statistics.fmean(each is not None for each in sweep(scenario, seeds=seeds)["failure"])

    # Alm's approximation, which is exact for a window as long as the run.
    mean = rate * window
    at_the_brink = fewer_than(limit, mean) - fewer_than(limit - 1, mean)
    chance = 1 - fewer_than(limit, mean) * math.exp(
        -(1 - mean / limit) * rate * (hours - window) * at_the_brink
    )
    assert stopped == pytest.approx(chance, abs=3 * math.sqrt(chance * (1 - chance) / seeds))


def test_the_time_to_catch_a_fault_is_that_of_the_limits_arrival():
    scenario = crashing("10m", "1d").changed({"policy": {"window": "forever", "max_failures": 4}})
    minutes = [seconds / 60 for seconds in sweep(scenario, seeds=300)["elapsed"]]
    # The fourth arrival has Erlang's distribution.
    assert statistics.fmean(minutes) == pytest.approx(4 * 10, abs=3 * 20 / math.sqrt(300))
    assert statistics.stdev(minutes) == pytest.approx(math.sqrt(4) * 10, rel=0.15)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"every": "1h"}, "every for fixed times or mean_interval for random ones, not both"),
        ({"mean_interval": "0s"}, "mean_interval must be at least 1 ms"),
        ({"at": "2h", "until": "1h"}, "mean_interval has no effect here"),
    ],
)
def test_a_random_fault_refuses_what_cannot_be(settings, message):
    with pytest.raises(InputError, match=message):
        Simulation().spot(**{"mean_interval": "1h"} | settings)

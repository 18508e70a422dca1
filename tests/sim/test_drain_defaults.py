"""The default drain against the two timelines that it was chosen over. docs/drains.md has the figures."""

from pathlib import Path
from statistics import mean

import pytest

from raddle.sim import Scenario, sweep

SPOT_WAVE = Path(__file__).parents[2] / "examples" / "spot-wave.yaml"
AT_ONCE = {"migrate_at": 0, "short_notice": "0s"}
SHARES = {"migrate_at": 0.5, "abandon_at": 0.9, "short_notice": "60s"}


@pytest.mark.parametrize("notice", ["15s", "30s", "45s", "1m", "90s", "2m", "3m", "5m", "10m"])
def test_the_default_loses_little_work_and_little_time(notice):
    def average(policy, figure):
        settings = {"policy": [policy], "faults.0.notice": [notice]}
        return mean(sweep(SPOT_WAVE, settings, seeds=3, progress=False)[figure])

    assert average("raddle", "lost_work") <= 1.1 * average(AT_ONCE, "lost_work")
    assert average("raddle", "job_time") <= 1.03 * average(SHARES, "job_time")


def test_spark_begins_to_decommission_as_soon_as_it_has_the_notice():
    changes = {"policy": {"base": "spark", "drain_on_notice": True}, "faults.0.notice": "10m"}
    trace = Scenario.read(SPOT_WAVE).changed(changes).run().trace
    drains = zip(trace["time"], trace["event"], trace["detail"], strict=True)
    assert {time for time, event, why in drains if event == "draining" and "vanish" in why} == {600}

"""Any input may make the allocator plan, so other threads must be able to run during each."""

import sys
import threading
from datetime import timedelta

import pytest

from raddle import Policy, Resources
from raddle._core import allocator as core
from raddle.driver.definition import GroupDefinition, process_of
from raddle.model.constraints import Constraint
from raddle.model.health import core_notice

NOW = timedelta(0)
CALLS = {
    "scale": (NOW, 0, 1),
    "stop_workers": (NOW, 0, [0], False),
    "drain_workers": (NOW, 0, [0], False, NOW),
    "check_in": (NOW, 0, 0),
    "disconnected": (NOW, 0, 0),
    "notice": (NOW, "node1", *core_notice(NOW, "1m", "vanishing"), None),
    "set_scheduler_excluded": (NOW, ["node1"]),
    "refused": (NOW, 0, ""),
    "unreachable": (NOW, 0, ""),
    "launched": (NOW, 0, "container"),
    "take_errand": (NOW, 0),
    "explain": (0,),
}


@pytest.mark.parametrize("name", CALLS)
def test_another_thread_runs_during_the_call(name):
    allocator = core.Allocator(Policy()._to_core(), [core.SiteSpec()], core.LogBuffer(), 0)
    process = process_of(["serve"], None, None)
    definition = GroupDefinition(
        "cache", False, process, Resources(cores=1), Constraint(), None, False, True, False
    )
    allocator.add_group(NOW, definition.to_core(), 1, None)
    gate, ran = threading.Lock(), []
    gate.acquire()
    other = threading.Thread(target=lambda: ran.append(gate.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now the GIL changes hands only when it is given up.
    try:
        other.start()
        gate.release()
        for _ in range(1_000_000):
            getattr(allocator, name)(*CALLS[name])
            if ran:
                break
        ran_during_a_call = bool(ran)
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert ran_during_a_call

"""raddle's allocator on a simulated cluster, in virtual time. docs/simulation.md is the manual."""

from raddle.sim.behaviour import Behaviour, Launch
from raddle.sim.history import History
from raddle.sim.history.incident import Incident
from raddle.sim.policies import SPARK_DEFAULTS
from raddle.sim.results import Result, Work
from raddle.sim.scenario import Scenario
from raddle.sim.simulation import Simulation
from raddle.sim.sweeps import sweep
from raddle.sim.trace import Row
from raddle.sim.world import Site

__all__ = [
    "SPARK_DEFAULTS",
    "Behaviour",
    "History",
    "Incident",
    "Launch",
    "Result",
    "Row",
    "Scenario",
    "Simulation",
    "Site",
    "Work",
    "sweep",
]

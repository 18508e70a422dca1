"""The names that `raddle` offers."""

from raddle import events, worker
from raddle.base.clock import ManualClock
from raddle.base.errors import (
    ApplicationEndedError,
    ApplicationKilledError,
    ClusterError,
    ConstraintError,
    InputError,
    JournalError,
    RaddleError,
    UnreachableError,
)
from raddle.driver.application import Application
from raddle.driver.errors import (
    GroupCancelledError,
    GroupFailedError,
    OutputError,
    UnplaceableError,
    WaitTimeoutError,
)
from raddle.driver.event_log import EventLog
from raddle.driver.federation import Federation
from raddle.driver.groups import Group, Job, Service
from raddle.driver.loss import LossReason
from raddle.driver.submitted.submit import submit
from raddle.local.manager import Local
from raddle.model.blocks import Block, Blocks
from raddle.model.cluster import Cluster, Node
from raddle.model.constraints import (
    AllowedHosts,
    Constraint,
    SpecEntry,
    affinity,
    all_of,
    anti_affinity,
    any_of,
    attribute,
    cardinality,
    hosts,
    label,
    max_per,
    max_per_node,
    max_per_rack,
    parse_constraint,
    parse_spec,
    prefer,
    racks,
    same,
    spread,
)
from raddle.model.health import DecommissionTracker, NodeHealth
from raddle.model.policy import Policy
from raddle.model.resources import Resources
from raddle.model.workers import HostCounts, Locality, Outcome, Status, Worker
from raddle.placement import Explanation, Plan, place, spark_locality_requests
from raddle.sim import Simulation

__all__ = [
    "AllowedHosts",
    "Application",
    "ApplicationEndedError",
    "ApplicationKilledError",
    "Block",
    "Blocks",
    "Cluster",
    "ClusterError",
    "Constraint",
    "ConstraintError",
    "DecommissionTracker",
    "EventLog",
    "Explanation",
    "Federation",
    "Group",
    "GroupCancelledError",
    "GroupFailedError",
    "HostCounts",
    "InputError",
    "Job",
    "JournalError",
    "Local",
    "Locality",
    "LossReason",
    "ManualClock",
    "Node",
    "NodeHealth",
    "Outcome",
    "OutputError",
    "Plan",
    "Policy",
    "RaddleError",
    "Resources",
    "Service",
    "Simulation",
    "SpecEntry",
    "Status",
    "UnplaceableError",
    "UnreachableError",
    "WaitTimeoutError",
    "Worker",
    "affinity",
    "all_of",
    "anti_affinity",
    "any_of",
    "attribute",
    "cardinality",
    "events",
    "hosts",
    "label",
    "max_per",
    "max_per_node",
    "max_per_rack",
    "parse_constraint",
    "parse_spec",
    "place",
    "prefer",
    "racks",
    "same",
    "spark_locality_requests",
    "spread",
    "submit",
    "worker",
]

"""Hadoop YARN, with no JVM: its nodes, its applications, and masters that run in this process.

``on`` is "yarn" for HADOOP_CONF_DIR or YARN_CONF_DIR, a configuration folder, or ``host:port``.
The functions ride out a manager's restart or failover.
"""

import contextlib
import logging
import time
from collections.abc import Iterable
from functools import partial

from raddle._core.protocol import Ask, AskRow, Call, ConstrainedAsk, Registration, Reply
from raddle.backend.launch import LaunchSpec
from raddle.backend.manager import AskRefusedError, NotRegisteredError, StaleContainerError
from raddle.base.errors import JournalError
from raddle.driver.recovery import journal
from raddle.hadoop.locator import Locator
from raddle.hadoop.rpc import CALL_SECONDS
from raddle.hadoop.tokens import Token
from raddle.model.cluster import Cluster
from raddle.yarn import staging
from raddle.yarn.client import ApplicationStatus, Client, NotAViewerError, UnknownApplicationError
from raddle.yarn.launch_context import LocalResource, Shipment
from raddle.yarn.master import Master, MasterSpec
from raddle.yarn.output import ContainerLog, Selection, application_logs
from raddle.yarn.patience import Patience
from raddle.yarn.pool import MasterPool
from raddle.yarn.settings import Settings
from raddle.yarn.waiting import Overview, read_overview

__all__ = [
    "ApplicationStatus",
    "Ask",
    "AskRefusedError",
    "AskRow",
    "Call",
    "ConstrainedAsk",
    "ContainerLog",
    "LaunchSpec",
    "LocalResource",
    "Master",
    "MasterPool",
    "MasterSpec",
    "NotAViewerError",
    "NotRegisteredError",
    "Overview",
    "Registration",
    "Reply",
    "Shipment",
    "StaleContainerError",
    "Token",
    "UnknownApplicationError",
    "applications",
    "kill",
    "logs",
    "overview",
    "read_cluster",
    "status",
    "wait",
]

logger = logging.getLogger(__name__)

_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 2.0


def read_cluster(on: Locator = "yarn", queue: str | None = None) -> Cluster:
    """The cluster's nodes as they are now, with its rules for sizes, and the labels and limits of `queue`."""
    with _client(on) as client:
        patience = Patience(client.settings)
        cluster = patience.call(partial(client.cluster, queue))
        if not patience.was_tried:
            return cluster
        seconds = client.settings.settling_seconds
        logger.warning("waiting %.0f s for the nodes to report to it", seconds)
        time.sleep(seconds)
        return patience.call(partial(client.cluster, queue))


def applications(on: Locator = "yarn", *, ended: bool = False) -> list[ApplicationStatus]:
    """raddle's applications that this user may see, newest first. With `ended`, also those that are over."""
    with _client(on) as client:
        return Patience(client.settings).call(partial(client.applications, ended=ended))[::-1]


def status(application_id: str, on: Locator = "yarn") -> ApplicationStatus:
    """An application's state."""
    with _client(on) as client:
        return ApplicationStatus._from_report(
            Patience(client.settings).call(partial(client.viewed, application_id))
        )


def overview(application_id: str, on: Locator = "yarn") -> Overview:
    """An application's state, how many of its workers run and wait and why, and who holds its queue."""
    with _client(on) as client:
        return Patience(client.settings).call(partial(read_overview, client, application_id))


def wait(application_id: str, on: Locator = "yarn") -> ApplicationStatus:
    """Wait until an application has ended, however long that takes, and return its state."""
    with _client(on) as client:
        patience, pause = Patience(client.settings, watching=True), _SHORTEST_PAUSE_SECONDS
        while True:
            found = ApplicationStatus._from_report(patience.call(partial(client.viewed, application_id)))
            if found.ended:
                return found
            time.sleep(pause := min(pause * 1.1, _LONGEST_PAUSE_SECONDS))


def kill(application_id: str, on: Locator = "yarn") -> ApplicationStatus:
    """Kill an application unless it is over, and return its state once the manager has confirmed.

    The files that it shipped are removed. So are its unfinished output and its journal, which holds secrets, unless
    a driver is attached.
    It is killed in the other clusters of its federation too, if its journal is on this machine.
    """
    from raddle.driver.output.abandoned import discard_outputs

    ended = _kill_in_one(application_id, on)
    for other_id, address in _other_sites(ended.id):
        with contextlib.suppress(UnknownApplicationError):
            _kill_in_one(other_id, address)
    discard_outputs(ended.id)
    journal.discard(ended.id)  # Last, so that a kill that was cut short can be repeated.
    return ended


def _kill_in_one(application_id: str, on: Locator) -> ApplicationStatus:
    from raddle.driver.output.abandoned import discard_submitted_outputs

    with _client(on) as client:
        ended = Patience(client.settings).call(
            lambda: client.kill(application_id, "Killed with raddle.", time.monotonic() + CALL_SECONDS)
        )
    configuration = client.settings.configuration
    staging.discard(
        configuration, ended.id, ended.user, partial(discard_submitted_outputs, configuration, on)
    )
    return ended


def _other_sites(application_id: str) -> list[tuple[str, str]]:
    """The id and ``on=`` in each further cluster. None if a driver is attached, since it ends them itself."""
    try:
        kept = journal.Journal.open(application_id)
        try:
            state = {key: value for entry in kept.read() for key, value in entry.items()}
        finally:
            kept.release()
    except JournalError:
        return []
    addresses = {site["name"]: site["on"] for site in state["clusters"]}
    members = [(each["application_id"], addresses[name]) for name, each in state["remembered"].items()]
    return [member for member in members if member[0] != application_id]


def logs(
    application_id: str,
    on: Locator = "yarn",
    container: str | None = None,
    *,
    workers: Iterable[str] = (),
    tail: int | None = None,
) -> list[ContainerLog]:
    """The output of an application's containers, from their nodes or from the aggregated logs.

    Args:
        application_id: Whose.
        on: Its cluster.
        container: Only this one's.
        workers: Only that of all their attempts, as in ``["scan-3", "driver"]``.
        tail: Only so many last lines of each stream.
    """
    selection = Selection.checked(application_id, container, workers, tail)
    with _client(on) as client:
        return application_logs(client, selection)


def _client(on: Locator) -> contextlib.closing[Client]:
    return contextlib.closing(Client(Settings.read(on)))

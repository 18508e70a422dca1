"""Submits an application whose master is a driver in a container."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace

from raddle.backend.launch import PROLOGUE, LaunchSpec, check_fits_yarn
from raddle.backend.manager import Submission
from raddle.backend.shipping import BUNDLE, ShippedFile, files_to_ship, with_shipped_files
from raddle.base.errors import ClusterError, InputError
from raddle.hadoop.locator import Locator, absolute
from raddle.hadoop.rpc import CALL_SECONDS
from raddle.hadoop.sasl import own_name, uses_kerberos
from raddle.hadoop.schema import Message
from raddle.model.constraints import Constraint
from raddle.model.resources import Resources
from raddle.yarn.client import Client, polls
from raddle.yarn.delegation import manager_principal
from raddle.yarn.ids import application_message
from raddle.yarn.launch_context import LocalResource, Shipment, launch_context
from raddle.yarn.managed import orders
from raddle.yarn.managed.request import check_for_master, master_requests
from raddle.yarn.master import Master, MasterSpec, spec_of
from raddle.yarn.roster import DRIVER
from raddle.yarn.settings import RM, Settings
from raddle.yarn.staging import Staging
from raddle.yarn.worker_access import WorkerAccess

logger = logging.getLogger(__name__)

_FAILURES_COUNT_FOR_MS = 3_600_000
_CLEAN_UP_SECONDS = 10.0

# The working folder leaves the path, so that no shipped file stands in for a module of the supervisor's.
_START = """\
import sys
sys.path[:] = filter(None, sys.path)
try:
    from raddle.yarn.managed.supervisor import main
except ImportError as error:
    sys.exit("raddle: the driver's environment needs raddle with its extra hdfs: %s" % error)
sys.exit(main())
"""
# YARN gives a container 250 ms to stop. A driver that heard of it would close its application in that time, and
# take the workers with it. So the bootstrap passes no SIGTERM on, and exits, which kills every process.
_DIE_AT_ONCE = b"forward_term() { exit 143; }\n"


def submit_driver(
    on: Locator,
    process: LaunchSpec,
    driver: Submission,
    workers: Submission,
    spelling: str | None,
    size: Resources,
    where: Constraint,
) -> str:
    """Have YARN run `process`, and return the id once it has accepted that. A failure leaves nothing behind.

    Args:
        on: The cluster.
        process: The driver.
        driver: The application, with the driver's files and environment.
        workers: The same, with those that workers get by default.
        spelling: The workers' environment as the user gave it.
        size, where: Of the driver's container.
    """
    check_for_master(where)
    if taken := {orders.FILE, PROLOGUE} & process.private_files.keys():
        raise InputError(f"the private file {min(taken)!r} needs another name")
    check_fits_yarn(process.encode())
    settings, cargo = Settings.read(on), _Cargo(driver, workers)
    staging = Staging(settings, cargo.files, driver.file_systems, for_driver=True)
    with closing(Client(settings)) as client:
        requests = master_requests(client, driver.queue, size, where)
        is_secure = uses_kerberos(settings.configuration)
        tokens = [client.delegation_token(manager_principal(settings))] if is_secure else []
    if settings.most_attempts < 2:
        logger.warning("%sam.max-attempts is 1, so the application ends if the driver's node is lost", RM)

    master = _Submitter(spec_of(on, driver), requests)
    try:
        application_id = str(staging.stage())
        staged = staging.to_submit
        for_workers = {name: asdict(each) for name, each in cargo.of(workers, staged.resources).items()}
        told = orders.Orders(
            command=process.command,
            on=[str(on), absolute(on)],
            user=own_name(settings.configuration),
            queue=driver.queue,
            tags=driver.tags,
            viewers=master._viewers,
            file_systems=driver.file_systems,
            environment=workers.environment,
            spelling=spelling,
            files=workers.files,
            staging=staging.to_dict() | {"resources": for_workers},
            application_type=driver.application_type,
        )
        files = {**process.private_files, orders.FILE: (None, told.encode())}
        supervisor = replace(process, command=("python", "-c", _START), private_files=files)
        shipment = Shipment(cargo.of(driver, staged.resources), [*staged.tokens, *tokens])
        master.submit(application_id, with_shipped_files(supervisor, driver), shipment)
    except BaseException:
        try:
            master.withdraw()
        finally:
            staging.close()
        raise
    finally:
        master._disconnect()
    return application_id


class _Cargo:
    """All that several submissions ship. An environment or a set of files that they share goes once."""

    def __init__(self, *submissions: Submission) -> None:
        self._parts: dict[str, list[ShippedFile]] = {}
        for submission in submissions:
            environment, files = self._keys(submission)
            if not {environment, files} <= self._parts.keys():
                shipped = files_to_ship(submission)
                names = {BUNDLE, *submission.files}
                self._parts.setdefault(environment, [each for each in shipped if each.name not in names])
                self._parts.setdefault(files, [each for each in shipped if each.name in names])

    @property
    def files(self) -> list[ShippedFile]:
        """The files to ship, under names that keep the driver's apart from the workers'."""
        return [replace(each, name=key + each.name) for key, part in self._parts.items() for each in part]

    def of(self, submission: Submission, staged: Mapping[str, LocalResource]) -> dict[str, LocalResource]:
        """One submission's share of `files`, under their own names."""
        return {
            each.name: staged[key + each.name] for key in self._keys(submission) for each in self._parts[key]
        }

    @staticmethod
    def _keys(submission: Submission) -> tuple[str, str]:
        return repr(submission.environment), repr(dict(submission.files))


class _Submitter(Master):
    """The part of a master's life that happens outside its container."""

    def __init__(self, spec: MasterSpec, requests: Sequence[Message]) -> None:
        super().__init__(spec)
        self._fields: dict[str, object] = {
            "resource": requests[0].capability,
            "am_container_resource_request": requests,
            "attempt_failures_validity_interval": _FAILURES_COUNT_FOR_MS,
        }

    def submit(self, application_id: str, process: LaunchSpec, shipment: Shipment) -> None:
        """Return once a queue has the application."""
        access = WorkerAccess(self.settings.configuration, None, for_driver=True)
        process = access.given_to(process)
        _, prologue = process.private_files.get(PROLOGUE, (None, b""))
        files = {**process.private_files, PROLOGUE: (None, _DIE_AT_ONCE + prologue)}
        context = launch_context(replace(process, private_files=files), shipment, self._viewers, DRIVER)
        self._fields["am_container_spec"] = context
        self._submit(application_message(application_id))
        for _ in polls(time.monotonic() + CALL_SECONDS, f"{application_id} to be accepted"):
            if (status := self.status()).state in ("failed", "killed"):
                raise ClusterError(f"YARN refused the application: {status.diagnostics}")
            if status.state not in ("new", "new_saving", "submitted"):
                return

    def withdraw(self) -> None:
        """See to it that no application is left."""
        try:
            self._kill("Its submission failed.", time.monotonic() + _CLEAN_UP_SECONDS)
        except ClusterError:
            logger.warning("could not confirm the end of %s: try `raddle kill`", self.application_id)

    def _master_fields(self) -> dict[str, object]:
        return self._fields

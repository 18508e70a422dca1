"""``raddle run --detach``: hands a job to a driver inside the cluster, which is `raddle.cli.detached`."""

import argparse
import pickle
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from typing import Any

from raddle import Application, Policy, Simulation
from raddle.backend.launch import LaunchSpec
from raddle.backend.manager import Submission
from raddle.backend.scratch import Scratch
from raddle.base.errors import InputError
from raddle.cli.driver_options import add_driver, driver_size, driver_where
from raddle.cli.interrupts import interruptible
from raddle.cli.options import Workload
from raddle.driver.output.folder import OutputFolder
from raddle.driver.submitted.submit import hand_over, own_environment

JOB_FILE = "job.pickle"

_FOR_THIS_TERMINAL = "json", "follow", "events"


def add_detaching(parser: argparse.ArgumentParser) -> None:
    """Add ``--detach``, and the options that need it."""
    group = add_driver(parser, "detaching")
    group.add_argument(
        "--detach", action="store_true", help="run the driver inside the cluster, print the id, and return"
    )
    group.add_argument(
        "--driver-environment",
        metavar="PATH",
        help="one that holds raddle, as for --environment (default: this one)",
    )


def check_detaching(options: argparse.Namespace) -> None:
    """Refuse the options that would have no effect."""
    given = [
        f"--{name}".replace("_", "-") for name, value in vars(options).items() if value not in (None, False)
    ]
    if not options.detach and (unused := [name for name in given if name.startswith("--driver-")]):
        raise InputError(f"{unused[0]} is for a driver inside the cluster; add --detach")
    if options.detach and (unused := [name for name in given if name[2:] in _FOR_THIS_TERMINAL]):
        raise InputError(f"--detach prints only the id, so leave out {unused[0]}: `raddle logs` has the rest")


def detach(
    options: argparse.Namespace,
    work: Workload,
    policy: Policy,
    job: Mapping[str, Any],
    timeout: timedelta | None,
) -> str:
    """Submit a driver that calls `add_job` with `job`, and return the application's id."""
    if not isinstance(work.on, str) or work.on == "local":
        raise InputError("--detach needs one real cluster, such as --on yarn")
    # A trial refuses what the driver would.
    with Application(options.name, on=Simulation(1), policy=policy) as trial:
        trial.add_job(**{name: value for name, value in job.items() if name != "output"}).cancel()
    if job["output"] is not None:
        with closing(OutputFolder.named(job["output"], [work.on])) as folder:
            folder.take()
            folder.discard()
        job = {**job, "output": folder.claim.folder}
    workers = Submission.checked(
        options.name,
        work.queue,
        (),
        None,
        options.file,
        options.environment,
        options.file_system,
        options.viewer,
    )
    scratch = Scratch()
    try:
        (path := scratch.path / JOB_FILE).write_bytes(pickle.dumps((options.name, policy, job, timeout)))
        environment = options.driver_environment or own_environment()
        own = Submission.checked(options.name, None, (), None, [path], environment)
        driver = replace(workers, files=own.files, environment=own.environment)
        process = LaunchSpec(("python", "-m", "raddle.cli.detached"))
        with interruptible():
            return hand_over(
                work.on, process, driver, workers, None, driver_size(options), driver_where(options)
            )
    finally:
        scratch.remove()

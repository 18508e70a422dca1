"""The options for the container of a driver that runs inside the cluster."""

import argparse

from raddle.base.errors import InputError
from raddle.base.units import parse_memory
from raddle.cli.options import count, utf8
from raddle.driver.submitted.submit import DRIVER_SIZE
from raddle.model.constraints import Constraint, all_of, label
from raddle.model.resources import Resources


def add_driver(parser: argparse.ArgumentParser, title: str) -> argparse._ArgumentGroup:
    """Add the options that the functions below read. Each is None unless it is given."""
    group = parser.add_argument_group(title)
    group.add_argument("--driver-cores", type=count, metavar="C", help=f"(default: {DRIVER_SIZE.cores})")
    group.add_argument(
        "--driver-memory", metavar="M", help=f"with a unit (default: {DRIVER_SIZE.memory_mib // 1024}g)"
    )
    group.add_argument("--driver-label", type=utf8, metavar="LABEL", help="its partition, such as CORE")
    group.add_argument(
        "--driver-where",
        action="append",
        metavar="CONSTRAINT",
        help="its node, by attributes, hosts and racks, such as lifecycle!=spot; if it is repeated, all must hold",
    )
    return group


def driver_size(options: argparse.Namespace) -> Resources:
    """The size that was asked for."""
    given = options.driver_memory
    memory = DRIVER_SIZE.memory_mib if given is None else parse_memory(given, "--driver-memory")
    if not memory:
        raise InputError("--driver-memory must be more than 0")
    return Resources.from_amounts({"cores": options.driver_cores or DRIVER_SIZE.cores, "memory": memory})


def driver_where(options: argparse.Namespace) -> Constraint | None:
    """The label and the constraints, as one."""
    labels = [] if options.driver_label is None else [label(options.driver_label)]
    parts: list[Constraint | str] = [*labels, *(options.driver_where or ())]
    return all_of(parts) if parts else None

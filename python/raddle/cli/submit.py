"""``raddle submit``: run a driver inside the cluster."""

import argparse
from collections.abc import Sequence

from raddle import submit
from raddle.base.errors import InputError
from raddle.cli import output
from raddle.cli.driver_options import add_driver, driver_size, driver_where
from raddle.cli.interrupts import interruptible
from raddle.cli.options import add_shipping, by_name, command_parser, utf8

_DESCRIPTION = """\
Have YARN run a driver in a container, print the application's id, and return.
In that driver, Application(on="yarn") is this application. The driver's exit
status is the final status. If its node is lost, YARN runs it again, and it
takes over the running workers.

The script is shipped with any --file. The environment, by default this one,
must hold raddle and its extra hdfs. Workers get both, unless the script names
others."""

_EXAMPLES = """\
raddle submit -- python driver.py
raddle submit --queue etl --file work.py --driver-label CORE -- python driver.py 2027-01-01
raddle status --wait "$(raddle submit --environment env.tar.gz -- python driver.py)\""""


def main(argv: Sequence[str]) -> int:
    """Submit the driver, and print only its application's id."""
    options = _parser().parse_args(argv)
    command = options.command[options.command[:1] == ["--"] :]
    if not command:
        raise InputError("give the driver's command after --, as in: raddle submit -- python driver.py")
    with interruptible():
        application_id = submit(
            command,
            options.on,
            name=options.name,
            queue=options.queue,
            tags=options.tag,
            size=driver_size(options),
            where=driver_where(options),
            env=by_name(options.env, "--env"),
            files=options.file,
            environment=options.environment,
            file_systems=options.file_system,
            viewers=options.viewer,
        )
    output.line(application_id)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = command_parser("submit", _DESCRIPTION, _EXAMPLES, "raddle submit [OPTIONS] -- COMMAND...")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    group = parser.add_argument_group("application")
    group.add_argument(
        "--on", default="yarn", metavar="CLUSTER", help="yarn (the default), or a configuration folder"
    )
    group.add_argument("--name", type=utf8, help="as YARN lists it (default: the script's)")
    group.add_argument("--queue", type=utf8, help="the YARN queue (default: the cluster's)")
    group.add_argument(
        "--tag", type=utf8, action="append", default=[], help="a YARN application tag; may be repeated"
    )
    add_shipping(group, "the driver")
    add_driver(parser, "the driver's container")
    return parser

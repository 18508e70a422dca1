"""The ``raddle`` command. Each subcommand is a module with ``main(argv) -> int``, loaded when it is run."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from raddle.base.errors import InputError, RaddleError
from raddle.cli import output
from raddle.cli.interrupts import Interrupt

_COMMANDS = {
    "plan": ("raddle.cli.plan", "show where workers would go, and start none"),
    "run": ("raddle.cli.run", "run a job's workers until each has succeeded"),
    "submit": ("raddle.cli.submit", "run a driver inside the cluster, and return at once"),
    "spark-submit": ("raddle.cli.spark_submit", "run a PySpark job, with spark-submit's options"),
    "list": ("raddle.cli.listing", "list the applications on YARN"),
    "status": ("raddle.cli.status", "show the state of one and why it waits, or wait for its end"),
    "logs": ("raddle.cli.logs", "print or follow what its workers write"),
    "kill": ("raddle.cli.kill", "end it"),
    "simulate": ("raddle.cli.simulate", "run a scenario of faults in virtual time"),
    "test-cluster": (
        "raddle.testing.command",
        "run a real Hadoop cluster on this machine, for trying things",
    ),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line. Returns 0, 1 for a failure, 2 for bad input, or 128 plus a signal's number."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed, as by `>&-`.
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            command = _parser().parse_args(arguments[:1]).command
            with output.warnings_shown():
                status: int = import_module(_COMMANDS[command][0]).main(arguments[1:])
            return status
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has what it wanted. Without this, the interpreter's last flush would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (RaddleError, OSError) as error:
        output.note(str(error))
        return 2 if isinstance(error, InputError) else 1
    except MemoryError:
        output.note("out of memory")
        return 1
    except KeyboardInterrupt as interrupt:
        return 128 + (interrupt.signal if isinstance(interrupt, Interrupt) else signal.SIGINT)


def _parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:<14}{summary}" for name, (_, summary) in _COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="raddle",
        usage="raddle COMMAND [OPTIONS]",
        description="Workers on Hadoop YARN: near their data, under constraints, with no JVM.\n\n"
        f"commands:\n{listing}",
        epilog="`raddle COMMAND --help` describes each.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "command", metavar=f"COMMAND ({', '.join(_COMMANDS)})", choices=_COMMANDS, help=argparse.SUPPRESS
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    return parser


class _Version(argparse.Action):
    """Looks the version up only when asked, since that takes longer than the rest of the parser."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"raddle {version('raddle')}")
        parser.exit()

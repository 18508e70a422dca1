"""``raddle logs``: the output of an application's workers on YARN."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import closing

from raddle.backend.log_reads import log_path, pieces_of, remove_logs
from raddle.backend.scratch import Scratch
from raddle.base.errors import ClusterError, InputError
from raddle.cli import output
from raddle.cli.interrupts import interruptible
from raddle.cli.lines import Lines, title
from raddle.cli.options import application_parser, utf8
from raddle.yarn.bulletins import EVENTS
from raddle.yarn.client import Client
from raddle.yarn.following import Follower
from raddle.yarn.output import ContainerLog, NoSuchWorkerError, Selection, download_logs
from raddle.yarn.roster import DRIVER
from raddle.yarn.settings import Settings

_DESCRIPTION = """\
Print what an application's workers wrote, each stream to the same stream here.
The status is 1 if any of it could not be read."""


def main(argv: Sequence[str]) -> int:
    """Print the logs. Returns 1 if any could not be read."""
    options = _parser().parse_args(argv)
    selection = Selection.checked(options.application, options.container, options.worker, options.tail)
    if options.follow and options.json:
        raise InputError("--json prints one value at the end, so it cannot --follow")
    if options.events and (
        options.follow or options.json or selection != Selection.checked(options.application)
    ):
        raise InputError("--events prints all the events as JSON Lines, and takes no other option but --on")
    with interruptible(), closing(Client(Settings.read(options.on))) as client:
        if options.events:
            unread = _print_events(client, selection.application_id)
        elif options.follow:
            unread = follow(client, selection)
        else:
            unread = _print_logs(client, selection, as_json=options.json)
    if unread:
        output.note(f"the output of {', '.join(map(_name, unread))} could not be read")
    return 1 if unread else 0


def follow(client: Client, selection: Selection) -> list[ContainerLog]:
    """Print lines as they come, until the application has ended. Returns the logs that could not be read."""

    def open_sink(log: ContainerLog) -> Lines:
        output.progress(f"following {_heading(log)}")
        return Lines(None if selection.container or len(selection.workers) == 1 else _name(log))

    unread = Follower(client, selection, open_sink).run()
    for log in unread:
        output.note(f"{_heading(log)}: {log.error}")
    return unread


def _parser() -> argparse.ArgumentParser:
    parser = application_parser("logs", _DESCRIPTION, "--worker worker-3 --tail 20", "--follow")
    parser.add_argument(
        "--worker",
        type=utf8,
        action="append",
        default=[],
        metavar="NAME",
        help="only the attempts of this worker, such as worker-3, or of the submitted driver; may be repeated",
    )
    parser.add_argument("--container", metavar="ID", help="only this container")
    parser.add_argument("--tail", type=int, metavar="N", help="only the last N lines of each stream so far")
    parser.add_argument(
        "--follow",
        action="store_true",
        help="go on printing, with each line's worker, until the application ends",
    )
    parser.add_argument(
        "--events", action="store_true", help="print a submitted driver's events, as JSON Lines"
    )
    return parser


def _print_logs(client: Client, selection: Selection, *, as_json: bool) -> list[ContainerLog]:
    downloads, logs = Scratch(), []
    for log in download_logs(client, selection, downloads.path):
        logs.append(log)
        if not as_json:
            output.note(_heading(log) + (f": {log.error}" if log.error else ""))
            if log.error is None:
                output.relay_logs(downloads.path, log.container)
                remove_logs(downloads.path, log.container)
    if as_json:
        texts = [{} if log.error else output.logs_for_json(downloads.path, log.container) for log in logs]
        output.as_json([vars(log) | text for log, text in zip(logs, texts, strict=True)])
    elif not logs:
        output.note(f"{selection.application_id} has no containers yet")
    return [log for log in logs if log.error]


def _print_events(client: Client, application_id: str) -> list[ContainerLog]:
    """Print the events of each of the driver's attempts in turn."""
    downloads, unread = Scratch(), []
    try:
        for log in download_logs(
            client, Selection(application_id, workers=[DRIVER]), downloads.path, [EVENTS]
        ):
            if log.error:
                output.note(f"{_heading(log)}: {log.error}")
                unread.append(log)
                continue
            held = b""  # A line that the driver has not finished is left out.
            for piece in pieces_of(log_path(downloads.path, log.container, EVENTS)):
                whole, end, held = (held + piece).rpartition(b"\n")
                output.relay(whole + end, sys.stdout)
    except NoSuchWorkerError as error:
        raise ClusterError(
            f"{error}. Only a submitted driver keeps its events with its logs; others take `raddle run --events FILE`"
        ) from None
    return unread


def _name(log: ContainerLog) -> str:
    return title(log.worker, log.attempt) if log.worker else log.container or _heading(log)


def _heading(log: ContainerLog) -> str:
    if log.worker:
        return f"{_name(log)} on {log.host}, in {log.container}"
    return f"{log.container or 'the containers'} on {log.host}"

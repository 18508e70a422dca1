"""``raddle list``: the applications on YARN that this user may see."""

from collections.abc import Sequence

from raddle import yarn
from raddle.cli import output
from raddle.cli.options import add_yarn_options, command_parser
from raddle.cli.status import to_dict

_DESCRIPTION = (
    "List raddle's applications on YARN, newest first: your own, and others' that YARN lets you see."
)
_HEADINGS = "application", "name", "user", "queue", "state", "containers", "started"


def main(argv: Sequence[str]) -> int:
    """Print a row for each."""
    parser = command_parser("list", _DESCRIPTION, "raddle list\nraddle list --all --json")
    parser.add_argument(
        "--all", action="store_true", help="also those that have ended, while YARN remembers them"
    )
    add_yarn_options(parser)
    options = parser.parse_args(argv)
    found = yarn.applications(options.on, ended=options.all)
    if options.json:
        output.as_json(list(map(to_dict, found)))
    elif not found:
        output.note(
            "no application is listed" + ("" if options.all else "; --all adds those that have ended")
        )
    else:
        output.table(_HEADINGS, list(map(_row, found)), whole=["application"])
    return 0


def _row(status: yarn.ApplicationStatus) -> list[str | int]:
    state = status.final_status if status.ended else status.state
    started = status.started.astimezone().strftime("%Y-%m-%d %H:%M")
    return [status.id, status.name, status.user, status.queue, state, status.containers, started]

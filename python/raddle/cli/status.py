"""``raddle status``: the state of an application on YARN."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from raddle import yarn
from raddle.cli import output
from raddle.cli.interrupts import interruptible
from raddle.cli.options import application_parser
from raddle.yarn.managed.exits import exit_status_of
from raddle.yarn.waiting import Holder, Limit

_DESCRIPTION = """\
Show the state of an application on YARN: how many workers run and wait and why,
its queue's limits and who holds the queue; or why it ended."""

_INDENT = 14
_HOLDERS_SHOWN, _APPLICATIONS_SHOWN = 8, 3


def main(argv: Sequence[str]) -> int:
    """Print what YARN and the driver say of an application. With ``--wait``, return its own status."""
    parser = application_parser("status", _DESCRIPTION, "--wait")
    parser.add_argument(
        "--wait",
        action="store_true",
        help="first wait for its end, and end with 0 if it succeeded, or else with its driver's status or 1",
    )
    options = parser.parse_args(argv)
    with interruptible():
        if options.wait:
            seen = yarn.Overview(yarn.wait(options.application, options.on))
        else:
            seen = yarn.overview(options.application, options.on)
    if options.json:
        output.as_json(_overview_to_dict(seen))
    else:
        for name, value in _rows(seen):
            if value not in (None, ""):
                output.line(f"{name.replace('_', ' '):<{_INDENT}}{value}".replace("\n", "\n" + " " * _INDENT))
    return exit_status_of(seen.status) if options.wait else 0


def to_dict(status: yarn.ApplicationStatus) -> dict[str, object]:
    """The status as data that `json.dumps` takes."""
    return vars(status) | {
        "used": dict(status.used),
        "started": status.started.isoformat(timespec="seconds"),
        "finished": status.finished and status.finished.isoformat(timespec="seconds"),
    }


def _overview_to_dict(seen: yarn.Overview) -> dict[str, object]:
    return {
        **to_dict(seen.status),
        **{name: getattr(seen, name) for name in ("driver", "running", "waiting", "why", "notes")},
        "groups": list(map(asdict, seen.groups)),
        "limits": [vars(each) | {"limit": dict(each.limit), "used": dict(each.used)} for each in seen.limits],
        "holders": [
            vars(each) | {"used": None if each.used is None else dict(each.used)} for each in seen.holders
        ],
    }


def _rows(seen: yarn.Overview) -> Iterator[tuple[str, object]]:
    status = seen.status
    yield from (
        to_dict(status)
        | {"tags": ", ".join(status.tags), "progress": f"{status.progress:.0%}", "used": str(status.used)}
    ).items()
    if status.ended:
        return
    yield "driver", seen.driver
    counts = f"{seen.running:,} running" + ("" if seen.waiting is None else f", {seen.waiting:,} waiting")
    yield "workers", "\n".join([counts, *(f"{group.name}: {group.workers}" for group in seen.groups)])
    yield "why", "\n".join(seen.why)
    yield "limits", "\n".join(map(_limit, seen.limits))
    more = [f"and {rest:,} more users"] if (rest := len(seen.holders) - _HOLDERS_SHOWN) > 0 else []
    yield "held by", "\n".join([*map(_holder, seen.holders[:_HOLDERS_SHOWN]), *more])
    yield "note", "\n".join(seen.notes)


def _limit(limit: Limit) -> str:
    partition = f" in partition {limit.label}" if limit.label else ""
    return f"{limit.holder}: {limit.used or 'nothing'} of {limit.limit or 'nothing'}{partition}"


def _holder(holder: Holder) -> str:
    more = f" and {rest:,} more" if (rest := len(holder.applications) - _APPLICATIONS_SHOWN) > 0 else ""
    names = ", ".join(holder.applications[:_APPLICATIONS_SHOWN])
    amount = "an amount that YARN does not show" if holder.used is None else holder.used or "nothing"
    return f"{holder.user}: {amount}" + (f", in {names}{more}" if names else "")

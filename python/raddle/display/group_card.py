"""The card of a job or service. Trouble comes first: in the title, the lines and the rows."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from raddle.base.units import counted
from raddle.display.card import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, SKY, SLATE, YELLOW, Card, Share, Table
from raddle.display.tables import worker_table
from raddle.display.workers import Row, last_words, rows_of
from raddle.driver.errors import GroupCancelledError
from raddle.driver.groups import Group, Job
from raddle.events import WorkerEnded
from raddle.model.workers import Status

# By a worker's state, its words and colour. The bar and the rows are in this order.
_STATES = {
    "failed": ("failed", RED),
    "disconnected": ("disconnected", PURPLE),
    "backing_off": ("waiting to retry", ORANGE),
    "pending": ("pending", GREY),
    "draining": ("draining", YELLOW),
    "stopping": ("stopping", SLATE),
    "starting": ("starting", SKY),
    "stopped": ("stopped", SLATE),
    "ready": ("ready", BLUE),
    "succeeded": ("succeeded", GREEN),
}
_ORDER = {state: place for place, state in enumerate(_STATES)}
_ENDINGS = {"succeeded": GREEN, "failed": RED}  # The others are SLATE.
_FAILURES_SHOWN = 3


def group_card(group: Group) -> Card:
    """How a group looks now. Unless it is simulated or can no longer change, the card says when that was."""
    runner = group._runner
    with runner.lock:
        status, rows, ending, has_left = group.status(), rows_of(group), ending_of(group), runner.has_left
        failures = _failures_to_show(group, status, rows)
    counts = Counter(row.state for row in rows)
    if ending and ending != "detached":  # A service forgets the workers that have ended.
        counts["stopped"] += max(0, group._count - len(rows))
    title, colour = (ending, _ENDINGS.get(ending, SLATE)) if ending else _progress(group, status)
    kind = "Gang" if group._definition.together else type(group).__name__
    stderr = last_words(group, failures)
    is_final = ending is not None and (has_left or not status.containers) and None not in stderr
    return Card(
        f"{kind} {group.name}: {title}",
        [*_reasons(group, status, ending), *_facts(group, status)],
        [Share(words, counts[state], each) for state, (words, each) in _STATES.items()],
        _table(rows),
        colour=colour,
        excerpts=_excerpts(failures, stderr),
        as_of=None if is_final or runner.is_virtual else datetime.now().astimezone(),
    )


def ending_of(group: Group) -> str | None:
    """In a word, how a group has ended for this driver. None while it goes on."""
    runner = group._runner
    with runner.lock:
        status = group.status()
        if isinstance(group, Job) and group._commit_error:
            return "failed"
        if isinstance(group, Job) and status.succeeded == status.target:
            if not group._awaits_commit:
                return "succeeded"
            if not runner.has_left:
                return None
        if group._failure is not None:
            return "cancelled" if isinstance(group._failure, GroupCancelledError) else "failed"
        if runner.error is None:
            return None
        return "detached" if runner.has_detached else "stopping" if status.containers else "stopped"


def _progress(group: Group, status: Status) -> tuple[str, str]:
    """The title and colour of a group that goes on."""
    colour = ORANGE if status.pending or status.backing_off or status.disconnected else BLUE
    if not isinstance(group, Job):
        return f"{status.ready:,} of {counted(status.target, 'worker')} ready", colour
    if status.given_up:
        return f"running, but {counted(status.given_up, 'worker')} failed", RED
    if status.succeeded == status.target:
        return "committing its output", colour
    return "running" if status.containers else "waiting for workers", colour


def _reasons(group: Group, status: Status, ending: str | None) -> list[str]:
    """Why it has ended, or why its workers wait."""
    runner = group._runner
    if ending == "failed":
        return [str(group._failure or (isinstance(group, Job) and group._commit_error))]
    if ending in ("succeeded", "cancelled"):
        return []
    if ending == "detached":
        return ["This driver has detached. It left the workers running, as they are listed here."]
    if ending:
        unconfirmed = f"The cluster has not confirmed the end of {counted(status.containers, 'worker')}."
        return [f"Reason: {runner.error}", *[unconfirmed] * (runner.has_left and ending == "stopping")]
    if status.pending or status.backing_off:
        return [str(group.explain())]
    if status.failures:
        failures = counted(status.failures, "recent failure")
        return [f"The group has had {failures}, and gives up at {status.failure_limit:,}."]
    return []


def _facts(group: Group, status: Status) -> list[str]:
    """What was asked for, and how near the data the workers are."""
    where = "" if str(group.where) == "anywhere" else f", on a node that meets {group.where}"
    lines = [f"Each worker gets {group.size}{where}."]
    blocks = group._definition.blocks
    # This machine's files have no hosts to be near.
    if (status.containers or status.succeeded) and (blocks is None or blocks.hosts):
        locality = group.locality()
        lines += [f"Data: {locality}"] * bool(locality.blocks)
    return lines


def _failures_to_show(group: Group, status: Status, rows: Sequence[Row]) -> list[WorkerEnded]:
    """The last failure of each worker that has not got over it. The one that ended the group is first."""
    if isinstance(group, Job) or status.failed:
        ends = [row.failures[-1] for row in rows if row.failures and row.state != "succeeded"]
    elif status.failures or status.backing_off:
        ends = [end for end in group.ended() if end.outcome.application_fault][-max(1, status.failures) :]
    else:
        return []
    culprit = group._failure.worker if group._failure else None
    ends.sort(key=lambda end: (end.worker != culprit, -end.time))
    return ends[:_FAILURES_SHOWN]


def _excerpts(failures: Sequence[WorkerEnded], stderr: Sequence[str | None]) -> list[tuple[str, str]]:
    """Workers that wrote the same share one excerpt."""
    headings: dict[str, list[str]] = {}
    for end, text in zip(failures, stderr, strict=True):
        headings.setdefault(text or "Its standard error is being read.", []).append(str(end))
    return [("\n".join(ends), text) for text, ends in headings.items()]


def _table(rows: Sequence[Row]) -> Table:
    def trouble(row: Row) -> tuple[int, bool, int]:
        return _ORDER[row.state], not row.failures, (row.worker and row.worker.rank) or 0

    table = worker_table(sorted(rows, key=trouble))
    table["state"] = [_STATES[state][0] for state in table["state"]]
    table["port"] = [port and str(port) for port in table.get("port", [None] * len(rows))]  # Not "40,001".
    unshown = {"container", *(name for name in ("attempt", "failures") if not any(table[name]))}
    return {name.replace("_", " "): column for name, column in table.items() if name not in unshown}

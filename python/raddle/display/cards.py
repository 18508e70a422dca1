"""What each kind of object says about itself."""

from collections import Counter
from datetime import timedelta
from functools import singledispatch

from raddle._core.cluster import describe_duration, describe_resources
from raddle.base.units import describe_bytes
from raddle.display.card import BLUE, GREY, SKY, Card, Share, Table
from raddle.display.group_card import group_card
from raddle.display.shares import bytes_lines, share_lines
from raddle.display.tables import table_of
from raddle.driver.event_log import EventLog
from raddle.driver.groups import Group
from raddle.model.cluster import Cluster
from raddle.model.constraints import Constraint
from raddle.model.health import NodeHealth
from raddle.placement import Explanation, Plan
from raddle.sim.results import Result


@singledispatch
def card_of(shown: object) -> Card:
    """How a `Shown` object looks now."""
    raise TypeError(f"{type(shown).__name__} has no card")


@card_of.register
def _cluster(cluster: Cluster) -> Card:
    capacity, used = Counter[str](), Counter[str]()
    for node in cluster:
        if node.state == "running":
            capacity.update(node.resources)
            used.update(node.used)
    lines = [f"{describe_resources(capacity)} in all; {describe_resources(capacity - used)} free"]
    others = Counter(node.state for node in cluster if node.state != "running")
    if others:
        lines.append("not counted: " + ", ".join(f"{count:,} {state}" for state, count in others.items()))
    table = {name: column for name, column in table_of(cluster).items() if name != "state" or others}
    return Card(_title(cluster), lines if cluster.nodes else (), table=table)


@card_of.register
def _constraint(constraint: Constraint) -> Card:
    stages = constraint.stages()
    lines = [f"after {describe_duration(wait)}: {stage.simplify()}" for wait, stage in stages[1:]]
    if lines:
        lines.insert(0, f"at first: {stages[0][1]}")
    if constraint.is_contradiction():
        lines.append("no node of any cluster can meet it")
    return Card(f"Constraint: {constraint}", lines)


@card_of.register
def _plan(plan: Plan) -> Card:
    table = {
        name: column
        for name, column in table_of(plan).items()
        if name not in ("reason", "detail", "stored_bytes")
    }
    workers = table["workers"]
    busiest_first = sorted((node for node, count in enumerate(workers) if count), key=lambda n: -workers[n])
    shares = [
        Share("blocks node-local", plan.node_local, BLUE),
        Share("rack-local", plan.rack_local, SKY),
        Share("remote", plan.remote, GREY),
    ]
    title = _title(plan).partition(";")[0]  # The bar shows the rest.
    lines = [str(plan.explain()), *bytes_lines(plan._locality), *share_lines(plan)]
    if "bytes" in table:
        table["bytes"] = list(map(describe_bytes, table["bytes"]))
    return Card(title, lines, shares, _rows(table, busiest_first))


@card_of.register
def _explanation(explanation: Explanation) -> Card:
    shares = [
        Share("with a place", explanation.placed, BLUE),
        Share("without", explanation.wanted - explanation.placed, GREY),
    ]
    return Card(explanation.summary, explanation.notes, shares)


card_of.register(Group, group_card)


@card_of.register
def _health(health: NodeHealth) -> Card:
    table = dict(table_of(health))
    table["remaining"] = [left and describe_duration(left) for left in table["remaining"]]
    worst_first = sorted(
        range(len(table["host"])), key=lambda n: (not table["excluded"][n], -table["failures"][n])
    )
    return Card(_title(health), table=_rows(table, worst_first))


@card_of.register
def _events(log: EventLog) -> Card:
    times = [round(event.time.total_seconds(), 3) for event in log]
    return Card(_title(log), table={"time": times, "text": list(map(str, log))})


@card_of.register
def _result(result: Result) -> Card:
    figures = figures_of(result)
    lines = [result.failure] if result.failure else []
    return Card(
        f"Result: seed {result.seed}", lines + [f"{name}: {figure}" for name, figure in figures.items()]
    )


def figures_of(result: Result) -> dict[str, str]:
    """The figures that apply to a run, in words."""
    handed_over = f"{result.handovers:,} handed over, " if result.handovers else ""
    figures = {
        "simulated": _time(result.elapsed),
        "job time": _time(result.job_time),
        "time to target": _time(result.time_to_target) or "never",
        "availability": _share(result.availability),
        "node-local tasks": _share(result.node_local),
        "rack-local tasks": _share(result.rack_local),
        "lost work": _time(result.lost_work),
        "kept work": _time(result.kept_work),
        "saving": _time(result.saving_time),
        "restarting": _time(result.restarting_time),
        "goodput": _share(result.goodput),
        "container-hours": f"{result.container_hours:,.2f}",
        "workers": f"{result.launches:,} started, {result.drains:,} drained, {handed_over}"
        f"{result.losses:,} lost, {result.failures:,} failed",
        "exclusions": f"{result.exclusions:,}",
        "still waiting": result.waiting,
    }
    return {name: figure for name, figure in figures.items() if figure is not None}


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else describe_duration(timedelta(seconds=seconds))


def _share(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


def _title(shown: object) -> str:
    return repr(shown).strip("<>")


def _rows(table: Table, rows: list[int]) -> Table:
    return {name: [column[row] for row in rows] for name, column in table.items()}

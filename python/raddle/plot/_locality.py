"""Locality against the number of workers."""

import contextlib
from collections.abc import Iterable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from raddle.base.arguments import whole_number
from raddle.base.errors import InputError
from raddle.base.units import counted, describe_bytes
from raddle.display.card import BLUE, ORANGE
from raddle.driver.application import Application
from raddle.driver.errors import UnplaceableError, WaitTimeoutError
from raddle.inputs.near import as_blocks
from raddle.model.blocks import Blocks, Near
from raddle.model.cluster import Cluster
from raddle.model.constraints import Constraint
from raddle.model.policy import Policy
from raddle.model.resources import DEFAULT_SIZE, Resources
from raddle.placement import Plan, place
from raddle.plot import _style
from raddle.sim import Simulation

_POINTS = 8
_SEEDS, _SMALL = 5, 500


def locality(
    cluster: Cluster,
    near: Near,
    counts: Iterable[int] | None = None,
    *,
    size: Resources = DEFAULT_SIZE,
    where: Constraint | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the share of the data that is read on a node that holds it, for each number of workers.

    It is a share of bytes where the blocks' lengths are known, and otherwise of blocks.
    There are three lines: raddle's plan, the bound that no plan exceeds, and Spark's strategy. Spark's
    requests are granted under the same constraint by a simulated Capacity Scheduler, which fills the first
    listed node that calls in, and its workers then get the blocks that suit them best. Up to 500 nodes, that
    line is the mean of five seeds.

    Args:
        cluster: The nodes.
        near: The blocks.
        counts: The numbers of workers. By default eight, up to one for each block or node, or all that fit.
            The lines end at the most that fit, and the rest of the plot is hatched.
        size: What one worker takes.
        where: A constraint, or its text.
        ax: Where to draw.
    """
    if not (blocks := as_blocks(near)):
        raise InputError("near has no blocks, so there is no locality to plot")
    if not isinstance(counts, Iterable | None):
        raise InputError(f"counts must be a list of numbers of workers, such as [10, 20]; got {counts!r:.80}")
    wanted = None if counts is None else {whole_number(count, "each of counts", least=1) for count in counts}
    if wanted is not None and not wanted:
        raise InputError("counts is empty, so there is no locality to plot")
    trial = place(cluster, max(wanted or [min(len(blocks), len(cluster))]), size=size, where=where)
    if not (fitting := trial.count - trial.unplaced):
        raise InputError(f"there is no locality to plot: {trial.explain()}")
    wanted = wanted or set(np.linspace(1, fitting, _POINTS).round().astype(int).tolist())
    numbers = sorted({min(count, fitting) for count in wanted})
    plans = [place(cluster, count, size=size, near=blocks, where=where) for count in numbers]
    ax = _style.axes(ax, (8, 3.6))
    theme, total = _style.theme(ax), blocks.total_bytes
    bounds = [plan.node_local_bytes_bound if total else plan.node_local_bound for plan in plans]
    lines = {
        "no plan does better": (bounds, theme.ink, "_:"),
        "raddle": ([_node_local(plan) for plan in plans], BLUE, "o-"),
        "Spark's strategy": ([_as_spark(plan, size, blocks, where) for plan in plans], ORANGE, "^--"),
    }

    for order, (label, (local, colour, style)) in enumerate(lines.items()):
        shares = np.array(local) / (total or len(blocks))
        ax.plot(numbers, shares, style, color=colour, label=label, clip_on=False, zorder=5 - order)
    ax.set(xlabel="workers", ylabel=f"{'bytes' if total else 'blocks'} read node-locally", ylim=(0, 1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="y", color=theme.grid)
    data = f"{describe_bytes(total)} in " if total else ""
    _style.title(ax, f"{data}{counted(len(blocks), 'block')} on {counted(len(cluster), 'node')}")
    key: list[tuple[Artist, str]] = list(zip(ax.lines[-len(lines) :], lines, strict=True))
    if max(wanted) > fitting:
        beyond = ax.axvspan(
            fitting,
            max(wanted),
            facecolor="none",
            edgecolor=theme.tint(theme.ink, 0.3),
            hatch="//",
            linewidth=0,
        )
        key.append((beyond, f"only {counted(fitting, 'worker')} fit{'s' * (fitting == 1)}"))
    _style.legend(ax, key)
    return ax


def _node_local(plan: Plan) -> int:
    return (plan.node_local_bytes or 0) if plan.bytes else plan.node_local


def _as_spark(plan: Plan, size: Resources, blocks: Blocks, where: Constraint | str | None) -> float:
    """What is node-local. It depends on which node calls its manager first, most of all on a small cluster."""
    cluster, count, reached = plan.cluster, plan.count, []
    for seed in range(_SEEDS if len(cluster) <= _SMALL else 1):
        simulation = Simulation(cluster, seed=seed, trace=False)
        with Application("spark", simulation, policy=Policy(strategy="spark")) as application:
            service = application.add_service(
                "worker", ["true"], count=count, size=size, near=blocks, where=where
            )
            with contextlib.suppress(WaitTimeoutError, UnplaceableError):  # Some do not fit.
                service.wait_ready(timeout="1m")
            hosts = [worker.host for worker in service.workers() if worker.host]
        if cluster._quotas:  # A simulated manager does not know the real queue's limits.
            del hosts[count - plan.unplaced :]
        reached.append(
            _node_local(place(cluster, count, size=size, near=blocks, running=hosts, exclude=cluster.nodes))
        )
    return float(np.mean(reached))

"""Racks and nodes, with their data, their workers, and why they take no more."""

from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from raddle.base.errors import InputError
from raddle.base.units import counted, describe_bytes
from raddle.display.card import BLUE, ORANGE, PURPLE, RED, SKY
from raddle.display.tables import table_of
from raddle.placement import Plan
from raddle.plot import _style
from raddle.plot._grid import Grid

Key = list[tuple[Artist, str]]

_NO_DATA, _MOST_DATA = 0.06, 0.38  # How much ink a cell has.
_MARKED_FROM_POINTS = 11  # The smallest cell that has room for a mark,
_NAMED_FROM_POINTS = (75, 13)  # and for its host's name.


class _Kind(NamedTuple):
    """The nodes that one entry of the key stands for, as a mask."""

    nodes: np.ndarray
    label: str
    marker: str
    colour: str


def placement(plan: Plan, *, ax: Axes | None = None) -> Axes:
    """Draw a plan's cluster, a cell for each node and a column for each rack.

    A cell is shaded more the more data its node holds. A circle is its workers, and any other mark is the
    reason why it can take no more. Where cells are too small for marks they are coloured instead, and each
    rack's are stacked in the order of the key.
    """
    if not isinstance(plan, Plan):
        raise InputError(f"plan must be a Plan, as raddle.place returns; got {plan!r:.80}")
    nodes = len(plan.cluster)
    ax = _style.axes(ax, (13, 6) if nodes > 300 else (9, 4.5 if nodes > 20 else 3))
    _style.title(
        ax,
        repr(plan)
        .removeprefix("<Plan: ")
        .removesuffix(">")
        .replace("; of", ";\nof", 1 if plan.bytes is not None else 0),
    )
    ax.spines[:].set_visible(False)
    ax.set(xticks=[], yticks=[])
    if not nodes:
        return ax

    table = table_of(plan)
    workers, replicas = (
        np.array(table["workers"]),
        np.array(table.get("stored_bytes" if plan.bytes else "replicas", [0] * nodes)),
    )
    # A few hot nodes must not leave all the others blank.
    fullest = int(np.percentile(replicas[replicas > 0], 98, method="higher")) if replicas.any() else 1
    data = np.minimum(replicas / fullest, 1)
    grid = Grid(plan.cluster, range(nodes))
    if min(grid.cell_in_points(ax)) >= _MARKED_FROM_POINTS:
        key = _draw_marks(ax, plan, grid, workers, data)
    else:
        key = _draw_stacks(ax, plan, workers, data if replicas.any() else data + 0.8)
    if replicas.any():
        most = describe_bytes(fullest) if plan.bytes else counted(fullest, "replica")
        most += " or more" * bool(replicas.max() > fullest)
        none, full = (Patch(color=tuple(shade)) for shade in _shades(ax, np.array([0, 1])))
        key += [(none, "holds none of the data"), (full, f"holds {most}")]
    _style.legend(ax, key)
    return ax


def _shades(ax: Axes, data: np.ndarray) -> np.ndarray:
    """An RGB row for each node, by its data from 0 to 1."""
    theme = _style.theme(ax)
    return theme.tints(theme.ink, _NO_DATA + (_MOST_DATA - _NO_DATA) * data)


def _reasons(ax: Axes, plan: Plan) -> list[_Kind]:
    """The commonest first. If there are more reasons than marks, the last mark stands for the rest."""
    reasons = sorted(plan.explain().reasons, key=lambda reason: -reason.nodes)
    marks = [("^", ORANGE), ("X", _style.theme(ax).ink), ("s", RED), ("D", SKY), ("P", PURPLE)]
    last = len(marks) - 1
    kinds = []
    for group, mark in zip([*([each] for each in reasons[:last]), reasons[last:]], marks, strict=False):
        if members := set(group):
            nodes = np.array([reason in members for reason in plan.node_reasons])
            kinds.append(
                _Kind(
                    nodes, str(group[0]) if len(group) == 1 else f"{nodes.sum():,} have other reasons", *mark
                )
            )
    return kinds


def _draw_marks(ax: Axes, plan: Plan, grid: Grid, workers: np.ndarray, data: np.ndarray) -> Key:
    grid.fill(ax, _shades(ax, data), border=1.5)
    width, height = grid.cell_in_points(ax)
    x, y, ink = grid.x.astype(float), grid.y.astype(float), _style.theme(ax).ink
    if width >= _NAMED_FROM_POINTS[0] and height >= _NAMED_FROM_POINTS[1]:
        for name, across, down in zip(
            _style.short_hosts([node.host for node in plan.cluster]), x, y, strict=True
        ):
            ax.text(
                across - 0.45, down, name, va="center", size="small", color=ink, clip_on=True, **_style.PLAIN
            )
        x += 0.3

    points, used = min(20, 0.85 * width, 0.85 * height), workers > 0
    ax.scatter(x[used], y[used], points**2, BLUE, linewidths=0, label="workers")
    for across, down, count in zip(x[used], y[used], map(str, workers[used]), strict=True):
        size = points * min(0.6, 1.3 / len(count))
        ax.text(across, down, count, color="white", ha="center", va="center_baseline", size=size)
    kinds = _reasons(ax, plan)
    # Where there are workers, the reason moves to their corner.
    x, y = x + used * 0.45 * points / width, y - used * 0.45 * points / height
    areas = (points * np.where(used, 0.4, 0.65)) ** 2
    for nodes, label, marker, colour in kinds:
        ax.scatter(x[nodes], y[nodes], areas[nodes], colour, marker=marker, linewidths=0, label=label)
    return [
        (Line2D([], [], marker=marker, color=colour, linestyle="", markersize=8, markeredgewidth=0), label)
        for nodes, label, marker, colour in [_Kind(used, "workers", "o", BLUE), *kinds]
        if nodes.any()
    ]


def _draw_stacks(ax: Axes, plan: Plan, workers: np.ndarray, data: np.ndarray) -> Key:
    used = workers > 0
    kinds = [_Kind(used, f"{used.sum():,} have workers", "", BLUE), *_reasons(ax, plan)]
    rank, colours = np.full(len(workers), len(kinds)), _shades(ax, data)
    for place, kind in reversed(list(enumerate(kinds))):
        rank[kind.nodes], colours[kind.nodes] = (
            place,
            _style.theme(ax).tints(kind.colour, 0.7 + 0.3 * data[kind.nodes]),
        )
    Grid(plan.cluster, np.lexsort([-data, rank]).tolist()).fill(
        ax, colours, border=0.2 * (len(workers) <= 10_000)
    )

    key: Key = []
    for place, kind in enumerate(kinds):
        if shown := np.count_nonzero(rank == place):
            hidden = np.count_nonzero(kind.nodes) - shown
            key.append((Patch(color=kind.colour), kind.label + f" ({hidden:,} with workers)" * bool(hidden)))
    if spare := np.count_nonzero(rank == len(kinds)):
        key.append((Patch(color=tuple(_shades(ax, np.array([0.5]))[0])), f"{spare:,} more have room"))
    return key

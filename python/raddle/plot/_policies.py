"""Settings compared, with the spread over seeds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from raddle.base.errors import InputError
from raddle.display.card import BLUE, RED, SKY
from raddle.plot import _style
from raddle.sim.results import Result

if TYPE_CHECKING:
    import pandas

_RESULTS = {field.name for field in fields(Result)}
_SHARES = {"availability", "goodput", "node_local", "rack_local"}
_SECONDS = {
    "elapsed",
    "job_time",
    "time_to_target",
    "lost_work",
    "kept_work",
    "saving_time",
    "restarting_time",
}
_MOST_DOTS = 200


def policies(
    runs: "Mapping[str, Sequence[Any]] | pandas.DataFrame",
    measure: str = "job_time",
    *,
    by: str | Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a row for each setting of a sweep: a dot for each seed, their median, and their middle 80%.

    A row says so if some of its runs failed, or have no value.

    Args:
        runs: What `raddle.sim.sweep` returned, or a DataFrame of it.
        measure: The column to compare.
        by: The columns that make the rows. By default, the sweep's settings, and any further column that
            is needed to tell apart runs of one seed.
        ax: Where to draw.
    """
    if not hasattr(runs, "keys"):
        raise InputError(f"runs must be the table that sweep() returns, got {runs!r:.80}")
    columns = list(map(str, runs))
    by = _settings(runs, measure) if by is None else by
    settings = [by] if isinstance(by, str) else list(by)
    for name in (measure, *settings):
        if name not in columns:
            raise InputError(f"the runs have no column {name!r:.80}; they have {', '.join(columns)}")
    try:
        values = np.array(list(runs[measure]), float)
    except (TypeError, ValueError):
        raise InputError(f"{measure} is not a column of numbers") from None
    failures = runs["failure"] if "failure" in columns else [None] * len(values)
    failed = np.array([isinstance(failure, str) for failure in failures], bool)
    rows: defaultdict[str, list[int]] = defaultdict(list)
    for run, (_, *setting) in enumerate(zip(values, *(runs[name] for name in settings), strict=True)):
        rows[", ".join(map(str, setting)) or "all runs"].append(run)

    ax = _style.axes(ax, (8, min(20, 1.3 + 0.36 * len(rows))))
    for row, members in enumerate(rows.values()):
        _draw_row(ax, row, values[members], failed[members])
    ax.set_yticks(range(len(rows)), [_style.shortened(name, 40) for name in rows], **_style.PLAIN)
    ax.set_ylim(max(len(rows), 1) - 0.5, -0.5)
    ax.set_xlabel(measure.replace("_", " ") + " (s)" * (measure in _SECONDS), **_style.PLAIN)
    if measure in _SHARES:
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="x", color=_style.theme(ax).grid)
    ax.set_axisbelow(True)
    compared = f"By {', '.join(settings)}: each" if settings else "Each"
    _style.title(ax, f"{compared} run, the median and the middle 80%")
    return ax


def _settings(runs: "Mapping[str, Sequence[Any]] | pandas.DataFrame", measure: str) -> list[str]:
    """The columns that say what was tried, without those that a user has computed from the results."""
    seeds = list(runs["seed"]) if "seed" in runs else None
    settings: list[str] = []
    rows: list[tuple[str, ...]] = []
    is_added = False  # A sweep puts its settings before its results.
    for name in map(str, runs):
        if name in _RESULTS or name == measure:
            is_added = True
            continue
        values = list(runs[name])
        if is_added and settings and seeds is None:
            break
        rows = rows or [()] * len(values)
        if is_added and seeds is not None and len(set(zip(rows, seeds, strict=True))) == len(seeds):
            break
        split = [(*row, str(value)) for row, value in zip(rows, values, strict=True)]
        # A setting is tried with several seeds. What leaves most runs alone in their row is a figure, or an index.
        if (
            seeds is None
            or len(set(seeds)) == 1
            or len(set(split)) <= 0.75 * len(split)
            or not _are_numbers(values)
        ):
            settings.append(name)
            rows = split
    return settings


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(isinstance(value, Real | None) for value in values)


def _draw_row(ax: Axes, row: int, values: np.ndarray, failed: np.ndarray) -> None:
    known = values[~np.isnan(values)]
    if known.size:
        # Of very many runs, evenly spaced ranks. The golden ratio scatters them with no two in line.
        dots = np.sort(known)[np.linspace(0, known.size - 1, min(known.size, _MOST_DOTS)).round().astype(int)]
        offsets = (np.arange(dots.size) * 0.618 + 0.5) % 1 - 0.5
        ax.scatter(dots, row + 0.5 * offsets, 14, SKY, linewidths=0)
        low, median, high = np.percentile(known, [10, 50, 90])
        ax.hlines(row, low, high, BLUE, linewidth=1.5)
        ax.plot(median, row, "|", color=_style.theme(ax).ink, markersize=16, markeredgewidth=2)
    counts = {"failed": failed.sum(), "have no value": (np.isnan(values) & ~failed).sum()}
    if notes := [f"{count:,} of {values.size:,} {what}" for what, count in counts.items() if count]:
        place = ax.get_yaxis_transform()
        ax.text(1.02, row, "; ".join(notes), transform=place, va="center", color=RED, size="small")

"""Workers over time, with their failures and drains, and the nodes' exclusions."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from raddle.display.card import BLUE, ORANGE, PURPLE, RED, SKY
from raddle.driver.application import Application
from raddle.driver.event_log import EventLog
from raddle.plot import _style
from raddle.plot._history import History, Span
from raddle.sim import Result, Simulation

_MOST_LANES = 60
_UNITS = [("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1)]
_BARS: dict[str, dict[str, Any]] = {
    "excluded": {"facecolor": (PURPLE, 0.15), "edgecolor": PURPLE, "hatch": "xxx", "label": "node excluded"},
    "running": {"facecolor": SKY, "label": "running"},
    "draining": {"facecolor": ORANGE, "edgecolor": "black", "hatch": "////", "label": "draining"},
}
_MARKS: dict[str, dict[str, Any]] = {
    "failed": {"marker": "X", "color": RED, "label": "failed"},
    "lost": {"marker": "v", "label": "lost with its node, or preempted"},
}
_LINES: dict[str, dict[str, Any]] = {
    "running": {"color": BLUE, "label": "workers running"},
    "draining": {"color": ORANGE, "linestyle": "--", "label": "of which draining"},
    "excluded": {"color": PURPLE, "linestyle": "-.", "label": "nodes excluded"},
    "failed": {"color": RED, "marker": "X", "linewidth": 1, "label": "failures so far"},
    "lost": {"marker": "v", "linewidth": 1, "label": "losses so far"},
}
_STEPS = 1000


def timeline(source: Result | Simulation | Application | EventLog, *, ax: Axes | None = None) -> Axes:
    """Draw a scenario's result, a simulation's trace, an application's `history` or saved events, against time.

    While they fit, each worker is a bar on its host's row. Past 60 rows, the plot has counts instead.
    """
    history = History.of(source)
    unit, seconds = next((each for each in _UNITS if history.end >= 3 * each[1]), _UNITS[-1])
    lanes = _Lanes(history)
    if lanes.count <= _MOST_LANES:
        ax = _style.axes(ax, (10, max(2.4, 1.2 + 0.14 * lanes.count)))
        key = _draw_bars(ax, history, lanes, seconds)
    else:
        ax = _style.axes(ax, (10, 4))
        key = _draw_counts(ax, history, seconds)
    ax.set(xlabel=unit, xlim=(0, history.end / seconds or 1))
    counts = {"launches": "running", "failures": "failed", "losses": "lost", "drains": "draining"}
    counts["exclusions"] = "excluded"
    _style.title(ax, ", ".join(f"{name}: {len(history.spans[kind]):,}" for name, kind in counts.items()))
    _style.legend(ax, [(artist, str(artist.get_label())) for artist in key])
    return ax


class _Lanes:
    """A host has a lane for each worker that it held at once. A later worker takes a lane that is free."""

    def __init__(self, history: History) -> None:
        free_from: defaultdict[str, list[float]] = defaultdict(list)
        self._taken: defaultdict[tuple[str, str], list[tuple[float, int]]] = defaultdict(list)
        for start, end, worker, host in sorted(history.spans["running"]):
            lanes = free_from[host]
            lane = next((lane for lane, free in enumerate(lanes) if free <= start), len(lanes))
            lanes[lane : lane + 1] = [end]
            self._taken[worker, host].append((start, lane))
        self.of_host: dict[str, range] = {}
        self.count = 0
        for host in sorted(
            {span.host for spans in history.spans.values() for span in spans}, key=_style.natural
        ):
            self.of_host[host] = range(self.count, self.count + max(1, len(free_from[host])))
            self.count = self.of_host[host].stop

    def of(self, span: Span) -> range:
        """The lanes that a span covers."""
        lanes = self.of_host[span.host]
        if not span.worker:
            return lanes
        lane = next(
            (lane for start, lane in reversed(self._taken[span.worker, span.host]) if start <= span.start), 0
        )
        return lanes[lane : lane + 1]


def _draw_bars(ax: Axes, history: History, lanes: _Lanes, seconds: int) -> list[Artist]:
    key: list[Artist] = []
    ink: dict[str, Any] = {"color": _style.theme(ax).ink}
    for kind, style in _BARS.items():
        margin, boxes = 0.5 if kind == "excluded" else 0.35, []
        for span in history.spans[kind]:
            left, right, covered = span.start / seconds, span.end / seconds, lanes.of(span)
            top, bottom = covered[0] - margin, covered[-1] + margin
            boxes.append([(left, top), (right, top), (right, bottom), (left, bottom)])
        if boxes:
            key.append(ax.add_collection(PolyCollection(boxes, linewidths=0, **style)))
    for kind, style in _MARKS.items():
        if marks := history.spans[kind]:
            times, rows = [mark.start / seconds for mark in marks], [lanes.of(mark)[0] for mark in marks]
            key.append(ax.scatter(times, rows, 42, linewidths=0, clip_on=False, zorder=3, **ink | style))

    middles = [(each[0] + each[-1]) / 2 for each in lanes.of_host.values()]
    ax.set_yticks(middles, _style.short_hosts(list(lanes.of_host)), size="small", **_style.PLAIN)
    ax.set_yticks([each.stop - 0.5 for each in lanes.of_host.values()], minor=True)
    ax.tick_params(axis="y", which="both", length=0)
    ax.grid(axis="y", which="minor", color=_style.theme(ax).grid)
    ax.set_ylim(max(lanes.count, 1) - 0.5, -0.5)
    return key


def _draw_counts(ax: Axes, history: History, seconds: int) -> list[Artist]:
    key: list[Artist] = []
    ink: dict[str, Any] = {"color": _style.theme(ax).ink}
    times = np.linspace(0, history.end, _STEPS)
    for kind, style in _LINES.items():
        if spans := history.spans[kind]:
            counts = np.searchsorted(sorted(span.start for span in spans), times, "right")
            if kind in _BARS:
                counts -= np.searchsorted(sorted(span.end for span in spans), times, "left")
            key += ax.step(times / seconds, counts, where="post", markevery=(0.05, 0.1), **ink | style)
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.grid(axis="y", color=_style.theme(ax).grid)
    return key

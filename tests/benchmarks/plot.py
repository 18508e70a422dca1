"""The main ratios against their targets, in one picture."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

TIMES = StrMethodFormatter("{x:,g}x")


def is_speed_up(row):
    return row.less_is_better and row.target > 1


def is_share_of_best(row):
    return not row.less_is_better and row.peer in ("HiGHS", "HiGHS's bound", "own bound")


def is_granted(row):
    return not row.less_is_better and row.peer == "Spark"


PANELS = [
    ("Times faster than the peer", is_speed_up, "log", TIMES),
    (
        "Node-local blocks or bytes planned, as a share of the peer's",
        is_share_of_best,
        "linear",
        PercentFormatter(1),
    ),
    ("Node-local blocks granted by YARN, against Spark's strategy", is_granted, "linear", TIMES),
]


def draw_panel(axes, rows, title, scale, formatter):
    at, ratios = range(len(rows)), [row.ratio for row in rows]
    axes.scatter([row.target for row in rows], at, marker="|", s=140, color="0.25", label="target")
    colours = ["tab:blue" if row.met else "tab:red" for row in rows]
    axes.scatter(ratios, at, color=colours, label="measured (red if missed)", zorder=2)
    axes.set_yticks(at, [f"{row.work.removesuffix(': node-local')} ({row.peer})" for row in rows])
    axes.set(xscale=scale, ylim=(len(rows) - 0.4, -0.6))
    axes.set_title(title, loc="left", fontsize=10)
    axes.xaxis.set_major_formatter(formatter)
    axes.tick_params(labelsize=8)
    axes.grid(color="0.92")
    axes.set_axisbelow(True)


def draw(rows, path):
    judged = [row for row in rows if row.target is not None]
    panels = [
        (shown, title, scale, formatter)
        for title, belongs, scale, formatter in PANELS
        if (shown := list(filter(belongs, judged)))
    ]
    if not panels:
        raise SystemExit("these suites gave no ratio to plot")
    heights = [len(panel[0]) + 0.2 for panel in panels]
    figure = Figure(figsize=(10, 0.2 * sum(heights) + 0.6 * len(panels) + 0.4), layout="constrained")
    all_axes = figure.subplots(len(panels), height_ratios=heights, squeeze=False)[:, 0]
    for axes, panel in zip(all_axes, panels, strict=True):
        draw_panel(axes, *panel)
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside lower right", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)

import io
import itertools
from pathlib import Path

import matplotlib.style
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text

import raddle
from raddle import plot
from raddle.cli import main
from raddle.plot._history import History
from raddle.sim import Scenario, sweep

EXAMPLES = Path(__file__).parents[2] / "examples"
FORMULA = r"$\nonsense{$"


@pytest.fixture
def ax():
    """Axes whose figure must also render."""
    figure = Figure(figsize=(9, 4), layout="constrained")
    yield figure.add_subplot()
    figure.savefig(io.BytesIO(), format="png", dpi=50)


def key(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def labelled(ax, label):
    [artist] = [each for each in [*ax.collections, *ax.lines] if each.get_label() == label]
    return artist


def troubled(nodes):
    faults = [
        {"kind": "spot", "at": "2m", "count": 2},
        {"kind": "crash", "at": "5m", "count": 2},
    ]
    groups = {"web": {"count": 2 * nodes - 4, "size": {"cores": 8, "memory": "1g"}}}
    policy = {"max_failures_per_node": 0}
    return {
        "duration": "10m",
        "cluster": {"nodes": nodes},
        "groups": groups,
        "faults": faults,
        "policy": policy,
    }


def test_placement_marks_each_node_in_its_cell(ax):
    cluster = raddle.Cluster.read(EXAMPLES / "nodes.csv")
    plan = raddle.place(cluster, 4, near=EXAMPLES / "fsck.txt", where="os=rhel9")

    assert plot.placement(plan, ax=ax) is ax

    names = [text for text in ax.texts if "worker" in text.get_text()]
    host_at = {tuple(np.round(text.get_position())): f"{text.get_text()}.example.com" for text in names}

    def hosts(label):
        return {host_at[tuple(at)] for at in np.round(labelled(ax, label).get_offsets().data)}

    assert hosts("workers") == set(plan.hosts)
    assert hosts("3 lack os=rhel9") == {node.host for node in cluster if node.attributes["os"] == "rhel8"}
    assert [label.get_text() for label in ax.get_xticklabels()] == ["/rack1", "/rack2", "/rack3"]


@pytest.mark.parametrize("rack_size", [1, 40, 5000])
def test_placement_of_5000_nodes_has_a_cell_for_each_and_labels_that_do_not_overlap(ax, rack_size):
    nodes = [
        raddle.Node(f"n{n}", rack=f"/r{n // rack_size}", attributes={"os": "ab"[n % 10 == 0]})
        for n in range(5000)
    ]

    plot.placement(raddle.place(raddle.Cluster(nodes), 100, where="os=a" & raddle.max_per_node(1)), ax=ax)

    _, counts = np.unique(ax.collections[0].get_array().data.reshape(-1, 3), axis=0, return_counts=True)
    assert {100, 500, 4400} <= set(counts)
    assert key(ax) == ["100 have workers", "500 lack os=a", "4,400 more have room"]
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels() + ax.get_yticklabels()]
    assert boxes
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


def test_placement_gathers_the_rarest_reasons(ax):
    cluster = raddle.Cluster(raddle.Node(f"n{n}", label=f"pool{n}") for n in range(7))
    plot.placement(raddle.place(cluster, 1), ax=ax)
    assert key(ax)[-1] == "3 have other reasons"


def test_locality_is_that_of_the_plans(ax):
    cluster, blocks = raddle.Cluster.read(EXAMPLES / "nodes.csv"), raddle.Blocks.read(EXAMPLES / "fsck.txt")
    plans = [raddle.place(cluster, count, near=blocks, where="os=rhel9") for count in (2, 4)]

    plot.locality(cluster, blocks, [4, 2], where="os=rhel9", ax=ax)

    bound, ours, spark = (labelled(ax, label).get_ydata() * blocks.total_bytes for label in key(ax))
    assert ours == pytest.approx([plan.node_local_bytes for plan in plans])
    assert bound == pytest.approx([plan.node_local_bytes_bound for plan in plans])
    assert ax.get_ylabel() == "bytes read node-locally"
    assert all(spark > 0)
    assert all(spark <= bound)


def test_locality_goes_up_to_the_workers_that_fit(ax):
    plot.locality(raddle.Cluster.virtual(6), [["node1"]] * 9, where=raddle.max_per_rack(1), ax=ax)
    assert list(labelled(ax, "raddle").get_xdata()) == [1, 2]


def test_locality_has_no_point_for_workers_that_do_not_fit(ax):
    blocks = [[f"node{n}"] for n in (1, 2, 3, 4, 5, 6)]
    plot.locality(raddle.Cluster.virtual(6), blocks, [1, 6, 50], where=raddle.max_per_rack(1), ax=ax)

    assert [list(line.get_xdata()) for line in ax.lines] == [[1, 2]] * 3
    assert max(line.get_ydata().max() for line in ax.lines) == pytest.approx(2 / 6)
    assert key(ax)[-1] == "only 2 workers fit"
    assert ax.get_xlim()[1] >= 50


def test_a_timeline_has_a_bar_or_mark_for_all_that_the_result_counts(ax):
    result = Scenario(troubled(10)).run()

    plot.timeline(result, ax=ax)

    bars = [len(labelled(ax, label).get_paths()) for label in ("running", "draining", "node excluded")]
    marks = [len(labelled(ax, label).get_offsets()) for label in key(ax)[-2:]]
    assert bars + marks == [result.launches, result.drains, result.exclusions, result.failures, result.losses]
    boxes = [path.get_extents() for path in labelled(ax, "running").get_paths()]
    assert not any(one.fully_overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert sum(box.width for box in boxes) / 60 == pytest.approx(result.container_hours)


def test_a_timeline_of_many_hosts_has_counts(ax):
    result = Scenario(troubled(100)).run()

    plot.timeline(result, ax=ax)

    assert labelled(ax, "workers running").get_ydata()[-1] == result.trace["running"][-1] == 196
    assert labelled(ax, "failures so far").get_ydata()[-1] == result.failures


def test_an_application_and_its_simulation_have_the_same_timeline(ax):
    simulation = raddle.Simulation(3)
    simulation.drain(at="1m", hosts="node1", notice="1m")
    simulation.crash(at="3m", count=1)
    with raddle.Application("etl", on=simulation) as app:
        app.add_service("web", ["serve"], count=3, near=[["node1"], ["node2"], ["node3"]])
        simulation.advance("5m")
        titles = [plot.timeline(source, ax=ax).get_title("left") for source in (app, simulation)]

    assert titles == ["launches: 5, failures: 1, losses: 1, drains: 1, exclusions: 0"] * 2


@pytest.mark.parametrize("form", [dict, pd.DataFrame])
def test_policies_show_medians_and_own_up_to_failed_runs(ax, form):
    runs = {
        "policy": ["a"] * 3 + ["b"] * 3,
        "job_time": [1, 2, 9, 5, None, None],
        "failure": [None] * 4 + ["too many", None],
    }

    plot.policies(form(runs), ax=ax)

    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b"]
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[2, 0]], [[5, 1]]]
    assert [text.get_text() for text in ax.texts] == ["1 of 3 failed; 1 of 3 have no value"]


def test_policies_take_a_sweep(ax):
    plot.policies(sweep(troubled(4), {"policy": ["raddle", "spark"]}, seeds=3), "availability", ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["raddle", "spark"]


@pytest.mark.parametrize(
    ("change", "rows"),
    [
        (lambda runs: runs.assign(cost=runs["seed"] * 0.1 + runs.index), ["a", "b"]),
        (lambda runs: runs.assign(is_slow=runs["job_time"] > 2), ["a", "b"]),
        (lambda runs: runs.assign(is_slow=runs["job_time"] > 2).drop(columns="seed"), ["a", "b"]),
        (lambda runs: runs.reset_index(), ["a", "b"]),
        (lambda runs: runs[["job_time", "seed", "policy"]], ["a", "b"]),
        (lambda runs: runs[runs["seed"] == 0], ["a", "b"]),
        (
            lambda runs: runs[runs["policy"] == "a"].drop(columns="policy").assign(cost=[1, 2, 3]),
            ["all runs"],
        ),
        (
            lambda runs: pd.concat([runs.assign(site="x"), runs.assign(site="y")]),
            ["a, x", "b, x", "a, y", "b, y"],
        ),
    ],
)
def test_policies_tell_settings_from_the_columns_that_were_added(ax, change, rows):
    runs = pd.DataFrame({"policy": list("aaabbb"), "seed": [0, 1, 2] * 2, "job_time": [1, 2, 3, 1, 5, 6]})
    plot.policies(change(runs), ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == rows


DRAWINGS = {
    "placement": lambda ax: plot.placement(
        raddle.place(
            raddle.Cluster.read(EXAMPLES / "nodes.csv"),
            4,
            near=EXAMPLES / "fsck.txt",
            where="and(os=rhel9:disk=ssd)",
        ),
        ax=ax,
    ),
    "locality": lambda ax: plot.locality(raddle.Cluster.virtual(2), [["node1"], ["node2"]], ax=ax),
    "bars": lambda ax: plot.timeline(Scenario(troubled(4)).run(), ax=ax),
    "counts": lambda ax: plot.timeline(Scenario(troubled(40)).run(), ax=ax),
    "policies": lambda ax: plot.policies({"job_time": [1, 2, 4]}, ax=ax),
}


@pytest.mark.parametrize("name", DRAWINGS)
@pytest.mark.parametrize(
    "style", ["dark_background", {"axes.facecolor": "#111111"}], ids=["style", "by hand"]
)
def test_a_plot_is_legible_on_a_dark_background(name, style):
    with matplotlib.style.context(style):
        figure = Figure(figsize=(9, 4), dpi=30, facecolor="#111111")
        ax = DRAWINGS[name](figure.add_subplot())
        FigureCanvasAgg(figure).draw()

    colours = [text.get_color() for text in figure.findobj(Text) if text.get_text() and text.get_visible()]
    colours += [line.get_color() for line in ax.lines]
    colours += [
        each for marks in ax.collections if marks.get_label()[0] != "_" for each in marks.get_facecolor()
    ]
    assert min(max(to_rgb(colour)) for colour in colours) > 0.5
    assert np.mean(np.asarray(figure.canvas.buffer_rgba())[..., :3].min(axis=2) > 200) < 0.05


def test_a_new_figure_is_not_transparent_where_the_page_may_be_dark():
    from matplotlib import pyplot

    with matplotlib.style.context({"figure.facecolor": (1, 1, 1, 0)}):
        figure = DRAWINGS["policies"](None).figure
    pyplot.close(figure)
    assert figure.get_facecolor() == (1, 1, 1, 1)


@pytest.mark.parametrize("name", ["placement", "timeline", "policies"])
def test_a_name_is_never_a_formula(ax, name):
    cluster = raddle.Cluster([raddle.Node(FORMULA, rack=FORMULA), raddle.Node("b", label=FORMULA)])
    scenario = Scenario({"duration": "1m", "cluster": {"nodes": cluster}, "groups": {"web": {"count": 1}}})
    subjects = {
        "placement": raddle.place(cluster, 1),
        "timeline": scenario.run(),
        "policies": {FORMULA: [FORMULA], "job_time": [1]},
    }

    getattr(plot, name)(subjects[name], ax=ax)

    assert any(FORMULA in label.get_text() for label in ax.get_xticklabels() + ax.get_yticklabels())


def test_nothing_is_drawn_without_fuss(ax):
    plot.placement(raddle.place(raddle.Cluster([]), 0), ax=ax)
    plot.timeline(raddle.Simulation(1), ax=ax)
    plot.policies({"job_time": []}, ax=ax)
    assert not ax.collections


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.placement(raddle.Cluster.virtual()), "must be a Plan"),
        (
            lambda: plot.placement(raddle.place(raddle.Cluster.virtual(), 1), ax=Figure()),
            "must be a matplotlib Axes",
        ),
        (lambda: plot.locality(raddle.Cluster.virtual(), [["node1"]], []), "counts is empty"),
        (lambda: plot.locality(raddle.Cluster.virtual(), []), "no blocks"),
        (lambda: plot.locality(raddle.Cluster.virtual(), [["node1"]], 4), "must be a list"),
        (lambda: plot.locality(raddle.Cluster.virtual(), [["node1"]], where="os=none"), "lack os=none"),
        (lambda: plot.timeline(Scenario(troubled(4)).run(trace=False)), "trace=True"),
        (lambda: plot.timeline("trace.json"), "a Result"),
        (lambda: plot.policies({"job_time": [1]}, "speed"), "no column 'speed'; they have job_time"),
        (lambda: plot.policies({"digest": ["xy"]}, "digest"), "not a column of numbers"),
    ],
)
def test_bad_arguments_are_named(draw, message):
    with pytest.raises(raddle.InputError, match=message):
        draw()


@pytest.mark.parametrize(
    ("command", "name", "start"),
    [
        (["plan", "-n", "3"], "plan.PNG", b"\x89PNG"),
        (["simulate", f"{EXAMPLES}/spot-wave.yaml"], "run.svg", b"<?xml"),
    ],
)
def test_a_command_saves_its_plot_and_prints_the_same(command, name, start, tmp_path, capsys):
    assert main(command) == 0
    printed = capsys.readouterr().out

    assert main([*command, "--plot", str(tmp_path / name)]) == 0

    assert capsys.readouterr().out == printed
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("name", "message"), [("plan", "ends in a format"), ("no/plan.png", "there is no folder")]
)
def test_a_plot_that_cannot_be_saved_is_refused_first(name, message, tmp_path, capsys):
    assert main(["plan", "-n", "3", "--plot", str(tmp_path / name)]) == 2
    printed = capsys.readouterr()
    assert (printed.out, message in printed.err) == ("", True)


def test_a_gangs_timeline_marks_only_the_worker_that_was_lost():
    simulation = raddle.Simulation(4)
    simulation.model("w", run_time="10m")
    with raddle.Application("train", on=simulation) as app:
        gang = app.add_job("w", ["work"], count=4, together=True)
        gang.wait_ready()
        simulation.preempt("w-2", notice="0s")
        gang.join()
        for source in app, simulation:
            assert [mark.worker for mark in History.of(source).spans["lost"]] == ["w-2"]

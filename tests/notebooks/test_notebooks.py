import json
import re

import nbformat
import pytest

from notebooks.refresh import FOLDER, executed, is_worth_keeping

NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))

# What each notebook's text says of its outputs, as a last cell.
CLAIMS = {
    "1": """
assert plan.node_local_bytes > 0.98 * plan.node_local_bytes_bound > plans[-1].node_local_bytes
assert max(worker.bytes for worker in plan.workers) < 1.05 * plan.bytes / 4
assert close.node_local_bytes >= plans[-1].node_local_bytes""",
    "2": """
assert raddle.place(cluster, 10, size=size, where=where).unplaced == 3
started = [event for event in app.history if isinstance(event, raddle.events.WorkerStarted)]
assert min(event.time for event in started if event.worker.group == "train") >= app.groups["render"].ended()[0].time""",
    "3": """
assert agreeing == len(check) == 12 and 0.2 < check["false stop", "arithmetic"]["1h", 3] < 0.8
assert abs(chance_of_stop("forever", 2, 10, 30) - (1 - 4 * math.exp(-3))) < 1e-9
assert (window, limit) == ("1h", 8) and best["missed"] == 0 and false_stop["10m", 3] > 0.9""",
    "4": """
assert cost["lost_work"]["raddle", "50%"] < 1.1 * cost["lost_work"]["raddle", "0%"]
assert cost["lost_work"]["spark", "50%"] > 5 * cost["lost_work"]["spark", "0%"]
assert enough["raddle"] == ["1m", "2m", "5m"]
assert spent["lost_work"][True, "2m"] == 0 and spent["lost_work"][False, "2m"] > 10""",
    "5": "assert read.value == 1000",
}


def outputs(notebook):
    return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]


def texts(notebook):
    """What each cell showed, but for pictures."""
    return [
        [
            each.get("text") or each.data["text/plain"]
            for each in cell
            if is_worth_keeping(each) and "image/png" not in each.get("data", ())
        ]
        for cell in outputs(notebook)
    ]


def kinds(notebook):
    """The forms in which each cell showed something."""
    return [
        {form for each in cell if is_worth_keeping(each) for form in each.get("data", ["stdout"])}
        for cell in outputs(notebook)
    ]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_stored_notebook_reads_well_unrun(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    stored = [output for cell in outputs(notebook) for output in cell]

    assert re.fullmatch(r"# .*\?", notebook.cells[0].source.splitlines()[0])
    assert counts == list(range(1, len(counts) + 1))
    assert stored
    assert all(output.output_type != "error" and is_worth_keeping(output) for output in stored)
    assert not re.findall(r"(?<![\w.])/(?:home|root|tmp|usr|var|work|Users)/\S*", json.dumps(texts(notebook)))
    assert path.stat().st_size < 150_000


@pytest.mark.parametrize(
    "path",
    [pytest.param(path, marks=[pytest.mark.spark] * ("spark" in path.name)) for path in NOTEBOOKS],
    ids=lambda path: path.stem,
)
def test_a_notebook_runs_and_bears_out_its_text(path):
    notebook = nbformat.read(path, as_version=4)
    stored = kinds(notebook)
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS.get(path.name[0], "")))

    assert kinds(executed(notebook))[:-1] == stored, "run tests/notebooks/refresh.py"


def run_cells(*cells):
    return executed(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))))


def test_the_last_redraw_comes_before_a_wait_or_a_close_returns(tmp_path):
    """The thread that redraws is held back, so that it cannot make up for one."""
    gate = tmp_path / "gate"
    notebook = run_cells(
        f"""
import os, threading, raddle, raddle.display.live
raddle.display.live.REDRAW_SECONDS = 3600
os.mkfifo({str(gate)!r})
app, other = raddle.Application("live"), raddle.Application("other")
job = app.add_job("scan", ["cat", {str(gate)!r}])
job""",
        "job.wait_ready()\njob",
        "unfinished = other.add_job('long', ['sleep', '3600'], count=2)\nunfinished",
        """
broken = raddle.Application("broken", policy=raddle.Policy(max_attempts=1))
failing = broken.add_job("bad", ["sh", "-c", "echo no such shop >&2; exit 3"])
failing""",
        f"""
open({str(gate)!r}, "w").close()
job.join()
other.close()
try:
    await failing.join_async()
except raddle.GroupFailedError:
    print(sum(thread.name == "raddle-display" for thread in threading.enumerate()) <= 3)""",
    )

    [[first], [second], [unfinished], [failing], [one_thread_each]] = texts(notebook)
    assert first.startswith("Job scan: succeeded")
    assert second == first
    assert unfinished.startswith("Job long: stopped")
    assert failing.startswith("Job bad: failed")
    assert "no such shop" in failing
    assert one_thread_each == "True\n"


def test_a_closed_dask_cluster_is_stored_as_stopped_and_without_its_widget():
    cells = [
        "from raddle.dask import RaddleCluster\n"
        "cluster = RaddleCluster(n_workers=2, where='os=none', dashboard_address=None)\ncluster",
        "cluster.close()",
    ]
    first, _ = outputs(run_cells(*cells))
    card, controls = (each for each in first if each.output_type == "display_data")
    assert card.data["text/plain"].startswith("Dask cluster dask: stopped")
    assert controls.data == {"text/plain": ""}

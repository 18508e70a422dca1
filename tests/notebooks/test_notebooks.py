import json
import re

import nbformat
import pytest

from notebooks.refresh import FOLDER, executed, is_worth_keeping

NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))

# What each notebook's text says of its outputs, as a last cell.
CLAIMS = {
    "1": "assert plan.node_local_bytes > 0.98 * plan.node_local_bytes_bound > plans[-1].node_local_bytes",
    "2": "assert raddle.place(cluster, 10, size=size, where=where).unplaced == 3",
    "3": """
assert survival.to_numpy().tolist() == [[0, 1, 1], [0, 1, 1], [0, 0, 0]]
assert set(runs[runs["failure"].isna()].groupby(list(settings)).groups) == {("1m", 40)}
assert healthy.run(trace=False).failure is None""",
    "4": """
assert cost["lost_work"]["raddle", "50%"] < 1.1 * cost["lost_work"]["raddle", "0%"]
assert cost["lost_work"]["spark", "50%"] > 5 * cost["lost_work"]["spark", "0%"]
lost = runs[runs["policy"] == "raddle"].groupby("faults.0.notice")["lost_work"].median()
assert lost["10s"] > 5 * lost["1m"] and lost["1m"] < 1.1 * lost["5m"]""",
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


def test_a_live_group_redraws_itself_while_later_cells_run(tmp_path):
    gate = tmp_path / "gate"
    cells = [
        f"""
import os, threading, raddle
os.mkfifo({str(gate)!r})
app = raddle.Application("live")
job = app.add_job("scan", ["cat", {str(gate)!r}])
job""",
        "job.wait_ready()\njob",
        f"""
open({str(gate)!r}, "w").close()
job.join()
followers = [thread for thread in threading.enumerate() if thread.name == "raddle-display"]
app.close()
for thread in followers:
    thread.join()
print(len(followers))""",
    ]

    notebook = executed(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))))

    [[first], [second], [followers]] = texts(notebook)
    assert "1 succeeded" in first
    assert second == first
    assert followers == "1\n"

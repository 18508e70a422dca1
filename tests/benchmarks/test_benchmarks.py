"""Rehearses the benchmarks, so that they keep working. No figure is judged here."""

import json
import math
import shutil
from importlib.util import find_spec

import pytest

from benchmarks import run
from benchmarks.measure import Row

needs_peers = pytest.mark.skipif(
    not (find_spec("pyspark") and shutil.which("javac")), reason="needs pyspark and a JDK"
)


@needs_peers
def test_every_suite_gives_figures(tmp_path):
    suites = [suite for suite in run.SUITES if not getattr(run.load(suite), "NEEDS_YARN", False)]
    figures = tmp_path / "figures.json"
    assert run.main([*suites, "--quick", "--json", str(figures)]) == 0

    written = json.loads(figures.read_text())["suites"]
    assert list(written) == suites
    for rows in written.values():
        assert rows
        assert all(math.isfinite(row["ours"]) for row in rows)


def test_a_broken_suite_fails_the_command_and_loses_no_figure(tmp_path, monkeypatch, capsys):
    def breaks(bench):
        yield Row("before the fault", 1, "s")
        raise RuntimeError("the fault")

    monkeypatch.setattr(run.load("place"), "run", breaks)
    figures = tmp_path / "figures.json"
    assert run.main(["place", "conversion", "--quick", "--json", str(figures)]) == 1

    written = json.loads(figures.read_text())["suites"]
    assert [row["work"] for row in written["place"]] == ["before the fault"]
    assert written["conversion"]
    assert "the fault" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("row", "ratio", "met"),
    [
        (Row("time", 1, "s", "peer", 20, target=20), 20, True),
        (Row("time", 2, "s", "peer", 20, target=20), 10, False),
        (Row("share", 98, "blocks", "peer", 100, target=0.99, less_is_better=False), 0.98, False),
        (Row("alone", 1, "s"), None, None),
    ],
)
def test_a_row_is_judged_by_its_ratio(row, ratio, met):
    assert (row.ratio, row.met) == (ratio, met)


def test_only_tasks_of_a_stage_that_has_succeeded_count_as_run_again():
    pytest.importorskip("pyspark")

    def start(stage):
        return {"Event": "SparkListenerTaskStart", "Stage ID": stage}

    def end(stage, **more):
        return {"Event": "SparkListenerStageCompleted", "Stage Info": {"Stage ID": stage, **more}}

    lost_output = [start(0), end(0), start(1), end(1, **{"Failure Reason": "fetch"})]
    assert run.load("spark_jobs").tasks_run_again([*lost_output, start(0), start(0), end(0), start(1)]) == 2

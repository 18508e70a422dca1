import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_the_example_gets_the_exact_answer_though_a_worker_fails(tmp_path):
    """In a copy whose installation is the one under test."""
    copy = tmp_path / "a [copy]"
    for folder in "docs", "examples", "scripts":
        shutil.copytree(ROOT / folder, copy / folder)
    (copy / "scripts/install").write_text("#!/bin/sh\n")
    (copy / ".venv/bin").mkdir(parents=True)
    (copy / ".venv/bin/activate").write_text(f"PATH='{Path(sys.executable).parent}':$PATH")
    done = subprocess.run([copy / "scripts/example"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("A plain count of the same files agrees on every word.\n")
    assert done.stderr.count("failing on purpose") == 1
    assert "node-local" not in done.stderr


def run_usage_line(example, folder):
    """Run the first command in an example's docstring, in a folder with one page to count."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "docs").mkdir()
    (folder / "docs/page.md").write_text("warp weft warp\n")
    command = (ROOT / "examples" / example).read_text().splitlines()[2]
    env = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])}
    done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_example_driver_counts_words(tmp_path):
    run_usage_line("driver.py", tmp_path)
    assert "".join(part.read_text() for part in tmp_path.glob("counts/part-*")) == "warp\t2\nweft\t1\n"


@pytest.mark.spark
def test_the_example_spark_job_counts_words(tmp_path):
    pytest.importorskip("pyspark")
    assert run_usage_line("spark_count.py", tmp_path) == "warp 2\nweft 1\n"

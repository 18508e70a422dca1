import shutil
import subprocess
import sys
from pathlib import Path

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

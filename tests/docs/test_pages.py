"""Runs the docs' examples, and follows their links.

A page's Python blocks run in order, in one process. `<!-- needs: yarn -->` on the line before a block gives it the
test cluster, and `<!-- not run: why -->` leaves it out.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- (needs: yarn|not run: .+) -->\n)?```python\n((?s:.*?))^```$", re.MULTILINE)


def examples():
    for page in PAGES:
        blocks = [
            (note, code) for note, code in BLOCK.findall(page.read_text()) if not note.startswith("not run")
        ]
        script = "\n".join(code for _, code in blocks)
        marks = [pytest.mark.yarn] * any(note for note, _ in blocks) + [pytest.mark.spark] * (
            "raddle.spark" in script
        )
        if script:
            yield pytest.param(script, marks=marks, id=page.stem)


@pytest.mark.parametrize("script", list(examples()))
def test_the_examples_run(script, tmp_path, request):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "page.py").write_text(script)
    env = os.environ | {
        "MPLBACKEND": "agg",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
    }
    if request.node.get_closest_marker("yarn"):
        env |= request.getfixturevalue("yarn").env
    run = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"], ids=lambda page: page.stem
)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []

"""The notebooks that invite a reader to put in other settings, run with other settings."""

import nbformat

from notebooks.refresh import FOLDER, executed


def printed(number, settings):
    """What a notebook prints with `settings` added to its first cell of code, which holds its own."""
    [path] = FOLDER.glob(f"{number}-*.ipynb")
    notebook = nbformat.read(path, as_version=4)
    first, *_ = cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any("progress=False" in cell.source for cell in cells)
    first.source += "\n" + "\n".join(f"{name} = {value!r}" for name, value in settings.items())
    return "".join(
        output.get("text", "") for cell in executed(notebook).cells for output in cell.get("outputs", ())
    )


def test_the_window_notebook_says_so_when_a_slow_leak_is_never_caught():
    text = printed(3, {"run_time": "15m", "windows": ["10m"], "limits": [40], "seeds": 2})
    assert "Use raddle.Policy(window='10m', max_failures=40)" in text
    assert "It misses the leaking release" in text


def test_the_window_notebook_takes_a_history_that_no_setting_survives(tmp_path):
    rows = [
        f"3/{day}/2024 09:00;web-{day}.example.com;{event}" for day in (13, 14) for event in ("crash", "down")
    ]
    (tmp_path / "own.csv").write_text("\n".join(["When;Server;Event", *rows]))
    own = {"history_file": str(tmp_path / "own.csv"), "workers": 3, "windows": ["forever"], "limits": [1]}
    text = printed(3, own | {"seeds": 2})
    assert "2 crashes in 1.4 days, and 2 other incidents" in text
    assert "Every setting stops the healthy service too often" in text


def test_the_spot_notebooks_conclusions_follow_a_notice_that_is_too_short():
    text = printed(4, {"notice": "10s", "other_notices": [], "seeds": 1})
    assert "raddle: with 10s of notice, a wave of 50% changes the lost work by +0 min" not in text
    assert "raddle: the wave adds at most a tenth to the lost work with no notice tried" in text
    assert "With 10s of notice and with a handler" in text
    assert "with a handler, 0.0% is lost work" not in text

"""Many runs of a scenario, in parallel."""

import itertools
import math
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import fields
from typing import Any

from raddle._core import sim as core
from raddle.base.errors import InputError
from raddle.base.shown import progress_bar
from raddle.sim.results import Result
from raddle.sim.scenario import Scenario, ScenarioLike, as_scenario
from raddle.sim.section import flag, whole
from raddle.sim.trace import Table
from raddle.sim.world import check_seed

MAX_RUNS = 10_000_000
_REFRESH_SECONDS = 0.1


def sweep(
    scenario: ScenarioLike,
    settings: Mapping[str, Iterable[Any]] | None = None,
    *,
    seeds: int | Iterable[int] = 10,
    threads: int | None = None,
    progress: bool = True,
) -> Table:
    """Run every combination of `settings` with every seed. Ctrl-C stops it.

    Args:
        scenario: A `Scenario`, or its file.
        settings: The values to try, by their place in the file: ``{"policy": ["raddle", "spark"]}``.
        seeds: The seeds, or how many from 0.
        threads: How many cores to use; by default all. The results do not depend on it.
        progress: Whether to show a bar, on a terminal or in a notebook.

    Returns:
        A column for each setting and each field of `Result`, with a row for each run.
    """
    base = as_scenario(scenario)
    if not isinstance(settings, Mapping | None):
        raise InputError(f'settings must be such as {{"policy": ["raddle", "spark"]}}; got {settings!r:.80}')
    choices = {place: _values(place, values) for place, values in (settings or {}).items()}
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        seeds = range(whole(1, MAX_RUNS)(seeds, "seeds"))
    seeds = _values("seeds", seeds)
    if len(seeds) * math.prod(map(len, choices.values())) > MAX_RUNS:
        raise InputError(f"the sweep has more runs than the limit of {MAX_RUNS:,}")
    seeds = [check_seed(seed) for seed in seeds]
    combinations = [
        dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())
    ]
    variants: list[Scenario] = [base.changed(each) if each else base for each in combinations]

    runs = core.Sweep([variant._core for variant in variants], seeds)
    threads = None if threads is None else whole(1, 4096)(threads, "threads")
    results = _watch(runs, len(variants) * len(seeds), threads, flag(progress, "progress"))
    rows = [
        Result._from_core(result, seed).to_dict() | combination
        for (combination, seed), result in zip(itertools.product(combinations, seeds), results, strict=True)
    ]
    columns = [*choices, *(each.name for each in fields(Result) if each.name != "trace")]
    return {column: [row[column] for row in rows] for column in columns}


def _values(place: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"the values to try for {place} must be a list, such as [{values!r:.80}]")
    if not (listed := list(itertools.islice(values, MAX_RUNS + 1))):
        raise InputError(f"there are no values to try for {place}")
    return listed


def _watch(runs: core.Sweep, total: int, threads: int | None, shown: bool) -> list[core.Result]:
    """Run the sweep on other threads, so that this one can draw the bar and hear Ctrl-C."""
    bar = progress_bar("Simulating", total) if shown else nullcontext(lambda _: None)
    with ThreadPoolExecutor(1) as pool, bar as update:
        try:
            finished = pool.submit(runs.run, threads)
            while not finished.done():
                update(runs.runs_done())
                wait([finished], _REFRESH_SECONDS)
            update(total)
            return finished.result()
        finally:
            runs.cancel()

"""Runs raddle and its peers side by side, on the same seeded inputs.

A suite is one file in suites/, with a function `run(bench)` that yields `measure.Row`. `bench.peers` is a
`peers.Peers`, `bench.seed` seeds the inputs, and `bench.quick` asks for a rehearsal: the same code, on
inputs so small that it takes about a second. test_benchmarks.py rehearses every suite, except those that set
`NEEDS_YARN = True`.
"""

import argparse
import importlib
import json
import os
import platform
import sys
import time
import traceback
from dataclasses import asdict, dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table

HERE = Path(__file__).resolve().parent
if __name__ == "__main__":
    sys.path[0] = str(HERE.parent)  # Helpers are imported as they are in the tests.

from benchmarks.peers import Peers  # noqa: E402

SUITES = sorted(path.stem for path in HERE.glob("suites/[a-z]*.py"))


@dataclass(frozen=True)
class Bench:
    peers: Peers
    seed: int
    quick: bool
    cases: Path | None = None


def parse_arguments(argv):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: all)")
    parser.add_argument("--seed", type=int, default=1, help="seeds every input")
    parser.add_argument(
        "--quick", action="store_true", help="rehearse on tiny inputs; the figures mean little"
    )
    parser.add_argument("--cases", type=Path, metavar="FILE", help="recorded placement cases, for `quality`")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures")
    arguments = parser.parse_args(argv)
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]}; there are {', '.join(SUITES)}")
    if arguments.cases and not arguments.cases.is_file():
        parser.error(f"there is no file {arguments.cases}")
    return arguments


def amount(value, unit):
    if value is None:
        return ""
    scales = {"s": {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}, "B": {"MB": 1e6, "kB": 1e3}}.get(unit)
    if scales is None:
        return f"{value:,.6g} {unit}"
    name = next((name for name, scale in scales.items() if value >= scale), list(scales)[-1])
    return f"{value / scales[name]:.3g} {name}"


def times(ratio):
    return "" if ratio is None else f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.4g}x"


def table_of(suite, rows):
    ours, theirs, ratio, target = (
        Column(h, justify="right") for h in ("raddle", "Peer's", "Ratio", "Target")
    )
    table = Table(
        "Work", ours, "Peer", theirs, ratio, target, "", title=suite, title_justify="left", box=None
    )
    for row in rows:
        figures = amount(row.ours, row.unit), row.peer, amount(row.theirs, row.unit)
        verdict = {None: "", True: "[green]met", False: "[red]MISSED"}[row.met]
        table.add_row(row.work, *figures, times(row.ratio), times(row.target), verdict)
    return table


def machine():
    models = [
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")
    ]
    described = {
        "cpu": models[0].partition(": ")[2] if models else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
    }
    for package in ("raddle", "pyspark", "highspy"):
        try:
            described[package] = version(package)
        except PackageNotFoundError:
            described[package] = None
    return described


def write(results, seed, path):
    suites = {
        suite: [asdict(row) | {"ratio": row.ratio, "met": row.met} for row in rows]
        for suite, rows in results.items()
    }
    report = {"machine": machine(), "seed": seed, "suites": suites}
    path.write_text(json.dumps(report, indent=1, default=float) + "\n")


def load(suite):
    return importlib.import_module(f"benchmarks.suites.{suite}")


def main(argv=None):
    """Returns 1 if a suite broke. The other suites still run, and the rows that it gave are kept."""
    arguments = parse_arguments(argv)
    console = Console(width=None if sys.stdout.isatty() else 180)
    results, broken = {}, []
    with Peers(quick=arguments.quick) as peers:
        bench = Bench(peers, arguments.seed, arguments.quick, arguments.cases)
        for suite in arguments.suites or SUITES:
            results[suite], start = [], time.monotonic()
            try:
                results[suite].extend(load(suite).run(bench))
            except Exception:
                traceback.print_exc()
                broken.append(suite)
            console.print(table_of(f"{suite} ({time.monotonic() - start:.0f} s)", results[suite]), "")
            if arguments.json:
                write(results, arguments.seed, arguments.json)
    if broken:
        print(f"these suites broke: {', '.join(broken)}", file=sys.stderr)
    return int(bool(broken))


if __name__ == "__main__":
    sys.exit(main())

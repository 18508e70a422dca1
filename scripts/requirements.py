"""Print what raddle depends on, with the extras given as in "test,kerberos", one requirement a line.

With --build instead, print what a build needs when pip does not isolate it.
"""

import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

PYPROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]


def requirements(extras: str) -> Iterator[str]:
    """Those of the extras, and of the extras that they include."""
    known = PROJECT["optional-dependencies"]
    for extra in filter(None, extras.split(",")):
        if extra not in known:
            sys.exit(f"there is no extra {extra!r}; there are {', '.join(known)}")
        for requirement in known[extra]:
            included = re.fullmatch(rf"{PROJECT['name']}\[(.+)\]", requirement)
            yield from requirements(included[1]) if included else [requirement]


if __name__ == "__main__":
    if sys.argv[1:] == ["--build"]:
        print(*PYPROJECT["build-system"]["requires"], "cmake", "ninja", sep="\n")
    else:
        print(*PROJECT["dependencies"], *requirements(",".join(sys.argv[1:])), sep="\n")

"""Prints docs/api.md from the docstrings: python scripts/api_reference.py > docs/api.md."""

import dataclasses
import functools
import importlib
import inspect
from collections.abc import Iterator
from types import FunctionType, ModuleType

SUFFIXES = "", ".worker", ".events", ".sim", ".plot", ".spark", ".dask", ".yarn", ".hdfs", ".testing"
MODULES = [importlib.import_module(f"raddle{suffix}") for suffix in SUFFIXES]
MADE_BY_RADDLE = {"AllowedHosts", "Group", "Job", "LossReason", "Master", "Plan", "Rival", "Service"}
PREFACE = """# API reference

Every public name, with the first line of its docstring. `help()` has the rest. `=` marks an argument with a default.
"""


def public_names(module: ModuleType) -> list[str]:
    """Those in ``__all__``, or else those that the module defines."""
    own = (
        name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__
    )
    return list(getattr(module, "__all__", None) or (name for name in own if not name.startswith("_")))


def members(cls: type) -> Iterator[tuple[str, object]]:
    """A class's methods and properties, with those of its bases that have no entry of their own."""
    listed = {id(value) for module in MODULES for value in vars(module).values()}
    for base in cls.__mro__:
        if id(base) in listed and base is not cls:
            return
        if base.__module__.startswith("raddle.") and "._core" not in base.__module__:
            for name, value in vars(base).items():
                is_member = isinstance(
                    value, property | functools.cached_property | classmethod | FunctionType
                )
                if is_member and not name.startswith("_") and name not in inspect.get_annotations(base):
                    yield name, getattr(cls, name)


def spelt(name: str, value: object) -> str:
    """The name, with its arguments if users call it."""
    is_native = inspect.isclass(value) and not inspect.isfunction(value.__init__)
    if is_native or name in MADE_BY_RADDLE or not callable(value):
        return name
    words = []
    for each in inspect.signature(value).parameters.values():
        if each.kind == each.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        if each.name != "self" and not each.name.startswith("_"):
            words.append(stars + each.name + "=" * (each.default is not each.empty))
    return f"{name}({', '.join(words)})"


def summary(name: str, value: object) -> str:
    """The first paragraph of a docstring. A public name with none is an error."""
    if name.isupper():
        return f"A `{type(value).__name__}`."
    text = inspect.getdoc(value)
    if not text or (dataclasses.is_dataclass(value) and text.startswith(f"{name}(")):
        raise SystemExit(f"{name} has no docstring")
    return " ".join(text.partition("\n\n")[0].split()).replace("``", "`")


def lines() -> Iterator[str]:
    """The page."""
    yield PREFACE.rstrip()
    seen = set()
    for module in MODULES:
        yield f"\n## {module.__name__}\n\n{summary(module.__name__, module)}\n"
        for name in public_names(module):
            value = getattr(module, name)
            if inspect.ismodule(value) or id(value) in seen:
                continue
            seen.add(id(value))
            yield f"- **`{spelt(name, value)}`**: {summary(name, value)}"
            for member, each in members(value) if inspect.isclass(value) else ():
                yield f"  - `{spelt(member, each)}`: {summary(member, each)}"


if __name__ == "__main__":
    print(*lines(), sep="\n")

"""Settings from a YAML file or from Python, read so that every error names its place."""

import difflib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NoReturn, TypeVar

from raddle.base.arguments import is_text
from raddle.base.errors import InputError
from raddle.base.units import parse_duration, parse_memory
from raddle.model.resources import Resources

T = TypeVar("T")
Parser = Callable[[Any, str], T]
"""Takes a value, and its name for messages."""


class Section:
    """One mapping of settings. Keys match in any letter case, and with ``-`` or a space for ``_``.

    Args:
        values: The mapping.
        source: Its file, or empty.
        path: Where it stands, such as ``groups.web``.
        line: Where it begins.
        warn: Takes the message about a setting that has no effect. With None, such a setting is refused.
    """

    def __init__(
        self,
        values: Any,
        source: str = "",
        path: str = "",
        line: int | None = None,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        self._source, self._path, self._line, self._warn = source, path, line, warn
        if not isinstance(values, Mapping):
            self.refuse(f"expected settings as `name: value`, got {brief(values)}")
        self._values: Mapping[Any, Any] = values
        self._spelling = {plain(key): key for key in values}

    def __contains__(self, key: str) -> bool:
        return self._values.get(self._spelling.get(plain(key))) is not None

    def __iter__(self) -> Iterator[Any]:
        """The keys as they were written."""
        return iter(self._values)

    def is_blank(self, key: str) -> bool:
        """Whether the key is written, with no value."""
        return plain(key) in self._spelling and key not in self

    def allow(self, *keys: str) -> None:
        """Refuse other keys."""
        for key in self._values:
            if plain(key) not in keys:
                close = difflib.get_close_matches(plain(key), keys, n=1)
                hint = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(keys)}"
                self.refuse(f"unknown key {brief(key)}; {hint}", key)
            if self._spelling[plain(key)] != key:
                self.refuse(f"{plain(key)} is given twice", self._spelling[plain(key)])

    def get(self, key: str, parse: Parser[T]) -> T | None:
        """The parsed value, or None if there is none."""
        return self.require(key, parse) if key in self else None

    def require(self, key: str, parse: Parser[T]) -> T:
        """The parsed value, which must be there."""
        if key not in self:
            self.refuse(f"{key} is missing")
        with self.blamed(key):
            return parse(self._values[self._written(key)], key)

    def fill(self, target: object, **parsers: Parser[Any]) -> None:
        """Set the attributes of `target` that have a value here."""
        for key, parse in parsers.items():
            if key in self:
                setattr(target, key, self.require(key, parse))

    def section(self, key: str) -> "Section":
        """The mapping under `key`; an empty one if there is none."""
        values = self._values[self._written(key)] if key in self else {}
        return Section(values, self._source, self._below(key), self._line_of(key), self._warn)

    def sections(self, key: str) -> list["Section"]:
        """The mappings in the list under `key`."""
        items = self.get(key, _items) or []
        lines = [min(getattr(item, "lines", {}).values(), default=self._line_of(key)) for item in items]
        return [
            Section(item, self._source, f"{self._below(key)}.{index}", line, self._warn)
            for index, (item, line) in enumerate(zip(items, lines, strict=True))
        ]

    @contextmanager
    def blamed(self, key: str | None = None) -> Iterator[None]:
        """Add this place to an InputError from within."""
        try:
            yield
        except InputError as error:
            self.refuse(str(error), key)

    def refuse(self, problem: str, key: str | None = None) -> NoReturn:
        """Raise an InputError that names this place, and the line of `key`."""
        raise InputError(self._placed(problem, key)) from None

    def has_no_effect(self, key: str, why: str) -> None:
        """Refuse a setting that would be ignored, or warn of it."""
        message = self._placed(f"{key} has no effect {why}", key)
        if self._warn is None:
            raise InputError(message)
        self._warn(message)

    def _placed(self, problem: str, key: str | None) -> str:
        line = self._line if key is None else self._line_of(key)
        place = [self._source, f"line {line}" if line else "", self._path]
        return ": ".join(filter(None, [", ".join(filter(None, place)), problem]))

    def _written(self, key: str) -> Any:
        return key if key in self._values else self._spelling.get(plain(key))

    def _line_of(self, key: str) -> int | None:
        lines: Mapping[Any, int] = getattr(self._values, "lines", {})
        return lines.get(self._written(key), self._line)

    def _below(self, key: str) -> str:
        return f"{self._path}.{key}" if self._path else key


def plain(key: object) -> str:
    """A key or a keyword as the manual spells it."""
    return str(key).strip().lower().replace("-", "_").replace(" ", "_")


def brief(value: object) -> str:
    """A value for a message. YAML's aliases can make a short list huge, so containers are only named."""
    if isinstance(value, Mapping | list):
        return "a list" if isinstance(value, list) else "a mapping"
    return "nothing" if value is None else f"{value!r:.80}"


def whole(least: int, most: int = 2**31 - 1) -> Parser[int]:
    """A parser of whole numbers in a range."""

    def parse(value: Any, name: str) -> int:
        try:
            if not isinstance(value, bool) and least <= (parsed := int(str(_scalar(value)))) <= most:
                return parsed
        except ValueError:
            pass
        raise InputError(f"{name} must be a whole number from {least:,} to {most:,}; got {brief(value)}")

    return parse


def number(least: float, most: float) -> Parser[float]:
    """A parser of numbers in a range, which also takes ``30%``."""

    def parse(value: Any, name: str) -> float:
        written = str(_scalar(value)).strip()
        try:
            parsed = float(written[:-1]) / 100 if written.endswith("%") else float(written)
        except ValueError:
            parsed = math.nan
        if not least <= parsed <= most:
            raise InputError(f"{name} must be a number from {least:g} to {most:g}; got {brief(value)}")
        return parsed

    return parse


def one_of(*choices: str) -> Parser[str]:
    """A parser of keywords."""

    def parse(value: Any, name: str) -> str:
        if plain(_scalar(value)) not in choices:
            raise InputError(f"{name} must be one of {', '.join(choices)}; got {brief(value)}")
        return plain(value)

    return parse


def flag(value: Any, name: str) -> bool:
    """Parse true or false."""
    return one_of("true", "false", "yes", "no", "on", "off")(value, name) in ("true", "yes", "on")


def text(value: Any, name: str) -> str:
    """Parse a string."""
    if not is_text(value):
        raise InputError(f"{name} must be text; got {brief(value)}")
    return value


def duration(value: Any, name: str) -> timedelta:
    """Parse a time with its unit. 0 needs none."""
    return timedelta(0) if value in (0, "0") else parse_duration(_scalar(value), name)


def period(value: Any, name: str) -> timedelta:
    """Parse the time between two things that repeat."""
    if (parsed := duration(value, name)) < timedelta(milliseconds=1):
        raise InputError(f"{name} must be at least 1 ms")
    return parsed


def names(value: Any, name: str) -> list[str]:
    """Parse a list of names, or one string of them with commas between."""
    listed = value.split(",") if isinstance(value, str) else _items(value, name)
    parsed = [each for item in listed if (each := text(item, f"each of {name}").strip())]
    if not parsed:
        raise InputError(f"{name} must name at least one")
    return parsed


def resources(value: Any, name: str) -> Resources:
    """Parse amounts such as ``{cores: 4, memory: 8g}``."""
    if isinstance(value, Resources):
        return value
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be amounts, such as {{cores: 4, memory: 8g}}; got {brief(value)}")
    amounts = {}
    for written, amount in value.items():
        kind = str(written).lower()
        amounts[kind] = (parse_memory if kind == "memory" else whole(0))(_scalar(amount), kind)
    return Resources.from_amounts(amounts)


def _scalar(value: Any) -> Any:
    return brief(value) if isinstance(value, Mapping | list) else value


def _items(value: Any, name: str) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise InputError(f"{name} must be a list; got {brief(value)}")
    return value

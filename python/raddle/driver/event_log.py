"""Events as JSON Lines. The form follows from the classes in `raddle.events`, so a new one needs nothing here."""

import dataclasses
import functools
import json
import logging
import os
import types
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Self, overload

from raddle import events
from raddle.base.arguments import as_path
from raddle.base.errors import InputError
from raddle.base.read_only import read_only
from raddle.base.shown import Tabular
from raddle.events import Event
from raddle.model.resources import Resources

logger = logging.getLogger("raddle")

_LONGEST_LINE = 2**24
_ON_THE_CLOCK = "time", "deadline"


@read_only
class EventLog(Tabular, Sequence[Event]):
    """Events in order, as `Application.record_events` saves them. `raddle.plot.timeline` draws one.

    Args:
        history: The events, such as `Application.history`.
        began: When their clock stood at 0. None in a simulation.
    """

    def __init__(self, history: Iterable[Event], began: datetime | None = None) -> None:
        self._events = tuple(history) if isinstance(history, Iterable) else (history,)
        if not all(isinstance(each, Event) for each in self._events):
            raise InputError(f"EventLog takes events, and EventLog.read a file; got {history!r:.80}")
        self.began = began

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file. If several drivers wrote it in turn, all times are put on the clock of the first."""
        file = as_path(path, "a file of events")
        try:
            with file.open(encoding="utf-8-sig") as text:
                return cls._from_lines(iter(lambda: text.readline(_LONGEST_LINE), ""), str(file))
        except OSError as error:
            raise InputError(f"cannot read {file}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InputError(f"{file} is not UTF-8 text, so it is no file of events") from None

    @classmethod
    def _from_lines(cls, lines: Iterable[str], origin: str) -> Self:
        history, began = list[Event](), None
        for number, line in enumerate(lines, 1):
            try:
                if not line.strip():
                    continue
                event, at = _parse(line)
                if at is not None:
                    began = began or at - event.time
                    event = _moved(event, at - event.time - began)
                history.append(event)
            except (ValueError, TypeError, OverflowError, RecursionError) as error:
                is_json = not isinstance(error, json.JSONDecodeError)
                if not is_json and line.startswith('{"event"') and not line.endswith("}\n"):
                    logger.warning(
                        "%s, line %d: this line is left out, because its driver stopped in the middle of writing it",
                        origin,
                        number,
                    )
                    continue
                why = error if is_json else "it is not one JSON object"
                raise InputError(f"{origin}, line {number}: {why}") from None
        return cls(history, began)

    @overload
    def __getitem__(self, index: int) -> Event: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Event]: ...
    def __getitem__(self, index: int | slice) -> Event | Sequence[Event]:
        return self._events[index]

    def __len__(self) -> int:
        return len(self._events)

    def __repr__(self) -> str:
        return f"<EventLog: {len(self):,} events>"

    def _rows(self) -> Iterator[dict[str, Any]]:
        """Each event with the fields of its worker and outcome among its own, and `at` as a datetime."""
        for event in self:
            row = {"event": type(event).__name__, "at": self.began and self.began + event.time}
            for name, value in _plain(event).items():
                if not isinstance(value, dict):
                    row[name] = value
                    continue
                for inner, each in value.items():
                    row[name if inner == "name" else inner] = each
            yield row | {"text": str(event)}


def line_of(event: Event, began: datetime | None) -> str:
    """An event as a line of a file, in ASCII. `began` is when its clock stood at 0."""
    at = began and (began + event.time).isoformat(timespec="microseconds")
    return json.dumps({"event": type(event).__name__, "at": at, **_plain(event), "text": str(event)}) + "\n"


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {
            each.name.lstrip("_"): _plain(getattr(value, each.name)) for each in dataclasses.fields(value)
        }
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return value.total_seconds() if isinstance(value, timedelta) else value


def _parse(line: str) -> tuple[Event, datetime | None]:
    stored = json.loads(line)
    name = stored.get("event") if isinstance(stored, dict) else None
    kind = getattr(events, name, None) if isinstance(name, str) else None
    if not (isinstance(kind, type) and issubclass(kind, Event)):
        raise ValueError(f"this raddle has no event {name!r:.80}" if name else 'it has no "event"')
    at = stored.get("at")
    return _typed(kind, stored, kind.__name__), None if at is None else datetime.fromisoformat(at)


def _moved(event: Event, by: timedelta) -> Event:
    times = {name: time + by for name in _ON_THE_CLOCK if (time := getattr(event, name, None)) is not None}
    return dataclasses.replace(event, **times) if by else event


def _typed(kind: Any, value: Any, name: str) -> Any:
    """The reverse of `_plain`, for a field of the type `kind`."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return None if value is None and type(None) in parts else _typed(parts[0], value, name)
    if origin is typing.Literal and value in parts:
        return value
    if origin is tuple and isinstance(value, list):
        return tuple(_typed(parts[0], each, name) for each in value)
    if kind is Resources and isinstance(value, dict):
        return Resources.from_amounts(value)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        given = {}
        for field, key, hint in _fields_of(kind):
            if key in value:
                given[field.name] = _typed(hint, value[key], key)
            elif field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
                raise ValueError(f"{name} lacks {key!r}")
        return kind(**given)
    if kind in (timedelta, float) and type(value) in (int, float):
        return timedelta(seconds=value) if kind is timedelta else float(value)
    if type(value) is kind:
        return value
    raise ValueError(f"{name} cannot be {value!r:.80}")


@functools.cache
def _fields_of(kind: type) -> list[tuple[dataclasses.Field[Any], str, Any]]:
    hints = typing.get_type_hints(kind)
    return [(each, each.name.lstrip("_"), hints[each.name]) for each in dataclasses.fields(kind)]

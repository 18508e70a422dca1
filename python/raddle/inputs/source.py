"""A file being read, in bounded memory, with errors that name it and the place."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, TextIO

from raddle._core.inputs import occurrences
from raddle.base.arguments import as_path
from raddle.base.errors import InputError

_LONGEST_JSON = 2**29  # 100,000 nodes at 5 KB each.
_LONGEST_GAP = 2**20  # In lines: as many as a spreadsheet has rows.
_HEAD = 2**16
_CHUNK = 2**16  # Small enough to stay in the processor's cache.

# At the start of any line, since `curl -i` and pasted prompts put lines above it.
_JSON_START = re.compile(r'^[ \t]*(\{|\[\s*[]{["])', re.MULTILINE)
_MORE_JSON = re.compile(r'[{}"]')


class Source:
    """An open text file that is read once, so that it may be a pipe.

    Attributes:
        name: What errors call it.
        head: Its first characters, from which to tell its format.
        longest_gap: How many lines in a row may hold no data.
    """

    def __init__(self, name: str, file: TextIO) -> None:
        self.name, self._file, self.longest_gap = name, file, _LONGEST_GAP
        self.head = file.read(_HEAD)
        if "\0" in self.head:
            raise self.error("this holds NUL bytes, so it is binary or UTF-16; save it as UTF-8 text")
        if "\x1b[" in self.head:
            raise self.error("this holds a terminal's colour codes; save it again without colour")
        if not self.head.strip() and len(self.head) < _HEAD:
            raise self.error("the file is empty")
        if re.match(r"\s*<[?!a-zA-Z]", self.head):
            raise self.error(
                "this is XML or HTML; save the server's JSON reply, with curl -H 'Accept: application/json'"
            )

    @property
    def is_json(self) -> bool:
        """Whether it holds JSON and not lines."""
        return _JSON_START.search(self.head) is not None

    def error(self, message: object, place: int | str | None = None) -> InputError:
        """An error to raise. `place` is a line number, or words such as ``"node 3"``."""
        place = f"line {place}" if isinstance(place, int) else place
        return InputError(f"{self.name}, {place}: {message}" if place else f"{self.name}: {message}")

    @contextmanager
    def chunks(self) -> Iterator[Iterator[str]]:
        """All the text, for one of the core's readers. Within the block, its errors get the file's name."""
        try:
            yield chain([self.head], iter(partial(self._file.read, _CHUNK), ""))
        except InputError as error:  # It begins with the line.
            raise InputError(f"{self.name}, {error}") from None

    def json(self, keys: tuple[str, ...], expected: str) -> tuple[str, Any]:
        """The first of `keys` that the document has, and its value. `expected` words what it should be."""
        start = _JSON_START.search(self.head)
        assert start is not None
        wrong_kind = self.error(f"this JSON is not {expected}: it has no {keys[0]!r} at the top")
        if len(self.head) == _HEAD and not any(f'"{key}"' in self.head for key in keys):
            raise wrong_kind
        too_long = self.error("the JSON is longer than the limit of 512 MiB")
        if self._size() > _LONGEST_JSON:
            raise too_long
        text = self.head + self._file.read(_LONGEST_JSON)
        if self._file.read(1):
            raise too_long

        document = self._parse(text, start.start(1))
        if isinstance(document, dict):
            if isinstance(remote := document.get("RemoteException"), dict):
                said = f"{remote.get('exception')}: {remote.get('message')}"
                raise self.error(f"the server answered with an error: {said:.500}")
            for key in keys:
                if key in document:
                    return key, document[key]
        raise wrong_kind

    def refuse_past(self, limit: int, things: str, *markers: bytes, besides: int = 0) -> None:
        """Refuse a file that has one of `markers` more than `limit` times, far sooner than parsing would.

        `besides` of them, such as a header's, are not counted. A pipe cannot be looked through beforehand, so
        readers also count as they go.
        """
        size = self._size()
        seen = dict.fromkeys(markers, -besides)
        for offset in range(0, size, _CHUNK):
            # The count stops once the rest is too short to pass the limit.
            if not (possible := [m for m in markers if seen[m] + (size - offset) // len(m) > limit]):
                return
            chunk = os.pread(self._file.fileno(), _CHUNK + max(map(len, markers)), offset)
            for marker in possible:
                seen[marker] += occurrences(chunk[: _CHUNK + len(marker) - 1], marker)
                if seen[marker] > limit:
                    raise self.error(f"there are more {things} than the limit of {limit:,}")

    def _size(self) -> int:
        return os.fstat(self._file.fileno()).st_size if self._file.seekable() else 0

    def _parse(self, text: str, start: int) -> Any:
        try:
            document, end = json.JSONDecoder().raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise self.error(_json_fault(error), f"line {error.lineno}, column {error.colno}") from None
        except (RecursionError, ValueError):
            raise self.error("the JSON is nested too deeply, or has a number too long to read") from None
        # A prompt or a code fence may follow, but nothing that could be data.
        if more := _MORE_JSON.search(text, end):
            line = text.count("\n", 0, more.start()) + 1
            raise self.error("more JSON follows the end of the reply; keep one reply in a file", line)
        return document


def _json_fault(error: json.JSONDecodeError) -> str:
    before, at = error.doc[max(0, error.pos - 200) : error.pos].rstrip(), error.doc[error.pos : error.pos + 1]
    if not at or error.msg.startswith("Unterminated"):
        return "the JSON is cut short"
    if before.endswith(",") and at in "]}":
        return "JSON allows no trailing comma after the last item"
    return f"this is not valid JSON ({error.msg.lower()})"


@contextmanager
def open_source(path: str | os.PathLike[str]) -> Iterator[Source]:
    """Open `path`. Whatever goes wrong in reading it is raised as an `InputError`."""
    place, name = as_path(path, "a file"), os.fspath(path)
    try:
        with place.open(encoding="utf-8-sig") as file:
            yield Source(name, file)
    except UnicodeDecodeError:
        raise InputError(
            f"{name}: this is not UTF-8 text; unpack it if it is compressed, or save it as UTF-8 "
            '("CSV UTF-8" in a spreadsheet)'
        ) from None
    except MemoryError:
        raise InputError(f"{name}: there is not enough memory to read this file") from None
    except OSError as error:
        raise InputError(f"{name}: cannot read this file: {error.strerror or error}") from error

"""What commands print. Results go to standard output, and all else to standard error.

Host names, labels and diagnostics come from elsewhere, so they are never markup and never control a terminal.
"""

import base64
import codecs
import json
import logging
import os
import re
import secrets
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import BinaryIO, TextIO

from raddle.backend.log_reads import STREAMS, log_path, pieces_of
from raddle.backend.manager import Stream
from raddle.base.units import counted
from raddle.model.workers import Locality

# C0 and C1 controls but for tab and line feed, and those that reverse the direction of text.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ROWS_ON_A_TERMINAL = 40
_ERASE_LINE = "\r\x1b[K"
_FORMULA_STARTS = tuple('=+-@"')
_PIECE = 2**16


def printable(text: str) -> str:
    """`text` with its control characters spelt out."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def one_line(text: str) -> str:
    """As `printable`, with tabs and line feeds spelt out too."""
    return printable(text).replace("\t", "\\t").replace("\n", "\\n")


def line(text: str) -> None:
    """Print part of the result."""
    print(printable(text))


def note(text: str) -> None:
    """Print progress, a warning or an error. Lines after the first are indented to match, for carets."""
    erase = _ERASE_LINE if is_live() else ""
    sys.stderr.write(f"{erase}raddle: " + printable(text).replace("\n", "\n        ") + "\n")
    sys.stderr.flush()


def progress(text: str, ago: timedelta = timedelta(0)) -> None:
    """A `note` of something that happened so long ago. In a pipe, which is read later, it has the time."""
    time = (datetime.now(UTC) - ago).astimezone().isoformat(timespec="seconds")
    note(text if sys.stderr.isatty() else f"{time} {text}")


def is_live() -> bool:
    """Whether standard error is a terminal on which a line can be rewritten."""
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def live_line(text: str) -> None:
    """Show a line on a terminal until the next one, or a note, replaces it. An empty one erases it."""
    if is_live():
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        print(_ERASE_LINE + printable(text)[: width - 1], end="", file=sys.stderr, flush=True)


def relay_logs(folder: Path, container: str, streams: Iterable[Stream] = STREAMS) -> None:
    """Pass on what a worker wrote: byte for byte, but on a terminal with its control characters spelt out."""
    for stream in streams:
        with log_path(folder, container, stream).open("rb") as log:
            _relay(log, getattr(sys, stream))


def relay(data: bytes, stream: TextIO) -> None:
    """Pass on some of it now."""
    live_line("")
    stream.flush()
    _write(data, stream)
    stream.flush()


def _relay(log: BinaryIO, stream: TextIO) -> None:
    live_line("")
    stream.flush()
    last = b"\n"
    for last in iter(partial(log.readline if stream.isatty() else log.read, _PIECE), b""):
        _write(last, stream)
    if not last.endswith(b"\n") and (stream is sys.stderr or stream.isatty()):  # A note may come next.
        stream.write("\n")
    stream.flush()


def _write(data: bytes, stream: TextIO) -> None:
    if stream.isatty():
        stream.write(printable(data.decode(errors="backslashreplace").replace("\r\n", "\n")))
    else:
        stream.buffer.write(data)


def logs_for_json(
    folder: Path, container: str, streams: Iterable[Stream] = STREAMS
) -> dict[str, Iterator[str]]:
    """A container's streams as `as_json` takes them. JSON holds only text, so other bytes also come as base64."""
    fields: dict[str, Iterator[str]] = {}
    for stream in streams:
        path = log_path(folder, container, stream)
        fields[stream] = codecs.iterdecode(pieces_of(path), "utf-8", "replace")
        if not _is_text(path):
            fields[f"{stream}_base64"] = _base64(path)
    return fields


def _is_text(path: Path) -> bool:
    try:
        for _ in codecs.iterdecode(pieces_of(path), "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True


def _base64(path: Path) -> Iterator[str]:
    with path.open("rb") as file:
        while piece := file.read(3 * _PIECE):  # Only the last piece may need padding.
            yield base64.b64encode(piece).decode()


def as_json(result: object) -> None:
    """Print the result as one JSON value: indented on a terminal, and on one line in a pipe.

    An iterator in it stands for one string, of which only a piece is in memory at a time.
    """
    gap, strings = secrets.token_hex(16), list[Iterator[str]]()

    def leave_gap(pieces: Iterator[str]) -> str:
        strings.append(pieces)
        return gap

    *parts, last = json.dumps(result, indent=2 if sys.stdout.isatty() else None, default=leave_gap).split(gap)
    for part, pieces in zip(parts, strings, strict=True):
        sys.stdout.write(part)
        sys.stdout.writelines(json.dumps(piece)[1:-1] for piece in pieces)
    print(last, flush=True)


def table(headings: Sequence[str], rows: Sequence[Sequence[str | int]], whole: Sequence[str] = ()) -> None:
    """Print rows: aligned, and no more than a screenful, on a terminal; all of them, with tabs, in a pipe.

    The columns in `whole` are never folded, so that they can be copied.
    """
    if not rows:
        return
    if not sys.stdout.isatty():
        print("\n".join(["\t".join(map(_spreadsheet_cell, row)) for row in (headings, *rows)]))
        return

    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading, example in zip(headings, rows[0], strict=True):
        shown.add_column(
            heading,
            justify="right" if isinstance(example, int) else "left",
            overflow="fold",
            no_wrap=heading in whole,
        )
    for row in rows[:_ROWS_ON_A_TERMINAL]:
        shown.add_row(*(Text(one_line(str(value))) for value in row))
    Console().print(shown)
    if len(rows) > _ROWS_ON_A_TERMINAL:
        print(f"and {len(rows) - _ROWS_ON_A_TERMINAL:,} more; a pipe or --json gets them all")
    print()


def locality(near: Locality) -> str:
    """How near workers are to their blocks, in a line."""
    blocks, node_local, rack_local, unmatched = near.blocks, near.node_local, near.rack_local, near.unmatched
    share = f" ({node_local * 100 // blocks}%)" if blocks else ""
    text = (
        f"{counted(blocks, 'block')}: {node_local:,} node-local{share}, {rack_local:,} rack-local, "
        f"{blocks - node_local - rack_local:,} remote"
    )
    return text + (f"; {unmatched:,} matched no node" if unmatched else "")


@contextmanager
def warnings_shown() -> Iterator[None]:
    """Print the library's warnings as notes."""
    logger, handler = logging.getLogger("raddle"), _Notes(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            note(record.getMessage())
        except OSError:  # This may be a heartbeat's thread, which a closed pipe must not end.
            self.handleError(record)


def _spreadsheet_cell(value: str | int) -> str:
    """An apostrophe keeps a spreadsheet from reading a name as a formula, or as a quoted one."""
    text = str(value)
    text = text if text.isprintable() else one_line(text)
    return f"'{text}" if isinstance(value, str) and text.lstrip().startswith(_FORMULA_STARTS) else text

"""Prints the output of many workers as it comes, so that no two share a line."""

import sys

from raddle.backend.manager import Stream
from raddle.cli import output

_LONGEST_LINE = 2**20  # A longer one is broken, to keep memory bounded.


def title(worker: str, attempt: int | None) -> str:
    """What a worker's attempt is called. The first goes without saying."""
    return output.one_line(worker) + (f" (attempt {attempt})" if attempt else "")


class Lines:
    """One container's output, each stream to the same stream here.

    Args:
        name: Goes before each line. Without one, a pipe gets the very bytes that were written.
    """

    def __init__(self, name: str | None) -> None:
        self._prefix = f"{name} | ".encode(errors="backslashreplace") if name else b""
        self._held: dict[Stream, bytes] = {"stdout": b"", "stderr": b""}

    def write(self, stream: Stream, data: bytes) -> None:
        """Print the lines that are now whole."""
        if not self._prefix and stream == "stdout" and not sys.stdout.isatty():
            output.relay(data, sys.stdout)
            return
        *lines, self._held[stream] = (self._held[stream] + data).split(b"\n")
        if len(self._held[stream]) > _LONGEST_LINE:
            lines, self._held[stream] = [*lines, self._held[stream]], b""
        self._print(stream, lines)

    def close(self) -> None:
        """Print last lines that have no end."""
        for stream, held in self._held.items():
            self._held[stream] = b""
            self._print(stream, [held] if held else [])

    def _print(self, stream: Stream, lines: list[bytes]) -> None:
        if lines:
            output.relay(b"".join(self._prefix + line + b"\n" for line in lines), getattr(sys, stream))

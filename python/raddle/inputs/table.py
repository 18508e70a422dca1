"""CSV files as spreadsheets and people write them."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction

from raddle._core import inputs as core
from raddle.base.errors import InputError
from raddle.inputs.headings import plain_heading
from raddle.inputs.source import Source
from raddle.inputs.vocabulary import Words

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 100


class Table:
    """The rows under the header, which is the early line that has most of the columns that a reader knows.

    Attributes:
        headings: The header's cells.
        header_line: Its line number.
    """

    def __init__(self, source: Source, known: Callable[[str], object], expected: str) -> None:
        self._source = source
        early = source.head.split("\n", _LINES_ABOVE_HEADER)[:_LINES_ABOVE_HEADER]
        candidates = (
            (sum(1 for cell in cells if known(cell)), -number, len(cells), separator, cells)
            for number, line in enumerate(early, 1)
            for separator in _SEPARATORS
            for cells in [core.cells_in(line, separator)]
        )
        recognised, negated_line, _, self._separator, self.headings = max(
            candidates, key=lambda each: each[:3]
        )
        if not recognised:
            first = next(filter(None, map(str.strip, early)), "")
            raise source.error(f"expected {expected}; the file begins {first!r:.80}")
        self.header_line = -negated_line
        self._vocabulary = core.Vocabulary(Words())

    def error(self, message: object) -> InputError:
        """An error in the header, to raise."""
        return self._source.error(message, self.header_line)

    def shape(self, *, least: int = 1, last_is_list: bool = False) -> core.TableShape:
        """What the core needs to read the rows.

        A row may stop after `least` cells. With `last_is_list`, cells past the header's end belong to its
        last column.
        """
        return core.TableShape(
            separator=self._separator,
            header_line=self.header_line,
            headings=self.headings,
            least=least,
            last_is_list=last_is_list,
        )

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Line numbers and rows as wide as the header, without blank rows, comments, rules and totals."""
        reader = core.TableReader(self.shape(), self._vocabulary, self._source.longest_gap)
        with self._source.chunks() as chunks:
            for chunk in chunks:
                yield from reader.feed(chunk)
            yield from reader.finish()

    def quantity(self, cell: str, heading: str) -> tuple[Fraction, str]:
        """The number in a cell such as ``1,024`` or ``1,5 GB``, and its unit if it has one."""
        digits, decimals, unit = core.quantity_in(cell, heading, self._separator, self._vocabulary)
        return Fraction(int(digits), 10**decimals), unit

    def count(self, cell: str, heading: str) -> int:
        """The whole number in a cell."""
        number, unit = self.quantity(cell, heading)
        if unit or number.denominator != 1:
            raise InputError(f"{heading} must be a whole number, got {cell!r:.80}")
        return int(number)

    def refuse_near_misses(self, unknown: Iterable[str], absent: Mapping[str, str], way_out: str) -> None:
        """Refuse a heading that is probably one of `absent`, a column's name by its spellings, misspelt."""
        for heading in unknown:
            for close in difflib.get_close_matches(plain_heading(heading)[:40], absent, 1, 0.8):
                raise self.error(
                    f"the column {heading!r:.80} is unknown; call it {absent[close]!r}, or {way_out}"
                )

"""The one layout that everything is shown in. Only this file writes HTML, and it escapes all that it is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from html import escape
from typing import Any, NamedTuple

Table = Mapping[str, Sequence[Any]]
"""Columns by name."""

# Okabe and Ito's colours, which the colour-blind can tell apart.
BLUE, SKY, GREEN, YELLOW = "#0072b2", "#56b4e9", "#009e73", "#f0e442"
ORANGE, RED, PURPLE = "#e69f00", "#d55e00", "#cc79a7"
GREY, SLATE = "#bbbbbb", "#707070"

_ROWS = 12
_LONGEST_CELL = 100
_EXCERPT = "white-space:pre-wrap;margin:2px 0 8px;padding:4px 8px;background-color:rgba(128,128,128,0.15)"
_WARNING = f"background-color:{ORANGE};color:black;padding:2px 8px;margin-bottom:4px"


class Share(NamedTuple):
    """A part of a bar. One with no label is left out of the key."""

    label: str
    count: int  # type: ignore[assignment]
    colour: str


@dataclass(frozen=True)
class Card:
    """A title, lines of text, a bar of shares, and the first rows of a table. All but the title are optional.

    Attributes:
        colour: That of a stripe down its side, which says at a glance how things stand.
        excerpts: What programs wrote, each under a heading.
        links: Web addresses, by label.
        as_of: When it was true, if it can change.
        expires_after: For how many seconds a page shows it as live. After that it says that it is out of date.
    """

    title: str
    lines: Sequence[str] = ()
    shares: Sequence[Share] = ()
    table: Table = field(default_factory=dict)
    colour: str | None = None
    excerpts: Sequence[tuple[str, str]] = ()
    links: Mapping[str, str] = field(default_factory=dict)
    as_of: datetime | None = field(default=None, compare=False)
    expires_after: float | None = None

    def text(self) -> str:
        """Plain text, with the table's columns aligned."""
        lines = [self.title, *self.lines, *(f"{label}: {url}" for label, url in self.links.items())]
        if named := [share for share in self._shares() if share.label]:
            lines.append(", ".join(f"{share.count:,} {share.label}" for share in named))
        for heading, text in self.excerpts:
            lines += [f"{heading}:", *(f"    {line}" for line in text.splitlines())]
        if columns := self._columns():
            padded = []
            for cells, is_numeric in columns:
                width = max(map(len, cells))
                padded.append([cell.rjust(width) if is_numeric else cell.ljust(width) for cell in cells])
            lines += ["  ".join(row).rstrip() for row in zip(*padded, strict=True)] + self._rest()
        if self.as_of:
            lines.append(f"As of {self._time()}")
        return "\n".join(lines)

    def html(self) -> str:
        """A fragment with no script, which suits light and dark themes."""
        parts = [self._expiry(), f"<b>{escape(self.title)}</b>", *map(_div, self.lines)]
        parts += (_link(label, url) for label, url in self.links.items())
        if shares := self._shares():
            parts.append(_bar(shares))
        for heading, text in self.excerpts:
            parts += _div(f"{heading}:"), f'<pre style="{_EXCERPT}">{escape(text)}</pre>'
        if columns := self._columns():
            sides = ["right" if is_numeric else "left" for _, is_numeric in columns]
            headings, *rows = zip(*(cells for cells, _ in columns), strict=True)
            body = "".join(_row("td", row, sides) for row in rows)
            parts.append(f'<table style="margin-left:0">{_row("th", headings, sides)}{body}</table>')
            parts += map(_div, self._rest())
        if self.as_of:
            parts.append(f'<div style="font-size:smaller;opacity:0.7">As of {escape(self._time())}</div>')
        stripe = f";border-left:5px solid {self.colour};padding-left:10px" if self.colour else ""
        # The classes stop Jupyter from typesetting what stands between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore" style="text-align:left{stripe}">{"".join(parts)}</div>'

    def bundle(self) -> dict[str, str]:
        """Both forms, as IPython takes them."""
        return {"text/plain": self.text(), "text/html": self.html()}

    def _time(self) -> str:
        return f"{self.as_of:%Y-%m-%d %H:%M:%S %Z}"

    def _expiry(self) -> str:
        """A warning that an animation hides at first. A viewer that drops style sheets is not live, and shows it."""
        if not (self.as_of and self.expires_after):
            return ""
        return (
            "<style>@keyframes raddle-live{from,to{visibility:hidden;height:0;padding:0;margin:0}}</style>"
            f'<div style="animation:raddle-live {self.expires_after:.0f}s;{_WARNING}">'
            f"Out of date: no update since {escape(self._time())}. Display it again to see the present.</div>"
        )

    def _shares(self) -> list[Share]:
        return [share for share in self.shares if share.count]

    def _columns(self) -> list[tuple[list[str], bool]]:
        """Each column that has something to show, as its heading and cells, and whether it holds numbers."""
        columns = []
        for name, values in self.table.items():
            shown = values[:_ROWS]
            if any(cells := list(map(_cell, shown))):
                is_numeric = all(isinstance(value, int | float | None) for value in shown)
                columns.append(([_cell(name), *cells], is_numeric))
        return columns

    def _rest(self) -> list[str]:
        more = max(map(len, self.table.values())) - _ROWS
        return [f"and {more:,} more; to_frame() has them all"] if more > 0 else []


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.6g}"
    text = "" if value is None else " ".join(str(value).split())
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…"


def _div(line: str) -> str:
    return f'<div style="white-space:pre-wrap">{escape(line)}</div>'


def _link(label: str, url: str) -> str:
    if not url.startswith(("http://", "https://", "/")):  # Any other scheme could run a script.
        return _div(f"{label}: {url}")
    return f'<div>{escape(label)}: <a href="{escape(url)}" target="_blank">{escape(url)}</a></div>'


def _bar(shares: Sequence[Share]) -> str:
    """A part that is one in a million stays visible."""
    total = sum(share.count for share in shares)
    parts = "".join(
        f'<div style="width:{s.count / total:.2%};min-width:4px;background-color:{s.colour}"></div>'
        for s in shares
    )
    key = (
        f'<span style="color:{s.colour}">■</span> {s.count:,} {escape(s.label)}' for s in shares if s.label
    )
    return (
        f'<div style="display:flex;gap:1px;height:10px;max-width:36em;margin:4px 0">{parts}</div>'
        f'<div style="margin-bottom:4px">{" &nbsp; ".join(key)}</div>'
    )


def _row(tag: str, cells: Sequence[str], sides: Sequence[str]) -> str:
    pairs = zip(cells, sides, strict=True)
    return "<tr>" + "".join(f'<{tag} style="text-align:{s}">{escape(c)}</{tag}>' for c, s in pairs) + "</tr>"

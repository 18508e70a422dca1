"""The headings of a table's columns, however they are spelt."""

import re
from collections.abc import Mapping

_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_UNIT = re.compile(r"(?:in )?([kmgtp]i?b|[kmgt]i?|bytes|b)$")


def plain_heading(heading: str) -> str:
    """A heading as lower-case words: "used memory mb" for ``usedMemoryMB`` or ``Used_Memory (MB)``."""
    return " ".join(re.findall(r"[^\W_]+", _CAMEL_HUMP.sub(" ", heading).lower()))


def split_unit(words: str) -> tuple[str, str]:
    """A plain heading without its unit of size, and that unit: ("memory", "gb") for "memory in gb"."""
    for cut in (match.start() for match in re.finditer(" ", words)):
        if unit := _UNIT.match(words, cut + 1):
            return words[:cut], unit[1]
    return words, ""


def by_spelling(spellings: Mapping[str, str]) -> dict[str, str]:
    """Turn ``{"host": "host, host name"}`` into a column's name by each spelling, with and without spaces."""
    return {
        form: name
        for name, listed in spellings.items()
        for spelling in listed.split(", ")
        for form in (spelling, spelling.replace(" ", ""))
    }


def is_unit(cell: str) -> bool:
    """Whether the cell only names a unit of size, as ``(GB)`` does."""
    return _UNIT.fullmatch(plain_heading(cell)) is not None

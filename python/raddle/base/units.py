"""Sizes, times and counts as users write and read them."""

import math
import re
from collections.abc import Mapping
from datetime import timedelta
from fractions import Fraction

from raddle.base.errors import InputError

Duration = str | timedelta

_QUANTITY = re.compile(r"\s*([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})\s*([a-z]+)\s*")

# Powers of 1024 however they are spelt, as in Hadoop and Spark.
_BYTES = {"b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: 1024**power for power, prefix in enumerate("kmgtp", 1) for suffix in ("", "b", "i", "ib")
}
_MICROSECONDS = {
    name: scale
    for names, scale in [
        ("us", 1),
        ("ms", 1000),
        ("s sec secs second seconds", 10**6),
        ("m min mins minute minutes", 60 * 10**6),
        ("h hr hour hours", 3600 * 10**6),
        ("d day days", 86400 * 10**6),
    ]
    for name in names.split()
}

# About 100,000 years: as good as for ever, and two of them still add up in 64 bits of microseconds.
_LONGEST = timedelta(days=36_500_000)


def parse_memory(value: str, name: str = "memory") -> int:
    """Return a size such as ``"8g"`` or ``"1.5 GiB"`` in MiB, rounded up. Errors call it `name`."""
    return math.ceil(_scaled(value, _BYTES, name, '"8g" or "512 MiB"') / 2**20)


def bytes_in(unit: str, name: str) -> int:
    """Return the bytes in a lower-case unit such as ``"gib"``. Errors call what it measures `name`."""
    if unit not in _BYTES:
        raise InputError(f"{name} has the unit {unit!r:.40}, which is none of B, KB, MB, GB, TB and PB")
    return _BYTES[unit]


def parse_duration(value: Duration, name: str = "the time") -> timedelta:
    """Return a time such as ``"3s"`` or ``"10 min"`` as a timedelta. Errors call it `name`."""
    if not isinstance(value, timedelta):
        microseconds = math.ceil(_scaled(value, _MICROSECONDS, name, '"3s", "200ms" or "10m"'))
        return timedelta(microseconds=min(microseconds, _LONGEST // timedelta(microseconds=1)))
    if value < timedelta(0):
        raise InputError(f"{name} must not be negative, got {value.total_seconds():g} s")
    return min(value, _LONGEST)


def parse_timeout(timeout: Duration | None) -> timedelta | None:
    """Return a ``timeout=`` argument as a timedelta. None, for no limit, stays None."""
    return None if timeout is None else parse_duration(timeout, "timeout")


def _scaled(value: object, units: Mapping[str, int], name: str, examples: str) -> Fraction:
    match = _QUANTITY.fullmatch(value.lower()) if isinstance(value, str) else None
    if match is None or match[2] not in units:
        raise InputError(f"{name} needs a number and a unit, such as {examples}; got {value!r}")
    return Fraction(match[1]) * units[match[2]]


def counted(number: int, noun: str) -> str:
    """Such as "1 host" and "1,200 hosts"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe_bytes(count: int) -> str:
    """Such as "900 B", "1.5 KiB" and "128.0 MiB"."""
    size, units = float(count), ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]
    while round(size, 1) >= 1024:
        size, units = size / 1024, units[1:]
    return f"{count:,} B" if units[0] == "B" else f"{size:,.1f} {units[0]}"

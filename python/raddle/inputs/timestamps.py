"""Dates and times as logs, spreadsheets and people write them. Errors here do not know the file."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone

from raddle.base.errors import InputError

_TIME_OF_DAY = re.compile(
    r"(?:\bat |(?<=\d)t|\b)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d{1,9})(?!\d))?)?\s*(?:([ap])\.?m\b\.?)?"
    r"\s*(z\b|utc|gmt)?(?:([+-])(\d{1,2}):?(\d\d)?)?(?: utc)?"
)
_IN_DIGITS = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d\d)\b")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_FILLER = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b")


def shows_day_first(cells: Iterable[str]) -> bool | None:
    """Whether the day comes before the month, if one of the dates in `cells` shows that."""
    for match in filter(None, map(_IN_DIGITS.match, cells)):
        if match[2] == "." or max(int(match[1]), int(match[3])) > 12:
            return int(match[3]) <= 12
    return None


def parse_timestamp(cell: str, day_first: bool | None = None) -> datetime:
    """The moment in such as ``2024-03-01T14:05:00Z``, ``3/1/2024 2:05 PM`` or ``1 Mar 2024 14:05``."""
    with suppress(ValueError):
        return datetime.fromisoformat(cell)
    written = " ".join(cell.lower().split())
    clock = _TIME_OF_DAY.search(written)
    day = f"{written[: clock.start()]} {written[clock.end() :]}" if clock else written
    try:
        return datetime.combine(
            _date(day.strip(" ,"), day_first, cell), _time_of_day(clock) if clock else time()
        )
    except InputError:
        raise
    except ValueError:
        raise InputError(
            f"{cell!r:.80} is not a date and time; write such as 2024-03-01 14:05, with any zone as +01:00"
        ) from None


def _date(written: str, day_first: bool | None, cell: str) -> date:
    if match := _IN_DIGITS.fullmatch(written):
        first, second = int(match[1]), int(match[3])
        if day_first is None and (day_first := shows_day_first([written])) is None and first != second:
            raise InputError(
                f"{cell!r:.80} may have the day or the month first; set day_first, or write such as 2024-03-01"
            )
        return date(_year(match[4]), *((second, first) if day_first else (first, second)))
    parts = re.findall(r"\d{1,9}|[^\W\d]+", _FILLER.sub("", written))
    numbers = [part for part in parts if part.isdecimal()]
    if len(parts) == 3 and len(numbers) == 3 and len(numbers[0]) == 4:
        return date(*map(int, numbers))
    (name,) = set(parts) - set(numbers)
    (month,) = (number for number, each in enumerate(_MONTHS, 1) if len(name) > 2 and each.startswith(name))
    day, year = sorted(numbers, key=lambda number: len(number) == 4)
    return date(_year(year), month, int(day))


def _year(digits: str) -> int:
    return int(digits) + 2000 * (len(digits) == 2)


def _time_of_day(clock: re.Match[str]) -> time:
    hour, minute, second, fraction, half, utc, sign, hours, minutes = clock.groups("")
    zone = UTC if utc else None
    if sign:
        zone = timezone(timedelta(hours=int(sign + hours), minutes=int(sign + (minutes or "0"))))
    of_day = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    return time(of_day, int(minute), int(second or 0), int(fraction.ljust(6, "0")[:6]), zone)

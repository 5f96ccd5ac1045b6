"""Times as people and programs write them. One with no zone is in UTC."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from dateutil import parser

EARLIEST, LATEST = 10**8, 10**10
"""The seconds since 1970 that a run may have (1973 to 2286). The span is narrow enough to tell the unit."""
LONGEST = 100
SPREADSHEET_START = datetime(1899, 12, 30, tzinfo=UTC)
_NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d\d?)([/.-]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?!\d)")


class AmbiguousDateError(ValueError):
    pass


def read_timestamp(text: str, is_day_first: Callable[[], bool | None]) -> datetime:
    """`is_day_first` is asked only about a date such as 01/02/2025. Raises ValueError with the cause."""
    if re.fullmatch(r"\d{9,19}([.,]\d+)?|\d\.\d{9,}e\+\d\d", text):
        return _since_1970(float(text.replace(",", ".")))
    if re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", text):  # A spreadsheet's count of days, from 1982 to 2091.
        return SPREADSHEET_START + timedelta(seconds=round(86_400 * float(text.replace(",", "."))))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _spelled(text, _day_first(text, is_day_first))
        # 25-03-31 is no day in 2031, and then the file's other dates are not what they seem either.
        if str(moment.year) not in text and moment.date() > datetime.now(UTC).date() + timedelta(days=1):
            raise AmbiguousDateError(
                f"has a year of two digits, and read as {moment.year} it is in the future"
            ) from None
    if not EARLIEST <= (moment := moment.replace(tzinfo=moment.tzinfo or UTC)).timestamp() < LATEST:
        raise ValueError("is too far from the present to be the time of a run")
    return moment.astimezone(UTC)


def day_first_in(texts: Iterable[str]) -> bool | None:
    """Whether a file puts the day before the month, or None if its dates do not say, or disagree."""
    dates = [(int(match[1]), int(match[3])) for match in map(_NUMERIC_DATE.search, texts) if match]
    orders = {first > 12 for first, second in dates if max(first, second) > 12}
    return orders.pop() if len(orders) == 1 else None


def _day_first(text: str, is_day_first: Callable[[], bool | None]) -> bool:
    if not (match := _NUMERIC_DATE.search(text)):
        return False
    first, second = int(match[1]), int(match[3])
    if match[2] == "." or first == second or max(first, second) > 12:
        return second <= 12
    if (day_first := is_day_first()) is None:
        raise AmbiguousDateError(
            "may have the day or the month first, and the file's other dates do not settle it"
        )
    return day_first


def _since_1970(number: float) -> datetime:
    for per_second in (1, 10**3, 10**6, 10**9):
        if EARLIEST <= number / per_second < LATEST:
            return datetime.fromtimestamp(number / per_second, UTC)
    raise ValueError("is not a count of seconds, milliseconds, microseconds or nanoseconds since 1970")


def _spelled(text: str, day_first: bool) -> datetime:
    # dateutil reads GMT+1 as POSIX does, an hour behind; logs mean an hour ahead.
    plain = re.sub(r"(?:UTC|GMT)(?=[+-]\d)| \([\w ]+\)$", "", text[:LONGEST])
    with suppress(parser.ParserError, ArithmeticError):
        # It also takes any missing part from a default, which two different defaults bring to light.
        one, other = (
            parser.parse(plain, default=default, dayfirst=day_first, tzinfos=_offset)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
        if one == other and len(text) <= LONGEST:
            return one
    raise ValueError("is not a whole date")


def _offset(name: str | None, seconds: int | None) -> int:
    if name and seconds is None:
        raise ValueError(f"names the time zone {name}, and such names differ by country")
    return seconds or 0

"""Times that are neither epoch numbers nor ISO 8601, which the compiled parsers leave to this module."""

import re
from datetime import UTC, date, datetime
from functools import lru_cache

from dateutil import parser

# The positions of the year, the month and the day in a date such as 01/02/03.
ORDERS = {"day-first": (2, 1, 0), "month-first": (2, 0, 1), "year-first": (0, 1, 2)}

_NUMERIC_DATE = re.compile(r"(?<![\d./-])(\d{4}|\d\d?)([-./]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?![\d/]|\.\d)")
_LONGEST = 80
# The sign of an offset must not lead into a clock time, though Apache's colon and Snort's dash may.
_CLOCK = re.compile(
    r"(?:(?<=\d{4}):|-(?=\d\d:\d\d:)|(?<![\d:+-]))(\d\d?):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?![\d:])"
)
_NAMED_OR_COMPACT_DATE = re.compile(r"jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec|^[12]\d{7}", re.I)
# dateutil takes GMT+0100 as POSIX does, for an hour behind, which is not what JavaScript means by it.
# A zone's name after an offset adds nothing.
_DECORATION = re.compile(r"(GMT|UTC)(?=[-+]\d)|[(\[].*[)\]]$|(?<=[-+]\d{4}) [A-Z]+$|@")
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 2)  # noqa: DTZ001 - a zone would be filled in too


@lru_cache(4096)  # many flows begin in the same second
def read_time(text: str, time_format: str | None) -> tuple[float, bool] | None:
    """Epoch seconds, and whether the text lacks an offset and was read as UTC. None unless it is certain."""
    if time_format and "%" in time_format:
        try:
            return _epoch(datetime.strptime(text, time_format))  # noqa: DTZ007 - the zone comes later
        except ValueError:
            return None
    if len(text) > _LONGEST:
        return None
    # Parsing is slow, so it is done once for each hour.
    micros = 0
    if clock := _CLOCK.search(text):
        micros = 60_000_000 * int(clock[2]) + round(1e6 * float((clock[3] or "0").replace(",", ".")))
        text = f"{text[: clock.start()]} {clock[1]}:00{text[clock.end() :]}"
    hour = _parsed(text, time_format)
    return hour and ((hour[0] * 1e6 + micros) / 1e6, hour[1])


def has_unordered_date(text: str) -> bool:
    return any(len(found[1]) < 4 for found in _NUMERIC_DATE.finditer(text))


@lru_cache(4096)
def _parsed(text: str, order: str | None) -> tuple[float, bool] | None:
    try:
        if numeric := _NUMERIC_DATE.search(text):
            # Left to itself, dateutil swaps the day and the month wherever that makes a date.
            text = text.replace(numeric[0], _in_order(numeric.group(1, 3, 4), order).isoformat())
        elif not _NAMED_OR_COMPACT_DATE.search(text):
            return None
        # Two defaults give two answers if the text leaves out a part of the date.
        (moment,) = {
            parser.parse(_DECORATION.sub("", text), default=day, tzinfos=_offset) for day in _DEFAULTS
        }
        return _epoch(moment)
    except (ValueError, ArithmeticError):
        return None


def _in_order(parts: tuple[str, ...], order: str | None) -> date:
    if len(parts[0]) == 4:
        order = "year-first"
    elif parts[0] == parts[1] and len(parts[2]) == 4:
        order = "day-first"
    if order not in ORDERS:
        raise ValueError("the order of day and month is not known")
    year, month, day = (parts[at] for at in ORDERS[order])
    return date(parser.parserinfo().convertyear(int(year), len(year) == 4), int(month), int(day))


def _offset(name: str | None, seconds: int | None) -> int | None:
    if name and seconds is None:
        raise ValueError(f"{name} may be any of several zones")
    return seconds


def _epoch(moment: datetime) -> tuple[float, bool]:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), moment.tzinfo is None

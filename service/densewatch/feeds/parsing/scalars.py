"""Compiled parsers for one value, given as the bytes `text[at:end]`. Each gives NaN or False if it fails."""

import math
from functools import cache

import numpy as np
from numba import types

from densewatch.arrays import Bytes
from densewatch.jit import lean_step

_ZERO, _SPACE, _PLUS, _COMMA, _MINUS, _POINT, _SLASH, _COLON = b"0 +,-./:"
_E, _T, _X, _Z = b"etxz"
_LOWER_CASE = 32
_POWERS = np.array([float(10**power) for power in range(23)])  # all exact in a double
_HEX = np.array([int(chr(c), 16) if chr(c) in "0123456789abcdefABCDEF" else -1 for c in range(256)])
_MONTH_DAYS = np.array([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_strtod = types.ExternalFunction("strtod", types.float64(types.uintp, types.uintp))

MAX_DIGITS = 64
SCRATCH_BYTES = MAX_DIGITS + 8
UNSET_DATE = -math.inf


@lean_step
def _peek(text: Bytes, at: int, end: int) -> int:
    return np.int64(text[np.uint64(at)]) if at < end else 0  # type: ignore[return-value]


@lean_step
def _digits(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The value of a run of digits, and the position after it."""
    value = 0
    while at < end and 0 <= text[np.uint64(at)] - _ZERO <= 9:
        value = value * 10 + text[np.uint64(at)] - _ZERO
        at += 1
    return value, at


@lean_step
def number(text: Bytes, at: int, end: int, mark: int, scratch: Bytes) -> float:
    """A correctly rounded decimal number. With no `mark` it is the point, and with a point or a
    comma the other groups thousands. With any other, a number may hold neither.
    """
    point = _COMMA if mark == _COMMA else _POINT if mark in (0, _POINT) else -1
    first = _peek(text, at, end)
    at += first in (_MINUS, _PLUS)
    count, whole, run, mantissa, group = 0, -1, 0, 0, 0
    while at < end and count < MAX_DIGITS:
        byte = _peek(text, at, end)
        if 0 <= byte - _ZERO <= 9:
            scratch[count], mantissa = byte, mantissa * 10 + byte - _ZERO
            count, run = count + 1, run + 1
        elif whole >= 0:
            break
        elif byte == point and (group == 0 or run == 3):
            whole = count
        elif (
            (byte == _SPACE or (mark in (_COMMA, _POINT) and byte in (_COMMA, _POINT)))
            and mantissa
            and (run == 3 or run == count < 3)
        ):
            group, run = byte, 0
        else:
            break
        at += 1
    if count == 0 or (group and whole < 0 and run != 3):
        return math.nan
    exponent = whole - count if whole >= 0 else 0
    if _peek(text, at, end) | _LOWER_CASE == _E:
        sign = _peek(text, at + 1, end)
        start = at + 1 + (sign in (_MINUS, _PLUS))
        power, at = _digits(text, start, end)
        if not 0 < at - start <= 3:
            return math.nan
        exponent += -power if sign == _MINUS else power
    if at != end:
        return math.nan
    if count <= 18 and mantissa <= 2**53 and abs(exponent) <= 22:
        value = mantissa / _POWERS[-exponent] if exponent < 0 else mantissa * _POWERS[exponent]
    else:
        # Digits and an exponent with no decimal mark read the same in every locale.
        scratch[count], scratch[count + 1] = _E, _MINUS if exponent < 0 else _PLUS
        for place in range(4):
            scratch[count + 5 - place] = _ZERO + abs(exponent) // int(_POWERS[place]) % 10
        scratch[count + 6] = 0
        value = _strtod(scratch.ctypes.data, 0)
    return float(-value if first == _MINUS else value)


@lean_step
def hexadecimal(text: Bytes, at: int, end: int) -> float:
    at += 2 * (end - at > 2 and text[at] == _ZERO and text[at + 1] | _LOWER_CASE == _X)
    value = 0.0
    for index in range(at, end):
        value = value * 16 + _HEX[text[index]] if _HEX[text[index]] >= 0 else math.nan
    return value


@lean_step
def iso_time(text: Bytes, at: int, end: int) -> tuple[float, bool]:
    """Epoch seconds to the microsecond, and whether the text lacks an offset and was read as UTC."""
    year, month, day, hour, minute, second = 0, 0, 0, 0, 0, 0
    for part in range(6):
        start = at + (part > 0)
        value, stop = _digits(text, start, end)
        before = _peek(text, at, end)
        if part == 0 and stop - start == 4:
            year = value
        elif part == 0 or not 0 < stop - start <= 2:
            break
        elif part < 3 and before in (_MINUS, _SLASH):
            month, day = (value, -1) if part == 1 else (month, value)
        elif part == 3 and (before == _SPACE or before | _LOWER_CASE == _T):
            hour, minute = value, -1
        elif part > 3 and before == _COLON:
            minute, second = (value, 0) if part == 4 else (minute, value)
        else:
            break
        at = stop
    micros = 0
    if part == 5 and _peek(text, at, end) in (_POINT, _COMMA):
        micros, stop = _digits(text, at + 1, min(end, at + 7))
        micros *= int(_POWERS[at + 7 - stop])
        _, at = _digits(text, stop, end)

    at += _peek(text, at, end) == _SPACE
    sign, offset, local = _peek(text, at, end), 0, at == end
    if sign in (_PLUS, _MINUS) and end - at >= 3:
        hours, at = _digits(text, at + 1, at + 3)
        at += _peek(text, at, end) == _COLON
        minutes, at = _digits(text, at, min(end, at + 2))
        offset = (hours * 60 + minutes) * (-60 if sign == _MINUS else 60)
    elif sign | _LOWER_CASE == _Z:
        at += 1
    elif end - at == 3 and word_hash(text, at, end) == _UTC:
        at = end
    if at != end or part < 3 or abs(offset) >= 86400:
        return math.nan, False
    if year == month == day == 0:
        return UNSET_DATE, False
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    real_date = 1 <= month <= 12 and 1 <= day <= _MONTH_DAYS[month] - (month == 2 and not leap)
    if not real_date or hour > 23 or not 0 <= minute <= 59 or second > 60:
        return math.nan, False
    # Counting years from March puts the leap day last.
    year -= month <= 2
    days = year * 365 + year // 4 - year // 100 + year // 400 + (153 * ((month + 9) % 12) + 2) // 5 + day
    seconds = (days - 719469) * 86400 + hour * 3600 + minute * 60 + second - offset
    return (seconds * 10**6 + micros) / 1e6, local


@lean_step
def ipv4(text: Bytes, at: int, end: int) -> int:
    """The address as a number, or -1. A leading zero is refused, since some programs read it as octal."""
    address = 0
    for part in range(4):
        octet, stop = _digits(text, at, end)
        ended = stop == end if part == 3 else _peek(text, stop, end) == _POINT
        if not ended or not 0 <= octet <= 255 or stop - at != 1 + (octet > 9) + (octet > 99):
            return -1
        address, at = address << 8 | octet, stop + 1
    return address


@lean_step
def ipv6(text: Bytes, at: int, end: int) -> tuple[bool, int, int]:
    """Whether it is an address, and the bits of its high and low half."""
    high = low = head_high = head_low = groups = 0
    gap = -1  # how many groups precede the "::"
    if _peek(text, at, end) == _peek(text, at + 1, end) == _COLON:
        gap, at = 0, at + 2
    while at < end and groups < 8:
        stop, value, bits = at, 0, 16
        while _HEX[_peek(text, stop, end)] >= 0 and stop - at < 4:
            stop, value = stop + 1, value << 4 | _HEX[text[stop]]
        if _peek(text, stop, end) == _POINT:
            stop, value, bits = end, ipv4(text, at, end), 32
        if stop == at or value < 0 or (stop < end and (text[stop] != _COLON or stop + 1 == end)):
            return False, 0, 0
        high, low = high << bits | low >> 64 - bits & (1 << bits) - 1, low << bits | value
        groups, at = groups + bits // 16, min(stop + 1, end)
        if gap < 0 and _peek(text, at, end) == _COLON:
            gap, head_high, head_low, high, low, at = groups, high, low, 0, 0, at + 1
    for _ in range(8 - gap):
        head_high, head_low = head_high << 16 | head_low >> 48 & 0xFFFF, head_low << 16
    return at == end and (groups == 8 if gap < 0 else groups < 8), high | head_high, low | head_low


_HASH_BASE, _HASH_MASK = 1_000_003, 2**62 - 1
_FOLDED = np.array(
    [ord(chr(c).lower()) if chr(c).isalnum() and c < 128 else c * (c > 127) for c in range(256)]
)


@cache  # every parser asks for all the names of protocols
def hash_of(word: str) -> int:
    """What `word_hash` gives for a word."""
    value = 0
    for byte in filter(None, _FOLDED[list(word.encode())].tolist()):
        value = value * _HASH_BASE + byte & _HASH_MASK
    return value


_UTC = hash_of("utc")


@lean_step
def word_hash(text: Bytes, at: int, end: int) -> int:
    """A hash that ignores case and punctuation."""
    value = 0
    for index in range(at, end):
        byte = _FOLDED[text[np.uint64(index)]]
        if byte:
            value = value * _HASH_BASE + byte & _HASH_MASK
    return value

"""What the points and commas in a table's numbers mean."""

import re
from collections import Counter
from collections.abc import Sequence

from densewatch.errors import InputError
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsing.columns import UNDECIDED
from densewatch.feeds.vectors import is_number

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")
_WHOLE_ROLES = ("bytes", "packets", "rev_bytes", "rev_packets", "src_port", "dst_port", "total_bytes")
_LONE_NUMBER = re.compile(
    r"\s*[-+]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?|(\d+|[1-9]\d{0,2}([. ]\d{3})+),\d+)([eE][-+]?\d+)?\s*"
)
_ENOUGH_FRACTIONS = 60  # of which one in ten would begin with a zero


def is_one_column(lines: Sequence[str], names: int, options: FeedOptions) -> bool:
    """Whether each line is one number, comma and all. `names` counts the columns, if they are declared."""
    numbers = [line for line in lines if is_number(line)]
    if 2 * len(numbers) < len(lines) or not all(map(_LONE_NUMBER.fullmatch, numbers)):
        return False
    pairs = [number.strip().split(",", 1) for number in numbers if "," in number]
    if not names and (first := lines.index(numbers[0])):
        names = 1 + re.sub(r'"[^"]*"', "", lines[first - 1]).count(",")
    if names or not pairs:
        return names <= 1
    if options.decimal != "auto":
        return options.decimal == "comma"
    return _are_fractions(pairs)


def _are_fractions(pairs: Sequence[Sequence[str]]) -> bool:
    """Whether the digits after each comma are a fraction, and not a second column of whole numbers."""
    tails = [tail for _, tail in pairs]
    lengths = {*map(len, tails)}
    if any(head == "-0" or re.fullmatch(r"0\d+", tail) for head, tail in pairs):
        return True
    if (
        all("." in head for head, _ in pairs)
        or not all(re.fullmatch(r"[^.,]+", tail) for tail in tails)
        or (len(lengths) > 1 and any(re.search(r"\d0$", tail) for tail in tails))  # padded in some rows only
        or (len(tails) >= _ENOUGH_FRACTIONS and (lengths != {1} or len({*tails}) < 10))
    ):
        return False
    raise InputError(
        f"{','.join(pairs[0])!r} may be one number or two: set --decimal comma for one, "
        "or --decimal point for two"
    )


def decimal_marks(
    columns: Sequence[Sequence[str]],
    roles: Sequence[str | None],
    known: Sequence[str],
    separator: str,
    options: FeedOptions,
) -> list[str]:
    """For each column, the mark shown by the setting, by its own numbers or by all the others."""
    if options.decimal != "auto":
        return ["," if options.decimal == "comma" else "."] * len(columns)
    marked = [
        [cell for cell in column if ("." in cell or "," in cell) and is_number(cell)] if role else []
        for column, role in zip(columns, roles, strict=True)
    ]
    marks = [
        _own_mark(cells, role, separator) if mark == UNDECIDED else mark
        for cells, role, mark in zip(marked, roles, known, strict=True)
    ]
    # nfdump writes an ICMP type and code as the port 3.1, whatever the decimal mark.
    shown = {mark for mark, role in zip(marks, roles, strict=True) if mark and role != "dst_port"}
    common = shown.pop() if len(shown) == 1 else ""
    for at, (cells, role) in enumerate(zip(marked, roles, strict=True)):
        if cells and not (marks[at] or common):
            if "," in cells[0] or separator == ";" or (role in _WHOLE_ROLES and separator != ","):
                raise InputError(
                    f"{cells[0]!r} may be a fraction or thousands: set --decimal point or --decimal comma"
                )
            marks[at] = "."
    return [mark or common or UNDECIDED for mark in marks]


def _own_mark(cells: Sequence[str], role: str | None, separator: str) -> str:
    votes = Counter[str]()
    for cell in cells:
        last = max(".,", key=cell.rfind)
        if not _GROUPED.fullmatch(cell) or {*".,"} < {*cell}:
            votes[last] += 1
        elif cell.count(last) > 1 or (
            role in _WHOLE_ROLES and not cell.endswith("000") and separator + last != ",."
        ):
            votes["." if last == "," else ","] += 1  # it can only be grouping thousands
    return max(votes, key=votes.__getitem__, default="")

"""Where a table's titles and names end, and its records begin."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise, takewhile
from statistics import mode

from densewatch.feeds.vectors import is_number, names_a_record

_TOO_LONG_FOR_CHANCE = 5  # evenly spaced numbers in a row


def first_record(rows: dict[int, list[str]], otherwise: int) -> int:
    """A title may hold numbers too, but not where the records do, and the header comes after it."""
    numeric = {at: tuple(map(is_number, row)) for at, row in rows.items()}
    usual = mode(reversed(numeric.values()))
    opening = list(takewhile(lambda at: numeric[at] != usual, rows))
    names = (at for at in opening if not any(numeric[at]) and 2 * len({*rows[at]} - {""}) > len(usual))
    header = next(names, -1)
    return next((at for at, row in rows.items() if at > header and _holds_data(row)), otherwise)


def is_header_of_numbers(row: list[str], below: Sequence[list[str]]) -> bool:
    """Whether a row that holds numbers, such as years or wavelengths, names the columns of those below."""
    if not below:
        return False
    columns = [_values(column) for column in zip(*below, strict=True)]
    if any(
        cell[:1].isalpha() and names_a_record(cell) and column
        for cell, column in zip(row, columns, strict=True)
    ):
        return True  # `id` above numbers
    values = _values(row)
    under = [column for cell, column in zip(row, columns, strict=True) if _values([cell])]
    if len(values) == 1 < len(row):  # `country,2020`, or the header of a pandas Series
        return row == ["", "0"] or (_are_years(values) and all(row) and _stands_out(values[0], under[0]))
    pattern = _are_years if _are_years(values) else _evenly_spaced
    if (
        len(values) < 2
        or not pattern(values)
        or 2 * sum(pattern(_values(other)) for other in below) >= len(below)
    ):
        return False
    if pattern is _are_years or len(values) >= _TOO_LONG_FOR_CHANCE or values[:3] == [0, 1, 2]:
        return True
    return 2 * sum(map(_stands_out, values, under)) > len(values)


def _holds_data(row: list[str]) -> bool:
    filled = [cell for cell in row if cell]
    title = len(row) > 3 and len(filled) <= 2 and not is_number(row[0])
    return any(map(is_number, filled)) and not title


def _values(cells: Sequence[str]) -> list[float]:
    values = []
    for cell in filter(is_number, cells):
        with suppress(ValueError):  # grouped thousands
            values.append(float(cell.replace(",", ".")))
    return values


def _are_years(values: list[float]) -> bool:
    return 0 < len({*values}) == len(values) and all(1900 <= one <= 2100 and one % 1 == 0 for one in values)


def _evenly_spaced(values: list[float]) -> bool:
    steps = {f"{after - before:.6g}" for before, after in pairwise(values)}
    return values == [0, 1] or (len(values) > 2 and len(steps) == 1 and steps != {"0"})  # as pandas counts


def _stands_out(value: float, column: list[float]) -> bool:
    """It is whole among fractions, or further from the others than they are from each other."""
    if value % 1 == 0 and 2 * sum(other % 1 > 0 for other in column) > len(column):
        return True
    low, high = min(column, default=value), max(column, default=value)
    return len(column) > 4 and not 2 * low - high <= value <= 2 * high - low

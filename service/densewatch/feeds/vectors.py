"""Choosing a vector's features from sample records."""

import re
from collections.abc import Sequence

from densewatch.errors import InputError
from densewatch.feeds.catalogue import VECTOR
from densewatch.feeds.layout import FeedLayout, Syntax
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.schema import MAX_FIELDS, FieldPath, plain, shortened

CLOCK = "@time"  # dates a vector without any setting
LONGEST_VALUE = 100  # longer text is no number or address, and would be slow to rule out by pattern

_NUMERIC = re.compile(r"\s*[-+]?[.,]?\d[\d., ]*([eE][-+]?\d+)?\s*")
_DOTTED = re.compile(r"\s*\d+\.\d+\.\d+\.\d+\s*|\s*\d\d?\.\d\d?\.\d+\s*")  # addresses and dates
_DATED = re.compile(r"[12]\d{9}|\d{1,4}[-./]\d\d?[-./]\d")
_SPARSE_CELL = re.compile(r"[1-9]\d*:(?![0-5]\d$)[-+.\de]+")  # and not a time of day
_TELLING_WORDS = {"label", "labels", "id", "uid", "uuid", "guid", "timestamp", "datetime", "unnamed"}
_TELLING_LAST_WORDS = {"class", "target", "date", "ts", "epoch"}
_WHOLE_NAMES = re.compile(
    r"|t|(start|end|event|unix|epoch)?time(s|ms|us|ns)?|index|idx|row(num|number|no)?|key|seq|offset|"
    r"(is)?(anomaly|outlier|attack|malicious|fraud)|cluster|category|outcome|species|diagnosis|groundtruth|truth|ytrue|"
    r"(row|record|sample|user|host|device|sensor|flow|class)id|"
    r"logoffset|logfileinode|ecsversion"  # which Beats add
)
_TIME_WORDS = {"time", "at", "start", "end", "seen", "created", "updated", "when"}


def positions(width: int) -> tuple[FieldPath, ...]:
    """Names for columns that have none."""
    return tuple((f"x{at}",) for at in range(width))


def is_number(value: object) -> bool:
    if isinstance(value, str):
        return (
            len(value) <= LONGEST_VALUE and bool(_NUMERIC.fullmatch(value)) and not _DOTTED.fullmatch(value)
        )
    return isinstance(value, int | float) and not isinstance(value, bool)


def vector_layout(
    syntax: Syntax, fields: Sequence[FieldPath], rows: Sequence[Sequence[object]], options: FeedOptions
) -> FeedLayout:
    if not options.columns:
        _refuse_other_shapes(fields, rows)
    if len(fields) > MAX_FIELDS:
        raise InputError(f"{len(fields)} fields is over the limit of {MAX_FIELDS}: reduce the vectors first")
    names = [".".join(path) for path in fields]
    clock = names.index(CLOCK) if CLOCK in names else None
    if options.time_column:
        clock = _position(options.time_column, names)
    features = list(dict.fromkeys(_position(column, names) for column in options.columns)) or [
        at
        for at, column in enumerate(zip(*rows, strict=True))
        if at != clock and _mostly_numbers(column) and not _describes_record(names[at], column, names)
    ]
    if not features:
        raise InputError(f"no field is a numeric feature; fields seen: {listed(names)}")
    if len({names[at] for at in features}) < len(features):
        raise InputError(f"two features have the same name; fields seen: {listed(names)}")
    dating = (name for at, name in enumerate(names) if _is_a_time(name, [row[at] for row in rows[:10]]))
    unused = next(dating, None) if clock is None else None
    if syntax == "json":  # other keys need not be parsed, or be there
        kept = features if clock is None else [*features, clock]
        fields, features = [fields[at] for at in kept], list(range(len(features)))
        clock = None if clock is None else len(features)
    return FeedLayout(
        VECTOR, syntax, tuple(fields), features=tuple(features), clock=clock, unused_clock=unused
    )


def _refuse_other_shapes(fields: Sequence[FieldPath], rows: Sequence[Sequence[object]]) -> None:
    """These hold numbers too, but taking their fields for features would give nonsense."""
    numbered = (len(path) == 2 and (path[0].isdecimal() or path[1].isdecimal()) for path in fields)
    if all(numbered) and (len(fields) > MAX_FIELDS or len({path[0] for path in fields}) > 1):
        raise InputError("it is a whole table in one JSON object: with pandas, save it with orient='records'")
    if len(fields) > 1 and all(_SPARSE_CELL.fullmatch(str(cell)) for row in rows for cell in row[1:]):
        raise InputError("its rows are sparse, as LIBSVM writes them: save every column as CSV")


def names_a_record(name: str) -> bool:
    """Whether the name alone shows a label, an id or a time."""
    words = _words(name)
    return bool(
        _WHOLE_NAMES.fullmatch(plain(name)) or _TELLING_WORDS & {*words} or words[-1] in _TELLING_LAST_WORDS
    )


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)] or [""]


def _describes_record(name: str, values: Sequence[object], names: Sequence[str]) -> bool:
    """Whether a numeric field is a label, an id or a time, rather than a measurement."""
    if names_a_record(name):
        return True
    texts = [str(value).strip() for value in values if is_number(value)]
    if plain(name) == "y":  # a coordinate beside x, and otherwise the customary name of the label
        return "x" not in map(plain, names) and all(re.fullmatch(r"-?\d+([.,]0)?", text) for text in texts)
    return bool(_TIME_WORDS & {*_words(name)}) and all(re.match(r"[12]\d{9}", text) for text in texts)


def _is_a_time(name: str, values: Sequence[object]) -> bool:
    named = _TIME_WORDS | {"t", "ts", "timestamp", "datetime", "date", "epoch"}
    return bool(named & {*_words(name)}) and all(_DATED.match(str(value)) for value in values)


def unused_numbers(fields: Sequence[FieldPath], values: Sequence[object], layout: FeedLayout) -> list[str]:
    """The fields of a record that would have been features, had the first records held them."""
    names = [".".join(path) for path in fields]
    return [
        name
        for path, name, value in zip(fields, names, values, strict=True)
        if path not in layout.fields and is_number(value) and not _describes_record(name, [value], names)
    ]


def listed(names: Sequence[str], most: int = 40) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(shortened(repr(name)[1:-1], 40) for name in names[:most]) + more or "none"


def _mostly_numbers(column: Sequence[object]) -> bool:
    given = [value for value in column if value not in (None, "")]
    return 2 * sum(map(is_number, given)) >= len(given) > 0


def _position(column: str, names: list[str]) -> int:
    for candidates, wanted in ((names, column), (list(map(plain, names)), plain(column))):
        if wanted in candidates:
            return candidates.index(wanted)
    if column.isdecimal() and int(column) < len(names):
        return int(column)
    raise InputError(f"there is no column {column!r}; fields seen: {listed(names)}")

"""Telling a feed from the names of a record's fields."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np

from densewatch.errors import InputError
from densewatch.feeds.catalogue import FEEDS, PROTOBUF_FEEDS, VECTOR
from densewatch.feeds.layout import FeedLayout, Syntax, allowed_feeds, plain_path
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsing import protobuf
from densewatch.feeds.producers import aws, azure, zeek
from densewatch.feeds.schema import MAX_FIELDS, Feed, FieldPath, plain
from densewatch.feeds.vectors import is_number, listed, positions

log = logging.getLogger(__name__)

_DEEPEST_KEY = 5
_WRAPPERS_TRIED = 8
_PARSEABLE_KEY = re.compile(r'[^"\\\x00-\x1f]{0,200}')
_ADDRESS = re.compile(
    r"(?<![\d.])(?<!\w/)\d{1,3}(\.\d{1,3}){3}(?!\d)"  # and not a version, as in Chrome/120.0.0.0
    r"|(?<![\w:])([\da-f:]*::[\da-f:]*|([\da-f]{1,4}:){7}[\da-f]{1,4})(?![\w:])",
    re.I,
)
_SEARCHED = 400  # characters of a value
_ADDRESS_NAMES = [
    re.compile(rf"(ip(v[46])?)?({side})[46]?(ip(v[46])?(addr(ess)?)?|addr(ess)?)|ip({side})")
    for side in ("src|source", "dst|dest|destination")
]
_SHIPPER_FIELDS = {
    *(
        "@metadata",
        "@version",
        "agent",
        "ecs",
        "fields",
        "input",
        "log",
        "stream",
        "kubernetes",
        "container_id",
    ),
    *("logStreamName", "logGroup", "eventId", "ingestionTime", "source_type"),
}
# Forms that producers write by default or for people, which have no names or no fixed width.
_OTHER_FORMS = {
    r"(?m)^(Date (first seen|flow start) |Flow Record:)|\d:\d+ +<?-> +\S+:\d"
    r"|^\d+\|[12]\d{9}(\d{3})?(\|\d+){18,}\s*$": (
        "nfdump's listing or pipe format: export with `nfdump -o json`"
    ),
    r"\b(time_received_ns=|src_addr=\S+ dst_addr=|SrcAddr[:=]\S+ DstAddr[:=])": (
        "goflow2's text: run it with -format=json"
    ),
    r"^\s*StartTime(  .*SrcAddr|.*SrcAddr.*\n\s*\d\d:\d\d:)": (
        "Argus's listing, or has no dates: export with `ra -c, -u -n -L0`"
    ),
    r"(?m)^netflow,source=": 'Telegraf\'s line protocol: set data_format = "json" in its output',
}
_WITH_EXTRACTS = {feed.name for feed in FEEDS if feed.has_numeric_extracts}
_COMMON = {feed.name for feed in FEEDS if feed.exact_marks}
_plain = cache(plain)  # for the feeds' own names


class RawRecord(NamedTuple):
    """One record, parsed without knowing its feed."""

    syntax: Syntax
    fields: tuple[FieldPath, ...]
    values: Sequence[object]


class FeedMatch(NamedTuple):
    layout: FeedLayout
    found: int  # how many of the feed's roles the record has a field for
    marked: bool
    lacking: list[str]  # the fields without which it does not fit
    absent: list[str]  # the roles that it has no field for

    @property
    def fits(self) -> bool:
        return self.marked and not self.lacking


def json_sample(record: bytes, options: FeedOptions) -> RawRecord:
    value = msgspec.json.decode(record)
    if isinstance(value, list):
        named = len(options.header) == len(value)
        width = min(len(value), MAX_FIELDS + 1)
        return RawRecord("json-array", as_paths(options.header) if named else positions(width), value[:width])
    leaves = dict(islice(_leaves(value, ()), MAX_FIELDS + 1)) if isinstance(value, dict) else {}
    return RawRecord("json", tuple(leaves), list(leaves.values()))


def words_sample(line: bytes, options: FeedOptions) -> RawRecord | None:
    """A line of an AWS flow log or its header, one of Azure's tuples, or a row of Zeek's conn log."""
    text = line.decode(errors="replace")
    words = text.split(maxsplit=MAX_FIELDS)
    if re.fullmatch(r"[a-z${}\s-]+", text) and {"srcaddr", "pktsrcaddr"} & {*map(plain, words)}:
        return RawRecord("words", as_paths(words), words)
    if len(words) == len(options.header) > 1:
        return RawRecord("words", as_paths(options.header), words)
    if azure.is_tuple(values := text.split(",", len(azure.HEADER))):
        return RawRecord("commas", as_paths(azure.HEADER), values)
    names = default_header(words)
    return RawRecord("words", as_paths(names), words) if names else None


def default_header(row: Sequence[str]) -> list[str]:
    """Names for a row in a producer's standard layout; else none."""
    return aws.default_header(row) or zeek.default_header(row)


def other_form(text: str) -> str | None:
    """What the text is, if it is flows in a form that is not read."""
    return next((what for pattern, what in _OTHER_FORMS.items() if re.search(pattern, text[:4096])), None)


def protobuf_samples(message: bytes) -> Iterator[RawRecord]:
    if message.isascii() and not begins_like_goflow2(message):
        return
    for prefixed in (True, False):
        starts, ends, _ = protobuf.split(message, np.array([len(message)]), prefixed)
        cells = protobuf.cells_of_frames(
            message, starts[:1], ends[:1], prefixed, range(protobuf.FIELD_NUMBERS)
        )
        if cells.widths.any():
            numbers = np.flatnonzero(cells.kinds[0]).tolist()
            yield RawRecord("prefixed-protobuf" if prefixed else "protobuf", as_paths(numbers), ())


def begins_like_goflow2(message: bytes) -> bool:
    """With the tag of its first field, after any length prefix. Text has no such byte."""
    return b"\x08" in message[:3]


def as_paths(names: Sequence[object]) -> tuple[FieldPath, ...]:
    return tuple((str(name),) for name in names)


def matches(sample: RawRecord, options: FeedOptions) -> list[FeedMatch]:
    """How well each allowed feed explains a record: those that fit in catalogue order, then the nearest."""
    binary = sample.syntax.endswith("protobuf")
    feeds = [feed for feed in allowed_feeds(options) if (feed in PROTOBUF_FEEDS) == binary]
    levels: dict[FieldPath, dict[str, FieldPath]] = {(): {}}
    for path in sample.fields:
        for depth in range(min(len(path), 3)):
            levels.setdefault(path[:depth], {}).setdefault(plain_path(path[depth:]), path)
    largest = sorted(levels, key=lambda wrapper: -len(levels[wrapper]))[:_WRAPPERS_TRIED]
    found = [
        _match(feed, sample, wrapper, names, options)
        for wrapper, names in levels.items()
        if not wrapper or (len(names) >= 3 and wrapper in largest)
        for feed in feeds
    ]
    return sorted(found, key=lambda match: 0 if match.fits else 1 / (1 + match.found + match.marked))


def may_be_vector(sample: RawRecord, nearest: Sequence[FeedMatch], options: FeedOptions) -> bool:
    """Flows with a field missing or renamed are numeric too, but must not pass for vectors."""
    if options.feed == VECTOR or options.columns:
        return True
    if options.feed != "auto" or options.field_map or not any(map(is_number, sample.values)):
        return False
    addresses = count_addresses(sample)
    names = [plain(path[-1]) for path in sample.fields]
    if addresses >= 2 or all(any(map(pattern.fullmatch, names)) for pattern in _ADDRESS_NAMES):
        return False
    found = max(match.found for match in nearest if match.layout.feed not in _WITH_EXTRACTS)
    return found < (3 if addresses else 6) and not _is_report(sample) and not is_shipped(sample)


def is_shipped(sample: RawRecord) -> bool:
    """Whether it is a line of a log in a shipper's envelope, whose own numbers mean nothing."""
    record = dict(zip(sample.fields, sample.values, strict=False))
    texts = [text for key in ("message", "log") if isinstance(text := record.get((key,)), str)]
    shipper = any(path[0] in _SHIPPER_FIELDS for path in sample.fields)
    return any(shipper or text.lstrip().startswith("{") for text in texts)


def _is_report(sample: RawRecord) -> bool:
    """Whether it is a producer's record of something other than a flow, at any depth of wrapping."""
    fields = {plain(path[-1]): value for path, value in zip(sample.fields, sample.values, strict=False)}
    fields |= {plain_path(path): None for path in sample.fields if len(path) == 2}
    return any(
        fields.get("eventtype") in feed.reports
        or all(any(_plain(name) in fields for name in names) for names in (feed.marks, feed.report_marks))
        for feed in FEEDS
    )


def count_addresses(sample: RawRecord) -> int:
    """Inside longer text and lists too."""
    texts = (value if isinstance(value, str) else _first_text(value) for value in sample.values)
    return sum(len(_ADDRESS.findall(text[:_SEARCHED])) for text in texts if text)


def _first_text(value: object) -> str:
    """The strings in the first element of a list."""
    if not (isinstance(value, list) and value and isinstance(value[0], str | list | dict)):
        return ""
    return msgspec.json.encode(value[0])[:_SEARCHED].decode(errors="ignore")


def no_feed_fits(sample: RawRecord, nearest: Sequence[FeedMatch]) -> InputError:
    if sample.fields == positions(len(sample.fields)) and count_addresses(sample):
        return InputError("no feed fits columns that have no names: give them with --header")
    if is_shipped(sample):
        return InputError(
            "it is a log shipper's envelope, and no feed fits the text in its message or log field"
        )
    needed = ""
    if nearest:
        # A feed whose names anybody might choose says little, unless it is marked.
        best = next(
            (match for match in nearest if match.marked or match.layout.feed not in _COMMON), nearest[0]
        )
        native = [match for match in nearest if match.layout.feed == "native"]
        best = best if best.found >= (3 if best.marked else 5) or not native else native[0]
        needed = f": the nearest, {best.layout.feed}, needs {', '.join(best.lacking)}"
    return InputError(
        f"no feed fits{needed}. Fields seen: {listed(['.'.join(path) for path in sample.fields])}. "
        "Name the flow's fields with --field-map, or read the numbers as they are with --feed vector"
    )


def announce(layout: FeedLayout) -> None:
    features = [".".join(layout.fields[at]) for at in layout.features]
    syntax = layout.syntax + " in an envelope" * layout.enveloped
    log.info("reading %s (%s)%s", layout.feed, syntax, f": {listed(features)}" if features else "")


def _match(
    feed: Feed, sample: RawRecord, wrapper: FieldPath, names: Mapping[str, FieldPath], options: FeedOptions
) -> FeedMatch:
    found = {
        role for role in feed.roles if any(_plain(source.name) in names for source in feed.sources(role))
    }
    # A name in a field map that no record has is a slip, not an optional field. JSON may leave ports out.
    mapped = options.field_map if sample.syntax != "json" else {*options.field_map} & {"time", "proto"}
    required = dict.fromkeys([*feed.needs, *feed.nullable, *sorted(mapped)])
    if "firewall_event" in found:  # most kinds of event count nothing
        required.pop("bytes", None)
    lacking = [feed.sources(role)[-1].name for role in required if role not in found]
    marked = any(_plain(mark) in names for mark in feed.marks)
    marked |= bool(feed.exact_marks) and {*as_paths(feed.exact_marks)} <= {*sample.fields}
    if feed.needs_any and not found.intersection(feed.needs_any):
        lacking.append(feed.sources(feed.needs_any[0])[-1].name)
    if not (marked or lacking):
        marked = options.feed != "auto" and feed not in PROTOBUF_FEEDS and len(allowed_feeds(options)) == 1
        lacking = [] if marked else [feed.marks[0]]
    fields = () if sample.syntax.endswith("protobuf") else sample.fields
    if sample.syntax == "json":
        useful = {*map(_plain, feed.field_names())}
        fields = tuple(path for name, path in names.items() if name in useful)
    return FeedMatch(
        FeedLayout(feed.name, sample.syntax, fields, wrapper),
        len(found),
        marked,
        lacking,
        [role for role in feed.roles if role not in found],
    )


def _leaves(record: dict[str, object], above: FieldPath) -> Iterator[tuple[FieldPath, object]]:
    for key, value in record.items():
        if not _PARSEABLE_KEY.fullmatch(key):
            continue
        if not isinstance(value, dict):
            yield (*above, key), value
        elif len(above) < _DEEPEST_KEY:
            yield from _leaves(value, (*above, key))

"""One parser for each syntax. A parser turns messages of a known layout into a batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from densewatch.arrays import Ints
from densewatch.feeds import envelopes
from densewatch.feeds.layout import FeedLayout, keys_to_try, plain_path
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsing import protobuf
from densewatch.feeds.parsing.cells import INTEGER, MISSING, Cells, Keys, cells_of, cells_of_lines
from densewatch.feeds.parsing.json_text import JSON_ERRORS, SCALAR, ObjectType, json_records, too_deep
from densewatch.feeds.parsing.reader import Earlier, Reader, feed_of, sources_of
from densewatch.feeds.schema import (
    INVALID_VALUE,
    MALFORMED,
    MAX_MESSAGE_BYTES,
    MAX_NESTING,
    MOST_REJECTIONS,
    TOO_LARGE,
    FieldPath,
    Form,
    Source,
    plain,
    shortened,
)
from densewatch.flows.records import Batch, Rejection, joined

_CELLS_AT_ONCE = 1 << 14  # keeps the working set in the processor's cache, and memory bounded


class Part(NamedTuple):
    """Some consecutive records, parsed but not yet judged."""

    cells: Cells
    offsets: Ints
    raw: Callable[[int], bytes]  # the bytes of a row


class Parsed(NamedTuple):
    batch: Batch
    doubtful: Ints  # the offsets of records that are to be skipped, unless another feed reads them


class Unused:
    """What became of the records that are neither flows nor vectors."""

    def __init__(self) -> None:
        self.skipped = 0
        self._rejections: dict[int, list[Rejection]] = {}
        self._unlisted: dict[int, int] = {}

    def has_room(self, offset: int) -> bool:
        """If the message has too many rejections already, this one is only counted."""
        room = len(self._rejections.get(offset, ())) < MOST_REJECTIONS
        if not room:
            self._unlisted[offset] = self._unlisted.get(offset, 0) + 1
        return room

    def reject(self, offset: int, reason: str, detail: str, raw: bytes) -> None:
        self._rejections.setdefault(offset, []).append(Rejection(offset, reason, detail, raw))

    def rejections(self) -> list[Rejection]:
        for offset, more in self._unlisted.items():
            last = self._rejections[offset].pop()
            detail = f"{last.detail} (and {more:,} more records of this message)"
            self._rejections[offset].append(last._replace(detail=detail, records=1 + more))
        return sorted(chain.from_iterable(self._rejections.values()))


OVERSIZED = TOO_LARGE, f"over the limit of {MAX_MESSAGE_BYTES >> 20} MiB"
NESTED_TOO_DEEPLY = TOO_LARGE, f"nested more than {MAX_NESTING} levels deep"


class Parser(ABC):
    def __init__(
        self, layout: FeedLayout, options: FeedOptions, slots: int, decimal_marks: Sequence[str] = ()
    ) -> None:
        self.layout = layout
        self._names = tuple(".".join(layout.fields[at]) for at in layout.features)
        self._keys = Keys.of([""] * slots, [0] * slots)
        self._rows_at_once = max(1, _CELLS_AT_ONCE // slots)
        self._reader = Reader(layout, options, self._slots_of, decimal_marks)

    def decode(self, messages: list[bytes], offsets: Ints, earlier: Earlier) -> Parsed:
        unparsed = Unused()
        sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        unparsed.skipped = len(sizes) - int(np.count_nonzero(sizes))
        usable = (sizes > 0) & (sizes <= MAX_MESSAGE_BYTES)
        if not usable.all():
            for at in np.flatnonzero(sizes > MAX_MESSAGE_BYTES):
                unparsed.reject(int(offsets[at]), *OVERSIZED, messages[at])
            messages = [messages[at] for at in np.flatnonzero(usable).tolist()]
            offsets, sizes = offsets[usable], sizes[usable]
        if self.layout.enveloped:
            groups = self._in_groups(_contents(messages, offsets, unparsed))
            parts = chain.from_iterable(self._parse(*group, unparsed) for group in groups)
            return self._judged(parts, earlier, unparsed)
        return self._judged(self._parse(messages, offsets, sizes, unparsed), earlier, unparsed)

    def reads(self, other: FeedLayout) -> bool:
        """Whether it finds all that a parser for `other` would."""
        return other == self.layout

    @abstractmethod
    def _parse(self, messages: list[bytes], offsets: Ints, sizes: Ints, unparsed: Unused) -> Iterator[Part]:
        """What does not reach a part is counted in `unparsed`."""

    def _slots_of(self, source: Source) -> Sequence[int]:
        fields = self.layout.fields
        if self.layout.features:
            return [fields.index((source.name,))]
        return [at for at, path in enumerate(fields) if plain_path(path) == plain(source.name)]

    def _slices(self, rows: int) -> Iterator[slice]:
        return (slice(start, start + self._rows_at_once) for start in range(0, rows, self._rows_at_once))

    def _in_groups(self, records: Iterator[tuple[bytes, int]]) -> Iterator[tuple[list[bytes], Ints, Ints]]:
        """Records and their offsets as texts, offsets and sizes, a bounded number at a time."""
        while some := list(islice(records, self._rows_at_once)):
            texts, offsets = zip(*some, strict=True)
            yield list(texts), np.array(offsets), np.fromiter(map(len, texts), np.int64, len(texts))

    def _judged(self, parts: Iterable[Part], earlier: Earlier, unparsed: Unused) -> Parsed:
        # Faults of syntax and of value are limited apart, since their order depends on the batching.
        batches, doubtful, unused = [], [np.empty(0, np.int64)], Unused()
        for cells, offsets, raw in parts:
            records, times, skipped, unsure, faulty, explain = self._reader.read(cells, earlier)
            if unsure is not None:
                doubtful.append(offsets[unsure])
            if (dropped := skipped | faulty).any():
                rows = np.flatnonzero(faulty)
                for row, offset in zip(rows.tolist(), offsets[rows].tolist(), strict=True):
                    if unused.has_room(offset):
                        unused.reject(offset, *explain(row), raw(row))
                unused.skipped += int(np.count_nonzero(skipped))
                records, offsets = records.compress(~dropped, axis=0), offsets[~dropped]
                times = None if times is None else times[~dropped]
            batches.append(Batch(np.ascontiguousarray(records), offsets, self._names, times))
        batch, doubts = joined(batches), np.concatenate(doubtful)
        batch.skipped = unparsed.skipped + unused.skipped - len(doubts)
        batch.rejections = sorted(unparsed.rejections() + unused.rejections())
        batch.unused_time_column = self.layout.unused_clock
        return Parsed(batch, doubts)


def _contents(messages: list[bytes], offsets: Ints, unparsed: Unused) -> Iterator[tuple[bytes, int]]:
    for message, offset in zip(messages, offsets.tolist(), strict=True):
        inside = envelopes.opened(message)
        for envelope in json_records(message) if inside is None else [message]:
            records = envelopes.opened(envelope) if inside is None else inside
            if records is not None:
                unparsed.skipped += not any(records)
                yield from zip(filter(None, records), repeat(offset))
            elif unparsed.has_room(offset):
                unparsed.reject(offset, *_why_unopened(envelope), envelope)


def _why_unopened(record: bytes) -> tuple[str, str]:
    if too_deep(record):
        return NESTED_TOO_DEEPLY
    if record.lstrip()[:1] == b"{":
        try:
            msgspec.json.decode(record, type=msgspec.Raw)
        except JSON_ERRORS as error:
            return explain_json_error(error)
    return MALFORMED, "not in an envelope, as the records before it were"


class JsonParser(Parser):
    def __init__(self, layout: FeedLayout, options: FeedOptions) -> None:
        self._objects: ObjectType | None = None
        if layout.syntax == "json-array":
            super().__init__(layout, options, len(layout.fields))
            self._decode = msgspec.json.Decoder[Any](list[SCALAR]).decode
            return
        feed, sources = feed_of(layout, options), sources_of(layout, options)
        self._paths: dict[str, list[FieldPath]] = {".".join(path): [path] for path in layout.fields}
        if feed:
            names = [source.name for several in sources.values() for source in several]
            self._paths = {name: keys_to_try(name, feed, layout) for name in names}
        loose = [
            path
            for source in chain.from_iterable(sources.values())
            if source.optional or source.form in (Form.FLAGS, Form.INNER_ADDRESS)
            for path in self._paths[source.name]
        ]
        # The parser finds keys fastest when they are declared in the order in which they come.
        paths = [path for several in self._paths.values() for path in several]
        self._objects = ObjectType([*(path for path in layout.fields if path in paths), *paths], loose)
        super().__init__(layout, options, len(self._objects.spans))
        self._keys = Keys.of([path[-1] for path in self._objects.slots], self._objects.spans)
        self._decode = msgspec.json.Decoder[Any](self._objects.struct).decode

    def _slots_of(self, source: Source) -> Sequence[int]:
        if self._objects is None:
            return super()._slots_of(source)
        return [self._objects.slots[path] for path in self._paths[source.name]]

    def reads(self, other: FeedLayout) -> bool:
        alike = msgspec.structs.replace(other, fields=self.layout.fields) == self.layout
        return alike and self._objects is not None and self._objects.slots.keys() >= {*other.fields}

    def _parse(self, messages: list[bytes], offsets: Ints, sizes: Ints, unparsed: Unused) -> Iterator[Part]:
        for some in self._slices(len(messages)):
            # Each message is parsed alone, so that no neighbour can change what becomes of it.
            texts, places = messages[some], offsets[some]
            rows, failures = self._each(_guarded(texts) if sizes[some].max() > 2 * MAX_NESTING else texts)
            for found, raw, at in (
                self._recovered(rows, texts, places, failures, unparsed)
                if failures
                else [(rows, texts, places)]
            ):
                yield Part(cells_of(found, self._keys), np.asarray(at, np.int64), raw.__getitem__)

    def _recovered(
        self,
        rows: list[Any],
        texts: list[bytes],
        offsets: Ints,
        failures: dict[int, tuple[str, str]],
        unparsed: Unused,
    ) -> Iterator[tuple[list[Any], list[bytes], Any]]:
        """Rows with their texts and offsets. A message that failed as one record is tried as several."""
        found, raw, places, done = [], [], [], 0
        for at, failure in failures.items():
            found += rows[done:at]
            raw += texts[done:at]
            places += offsets[done:at].tolist()
            done, offset, records = at + 1, int(offsets[at]), json_records(texts[at])
            unparsed.skipped += not records
            for some in (records[part] for part in self._slices(len(records))):
                same = records == [texts[at]]
                inner, errors = ([None], {0: failure}) if same else self._each(_guarded(some))
                for index, error in errors.items():
                    if unparsed.has_room(offset):
                        unparsed.reject(
                            offset, *(NESTED_TOO_DEEPLY if too_deep(some[index]) else error), some[index]
                        )
                found += [row for row in inner if row is not None]
                raw += [text for index, text in enumerate(some) if index not in errors]
                places += [offset] * (len(some) - len(errors))
                if len(found) >= self._rows_at_once:
                    yield found, raw, places
                    found, raw, places = [], [], []
        yield found + rows[done:], raw + texts[done:], places + offsets[done:].tolist()

    def _each(self, texts: list[bytes]) -> tuple[list[Any], dict[int, tuple[str, str]]]:
        rows: list[Any] = []
        errors = {}
        remaining = map(self._decode, texts)
        while len(rows) < len(texts):
            try:
                rows.extend(remaining)  # keeps what came before a failure, and resumes after it
            except JSON_ERRORS as error:
                errors[len(rows)] = explain_json_error(error)
                rows.append(None)
        return rows, errors


def explain_json_error(error: Exception) -> tuple[str, str]:
    if isinstance(error, RecursionError):
        return NESTED_TOO_DEEPLY
    in_a_field = isinstance(error, msgspec.ValidationError) and "$" in str(error)
    return INVALID_VALUE if in_a_field else MALFORMED, shortened(str(error), 200)


def _guarded(texts: list[bytes]) -> list[bytes]:
    """With what is nested too deeply made unparseable. Shorter text cannot close that many brackets."""
    return [b"" if len(text) > 2 * MAX_NESTING and too_deep(text) else text for text in texts]


class RowParser(Parser):
    """Values in a fixed order: rows of a table, or lines as AWS and Azure write them."""

    def __init__(self, layout: FeedLayout, options: FeedOptions, decimal_marks: Sequence[str] = ()) -> None:
        super().__init__(layout, options, len(layout.fields), decimal_marks)
        self._header = [path[0] for path in layout.fields]

    def decode_lines(
        self, text: bytes, separator: bytes, raw: Callable[[int], bytes] | None, earlier: Earlier
    ) -> Batch:
        """Whole lines in which no separator is quoted. Offsets count them from 0."""
        ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        starts = np.concatenate([[0], ends[:-1] + 1])
        offsets, raw = np.arange(len(ends)), raw or _cut(text, starts, ends)
        parts = (
            Part(
                cells_of_lines(text, starts[some], ends[some], separator[0], len(self._keys.spans)),
                offsets[some],
                partial(_shifted, raw, some.start),
            )
            for some in self._slices(len(ends))
        )
        batch, doubtful = self._judged(parts, earlier, Unused())
        batch.skipped += len(doubtful)
        return batch

    def _parse(self, messages: list[bytes], offsets: Ints, sizes: Ints, unparsed: Unused) -> Iterator[Part]:
        separator = "," if self.layout.syntax == "commas" else None
        for some in self._slices(len(messages)):
            texts, places = [text.decode(errors="replace").strip() for text in messages[some]], offsets[some]
            unparsed.skipped += texts.count("")
            lines = "\n".join(texts).split("\n")
            if len(lines) > len(texts):
                places = np.repeat(places, [text.count("\n") + 1 for text in texts])
            for part in self._slices(len(lines)):
                raw, at = lines[part], places[part]
                rows = [line.split(separator) for line in raw]
                if [] in rows or self._header in rows:
                    kept = [index for index, row in enumerate(rows) if row and row != self._header]
                    unparsed.skipped += rows.count(self._header)
                    rows, raw, at = [rows[index] for index in kept], [raw[index] for index in kept], at[kept]
                yield Part(cells_of(rows, self._keys), at, _encoded(raw))


def _shifted(raw: Callable[[int], bytes], first: int, row: int) -> bytes:
    return raw(first + row)


def _encoded(lines: list[str]) -> Callable[[int], bytes]:
    return lambda row: lines[row].encode()


class ProtobufParser(Parser):
    def __init__(self, layout: FeedLayout, options: FeedOptions) -> None:
        sources = sources_of(layout, options)
        self._numbers = [int(source.name) for several in sources.values() for source in several]
        # proto3 leaves a zero off the wire.
        forms = [source.form for several in sources.values() for source in several]
        self._zero_if_missing = np.array([form not in (Form.ADDRESS, Form.TIME) for form in forms])
        self._prefixed = layout.syntax == "prefixed-protobuf"
        super().__init__(layout, options, len(self._numbers))

    def _slots_of(self, source: Source) -> Sequence[int]:
        return [self._numbers.index(int(source.name))]

    def _parse(self, messages: list[bytes], offsets: Ints, sizes: Ints, unparsed: Unused) -> Iterator[Part]:
        data = b"".join(messages)
        starts, ends, owners = protobuf.split(data, sizes, self._prefixed)
        unparsed.skipped += int(np.count_nonzero(np.bincount(owners, minlength=len(sizes)) == 0))
        for some in self._slices(len(starts)):
            cells = protobuf.cells_of_frames(data, starts[some], ends[some], self._prefixed, self._numbers)
            np.copyto(cells.kinds, INTEGER, where=(cells.kinds == MISSING) & self._zero_if_missing)
            yield Part(cells, offsets[owners[some]], _cut(data, starts[some], ends[some]))


def _cut(data: bytes, starts: Ints, ends: Ints) -> Callable[[int], bytes]:
    return lambda row: data[starts[row] : ends[row]]


def parser_for(layout: FeedLayout, options: FeedOptions) -> Parser:
    if layout.syntax.startswith("json"):
        return JsonParser(layout, options)
    return (ProtobufParser if layout.syntax.endswith("protobuf") else RowParser)(layout, options)

"""One parser for each syntax. A parser turns messages of a known layout into a batch."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from densewatch.arrays import Ints
from densewatch.feeds.layout import Layout, keys_to_try, plain_path
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsing import protobuf
from densewatch.feeds.parsing.cells import INTEGER, MISSING, Cells, cells_of
from densewatch.feeds.parsing.json_text import JSON_ERRORS, SCALAR, ObjectType, too_deep
from densewatch.feeds.parsing.reader import Reader, feed_of, sources_of
from densewatch.feeds.schema import (
    INVALID_VALUE,
    MALFORMED,
    MAX_MESSAGE_BYTES,
    MAX_NESTING,
    TOO_LARGE,
    FieldPath,
    Source,
    plain,
    shortened,
)
from densewatch.flows.records import Batch, Rejection, joined, no_records

BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_CELLS_AT_ONCE = 1 << 15  # keeps the working set in the processor's cache, and memory bounded


class Part(NamedTuple):
    """Some consecutive records, parsed but not yet judged."""

    cells: Cells
    offsets: Ints
    raw: Callable[[int], bytes]  # the bytes of a row


def oversized(offset: int, message: bytes) -> Rejection:
    return Rejection(offset, TOO_LARGE, f"over the limit of {MAX_MESSAGE_BYTES >> 20} MiB", message)


def json_records(message: bytes) -> list[bytes]:
    """A message is one record, an array of them, or one on each line."""
    message = message.removeprefix(BYTE_ORDER_MARK).strip()
    if not too_deep(message):
        with suppress(*JSON_ERRORS):
            if re.match(rb"\[\s*[\[{]", message):
                return list(map(bytes, msgspec.json.decode(message, type=list[msgspec.Raw])))
            return [bytes(msgspec.json.decode(message, type=msgspec.Raw))]
    lines = list(filter(bytes.strip, message.split(b"\n")))
    # The lines of one indented record are not records.
    return [message] if lines and lines[0].strip() in (b"{", b"[") else lines


class Parser(ABC):
    def __init__(
        self, layout: Layout, options: FeedOptions, slots: int, decimal_marks: Sequence[str] = ()
    ) -> None:
        self.layout = layout
        self._names = tuple(".".join(layout.fields[at]) for at in layout.features)
        self._spans = np.zeros(slots, np.int64)
        self._rows_at_once = max(1, _CELLS_AT_ONCE // slots)
        self._reader = Reader(layout, options, self._slots_of, decimal_marks)

    def decode(self, messages: list[bytes], offsets: Ints) -> Batch:
        sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        aside = no_records(skipped=len(sizes) - int(np.count_nonzero(sizes)))
        usable = (sizes > 0) & (sizes <= MAX_MESSAGE_BYTES)
        if not usable.all():
            large = np.flatnonzero(sizes > MAX_MESSAGE_BYTES)
            aside.rejections += [oversized(int(offsets[at]), messages[at]) for at in large]
            messages, offsets = [messages[at] for at in np.flatnonzero(usable).tolist()], offsets[usable]
        return self._batch(self._parse(messages, offsets, sizes[usable], aside), aside)

    @abstractmethod
    def _parse(self, messages: list[bytes], offsets: Ints, sizes: Ints, aside: Batch) -> Iterator[Part]:
        """What does not reach a part is counted in `aside`."""

    def _slots_of(self, source: Source) -> Sequence[int]:
        fields = self.layout.fields
        if self.layout.features:
            return [fields.index((source.name,))]
        return [at for at, path in enumerate(fields) if plain_path(path) == plain(source.name)]

    def _slices(self, rows: int) -> Iterator[slice]:
        return (slice(start, start + self._rows_at_once) for start in range(0, rows, self._rows_at_once))

    def _batch(self, parts: Iterator[Part], aside: Batch) -> Batch:
        batch = joined([self._judge(part) for part in parts])
        batch.skipped += aside.skipped
        batch.rejections = sorted(batch.rejections + aside.rejections)
        return batch

    def _judge(self, part: Part) -> Batch:
        records, times, skipped, faults = self._reader.read(part.cells)
        offsets = part.offsets
        rejections = [Rejection(int(offsets[row]), why, detail, part.raw(row)) for row, why, detail in faults]
        if faults or skipped.any():
            good = ~skipped
            good[[fault[0] for fault in faults]] = False
            records, offsets = records.compress(good, axis=0), offsets[good]
            times = None if times is None else times[good]
        return Batch(
            np.ascontiguousarray(records), offsets, self._names, times, int(skipped.sum()), rejections
        )


class JsonParser(Parser):
    def __init__(self, layout: Layout, options: FeedOptions) -> None:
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
        lists = [path for source in sources.get("tcp_flags", ()) for path in self._paths[source.name]]
        # The parser finds keys fastest when they are declared in the order in which they come.
        paths = [path for several in self._paths.values() for path in several]
        self._objects = ObjectType([*(path for path in layout.fields if path in paths), *paths], lists)
        super().__init__(layout, options, len(self._objects.spans))
        self._spans = np.array(self._objects.spans, np.int64)
        self._decode = msgspec.json.Decoder[Any](self._objects.struct).decode

    def _slots_of(self, source: Source) -> Sequence[int]:
        if self._objects is None:
            return super()._slots_of(source)
        return [self._objects.slots[path] for path in self._paths[source.name]]

    def _parse(self, messages: list[bytes], offsets: Ints, sizes: Ints, aside: Batch) -> Iterator[Part]:
        for some in self._slices(len(messages)):
            rows, texts, places = self._rows(messages[some], offsets[some], sizes[some], aside)
            for part in self._slices(len(rows)):
                yield Part(cells_of(rows[part], self._spans), places[part], texts[part].__getitem__)

    def _rows(
        self, texts: list[bytes], offsets: Ints, sizes: Ints, aside: Batch
    ) -> tuple[list[Any], list[bytes], Ints]:
        """Each message is parsed alone, so that no neighbour can change what becomes of it."""
        rows, failures = self._each(_guarded(texts) if sizes.max() > 2 * MAX_NESTING else texts)
        if not failures:
            return rows, texts, offsets
        good_rows, good_texts, counts, done = [], [], np.ones(len(texts), np.int64), 0
        for at in failures:
            records = json_records(texts[at])
            inner, errors = self._each(_guarded(records))
            aside.skipped += not records
            aside.rejections += [_refusal(int(offsets[at]), records[i], error) for i, error in errors.items()]
            good_rows += rows[done:at] + [row for row in inner if row is not None]
            good_texts += texts[done:at] + [text for i, text in enumerate(records) if i not in errors]
            counts[at], done = len(records) - len(errors), at + 1
        return good_rows + rows[done:], good_texts + texts[done:], np.repeat(offsets, counts)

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


NESTED_TOO_DEEPLY = TOO_LARGE, f"nested more than {MAX_NESTING} levels deep"


def _guarded(texts: list[bytes]) -> list[bytes]:
    """With what is nested too deeply made unparseable. Shorter text cannot close that many brackets."""
    return [b"" if len(text) > 2 * MAX_NESTING and too_deep(text) else text for text in texts]


def _refusal(offset: int, record: bytes, error: tuple[str, str]) -> Rejection:
    return Rejection(offset, *(NESTED_TOO_DEEPLY if too_deep(record) else error), record)


class RowParser(Parser):
    """Values in a fixed order: rows of a table, or lines of words as AWS writes them."""

    def __init__(self, layout: Layout, options: FeedOptions, decimal_marks: Sequence[str] = ()) -> None:
        super().__init__(layout, options, len(layout.fields), decimal_marks)
        self._header = [path[0] for path in layout.fields]

    def decode_rows(self, rows: list[list[str]], lines: list[str], offsets: Ints) -> Batch:
        return self._batch(self._parts(rows, lines, offsets), no_records())

    def _parts(self, rows: list[list[str]], lines: list[str], offsets: Ints) -> Iterator[Part]:
        for some in self._slices(len(rows)):
            yield Part(cells_of(rows[some], self._spans), offsets[some], _encoded(lines[some]))

    def _parse(self, messages: list[bytes], offsets: Ints, sizes: Ints, aside: Batch) -> Iterator[Part]:
        for some in self._slices(len(messages)):
            texts, places = [text.decode(errors="replace").strip() for text in messages[some]], offsets[some]
            lines = "\n".join(texts).split("\n")
            if len(lines) > len(texts):
                places = np.repeat(places, [text.count("\n") + 1 for text in texts])
            rows = list(map(str.split, lines))
            if [] in rows or self._header in rows:
                kept = [at for at, row in enumerate(rows) if row and row != self._header]
                aside.skipped += rows.count(self._header) + texts.count("")
                rows, lines, places = [rows[at] for at in kept], [lines[at] for at in kept], places[kept]
            yield from self._parts(rows, lines, places)


def _encoded(lines: list[str]) -> Callable[[int], bytes]:
    return lambda row: lines[row].encode()


class ProtobufParser(Parser):
    def __init__(self, layout: Layout, options: FeedOptions) -> None:
        sources = sources_of(layout, options)
        self._numbers = [int(source.name) for several in sources.values() for source in several]
        self._prefixed = layout.syntax == "prefixed-protobuf"
        super().__init__(layout, options, len(self._numbers))

    def _slots_of(self, source: Source) -> Sequence[int]:
        return [self._numbers.index(int(source.name))]

    def _parse(self, messages: list[bytes], offsets: Ints, sizes: Ints, aside: Batch) -> Iterator[Part]:
        data = b"".join(messages)
        starts, ends, owners = protobuf.split(data, sizes, self._prefixed)
        aside.skipped += int(np.count_nonzero(np.bincount(owners, minlength=len(sizes)) == 0))
        for some in self._slices(len(starts)):
            cells = protobuf.cells_of_frames(data, starts[some], ends[some], self._prefixed, self._numbers)
            numbers = cells.kinds[:, 2:]  # all but the addresses: proto3 leaves a zero off the wire
            numbers[numbers == MISSING] = INTEGER
            yield Part(cells, offsets[owners[some]], _cut(data, starts[some], ends[some]))


def _cut(data: bytes, starts: Ints, ends: Ints) -> Callable[[int], bytes]:
    return lambda row: data[starts[row] : ends[row]]


def parser_for(layout: Layout, options: FeedOptions) -> Parser:
    if layout.syntax.startswith("json"):
        return JsonParser(layout, options)
    return (ProtobufParser if layout.syntax.endswith("protobuf") else RowParser)(layout, options)

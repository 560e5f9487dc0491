"""Files and standard input as batches, or as messages to send to a topic."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, cast

import msgspec
import numpy as np
from xopen import xopen

from densewatch.arrays import Floats
from densewatch.errors import InputError
from densewatch.feeds.catalogue import VECTOR
from densewatch.feeds.decoder import VECTORS_TO_AGREE, Decoder
from densewatch.feeds.encode import json_lines
from densewatch.feeds.files.blocks import Blocks
from densewatch.feeds.files.containers import PARQUET_MAGIC, FileContents, contents_of, parquet_records
from densewatch.feeds.files.tables import read_table
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsing.dates import ORDERS, has_unordered_date
from densewatch.feeds.schema import TOO_LARGE, UNRECOGNISED
from densewatch.feeds.vectors import listed, positions
from densewatch.flows.records import Batch, Rejection, joined

log = logging.getLogger(__name__)

Progress = Callable[[float], None]

_LARGEST_SENT = 900_000  # a broker refuses a message of 1 MB, unless told otherwise
_HOPELESS = 10_000  # records rejected with none accepted
_HOPELESSLY_LARGE = 100  # likewise over a limit, which are slow to examine
_DATED_LINES = 200


class Messages(NamedTuple):
    values: list[bytes]
    times: Floats | None  # when each ended, NaN where that is not known; None for untimed vectors


class _Piece(NamedTuple):
    batch: Batch
    size: int  # the positions that it covers
    originals: list[bytes] | None = None  # its messages, if they could go to a topic as they are


def read_batches(
    paths: Sequence[Path], options: FeedOptions, progress: Progress | None = None, live: bool = False
) -> Iterator[Batch]:
    """`-` is standard input. Offsets are record positions, from 0 and rising across files.

    With `live`, a pipe's records come out as they arrive, and its format is judged on fewer of them.
    """
    return (piece.batch for _, piece in _pieces(paths, options, progress, live))


def read_messages(
    paths: Sequence[Path], options: FeedOptions, progress: Progress | None = None
) -> Iterator[Messages]:
    """One message for each position, which a worker with default settings reads as `read_batches` does.

    A single file of flows in a form that producers send to Kafka goes as it is. Anything else is rewritten.
    """
    verbatim = len(paths) == 1 and options == FeedOptions()
    names = None
    for start, (batch, size, originals) in _pieces(paths, options, progress, live=True):
        if len(batch) and not batch.holds_flows:
            batch.columns = names = names or _safe_names(batch)
        ends, times = batch.end_times(), None
        if ends is not None:
            times = np.full(size, np.nan)
            times[batch.offsets - start] = ends
        if size:
            yield Messages(
                originals if verbatim and originals else _rewritten(batch, start, size, options), times
            )


def _safe_names(batch: Batch) -> tuple[str, ...]:
    """The features' names, unless a worker would take one for a label, or the whole for a broken flow."""
    first = Batch(batch.records[:VECTORS_TO_AGREE], batch.offsets[:VECTORS_TO_AGREE], batch.columns)
    decoder = Decoder(FeedOptions())
    trial = joined([decoder.decode(json_lines(first).splitlines(), first.offsets), decoder.finish()])
    kept = len(trial) and trial.columns == batch.columns
    return batch.columns if kept else tuple(name for (name,) in positions(len(batch.columns)))


def _rewritten(batch: Batch, start: int, size: int, options: FeedOptions) -> list[bytes]:
    text = json_lines(batch).replace(b'_addr":null', b'_addr":null,"one_address":true')
    if batch.holds_flows and options.sampling != "off":
        text = text.replace(b"}\n", b',"sampling_rate":1}\n')  # so that no worker scales them again
    lines = text.split(b"\n")[:-1]
    if len(lines) == size and not batch.rejections and not batch.skipped:
        return lines
    records: list[list[bytes]] = [[] for _ in range(size)]  # an empty message is skipped
    for offset, line in zip(batch.offsets.tolist(), lines, strict=True):
        records[offset - start].append(line)
    for offset, reason, detail, raw in batch.rejections:
        report = {"rejected": f"{reason}: {detail}", "record": repr(raw[:4096])}
        records[offset - start].append(msgspec.json.encode(report))
    return list(map(b"\n".join, records))


def _pieces(
    paths: Sequence[Path], options: FeedOptions, progress: Progress | None, live: bool
) -> Iterator[tuple[int, _Piece]]:
    sizes = [_size(path) for path in paths]
    start, columns = 0, None
    for index, path in enumerate(paths):

        def report(fraction: float, index: int = index) -> None:
            if progress:
                progress((sum(sizes[:index]) + fraction * sizes[index]) / max(sum(sizes), 1))

        base = start
        try:
            for piece in _unless_hopeless(path, _file_pieces(path, options, report, live)):
                batch = piece.batch
                if len(batch):
                    columns = batch.columns if columns is None else columns
                    _align(batch, columns)
                batch.offsets = batch.offsets + base
                batch.rejections = [bad._replace(offset=bad.offset + base) for bad in batch.rejections]
                yield start, piece
                start += piece.size
        except (InputError, OSError) as error:
            raise _unreadable(path, error) from error
        report(1.0)


def _size(path: Path) -> int:
    try:
        return 0 if str(path) == "-" else path.stat().st_size
    except OSError as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or error
    return InputError(f"cannot read {'standard input' if str(path) == '-' else path}: {cause}")


def _align(batch: Batch, columns: tuple[str, ...]) -> None:
    if sorted(batch.columns) != sorted(columns):
        now, before = (
            f"vectors of {listed(names)}" if names else "flows" for names in (batch.columns, columns)
        )
        raise InputError(f"it holds {now}, but the input before it holds {before}: read them separately")
    if batch.columns != columns:
        batch.records = batch.records.take([batch.columns.index(name) for name in columns], axis=1)
        batch.columns = columns


def _unless_hopeless(path: Path, pieces: Iterator[_Piece]) -> Iterator[_Piece]:
    """A file of which nothing can be read gets one message, not a rejection for each record."""
    rejected: list[Rejection] = []
    for piece in pieces:
        if len(piece.batch):
            yield piece
            yield from pieces
            return
        rejected += piece.batch.rejections
        if (
            len(rejected) >= _HOPELESS
            or sum(bad.reason == TOO_LARGE for bad in rejected) >= _HOPELESSLY_LARGE
        ):
            break
        yield piece
    if rejected:
        telling = next((bad for bad in rejected if bad.reason == UNRECOGNISED), rejected[0])
        raise InputError(f"none of its records can be used. Record {telling.offset + 1}: {telling.detail}")
    log.warning("%s holds no flows or vectors", path)


def _file_pieces(path: Path, options: FeedOptions, progress: Progress, live: bool) -> Iterator[_Piece]:
    with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as raw:
        size = _size(path)
        if size and raw.peek(4).startswith(PARQUET_MAGIC):  # type: ignore[union-attr]
            yield from _read(FileContents("messages", parquet_records(path, progress)), options)
            return
        file = cast(BufferedIOBase, xopen(raw, "rb", threads=0))
        blocks = Blocks(file, live and file is raw and not file.seekable())
        for piece in _read(contents_of(blocks, options), options):
            if size:
                progress(min(raw.tell() / size, 1.0))
            yield piece


def _read(contents: FileContents, options: FeedOptions) -> Iterator[_Piece]:
    read: Callable[[Iterator[list[Any]], FeedOptions], Iterator[_Piece]]
    read = _tabled if contents.kind == "table" else _decoded
    head = next(contents.blocks, [])
    blocks = chain([head], contents.blocks)
    if options.time_format or not any(has_unordered_date(str(line)) for line in head[:_DATED_LINES]):
        return read(blocks, options)
    # The order of day and month is the one, if there is only one, in which most records can be read.
    trials = [options.model_copy(update={"time_format": order}) for order in ORDERS]
    logging.disable(logging.WARNING)  # or each trial would announce the feed
    try:
        counts = [sum(len(piece.batch) for piece in read(iter([head]), trial)) for trial in trials]
    finally:
        logging.disable(logging.NOTSET)
    if counts.count(max(counts)) > 1:
        return read(blocks, options)
    settled = trials[counts.index(max(counts))]
    log.info("its dates are %s", settled.time_format)
    return (piece._replace(originals=None) for piece in read(blocks, settled))


def _tabled(blocks: Iterator[list[str]], options: FeedOptions) -> Iterator[_Piece]:
    for batch in read_table(blocks, options):
        yield _Piece(batch, len(batch) + batch.skipped + len(batch.rejections))


def _decoded(blocks: Iterator[list[bytes]], options: FeedOptions) -> Iterator[_Piece]:
    decoder, count = Decoder(options), 0
    for messages in blocks:
        batch = decoder.decode(messages, np.arange(count, count + len(messages)))
        batch = joined([batch, decoder.finish()]) if decoder.feed is None else batch
        sendable = decoder.feed != VECTOR and max(map(len, messages), default=0) <= _LARGEST_SENT
        yield _Piece(batch, len(messages), messages if sendable else None)
        count += len(messages)

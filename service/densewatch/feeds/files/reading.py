"""Files, folders and standard input as batches."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from xopen import xopen

from densewatch.errors import InputError
from densewatch.feeds.catalogue import VECTOR
from densewatch.feeds.decoder import Decoder
from densewatch.feeds.files.blocks import Blocks
from densewatch.feeds.files.containers import FileContents, contents_of
from densewatch.feeds.files.parquet import PARQUET_MAGIC, parquet_records
from densewatch.feeds.files.tables import read_table
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsing.connections import Connections
from densewatch.feeds.parsing.dates import ORDERS, has_unordered_date
from densewatch.feeds.schema import TOO_LARGE, UNRECOGNISED
from densewatch.feeds.vectors import listed
from densewatch.flows.records import Batch, Rejection, joined

log = logging.getLogger(__name__)

OnProgress = Callable[[float], None]

_LARGEST_SENT = 900_000  # a broker refuses a message of 1 MB, unless told otherwise
_HOPELESS = 10_000  # records rejected with none accepted
_HOPELESSLY_LARGE = 100  # likewise over a limit, which are slow to examine
_DATED_LINES = 200
_OPEN_CONNECTIONS = 200_000


class Piece(NamedTuple):
    batch: Batch
    size: int  # the positions that it covers
    originals: list[bytes] | None = None  # its messages, if they could go to a topic as they are
    start: int = 0  # the first of its positions
    file: Path | None = None


_Read = Callable[[Path], Iterator[Piece]]


def read_batches(
    paths: Sequence[Path], options: FeedOptions, progress: OnProgress | None = None, live: bool = False
) -> Iterator[Batch]:
    """`-` is standard input. Offsets are record positions, from 0 and rising across files.

    With `live`, a pipe's records come out as they arrive, and its format is judged on fewer of them.
    """
    return (piece.batch for piece in read_pieces(paths, options, progress, live))


def read_pieces(
    paths: Sequence[Path], options: FeedOptions, progress: OnProgress | None = None, live: bool = False
) -> Iterator[Piece]:
    folders = {path: _files_in(path) for path in paths if path.is_dir()}
    total = sum(_size(file) for path in paths for file in folders.get(path, [path]))
    connections, start, done, columns = Connections(_OPEN_CONNECTIONS), 0, 0, None

    def report(path: Path, fraction: float) -> None:
        if progress:
            progress(min((done + fraction * _size(path)) / max(total, 1), 1.0))

    def read(path: Path) -> Iterator[Piece]:
        nonlocal done
        try:
            pieces = _file_pieces(path, options, connections, partial(report, path), live)
            yield from (piece._replace(file=path) for piece in _unless_hopeless(path, pieces))
        except (InputError, OSError) as error:
            raise _unreadable(path, error) from error
        report(path, 1.0)
        done += _size(path)

    for path in paths:
        base, file = start, None
        for piece in _folder_pieces(folders[path], read) if path in folders else read(path):
            base, file, batch = base if piece.file == file else start, piece.file, piece.batch
            if len(batch):
                columns = batch.columns if columns is None else columns
                _align(batch, columns, file or path)
            batch.offsets = batch.offsets + base
            batch.rejections = [bad._replace(offset=bad.offset + base) for bad in batch.rejections]
            yield piece._replace(start=start)
            start += piece.size
    if len(flows := connections.unfinished()):
        yield Piece(Batch(flows, np.arange(start, start + len(flows))), len(flows), start=start)


def _files_in(folder: Path) -> list[Path]:
    visible = (
        path for path in folder.rglob("[!.]*") if "/." not in f"/{path.relative_to(folder).as_posix()}"
    )
    files = sorted(filter(Path.is_file, visible))
    if not files:
        raise InputError(f"the folder {folder} holds no files")
    return files


def _folder_pieces(files: list[Path], read: _Read) -> Iterator[Piece]:
    """Logs lie among other things. Vectors are read only if there are no flows."""
    vectors, refusals, found = [], [], False
    for file in files:
        pieces, head = read(file), []
        try:
            for piece in pieces:
                head.append(piece._replace(originals=None))
                if len(piece.batch):
                    break
        except InputError as error:
            refusals.append(error)
            continue
        if head and not head[-1].batch.holds_flows:
            vectors.append(file)
            continue
        found |= bool(head and len(head[-1].batch))
        yield from chain(head, pieces)
    if refusals and not (found or vectors):
        raise refusals[0]
    for refusal in refusals:
        log.warning("left out: %s", refusal)
    for file in vectors:
        if found:
            log.warning("left out: %s holds no flows", file)
        else:
            yield from read(file)


def _size(path: Path) -> int:
    try:
        return 0 if str(path) == "-" else path.stat().st_size
    except OSError as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or error
    return InputError(f"cannot read {'standard input' if str(path) == '-' else path}: {cause}")


def _align(batch: Batch, columns: tuple[str, ...], path: Path) -> None:
    if sorted(batch.columns) != sorted(columns):
        now, before = (
            f"vectors of {listed(names)}" if names else "flows" for names in (batch.columns, columns)
        )
        cause = f"it holds {now}, but the input before it holds {before}: read them separately"
        raise _unreadable(path, InputError(cause))
    if batch.columns != columns:
        batch.records = batch.records.take([batch.columns.index(name) for name in columns], axis=1)
        batch.columns = columns


def _unless_hopeless(path: Path, pieces: Iterator[Piece]) -> Iterator[Piece]:
    """A file of which nothing can be read gets one message, not a rejection for each record."""
    rejected, skipped = list[Rejection](), 0
    for piece in pieces:
        if len(piece.batch):
            yield piece
            yield from pieces
            return
        rejected += piece.batch.rejections
        skipped += piece.batch.skipped
        if (
            sum(bad.records for bad in rejected) >= _HOPELESS
            or sum(bad.reason == TOO_LARGE for bad in rejected) >= _HOPELESSLY_LARGE
        ):
            break
        yield piece
    if rejected:
        telling = next((bad for bad in rejected if bad.reason == UNRECOGNISED), rejected[0])
        raise InputError(f"none of its records can be used. Record {telling.offset + 1}: {telling.detail}")
    log.log(logging.INFO if skipped else logging.WARNING, "%s holds no flows or vectors", path)


def _file_pieces(
    path: Path, options: FeedOptions, connections: Connections, progress: OnProgress, live: bool
) -> Iterator[Piece]:
    with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as raw:
        size = _size(path)
        if size and raw.peek(4).startswith(PARQUET_MAGIC):  # type: ignore[union-attr]
            yield from _read(FileContents("messages", parquet_records(path, progress)), options, connections)
            return
        file = cast(BufferedIOBase, xopen(raw, "rb", threads=0))
        blocks = Blocks(file, live and file is raw and not file.seekable())
        for piece in _read(contents_of(blocks, options), options, connections):
            if size:
                progress(min(raw.tell() / size, 1.0))
            yield piece


def _read(contents: FileContents, options: FeedOptions, connections: Connections) -> Iterator[Piece]:
    read: Callable[[Iterator[Any], FeedOptions, Connections], Iterator[Piece]]
    read = _tabled if contents.kind == "table" else _decoded
    head: Any = next(contents.blocks, "" if contents.kind == "table" else [])
    blocks = chain([head], contents.blocks)
    lines = head.split("\n", _DATED_LINES) if isinstance(head, str) else head
    if options.time_format or not any(has_unordered_date(str(line)) for line in lines[:_DATED_LINES]):
        return read(blocks, options, connections)
    # The order of day and month is the one, if there is only one, in which most records can be read.
    trials = [options.model_copy(update={"time_format": order}) for order in ORDERS]
    logging.disable(logging.WARNING)  # or each trial would announce the feed
    try:
        counts = [
            sum(len(piece.batch) for piece in read(iter([head]), trial, Connections())) for trial in trials
        ]
    finally:
        logging.disable(logging.NOTSET)
    if counts.count(max(counts)) > 1:
        return read(blocks, options, connections)
    settled = trials[counts.index(max(counts))]
    log.info("its dates are %s", settled.time_format)
    return (piece._replace(originals=None) for piece in read(blocks, settled, connections))


def _tabled(texts: Iterator[str], options: FeedOptions, connections: Connections) -> Iterator[Piece]:
    for batch in read_table(texts, options, connections):
        yield Piece(batch, len(batch) + batch.skipped + batch.rejected)


def _decoded(
    blocks: Iterator[list[bytes]], options: FeedOptions, connections: Connections
) -> Iterator[Piece]:
    decoder, count = Decoder(options, connections), 0
    # Short lines of junk would fill a block with rejections.
    for messages in (
        block[at : at + _HOPELESS] for block in blocks for at in range(0, len(block), _HOPELESS)
    ):
        batch = decoder.decode(messages, np.arange(count, count + len(messages)))
        batch = joined([batch, decoder.finish()]) if decoder.feed is None else batch
        # The reports of one connection would be dealt to different partitions.
        sendable = decoder.feed != VECTOR and not connections and max(map(len, messages)) <= _LARGEST_SENT
        yield Piece(batch, len(messages), messages if sendable else None)
        count += len(messages)

"""Files as messages to send to a topic."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from densewatch.arrays import Floats
from densewatch.errors import InputError
from densewatch.feeds.decoder import VECTORS_TO_AGREE, Decoder
from densewatch.feeds.encode import json_lines
from densewatch.feeds.files.merging import read_merged
from densewatch.feeds.files.reading import OnProgress, read_pieces
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.vectors import positions
from densewatch.flows.records import Batch, joined
from densewatch.flows.schema import HISTORY

log = logging.getLogger(__name__)


class Messages(NamedTuple):
    values: list[bytes]
    times: Floats | None  # when each ended, NaN where that is not known; None for untimed vectors


def read_messages(
    paths: Sequence[Path], options: FeedOptions, progress: OnProgress | None = None
) -> Iterator[Messages]:
    """Messages that a worker with default settings reads as `read_batches` does.

    A single file of flows in a form that producers send to Kafka goes as it is. Anything else is rewritten.
    """
    defaults = all(getattr(options, name) == value for name, value in FeedOptions())
    verbatim = defaults and len(paths) == 1 and not paths[0].is_dir()
    names = None
    for batch, size, originals, start, _ in read_pieces(paths, options, progress, live=True):
        if len(batch) > size and not (verbatim and originals):
            # A record that holds many flows could pass the broker's limit as one message.
            batch.offsets, start, size = np.arange(len(batch)), 0, len(batch) + len(batch.rejections)
            batch.rejections = [
                bad._replace(offset=at) for at, bad in enumerate(batch.rejections, len(batch))
            ]
        if len(batch) and not batch.holds_flows:
            batch.columns = names = names or _safe_names(batch)
        ends, times = batch.end_times(), None
        if ends is not None:
            times = np.full(size, np.nan)
            times[batch.offsets - start] = ends
        if size:
            yield Messages(originals if verbatim and originals else _rewritten(batch, start, size), times)


def read_history(
    paths: Sequence[Path], options: FeedOptions, progress: OnProgress | None = None
) -> Iterator[Messages]:
    """The flows of all files in order of time, marked so that their alerts notify nobody."""
    rejected = 0
    for batch in read_merged(paths, options, progress):
        rejected += batch.rejected
        if len(batch) and not batch.holds_flows:
            raise InputError("--history is for flows, and these records are vectors: replay them without it")
        if len(batch):
            batch.records["traits"] |= HISTORY
            yield Messages(_lines(batch), batch.end_times())
    if rejected:
        log.warning("%d records cannot be read, and were not sent; `densewatch decode` says why", rejected)


def _safe_names(batch: Batch) -> tuple[str, ...]:
    """The features' names, unless a worker would take one for a label, or the whole for a broken flow."""
    first = Batch(batch.records[:VECTORS_TO_AGREE], batch.offsets[:VECTORS_TO_AGREE], batch.columns)
    decoder = Decoder(FeedOptions())
    trial = joined([decoder.decode(json_lines(first).splitlines(), first.offsets), decoder.finish()])
    kept = len(trial) and trial.columns == batch.columns
    return batch.columns if kept else tuple(name for (name,) in positions(len(batch.columns)))


def _lines(batch: Batch) -> list[bytes]:
    return json_lines(batch).replace(b'_addr":null', b'_addr":null,"one_address":true').split(b"\n")[:-1]


def _rewritten(batch: Batch, start: int, size: int) -> list[bytes]:
    lines = _lines(batch)
    if len(lines) == size and not batch.rejections and not batch.skipped:
        return lines
    records: list[list[bytes]] = [[] for _ in range(size)]  # an empty message is skipped
    for offset, line in zip(batch.offsets.tolist(), lines, strict=True):
        records[offset - start].append(line)
    for bad in batch.rejections:
        report = {"rejected": f"{bad.reason}: {bad.detail}", "record": repr(bad.raw[:4096])}
        records[bad.offset - start].append(msgspec.json.encode(report))
    return list(map(b"\n".join, records))

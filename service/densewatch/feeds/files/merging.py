"""Several files as one stream in order of time, however they overlap and in whatever order they are named."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import numpy as np

from densewatch.arrays import Array, Floats
from densewatch.feeds.files.reading import OnProgress, read_batches, read_pieces
from densewatch.feeds.options import FeedOptions
from densewatch.flows.records import Batch, clock_times, no_records

_ROWS_AT_ONCE = 1 << 15
_READING = 0.3  # the share of the progress that comes before the first record


@dataclass
class _Run:
    """What is left of one file's rows in the spool."""

    start: int
    end: int


def read_merged(
    paths: Sequence[Path],
    options: FeedOptions,
    progress: OnProgress | None = None,
    scratch: Path | None = None,
) -> Iterator[Batch]:
    """The records of `read_batches` under the same offsets. Each file's stay in their own order.

    Several files are first decoded into a temporary file in `scratch`.
    """
    if len(paths) == 1 and not paths[0].is_dir():
        yield from read_batches(paths, options, progress)
        return
    report = progress or (lambda _: None)
    runs, model, count = [], no_records(), 0
    with tempfile.TemporaryFile(dir=scratch) as rows, tempfile.TemporaryFile(dir=scratch) as times:
        pieces = read_pieces(paths, options, lambda done: report(_READING * done))
        for _, of_one_file in groupby(pieces, lambda piece: piece.file):
            first, latest = count, -np.inf
            for batch in (piece.batch for piece in of_one_file):
                yield no_records(batch.skipped, batch.rejections)
                if len(batch):
                    model, count, moments = batch, count + len(batch), _moments(batch, latest)
                    rows.write(_packed(batch).data)
                    times.write(moments.data)
                    latest = moments[-1]
            runs += [_Run(first, count)] * (count > first)
        if count:
            times.flush()
            for batch, done in _merged(rows, np.memmap(times, np.float64, "r+"), runs, model):
                yield batch
                report(_READING + (1 - _READING) * done / count)


def _moments(batch: Batch, latest: float) -> Floats:
    """When each record was written, or else the one before it. A collector's clock beats a router's."""
    times = clock_times(batch.records) if batch.holds_flows else batch.vector_times
    moments = np.full(len(batch), np.nan) if times is None else times
    dated = np.maximum.accumulate(np.where(np.isnan(moments), 0, np.arange(1, len(batch) + 1)))
    return np.concatenate([[latest], moments])[dated]


def _packed(batch: Batch) -> Array:
    record = np.dtype((np.void, batch.records[:1].nbytes))  # copied whole, and not field by field
    rows = np.empty(len(batch), [("record", record), ("offset", np.int64), ("time", np.float64)])
    rows["record"], rows["offset"] = batch.records.reshape(-1).view(record), batch.offsets
    rows["time"] = np.nan if batch.vector_times is None else batch.vector_times
    return rows


def _merged(spool: BinaryIO, times: Floats, runs: list[_Run], model: Batch) -> Iterator[tuple[Batch, int]]:
    """Batches, each with the number of records so far."""
    # A file's nth record goes at its nth time, so a stray time holds up no other record.
    for run in runs:
        times[run.start : run.end].sort()
    waiting, active, done = sorted(runs, key=lambda run: times[run.start])[::-1], list[_Run](), 0
    dtype = _packed(model).dtype

    def reach(run: _Run) -> float:
        return float(times[min(run.start + _ROWS_AT_ONCE // len(active), run.end - 1)])

    while waiting or active:
        while waiting and (not active or times[waiting[-1].start] < min(map(reach, active))):
            active.append(waiting.pop())
        until, parts, keys = min(map(reach, active)), [], []
        for run in active:
            ahead = times[run.start : min(run.start + _ROWS_AT_ONCE, run.end)]
            keys.append(ahead[: np.searchsorted(ahead, until, side="right")])
            spool.seek(run.start * dtype.itemsize)
            parts.append(spool.read(len(keys[-1]) * dtype.itemsize))
            run.start += len(keys[-1])
        active = [run for run in active if run.start < run.end]
        rows = np.frombuffer(b"".join(parts), dtype).take(np.argsort(np.concatenate(keys), kind="stable"))
        records = rows["record"].copy().view(model.records.dtype).reshape(-1, *model.records.shape[1:])
        dated = None if model.vector_times is None else rows["time"].copy()
        done += len(rows)
        yield (
            replace(
                model,
                records=records,
                offsets=rows["offset"].copy(),
                vector_times=dated,
                skipped=0,
                rejections=[],
            ),
            done,
        )

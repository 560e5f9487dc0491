"""Puts records.csv back in the order of the input, after several files were merged by time."""

import mmap
from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np

from densewatch.flows.records import Batch

_ROWS_AT_ONCE = 1 << 16


class InputOrder:
    def __init__(self, scratch: Path) -> None:
        self._offsets = scratch / "offsets"
        self._last, self._disturbed = -1, False

    def follow(self, batches: Iterator[Batch]) -> Generator[Batch, None, None]:
        with self._offsets.open("wb") as file:
            for batch in batches:
                if len(batch):
                    self._disturbed |= bool((np.diff(batch.offsets, prepend=self._last) < 0).any())
                    self._last = int(batch.offsets[-1])
                    file.write(batch.offsets.tobytes())
                yield batch

    def restore(self, records: Path) -> None:
        """The file has a header, and a line for each record followed."""
        if not self._disturbed:
            return
        order = np.argsort(np.fromfile(self._offsets, np.int64), kind="stable")
        with records.open("rb") as source, records.with_suffix(".sorted").open("wb") as target:
            ends = np.fromiter(map(len, source), np.int64, 1 + len(order)).cumsum()
            with mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_READ) as text:
                target.write(text[: ends[0]])
                for first in range(0, len(order), _ROWS_AT_ONCE):
                    rows = order[first : first + _ROWS_AT_ONCE]
                    lines = map(slice, ends[rows].tolist(), ends[rows + 1].tolist())
                    target.writelines(map(text.__getitem__, lines))
        records.with_suffix(".sorted").replace(records)

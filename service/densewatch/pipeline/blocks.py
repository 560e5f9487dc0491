"""What a partition writes to the internal log for the host stage: blocks of flows, and time markers."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from densewatch import archive
from densewatch.arrays import Array, Floats, Ints
from densewatch.flows.schema import FLOW, as_flows
from densewatch.versions import Format

ROW_BYTES = FLOW.itemsize + 16
_FORMAT = Format("block of flows")
FlowPlace = tuple[int, int, int]  # in its partition: the era, the offset, and its number in the message


@dataclass(slots=True, kw_only=True)
class Block:
    """Consecutive flows of one partition. With none, a marker: all that came before `written` is sent."""

    written: float  # by the wall clock
    partitions: int  # in the source topic, as far as the writer knew
    end: int  # the source offset that the partition has come to with this block
    era: int = 0
    flows: Array = field(default_factory=lambda: np.empty(0, FLOW))
    stream_times: Floats = field(default_factory=lambda: np.empty(0))  # by the partition's clock
    offsets: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    earlier: int = 0  # flows of its first message that came in earlier blocks

    def __len__(self) -> int:
        return len(self.flows)

    def place_of(self, row: int) -> FlowPlace:
        offset = int(self.offsets[row])
        first = int(self.offsets.searchsorted(offset))
        return self.era, offset, row - first + (0 if first else self.earlier)

    def after(self, place: FlowPlace) -> "Block | None":
        """The flows that follow that place, if any."""
        start = 0 if self.place_of(0) > place else bisect_right(range(len(self)), place, key=self.place_of)
        return None if start == len(self) else self.rows(start, len(self))

    def rows(self, start: int, stop: int) -> "Block":
        if start == 0 and stop >= len(self):
            return self
        return replace(
            self,
            end=int(self.offsets[stop]) if stop < len(self) else self.end,
            flows=self.flows[start:stop],
            stream_times=self.stream_times[start:stop],
            offsets=self.offsets[start:stop],
            earlier=self.place_of(start)[2],
        )

    def cut(self, most: int) -> Iterator["Block"]:
        return (self.rows(start, start + most) for start in range(0, len(self) or 1, most))

    def pack(self) -> bytes:
        """Kafka's producer compresses it, on a thread of its own."""
        names = self.__slots__ if len(self) else ("written", "partitions", "end")
        return archive.pack(_FORMAT.stamp({name: getattr(self, name) for name in names}), compress=False)

    @classmethod
    def unpack(cls, packed: bytes) -> "Block":
        stored = _FORMAT.upgrade(archive.unpack(packed))
        block = cls(**{name: stored[name] for name in cls.__slots__ if name in stored})
        block.flows = as_flows(block.flows)
        return block

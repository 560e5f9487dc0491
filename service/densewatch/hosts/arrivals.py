"""What the partition stage hands to the host stage."""

from typing import NamedTuple

from densewatch.arrays import Array, Floats, Ints


class Arrivals(NamedTuple):
    """Flows in merged order. How they are cut into batches changes nothing."""

    flows: Array
    stream_times: Floats  # the calendar of a clock that follows the merged flows; NaN before it has one
    partitions: Ints
    offsets: Ints

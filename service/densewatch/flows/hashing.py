"""One number for a key of several columns."""

import numpy as np

from densewatch.arrays import Array


def row_hashes(*columns: Array) -> Array:
    """A hash of each row. Checkpoints hold these, so they must stay the same in every release."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys = (keys ^ np.nan_to_num(column).astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys

"""Array types used in annotations, quick copying of rows, and aligned storage for kernels."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Floats32: TypeAlias = NDArray[np.float32]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Bytes: TypeAlias = NDArray[np.uint8]
Array: TypeAlias = NDArray[Any]

# Nested dicts and lists of arrays, numbers, text, bytes and None: what `densewatch.archive` stores.
State: TypeAlias = dict[str, Any]


def whole_rows(table: Array) -> Array:
    """A view of a structured array as plain bytes, which NumPy copies far faster than field by field."""
    return table.view(f"V{table.itemsize}")


def joined_rows(*tables: Array) -> Array:
    """Arrays of one dtype, end to end in a new array."""
    return np.concatenate([whole_rows(table) for table in tables]).view(tables[0].dtype)


def taken_rows(table: Array, rows: Array) -> Array:
    return whole_rows(table).take(rows).view(table.dtype)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """Zeros that start on a cache line, since a vector load that straddles two costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.zeros(size + 64, np.uint8)
    return spare[-spare.ctypes.data % 64 :][:size].view(dtype).reshape(shape)

"""The stored format of models and checkpoints: versioned, checksummed, and never pickled.

A header (magic, format version, CRC-32 of the body) precedes a Zstandard frame of MessagePack, in which
arrays are an extension type holding their dtype, shape and bytes.
"""

import ast
import os
import struct
import threading
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import zstandard

from densewatch.arrays import State
from densewatch.errors import CorruptStateError, NewerStateError

FORMAT_VERSION = 2  # of the container; each component inside has its own, in `densewatch.versions`
_MAGIC = b"densewch"
_HEADER = struct.Struct("<8sII")
_ARRAY_EXTENSION, _LARGE_ARRAY_EXTENSION = 1, 2
_LARGE_BYTES = 4 << 20  # such an array is compressed where it lies, for a plain copy would double its memory


class _Zstandard(threading.local):
    """Setting these up costs more than packing a small block, and threads may not share them."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.skim = zstandard.ZstdCompressor(level=-1000).compress  # hardly more than a copy
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstandard = _Zstandard()


def pack(state: State, *, compress: bool = True) -> bytes:
    plain = msgspec.msgpack.encode(state, enc_hook=_encode_array)
    body = (_zstandard.compress if compress else _zstandard.skim)(plain)
    return _HEADER.pack(_MAGIC, FORMAT_VERSION, _checksum(FORMAT_VERSION, body)) + body


def unpack(data: bytes) -> State:
    """The inverse of `pack`, except that tuples come back as lists."""
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise CorruptStateError("this is not densewatch state, or it is truncated")
    _, version, checksum = _HEADER.unpack_from(data)
    body = data[_HEADER.size :]
    if _checksum(version, body) != checksum:
        raise CorruptStateError("the stored state fails its checksum: it is truncated or damaged")
    if version > FORMAT_VERSION:
        raise NewerStateError(
            f"the stored state has format {version} and this release reads up to {FORMAT_VERSION}: "
            "upgrade densewatch"
        )
    state: State = msgspec.msgpack.decode(_zstandard.decompress(body), ext_hook=_decode_array)
    return state


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Readers see the old file or the new one. If `durable`, so does a restart after a power cut."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if durable and os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _checksum(version: int, body: bytes) -> int:
    # Covering the version tells a damaged version field from a newer format.
    return zlib.crc32(body, version)


def _encode_array(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray) or value.dtype.hasobject:
        raise NotImplementedError(f"cannot store a {type(value).__name__}")
    if value.nbytes < _LARGE_BYTES:
        code, content = _ARRAY_EXTENSION, value.tobytes()
    else:
        code, content = _LARGE_ARRAY_EXTENSION, _zstandard.compress(value.ravel().view(np.uint8).data)
    return msgspec.msgpack.Ext(code, msgspec.msgpack.encode((_describe(value.dtype), value.shape, content)))


def _decode_array(code: int, data: memoryview) -> object:
    description, shape, content = msgspec.msgpack.decode(data, type=tuple[str, list[int], memoryview])
    if code == _LARGE_ARRAY_EXTENSION:
        content = memoryview(_zstandard.decompress(content))
    # Copied as bytes, since a copy of records would leave their padding with whatever the memory held.
    return np.frombuffer(bytearray(content), _dtype(description)).reshape(shape)


# Spelling and parsing a dtype cost more than copying most arrays.
@cache
def _describe(dtype: np.dtype[Any]) -> str:
    return repr(np.lib.format.dtype_to_descr(dtype))


@cache
def _dtype(description: str) -> np.dtype[Any]:
    return np.lib.format.descr_to_dtype(ast.literal_eval(description))

"""Batches back to JSON lines, which a decoder with default settings reads as the same records."""

import socket
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np

from densewatch.arrays import Array
from densewatch.feeds.parsing.scalars import IPV4_PREFIX
from densewatch.feeds.vectors import CLOCK
from densewatch.flows.addresses import NO_ADDRESS
from densewatch.flows.records import Batch
from densewatch.flows.schema import ABSENT

_INTEGERS = ("src_port", "dst_port", "proto", "bytes", "packets", "rev_bytes", "rev_packets", "tcp_flags")
_Flow = msgspec.defstruct("_Flow", ["time", "duration", "src_addr", "dst_addr", *_INTEGERS], gc=False)
_encode_lines = msgspec.json.Encoder().encode_lines  # writes NaN as null


def json_lines(batch: Batch) -> bytes:
    """Native flows, or vectors as objects."""
    if batch.holds_flows:
        flows = batch.records
        times = flows["time"].tolist(), flows["duration"].tolist()
        addresses = [_addresses(flows[f"{side}_hi"], flows[f"{side}_lo"]) for side in ("src", "dst")]
        return _encode_lines(map(_Flow, *times, *addresses, *(_or_null(flows[name]) for name in _INTEGERS)))
    names, columns = list(batch.columns), batch.records.T.tolist()
    if batch.vector_times is not None:
        names, columns = [CLOCK, *names], [batch.vector_times.tolist(), *columns]
    return _encode_lines(map(dict, map(partial(zip, names), zip(*columns, strict=True))))


def _or_null(values: Array) -> Sequence[int | None]:
    objects = values.astype(object)
    objects[values == ABSENT] = None
    return list(objects)


def _addresses(high: Array, low: Array) -> Any:
    texts = np.full(len(high), None)
    short = (high == 0) & (low >> 32 == IPV4_PREFIX >> 32)
    long = ~short & ((high != NO_ADDRESS) | (low != NO_ADDRESS))
    texts[short] = list(map(socket.inet_ntoa, low[short].astype(">u4").view("V4").tolist()))
    packed = np.column_stack([high[long], low[long]]).astype(">u8").view("V16").ravel().tolist()
    texts[long] = list(map(partial(socket.inet_ntop, socket.AF_INET6), packed))
    return texts.tolist()

"""Batches back to JSON lines, which a decoder with default settings reads as the same records."""

import socket
from functools import cache, partial
from typing import Any

import msgspec
import numpy as np

from densewatch.arrays import Array
from densewatch.feeds.vectors import CLOCK
from densewatch.flows.addresses import IPV4_MAPPED, NO_ADDRESS
from densewatch.flows.records import Batch
from densewatch.flows.schema import ABSENT, FIELDS, LARGEST_COUNT, Field

_encode_lines = msgspec.json.Encoder().encode_lines  # writes NaN as null


def json_lines(batch: Batch) -> bytes:
    """Native flows, or vectors as objects."""
    if batch.holds_flows:
        flows = batch.records
        fields = tuple(
            field
            for field in FIELDS
            if not field.optional or any(flows[name].any() for name, _, _ in field.columns)
        )
        return _encode_lines(map(_struct(fields), *(_values(flows, field) for field in fields)))
    names, columns = list(batch.columns), batch.records.T.tolist()
    if batch.vector_times is not None:
        names, columns = [CLOCK, *names], [batch.vector_times.tolist(), *columns]
    return _encode_lines(map(dict, map(partial(zip, names), zip(*columns, strict=True))))


def multiply_counters(flows: Array) -> None:
    """Scales sampled counters in place, and sets their rate to 1 so that nothing scales them again."""
    rates = np.maximum(flows["sampling_rate"], 1)
    for name in (field.name for field in FIELDS if field.kind == "count"):
        scaled = np.minimum(flows[name] * rates.astype(float), LARGEST_COUNT)
        flows[name] = np.where(flows[name] == ABSENT, ABSENT, scaled)
    flows["sampling_rate"] = 1


@cache
def _struct(fields: tuple[Field, ...]) -> type:
    members = [(field.name, Any, None) if field.optional else (field.name, Any) for field in fields]
    return msgspec.defstruct("NativeFlow", members, omit_defaults=True, gc=False)


def _values(flows: Array, field: Field) -> Any:
    columns = [flows[name] for name, _, _ in field.columns]
    if field.kind == "address":
        return _addresses(columns[0], columns[1], 0 if field.optional else NO_ADDRESS)
    objects = columns[0].astype(object)
    objects[columns[0] == (0 if field.optional else ABSENT)] = None
    return objects.tolist()


def _addresses(high: Array, low: Array, none: int) -> Any:
    texts = np.full(len(high), None)
    short = (high == 0) & (low >> 32 == IPV4_MAPPED >> 32)
    long = ~short & ((high != none) | (low != none))
    texts[short] = list(map(socket.inet_ntoa, low[short].astype(">u4").view("V4").tolist()))
    packed = np.column_stack([high[long], low[long]]).astype(">u8").view("V16").ravel().tolist()
    texts[long] = list(map(partial(socket.inet_ntop, socket.AF_INET6), packed))
    return texts.tolist()

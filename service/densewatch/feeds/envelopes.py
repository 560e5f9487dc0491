"""What shippers, cloud logs and Schema Registry put around records."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from densewatch.feeds.parsing.json_text import JSON_ERRORS, too_deep
from densewatch.feeds.producers import azure

_REGISTRY_BYTES = 5  # a zero, and the id of the schema
_DEEPEST = 4


class _Wrapping(msgspec.Struct, gc=False, rename="camel"):
    message: Any = None  # Beats, Logstash, Vector, Firehose
    log: Any = None  # Fluent Bit, Docker
    log_events: list[msgspec.Raw] | None = None  # a CloudWatch subscription
    events: list[msgspec.Raw] | None = None  # `aws logs`
    records: list[msgspec.Raw] | None = None  # Azure
    metrics: list[msgspec.Raw] | None = None  # Telegraf's batches
    properties: msgspec.Raw = msgspec.Raw()  # Azure's NSG logs
    flow_records: msgspec.Raw = msgspec.Raw()  # and its VNet logs


_decode = msgspec.json.Decoder(_Wrapping).decode


def opened(message: bytes, depth: int = 0) -> list[bytes] | None:
    """The records inside, or None if it is no envelope."""
    if depth == 0 and has_registry_header(message):
        inside = message[_REGISTRY_BYTES:]
        # Before protobuf comes a list that picks a message of the schema. A zero stands for the first.
        return [inside[1 + inside[0] // 2 :]] if inside[0] < 8 else _innermost(inside, depth)
    if depth == _DEEPEST or message.lstrip()[:1] != b"{" or too_deep(message):
        return None
    with suppress(*JSON_ERRORS):
        envelope = _decode(message)
        for text in (envelope.message, envelope.log):
            if isinstance(text, str):
                return _innermost(text.encode().strip(), depth)
        for several in (envelope.log_events, envelope.events, envelope.records, envelope.metrics):
            if several is not None:
                return [record for one in several for record in _innermost(bytes(one), depth)]
        if groups := envelope.flow_records or envelope.properties:
            return azure.tuples_in(groups)
    return None


def has_registry_header(message: bytes) -> bool:
    return len(message) > _REGISTRY_BYTES and message[0] == 0


_MAY_NEST = re.compile(rb'"(message|log|logEvents|records|flowTuples|flows)"')


def _innermost(record: bytes, depth: int) -> list[bytes]:
    inside = opened(record, depth + 1) if _MAY_NEST.search(record) else None
    return [record] if inside is None else inside

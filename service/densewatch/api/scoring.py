"""From a posted body to verdicts."""

import codecs
import io
import threading
from contextlib import suppress
from itertools import islice

import msgspec
import numpy as np
from pydantic import BaseModel, Field

from densewatch.errors import InputError
from densewatch.feeds.decoder import Decoder
from densewatch.feeds.options import FeedOptions
from densewatch.flows.records import Batch, joined
from densewatch.views.shapes import RecordScore
from densewatch.views.topic import TopicView

MOST_RECORDS = 100_000
_decoding = threading.Lock()  # a decoder serves one thread at a time


class Refusal(BaseModel):
    index: int
    reason: str
    detail: str


class Scores(BaseModel):
    """Documents the JSON, which is encoded without these classes: they would cost more than the scoring."""

    items: list[RecordScore]
    rejected: list[Refusal]
    skipped: int = Field(description="Records that are not flows.")


class _Wrapped(msgspec.Struct):
    records: list[msgspec.Raw] | None = None


def score(view: TopicView, body: bytes, partition: int | None) -> bytes:
    """The JSON of Scores."""
    messages = _split(body.removeprefix(codecs.BOM_UTF8))
    if len(messages) > MOST_RECORDS:
        raise InputError(f"more than {MOST_RECORDS} records: send fewer in each request")
    batch = _decode(view, messages)
    if batch.rejections and not len(batch):
        raise InputError(f"no record can be read: {batch.rejections[0].reason}: {batch.rejections[0].detail}")
    rejected = [{"index": int(r.offset), "reason": r.reason, "detail": r.detail} for r in batch.rejections]
    scores = {"items": view.score(batch, partition), "rejected": rejected, "skipped": batch.skipped}
    return msgspec.json.encode(scores)


def _split(body: bytes) -> list[bytes]:
    """The records as a producer would have sent them, still unparsed."""
    try:
        parsed = msgspec.json.decode(body, type=list[msgspec.Raw] | _Wrapped)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            lines = list(islice(filter(bytes.strip, io.BytesIO(body)), MOST_RECORDS + 1))
            if len(lines) > 1 and msgspec.json.decode(lines[0], type=msgspec.Raw):
                return lines
        raise InputError(
            f'send JSON: an array of records, {{"records": [...]}}, one record, or one a line ({error})'
        ) from None
    records = parsed.records if isinstance(parsed, _Wrapped) else parsed
    if records is not None and records is not parsed:
        others = msgspec.json.decode(body, type=dict[str, msgspec.Raw]).keys() - {"records"}
        if others:
            raise InputError(f"there is no field {min(others)[:50]!r} beside records")
    one_vector = parsed is records and records and bytes(records[0])[:1] not in b'[{"n'
    return [body] if records is None or one_vector else list(map(bytes, records[: MOST_RECORDS + 1]))


def _decode(view: TopicView, messages: list[bytes]) -> Batch:
    """In the topic's feed, or else as native flows or bare vectors."""
    lead = view.lead
    if not messages or lead is None or lead.stages is None:
        return _read(Decoder(FeedOptions()), messages)
    with _decoding:
        batch = _read(lead.decoder.detached(), messages)
    if len(batch):
        return batch
    columns = lead.stages.columns
    plain = _read(Decoder(FeedOptions(feed="vector" if columns else "native")), messages)
    if columns and messages[0].lstrip().startswith(b"["):
        if len(plain.columns) == len(columns):
            plain.columns = columns  # an array has no names, so it is taken in the topic's order
        return plain
    return plain if len(plain) else batch


def _read(decoder: Decoder, messages: list[bytes]) -> Batch:
    return joined([decoder.decode(messages, np.arange(len(messages))), decoder.finish()])

"""From a posted body to verdicts."""

import msgspec
import numpy as np
from pydantic import BaseModel, Field

from densewatch.errors import InputError
from densewatch.feeds.decoder import Decoder
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsers import joined
from densewatch.records import Batch
from densewatch.views.shapes import Verdict
from densewatch.views.topic import TopicView

MOST_RECORDS = 100_000


class Refusal(BaseModel):
    index: int
    reason: str
    detail: str


class Scores(BaseModel):
    items: list[Verdict]
    rejected: list[Refusal]
    skipped: int = Field(description="Records that are not flows.")


class _Envelope(msgspec.Struct):
    records: list[msgspec.Raw] | None = None


def score(view: TopicView, body: bytes, partition: int | None) -> bytes:
    """The JSON of Scores."""
    messages = _split(body)
    if len(messages) > MOST_RECORDS:
        raise InputError(f"more than {MOST_RECORDS} records: send fewer in each request")
    batch = _decode(view, messages)
    if batch.rejections and not len(batch):
        raise InputError(f"no record can be read: {batch.rejections[0].reason}: {batch.rejections[0].detail}")
    return (
        Scores(
            items=view.score(batch, partition),
            rejected=[Refusal(index=r.offset, reason=r.reason, detail=r.detail) for r in batch.rejections],
            skipped=batch.skipped,
        )
        .model_dump_json()
        .encode()
    )


def _split(body: bytes) -> list[bytes]:
    """The records as a producer would have sent them, still unparsed."""
    try:
        parsed = msgspec.json.decode(body, type=list[msgspec.Raw] | _Envelope)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise InputError(
            f'send JSON: an array of records, {{"records": [...]}} or one record ({error})'
        ) from None
    records = parsed.records if isinstance(parsed, _Envelope) else parsed
    one_vector = parsed is records and records and bytes(records[0])[:1] not in b'[{"n'
    return [body] if records is None or one_vector else list(map(bytes, records[: MOST_RECORDS + 1]))


def _decode(view: TopicView, messages: list[bytes]) -> Batch:
    """With a copy of the topic's decoder or, if that reads nothing, as native flows or bare vectors."""
    stream = Decoder(view.lead.options if view.lead else FeedOptions())
    if view.lead and view.lead.decoder.feed:
        stream.restore(view.lead.decoder.state())
    batch = _read(stream, messages)
    if len(batch) or not messages:
        return batch
    columns = view.lead.stages.columns if view.lead and view.lead.stages else None
    plain = _read(Decoder(FeedOptions(feed="vector" if columns else "native")), messages)
    if columns and messages[0].lstrip().startswith(b"[") and len(plain.columns) == len(columns):
        plain.columns = columns  # an array has no names, so it is taken in the topic's order
    return plain if len(plain) else batch


def _read(decoder: Decoder, messages: list[bytes]) -> Batch:
    return joined([decoder.decode(messages, np.arange(len(messages))), decoder.finish()])

"""How densewatch's own messages are labelled in Kafka, and cut into chunks where they are large."""

import uuid
from typing import NamedTuple

from confluent_kafka import Message

from densewatch.errors import NewerStateError

FORMAT_VERSION = 2
_MOST_UNFINISHED = 64
Headers = list[tuple[str, str | bytes | None]]


class Content(NamedTuple):
    key: str
    value: bytes | None
    fields: dict[str, str]


def headers(**fields: object) -> Headers:
    return [(name, str(value)) for name, value in {"format": FORMAT_VERSION, **fields}.items()]


def read_headers(message: Message) -> dict[str, str]:
    pairs = dict(message.headers() or ())
    fields = {
        name: value.decode(errors="replace") for name, value in pairs.items() if isinstance(value, bytes)
    }
    if (version := fields.get("format", "")).isdecimal() and int(version) > FORMAT_VERSION:
        raise NewerStateError(f"topic {message.topic()} was written by a newer release: upgrade densewatch")
    return fields


def chunks(key: str, value: bytes, size: int, **fields: object) -> list[tuple[str, bytes, Headers]]:
    """The key, value and headers of each chunk."""
    cuts = range(0, len(value), size)
    labels = headers(**fields, chunks=len(cuts), token=uuid.uuid4().hex)
    return [(f"{key}/{index}", value[cut : cut + size], labels) for index, cut in enumerate(cuts)]


class Assembler:
    """Joins chunks, which those of other writers may come between."""

    def __init__(self) -> None:
        self._unfinished: dict[str, list[Message]] = {}

    def add(self, message: Message) -> Content | None:
        """The content of a whole message, or that which this chunk completes."""
        key, fields = (message.key() or b"").decode(errors="replace"), read_headers(message)
        if (token := fields.get("token")) is None:
            return Content(key, message.value(), fields)
        (key, _, index), parts = key.rpartition("/"), self._unfinished.pop(token, [])
        if index != str(len(parts)):
            return None  # compaction has taken the start
        parts.append(message)
        if str(len(parts)) == fields.get("chunks"):
            return Content(key, b"".join(part.value() or b"" for part in parts), fields)
        self._unfinished[token] = parts
        if len(self._unfinished) > _MOST_UNFINISHED:
            del self._unfinished[next(iter(self._unfinished))]
        return None

    def resume_at(self, topic: str, offset: int) -> int:
        """Where a reader that has come to `offset` must start again, so as to miss nothing unfinished."""
        firsts = (parts[0] for parts in self._unfinished.values() if parts[0].topic() == topic)
        return min([offset, *(first.offset() or 0 for first in firsts)])

"""How densewatch's own messages are labelled in Kafka."""

from confluent_kafka import Message

from densewatch.errors import NewerStateError

FORMAT_VERSION = 2
Headers = list[tuple[str, str | bytes | None]]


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

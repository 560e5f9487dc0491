"""Sorts what a poll returned into a run of messages for each partition, with no Python step per message."""

from collections.abc import Iterator, Sequence
from itertools import chain, compress
from operator import not_

import numpy as np
from confluent_kafka import Message

from densewatch.arrays import Ints
from densewatch.flows.records import MOST_PARTITIONS
from densewatch.kafka.topics import Place

Run = tuple[Place, list[bytes | None], Ints]


def separate_errors(messages: list[Message]) -> tuple[list[Message], list[Message]]:
    """The records, and the error events that came among them."""
    if not any(map(Message.error, messages)):
        return messages, []
    errors = list(map(Message.error, messages))
    return list(compress(messages, map(not_, errors))), list(compress(messages, errors))


def by_partition(messages: list[Message], topics: Sequence[str]) -> Iterator[Run]:
    if not (count := len(messages)):
        return
    values = list(map(Message.value, messages))
    offsets = np.fromiter(map(Message.offset, messages), np.int64, count)
    keys = np.fromiter(map(Message.partition, messages), np.int64, count)
    if len(topics) > 1:
        bases = {topic: number * MOST_PARTITIONS for number, topic in enumerate(topics)}
        keys += np.fromiter(map(bases.get, map(Message.topic, messages)), np.int64, count)  # type: ignore[arg-type]
    messages.clear()  # frees a second copy of every value
    starts = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist()]
    runs: dict[int, list[slice]] = {}
    for key, start, end in zip(keys[starts].tolist(), starts, [*starts[1:], count], strict=True):
        runs.setdefault(key, []).append(slice(start, end))
    for key, slices in runs.items():
        topic, partition = divmod(key, MOST_PARTITIONS)
        yield (
            (topics[topic], partition),
            list(chain.from_iterable(values[part] for part in slices)),
            np.concatenate([offsets[part] for part in slices]),
        )

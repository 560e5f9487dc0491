"""Feeds a merge from the internal topic, and pauses the partitions that are ahead."""

import contextlib
import logging

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from densewatch.errors import CorruptStateError
from densewatch.kafka import envelope
from densewatch.kafka.clients import AccessError, Clients, OccasionalLog, explained
from densewatch.kafka.topics import StateTopics
from densewatch.pipeline.blocks import Block
from densewatch.pipeline.merge import Merge

_log = logging.getLogger(__name__)
_MESSAGES = 64
_SETTINGS = {
    "fetch.wait.max.ms": 200,  # a partition that is resumed waits for the fetch that is under way
    "fetch.max.bytes": 1 << 20,  # before it is decompressed
    "topic.metadata.refresh.interval.ms": 3000,
}


class BlockReader:
    def __init__(self, clients: Clients, log: str, merge: Merge) -> None:
        self._clients, self._key, self._merge = clients, log.encode(), merge
        self._topic = StateTopics.of(clients.options.group).flows
        self._consumer = clients.reader(_SETTINGS)
        self._expected: list[int] = []  # the next offset of each partition that is assigned
        self._paused: set[int] = set()
        self._troubles = OccasionalLog(_log)

    def read(self) -> tuple[int, int]:
        """Hands on what has been fetched. Returns how many messages came, and how many were lost."""
        self._follow_the_merge()
        messages = self._consumer.consume(_MESSAGES, 0)
        lost = sum(map(self._take, messages))
        grown = {message.partition() or 0 for message in messages} - self._paused
        if ahead := {partition for partition in grown if self._merge.fullness(partition) > 1}:
            self._consumer.pause([TopicPartition(self._topic, partition) for partition in ahead])
            self._paused |= ahead
        return len(messages), lost

    def close(self) -> None:
        self._clients.close(self._consumer)

    def _follow_the_merge(self) -> None:
        if new := range(len(self._expected), self._merge.partitions):
            self._expected += map(self._merge.position, new)
            self._consumer.incremental_assign(
                [TopicPartition(self._topic, n, self._expected[n]) for n in new]
            )
            with contextlib.suppress(KafkaException):  # or it would look for their leaders in a second
                self._consumer.list_topics(self._topic, 0.5)
        if needed := {partition for partition in self._paused if self._merge.fullness(partition) <= 0.5}:
            self._consumer.resume([TopicPartition(self._topic, partition) for partition in needed])
            self._paused -= needed

    def _take(self, message: Message) -> int:
        if error := message.error():
            failure = explained(error, f"read topic {self._topic}")
            if isinstance(failure, AccessError):
                raise failure
            if error.code() not in (KafkaError._PARTITION_EOF, KafkaError._UNKNOWN_PARTITION):
                self._troubles.warning(error.code(), "%s; retrying", failure)
            return 0
        partition, offset = message.partition() or 0, message.offset() or 0
        lost = max(0, offset - self._expected[partition]) if self._expected[partition] else 0
        self._expected[partition] = offset + 1
        if message.key() == self._key:
            envelope.read_headers(message)
            try:
                self._merge.add(partition, Block.unpack(message.value() or b""), offset)
            except CorruptStateError:
                lost += 1
        if lost:
            text = "%d blocks of %s/%d are gone or damaged, so the host stage misses their flows"
            self._troubles.warning("lost", text + ". Check its retention", lost, self._topic, partition)
        return lost

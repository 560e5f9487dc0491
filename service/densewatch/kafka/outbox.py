"""What goes to Kafka outside transactions: findings, flows, rejected records, status and commands."""

import logging
import time
from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Literal

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message

from densewatch.errors import BrokerError
from densewatch.findings import Finding
from densewatch.flows.records import Rejection
from densewatch.kafka import envelope
from densewatch.kafka.clients import Clients, OccasionalLog, explained
from densewatch.kafka.topics import Place, StateTopics, shard_place
from densewatch.pipeline.blocks import ROW_BYTES, Block
from densewatch.pipeline.commands import Command
from densewatch.state.status import ShardStatus, Status

_log = logging.getLogger(__name__)
LARGEST_DEAD_LETTER = 900_000  # leaves room for headers under Kafka's default message limit
_CONGESTED_BYTES = 32 << 20
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
# A checkpoint waits for results and dead letters. A marker or a status is replaced by the next.
_Kind = Literal["result", "dead letter", "marker", "status"]


class Outbox:
    """Retries through any outage. A result that Kafka refuses for good makes the next call raise."""

    def __init__(self, clients: Clients, topics: StateTopics) -> None:
        self._clients, self._topics = clients, topics
        defaults = {"compression.type": "zstd", "compression.level": 1, "batch.size": clients.chunk_bytes}
        self._producer = clients.producer(defaults, {"message.timeout.ms": 0})
        self._unconfirmed, self._unconfirmed_bytes = Counter[_Kind](), 0
        self._failure: BrokerError | None = None
        self._troubles = OccasionalLog(_log)

    @property
    def congested(self) -> bool:
        """Whether so much waits for Kafka that no more input should be taken."""
        return self._unconfirmed_bytes > _CONGESTED_BYTES

    def send_findings(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self._send_json("result", self._topics.findings, finding.id, finding)

    def send_block(self, place: Place, log: str, block: Block) -> None:
        """`log` names the input topic for the shards that read it."""
        for part in block.cut(max(1, self._clients.chunk_bytes // ROW_BYTES)):
            kind: _Kind = "result" if len(part) else "marker"
            self._send(kind, self._topics.flows, place[1], log, part.pack(), envelope.headers())

    def takes_markers(self) -> bool:
        """Not while earlier ones wait, or an outage would fill the memory with them."""
        self._serve(0)
        return not self._unconfirmed["marker"]

    def await_flows_partitions(self, count: int) -> None:
        """The producer refuses a partition that it has not heard of."""
        topic = self._topics.flows
        try:
            known = self._producer.list_topics(topic, self._clients.options.broker_timeout).topics[topic]
        except KafkaException as failure:
            raise explained(failure.args[0], f"describe topic {topic}") from None
        if len(known.partitions) < count:
            raise BrokerError(f"Kafka does not list all {count} partitions of topic {topic} yet")

    def send_command(self, command: Command) -> None:
        self._send_json("result", self._topics.control, command.id, command)

    def forget_command(self, command: Command) -> None:
        """Tombstones, after which compaction removes the command."""
        for key in dict.fromkeys([command.id, *(key for key, _, _ in self._messages(command.id, command))]):
            self._send("result", self._topics.control, 0, key, None, envelope.headers())

    def send_rejections(self, place: Place, rejections: Iterable[Rejection]) -> None:
        if not (dead_letter_topic := self._clients.options.dead_letter_topic):
            return
        topic, partition = place
        for offset, reason, detail, raw, _ in rejections:
            headers = envelope.headers(
                topic=topic, partition=partition, offset=offset, reason=reason, detail=detail, size=len(raw)
            )
            key = f"{topic}/{partition}/{offset}"
            self._send("dead letter", dead_letter_topic, -1, key, raw[:LARGEST_DEAD_LETTER], headers)

    def send_statuses(self, statuses: Iterable[Status | ShardStatus]) -> None:
        """Skipped while earlier ones wait."""
        self._serve(0)
        if not self._unconfirmed["status"]:
            for status in statuses:
                name, number = (
                    (status.topic, status.partition)
                    if isinstance(status, Status)
                    else shard_place(status.topic, status.shard)
                )
                self._send_json("status", self._topics.status, f"{name}/{number}", status)

    def confirm(self, timeout: float) -> bool:
        """Whether Kafka has all the results and dead letters sent so far."""
        deadline = time.monotonic() + timeout
        self._serve(0)
        while self._unconfirmed["result"] or self._unconfirmed["dead letter"]:
            if time.monotonic() >= deadline:
                return False
            self._serve(0.005)
        return True

    def close(self) -> None:
        self._producer.flush(0.5)
        self._producer.purge(blocking=False)
        self._producer.flush(0)

    def _messages(self, key: str, content: object) -> list[tuple[str, bytes, envelope.Headers]]:
        value, size = msgspec.json.encode(content), self._clients.chunk_bytes
        return envelope.chunks(key, value, size) if len(value) > size else [(key, value, envelope.headers())]

    def _send_json(self, kind: _Kind, topic: str, key: str, content: object) -> None:
        for message in self._messages(key, content):
            self._send(kind, topic, 0, *message)

    def _send(
        self,
        kind: _Kind,
        topic: str,
        partition: int,
        key: str,
        value: bytes | None,
        headers: envelope.Headers,
    ) -> None:
        size, deadline = len(value or b""), time.monotonic() + self._clients.options.broker_timeout
        note = partial(self._note, kind, size)
        while True:
            try:
                self._producer.produce(topic, value, key, partition, on_delivery=note, headers=headers)
            except BufferError:
                if time.monotonic() > deadline:
                    raise BrokerError(f"Kafka takes no more messages for topic {topic}") from None
                self._serve(0.05)
            except KafkaException as failure:
                return self._note_refusal(kind, topic, failure.args[0])
            else:
                self._unconfirmed[kind] += 1
                self._unconfirmed_bytes += size
                return None

    def _serve(self, timeout: float) -> None:
        self._producer.poll(timeout)
        if self._failure:
            raise self._failure

    def _note(self, kind: _Kind, size: int, error: KafkaError | None, message: Message) -> None:
        self._unconfirmed[kind] -= 1
        self._unconfirmed_bytes -= size
        if error and error.code() not in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT):
            self._note_refusal(kind, message.topic(), error)

    def _note_refusal(self, kind: _Kind, topic: str | None, error: KafkaError) -> None:
        failure = explained(error, f"write to topic {topic}")
        if error.code() in _TOO_LARGE:  # it would be as large after any restart
            self._troubles.warning(topic, "%s; a %s is left out. Raise its max.message.bytes", failure, kind)
        elif kind == "status":
            self._troubles.warning(topic, "%s; other hosts will see the partitions as stale", failure)
        else:
            self._failure = self._failure or failure

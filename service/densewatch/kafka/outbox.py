"""What goes to Kafka outside transactions: findings, rejected records, status and commands."""

import contextlib
import time
from collections.abc import Iterable

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message

from densewatch.errors import BrokerError
from densewatch.findings import Finding
from densewatch.flows.records import Rejection
from densewatch.kafka import envelope
from densewatch.kafka.checkpoints import Place
from densewatch.kafka.clients import Clients, explained
from densewatch.kafka.topics import StateTopics
from densewatch.pipeline.commands import Command
from densewatch.state.status import Status

LARGEST_DEAD_LETTER = 900_000  # leaves room for headers under Kafka's default message limit


class Outbox:
    """Retries through any outage. A message that Kafka refuses for good makes the next call raise."""

    def __init__(self, clients: Clients, topics: StateTopics) -> None:
        self._topics, self._dead_letter_topic = topics, clients.options.dead_letter_topic
        self._producer = clients.producer(
            {"message.timeout.ms": 0, "compression.type": "lz4", "queue.buffering.max.kbytes": 65536}
        )
        self._unconfirmed = 0
        self._failure: BrokerError | None = None

    def send_findings(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self._send(self._topics.findings, 0, finding.id, msgspec.json.encode(finding), envelope.headers())

    def send_command(self, command: Command) -> None:
        self._send(self._topics.control, 0, command.id, msgspec.json.encode(command), envelope.headers())

    def forget_command(self, command_id: str) -> None:
        """A tombstone, after which compaction removes the command."""
        self._send(self._topics.control, 0, command_id, None, envelope.headers())

    def send_rejections(self, place: Place, rejections: Iterable[Rejection]) -> None:
        if not self._dead_letter_topic:
            return
        topic, partition = place
        for offset, reason, detail, raw in rejections:
            headers = envelope.headers(
                topic=topic, partition=partition, offset=offset, reason=reason, detail=detail, size=len(raw)
            )
            key = f"{topic}/{partition}/{offset}"
            self._send(self._dead_letter_topic, -1, key, raw[:LARGEST_DEAD_LETTER], headers)

    def send_statuses(self, statuses: Iterable[Status]) -> None:
        """Skipped while earlier messages wait, since the next status replaces this one anyway."""
        if self._producer.flush(0):
            return
        with contextlib.suppress(BufferError, KafkaException):
            for status in statuses:
                key, value = f"{status.topic}/{status.partition}", msgspec.json.encode(status)
                self._producer.produce(self._topics.status, value, key, 0, headers=envelope.headers())

    def confirm(self, timeout: float) -> bool:
        """Whether Kafka has everything sent so far, status apart."""
        deadline = time.monotonic() + timeout
        self._serve(0)
        while self._unconfirmed and time.monotonic() < deadline:
            self._serve(0.005)
        return not self._unconfirmed

    def close(self) -> None:
        self._producer.flush(0.5)
        self._producer.purge()
        self._producer.flush(0)

    def _send(
        self, topic: str, partition: int, key: str, value: bytes | None, headers: envelope.Headers
    ) -> None:
        while True:
            try:
                self._producer.produce(topic, value, key, partition, on_delivery=self._note, headers=headers)
                self._unconfirmed += 1
                return
            except BufferError:
                self._serve(0.05)
            except KafkaException as failure:
                raise explained(failure.args[0], f"write to topic {topic}") from None

    def _serve(self, timeout: float) -> None:
        self._producer.poll(timeout)
        if self._failure:
            raise self._failure

    def _note(self, error: KafkaError | None, message: Message) -> None:
        self._unconfirmed -= 1
        if error and not self._failure:
            self._failure = explained(error, f"write to topic {message.topic()}")

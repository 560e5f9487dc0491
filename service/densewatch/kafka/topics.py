"""Finding and creating topics, and the names of the ones that hold a group's state."""

import hashlib
import re
import threading
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import NewTopic  # type: ignore[attr-defined]

from densewatch.errors import BrokerError
from densewatch.kafka.clients import AccessError, Clients

_MINUTE, _DAY = 60_000, 86_400_000
# Compaction skips the segment being written, so small segments keep these topics small.
_COMPACTED = {"cleanup.policy": "compact", "segment.ms": 10 * _MINUTE, "segment.bytes": 64 << 20}
_STATE_TOPIC_SETTINGS: Sequence[Mapping[str, object]] = (
    _COMPACTED | {"min.compaction.lag.ms": _MINUTE},
    {"cleanup.policy": "compact,delete", "retention.ms": 30 * _DAY, "segment.ms": _DAY},
    {"cleanup.policy": "compact"},
    _COMPACTED | {"segment.bytes": 8 << 20},
)


class StateTopics(NamedTuple):
    """Only partition 0 of each is used, so that a reader sees one order."""

    checkpoints: str
    findings: str
    control: str
    status: str

    @classmethod
    def of(cls, group: str) -> "StateTopics":
        # Kafka takes names that differ only in '.' and '_' for the same topic.
        name = re.sub(r"[^A-Za-z0-9_-]", "-", group)[:200]
        if name != group:
            name += "-" + hashlib.sha256(group.encode()).hexdigest()[:8]
        return cls(*(f"densewatch.{name}.{purpose}" for purpose in cls._fields))


class TopicFacts(NamedTuple):
    id: str | None  # None where the brokers give topics no ids
    partitions: int


class Cluster:
    """Connects at once, and raises BrokerError if it cannot."""

    def __init__(self, clients: Clients, stop: threading.Event | None = None) -> None:
        self._clients, self._admin = clients, clients.admin()
        self._timeout = clients.options.broker_timeout
        deadline = time.monotonic() + self._timeout
        wait = 0.5
        while True:
            try:
                metadata = self._admin.list_topics(timeout=max(0.1, min(wait, deadline - time.monotonic())))
                break
            except KafkaException:
                self._admin.poll(0)
                if clients.refused or time.monotonic() > deadline or (stop and stop.is_set()):
                    raise clients.unreachable() from None
                wait = min(2 * wait, self._timeout / 3)
        clients.connected = True
        # The embedded broker answers no administrative request, and creates any topic that is asked about.
        self._embedded = (metadata.cluster_id or "").startswith("mockCluster")
        if self._embedded:
            self._admin = clients.admin({"allow.auto.create.topics": True})

    def describe(self, topics: Sequence[str], timeout: float | None = None) -> dict[str, TopicFacts]:
        """Those of the topics that exist."""
        timeout = timeout or self._timeout
        self._admin.poll(0)
        if self._embedded:
            return {topic: self._describe_embedded(topic, timeout) for topic in topics}
        found = {}
        answers = self._admin.describe_topics(TopicCollection(list(topics)), request_timeout=timeout)
        for topic, answer in answers.items():
            try:
                description = answer.result()
            except KafkaException as failure:
                code = failure.args[0].code()
                if code == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    raise AccessError(f"Kafka denies access to topic {topic}: grant it in the ACLs") from None
                if code != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise self._clients.unreachable() from None
            else:
                identifier = description.topic_id
                known = identifier.get_most_significant_bits() or identifier.get_least_significant_bits()
                found[topic] = TopicFacts(str(identifier) if known else None, len(description.partitions))
        return found

    def ensure(self, topic: str, partitions: int | None = None) -> TopicFacts:
        """Creates the topic if it is missing, with the brokers' defaults for what is not given."""
        return self._ensure([NewTopic(topic, partitions or -1)])[topic]

    def ensure_state_topics(self, names: StateTopics) -> dict[str, TopicFacts]:
        wanted = [
            NewTopic(name, 1, config={key: str(value) for key, value in settings.items()})
            for name, settings in zip(names, _STATE_TOPIC_SETTINGS, strict=True)
        ]
        try:
            return self._ensure(wanted)
        except AccessError as error:
            raise AccessError(
                f"{error}. densewatch keeps its state in {', '.join(names)}: have each created with one "
                "partition and cleanup.policy=compact, and let this user describe, read and write them"
            ) from None

    def _ensure(self, wanted: list[NewTopic]) -> dict[str, TopicFacts]:
        names = [topic.topic for topic in wanted]
        found = self.describe(names)
        if missing := [topic for topic in wanted if topic.topic not in found]:
            for name, answer in self._admin.create_topics(missing, request_timeout=self._timeout).items():
                try:
                    answer.result()
                except KafkaException as failure:
                    error = failure.args[0]
                    if error.code() in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT):
                        raise self._clients.unreachable() from None
                    if error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
                        raise AccessError(f"Kafka refuses to create topic {name} ({error.str()})") from None
        deadline = time.monotonic() + self._timeout
        while len(found) < len(names):  # brokers learn of a new topic a moment after the controller
            if time.monotonic() > deadline:
                raise BrokerError(f"Kafka does not list {', '.join(names)} after creating them: try again")
            time.sleep(0.02)
            found = self.describe(names)
        return found

    def _describe_embedded(self, topic: str, timeout: float) -> TopicFacts:
        try:
            return TopicFacts(None, len(self._admin.list_topics(topic, timeout).topics[topic].partitions))
        except KafkaException:
            raise self._clients.unreachable() from None

"""Finding and creating topics, and the names of the ones that hold a group's state."""

import hashlib
import logging
import re
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from typing import NamedTuple, TypeVar

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import ConfigResource, NewPartitions, NewTopic, OffsetSpec  # type: ignore[attr-defined]

from densewatch.errors import BrokerError, SettingsError
from densewatch.kafka.clients import AccessError, Clients

_log = logging.getLogger(__name__)
_MINUTE, _DAY = 60_000, 86_400_000
_NOT_ALLOWED = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG)
Place = tuple[str, int]  # topic and partition
SHARD_SUFFIX = "@hosts"  # a shard's place is that of its partition with this, which no topic's name can hold
Result = TypeVar("Result")


class _Cleanup(NamedTuple):
    needed: Mapping[str, object]
    preferred: Mapping[str, object]  # each is left out where the cluster does not allow it


_COMPACT = {"cleanup.policy": "compact"}
# Compaction skips the segment being written, so small segments keep these topics small.
_SMALL_SEGMENTS = {"segment.ms": 10 * _MINUTE, "segment.bytes": 64 << 20}
_CLEANUP = {
    "checkpoints": _Cleanup(_COMPACT, _SMALL_SEGMENTS | {"min.compaction.lag.ms": _MINUTE}),
    "findings": _Cleanup(
        {"cleanup.policy": "delete"},
        {"cleanup.policy": "compact,delete", "retention.ms": 30 * _DAY, "segment.ms": _DAY},
    ),
    "control": _Cleanup(_COMPACT, {}),
    "status": _Cleanup(_COMPACT, _SMALL_SEGMENTS),
    "flows": _Cleanup({"cleanup.policy": "delete"}, {"retention.ms": 3 * _DAY, "segment.ms": _DAY // 4}),
}


class StateTopics(NamedTuple):
    """Apart from `flows`, only partition 0 of each is used, so that a reader sees one order."""

    checkpoints: str
    findings: str
    control: str
    status: str
    flows: str  # partition n holds the blocks of every input topic's partition n, keyed by that topic

    @classmethod
    def of(cls, group: str) -> "StateTopics":
        # Kafka takes names that differ only in '.' and '_' for the same topic.
        name = re.sub(r"[^A-Za-z0-9_-]", "-", group)[:200]
        if name != group:
            name += "-" + hashlib.sha256(group.encode()).hexdigest()[:8]
        return cls(*(f"densewatch.{name}.{purpose}" for purpose in cls._fields))


def shard_place(topic: str, number: int) -> Place:
    return topic + SHARD_SUFFIX, number


def source_of(place: Place) -> Place:
    """The partition itself, or the one that a shard runs beside."""
    return place[0].removesuffix(SHARD_SUFFIX), place[1]


class TopicFacts(NamedTuple):
    id: str | None  # None where the brokers give topics no ids
    partitions: int


class KafkaCluster:
    """Connects at once, and raises BrokerError if it cannot."""

    def __init__(self, clients: Clients, stop: threading.Event | None = None) -> None:
        self._clients, self._admin = clients, clients.admin()
        self._timeout = clients.options.broker_timeout
        deadline = time.monotonic() + self._timeout
        pause = 0.5
        while True:
            try:
                metadata = self._admin.list_topics(timeout=max(0.1, min(pause, deadline - time.monotonic())))
                break
            except KafkaException:
                self._admin.poll(0)
                if clients.refused or time.monotonic() > deadline or (stop and stop.is_set()):
                    raise clients.unreachable() from None
                pause = min(2 * pause, self._timeout / 3)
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
                description = _answer(answer, timeout)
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

    def end_offsets(self, places: Sequence[Place], timeout: float) -> dict[Place, int]:
        """How far those partitions that answer can be read."""
        wanted = {TopicPartition(*place): OffsetSpec.latest() for place in places}  # type: ignore[no-untyped-call]
        answers = self._admin.list_offsets(
            wanted, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=timeout
        )
        done, _ = wait(answers.values(), timeout + 1)
        known = {one: answer for one, answer in answers.items() if answer in done and not answer.exception()}
        return {(one.topic, one.partition): answer.result().offset for one, answer in known.items()}

    def ensure(self, topic: str, partitions: int | None = None) -> TopicFacts:
        """Creates the topic if it is missing, with the brokers' defaults for what is not given."""
        return self._ensure({topic: _Cleanup({}, {})}, partitions or -1)[topic]

    def ensure_state_topics(self, names: StateTopics) -> dict[str, TopicFacts]:
        """All but `flows`, whose size depends on the input."""
        wanted = {name: _CLEANUP[purpose] for purpose, name in names._asdict().items() if name != names.flows}
        return self._ensure_ours(wanted, 1, names)

    def ensure_flows_topic(self, names: StateTopics, partitions: int) -> TopicFacts:
        name = names.flows
        facts = self._ensure_ours({name: _CLEANUP["flows"]}, partitions, names)[name]
        if facts.partitions < partitions:
            more = NewPartitions(name, partitions)
            refusal = self._refusal(
                self._admin.create_partitions([more], request_timeout=self._timeout)[name]
            )
            if refusal and refusal.code() != KafkaError.INVALID_PARTITIONS:  # another worker was first
                raise AccessError(
                    f"Kafka refuses to add partitions to topic {name} ({refusal.str()}): give it "
                    f"{partitions}, as the input has, or let this user alter it"
                )
        return facts._replace(partitions=max(facts.partitions, partitions))

    def _ensure_ours(
        self, wanted: Mapping[str, _Cleanup], partitions: int, names: StateTopics
    ) -> dict[str, TopicFacts]:
        try:
            found = self._ensure(wanted, partitions)
        except AccessError as error:
            topics = "; ".join(
                f"{name} with {_advice(_CLEANUP[kind])}" for kind, name in names._asdict().items()
            )
            raise AccessError(
                f"{error}. Have these created, and let this user describe, read and write them: {topics}. "
                "The last needs as many partitions as the input has, and the others one"
            ) from None
        if not self._embedded:
            self._check_settings(wanted, names)
        return found

    def _ensure(self, wanted: Mapping[str, _Cleanup], partitions: int) -> dict[str, TopicFacts]:
        names = list(wanted)
        found = self.describe(names)
        for name in (name for name in names if name not in found):
            needed, preferred = wanted[name]
            refusal = self._create(name, partitions, {**needed, **preferred})
            if refusal and refusal.code() in _NOT_ALLOWED and preferred:
                allowed = {
                    key: value
                    for key, value in preferred.items()
                    if not self._create(name, partitions, {**needed, key: value}, trial=True)
                }
                _log.info("Kafka does not allow every setting of topic %s (%s)", name, refusal.str())
                refusal = self._create(name, partitions, {**needed, **allowed})
            if refusal:
                raise AccessError(f"Kafka refuses to create topic {name} ({refusal.str()})")
        deadline = time.monotonic() + self._timeout
        while len(found) < len(names):  # brokers learn of a new topic a moment after the controller
            if time.monotonic() > deadline:
                raise BrokerError(f"Kafka does not list {', '.join(names)} after creating them: try again")
            time.sleep(0.02)
            found = self.describe(names)
        return found

    def _create(
        self, name: str, partitions: int, settings: Mapping[str, object], *, trial: bool = False
    ) -> KafkaError | None:
        topic = NewTopic(name, partitions, config={key: str(value) for key, value in settings.items()})
        answers = self._admin.create_topics([topic], request_timeout=self._timeout, validate_only=trial)
        refusal = self._refusal(answers[name])
        return None if refusal and refusal.code() == KafkaError.TOPIC_ALREADY_EXISTS else refusal

    def _refusal(self, answer: Future[None]) -> KafkaError | None:
        try:
            _answer(answer, self._timeout)
        except KafkaException as failure:
            error: KafkaError = failure.args[0]
            if error.code() in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT):
                raise self._clients.unreachable() from None
            return error
        return None

    def _check_settings(self, wanted: Mapping[str, _Cleanup], names: StateTopics) -> None:
        """Someone else may have created the topics."""
        resources = [ConfigResource("topic", name) for name in wanted]
        for resource, answer in self._admin.describe_configs(
            resources, request_timeout=self._timeout
        ).items():
            name, cleanup = resource.name, wanted[resource.name]
            try:
                settings = {key: entry.value or "" for key, entry in _answer(answer, self._timeout).items()}
            except KafkaException as failure:
                _log.info(
                    "cannot check that topic %s has %s: %s", name, _advice(cleanup), failure.args[0].str()
                )
                continue
            if limit := settings.get("max.message.bytes"):
                self._clients.keep_messages_under(int(limit))
            policy, needed = settings.get("cleanup.policy", ""), str(cleanup.needed["cleanup.policy"])
            expires = "delete" in policy and settings.get("retention.ms") != "-1"
            if (
                "compact" in policy
                if name == names.flows
                else expires and name in (names.checkpoints, names.control)
            ):
                raise SettingsError(
                    f"topic {name} has cleanup.policy={policy}, so Kafka would in time delete state that is "
                    f"still needed: set {_advice(cleanup)}"
                )
            if policy and needed not in policy:
                _log.warning(
                    "topic %s grows needlessly under cleanup.policy=%s: set %s",
                    name,
                    policy,
                    _advice(cleanup),
                )

    def _describe_embedded(self, topic: str, timeout: float) -> TopicFacts:
        try:
            return TopicFacts(None, len(self._admin.list_topics(topic, timeout).topics[topic].partitions))
        except KafkaException:
            raise self._clients.unreachable() from None


def _answer(answer: Future[Result], timeout: float) -> Result:
    """The request has a timeout of its own, which this backs up."""
    try:
        return answer.result(timeout + 1)
    except TimeoutError:
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT)) from None


def _advice(cleanup: _Cleanup) -> str:
    settings = {**cleanup.needed, **cleanup.preferred}
    return " and ".join(
        f"{key}={settings[key]}" for key in ("cleanup.policy", "retention.ms") if key in settings
    )

"""Keeps track of which input topics exist, with their ids, partition counts and end offsets."""

import contextlib
import logging
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from densewatch.errors import BrokerError, SettingsError
from densewatch.flows.records import MOST_PARTITIONS
from densewatch.kafka.topics import KafkaCluster, Place, StateTopics, TopicFacts

_log = logging.getLogger(__name__)
_REFRESH_SECONDS, _END_SECONDS = 2.0, 0.4


class Ends(NamedTuple):
    """Asked for apart from the consumer, whose own figures stand still when its fetching does."""

    offsets: dict[Place, int]
    asked_at: float  # by the wall clock


class TopicWatch:
    def __init__(self, cluster: KafkaCluster, topics: Sequence[str]) -> None:
        self._cluster, self._topics = cluster, topics
        self._missing: set[str] = set()
        self.facts: dict[str, TopicFacts] = {}  # as last seen, even if the topic has since been deleted
        self.ends = Ends({}, 0.0)
        self.grown_at = dict.fromkeys(topics, time.monotonic())  # when each topic last had a new message
        self._flows: TopicFacts | None = None
        self.answered_at = time.monotonic()

    def refresh(self, timeout: float | None = None) -> None:
        found = self._cluster.describe(self._topics, timeout)
        for topic, facts in found.items():
            if facts.partitions > MOST_PARTITIONS:
                raise SettingsError(
                    f"topic {topic} has {facts.partitions} partitions and densewatch takes at most "
                    f"{MOST_PARTITIONS}: spread the feed over several topics"
                )
        missing = set(self._topics) - found.keys()
        for topic in sorted(missing - self._missing):
            _log.warning(
                "topic %s does not exist; waiting for it. If that is a surprise, check --topic", topic
            )
        self._missing, self.facts = missing, self.facts | found
        self.answered_at = time.monotonic()

    def ensure_flows_topic(self, names: StateTopics) -> TopicFacts:
        """With a partition for each of the widest input's."""
        count = max(facts.partitions for facts in self.facts.values())
        if not self._flows or self._flows.partitions < count:
            self._flows = self._cluster.ensure_flows_topic(names, count)
        return self._flows

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(_END_SECONDS):
            with contextlib.suppress(BrokerError):  # the clients report an outage themselves
                if time.monotonic() - self.answered_at > _REFRESH_SECONDS:
                    self.refresh(_REFRESH_SECONDS)
                self._find_ends()

    def _find_ends(self) -> None:
        present = {topic: facts for topic, facts in self.facts.items() if topic not in self._missing}
        if places := [(topic, n) for topic, facts in present.items() for n in range(facts.partitions)]:
            asked_at = time.time()
            offsets = self._cluster.end_offsets(places, _REFRESH_SECONDS)
            for (topic, _), _ in offsets.items() - self.ends.offsets.items():
                self.grown_at[topic] = time.monotonic()
            self.ends = Ends(offsets, asked_at)

"""Keeps track of which input topics exist, with their ids, partition counts and end offsets."""

import contextlib
import logging
import threading
import time
from collections.abc import Sequence

from densewatch.errors import BrokerError, SettingsError
from densewatch.flows.records import MOST_PARTITIONS
from densewatch.kafka.topics import Cluster, Place, TopicFacts

_log = logging.getLogger(__name__)
_REFRESH_SECONDS = 2.0


class TopicWatch:
    def __init__(self, cluster: Cluster, topics: Sequence[str]) -> None:
        self._cluster, self._topics = cluster, topics
        self._missing: set[str] = set()
        self.facts: dict[str, TopicFacts] = {}  # as last seen, even if the topic has since been deleted
        # Asked for apart from the consumer, whose own figures stand still when its fetching does.
        self.end_offsets: dict[Place, int] = {}
        self.followed: Sequence[Place] = ()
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

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(_REFRESH_SECONDS):
            with contextlib.suppress(BrokerError):  # the clients report an outage themselves
                self.refresh(_REFRESH_SECONDS)
                places = self.followed
                self.end_offsets = self._cluster.end_offsets(places, _REFRESH_SECONDS) if places else {}

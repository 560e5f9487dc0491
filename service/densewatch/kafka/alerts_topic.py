"""Sends each alert, and each change to it, to a topic of the user's."""

import threading
import time
from collections import Counter, deque
from typing import Any

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message, Producer

from densewatch.alerts.ecs import events_of
from densewatch.alerts.listing import AlertFilter
from densewatch.alerts.store import AlertStore
from densewatch.errors import BrokerError, SettingsError
from densewatch.kafka.clients import Clients, explained
from densewatch.kafka.options import KafkaOptions
from densewatch.kafka.topics import KafkaCluster

_PER_ROUND = 500


class AlertsTopic:
    """At least once: its place among the changes is stored only when Kafka has confirmed them."""

    def __init__(
        self, topic: str, kafka: KafkaOptions | None, store: AlertStore, public_url: str | None
    ) -> None:
        if kafka is None or not kafka.brokers:
            raise SettingsError("--alerts-topic needs --brokers")
        if topic in (*kafka.topic, kafka.dead_letter_topic):
            raise SettingsError(f"{topic} already holds records: give --alerts-topic a topic of its own")
        self._topic, self._store, self._public_url = topic, store, public_url
        self._clients = Clients(kafka)
        self._producer: Producer | None = None
        self._output = topic
        self._errors: list[KafkaError] = []
        self.outcomes = Counter({"delivered": 0, "failed": 0})

    def deliver(self, stop: threading.Event) -> bool:
        """Send the next changes. True if more wait."""
        if self._store.rebuilding:
            return False  # or it would send each alert's past as news
        try:
            return self._send_changes(stop)
        except BrokerError:
            self.outcomes["failed"] += 1
            self.close()  # the next round sends these alerts as they are by then
            raise

    def close(self) -> None:
        if self._producer is not None:
            self._producer.purge(blocking=False)
            self._producer.flush(0)
            self._producer = None

    def _send_changes(self, stop: threading.Event) -> bool:
        if self._producer is None:
            # A topic that was deleted and created again gets every alert anew.
            self._output = f"{self._topic} {KafkaCluster(self._clients, stop).ensure(self._topic).id}"
            self._producer = self._clients.producer({"partitioner": "murmur2_random"})
        self._producer.poll(0)
        after = self._store.output_position(self._output)
        page = self._store.page(AlertFilter(updated_since=0.0), _PER_ROUND, after)
        if page.end is None:
            return False
        self._errors.clear()
        alerts = map(msgspec.json.decode, page.documents)
        events = deque(event for alert in alerts for event in events_of(alert, self._public_url))
        deadline = time.monotonic() + self._clients.options.broker_timeout
        while events or len(self._producer):
            waiting = len(events) + len(self._producer)
            self._enqueue(self._producer, events)
            if self._producer.flush(0.2) + len(events) < waiting:
                deadline = time.monotonic() + self._clients.options.broker_timeout
            if self._errors:
                raise explained(self._errors[0], f"write to topic {self._topic}")
            if stop.is_set() and (events or len(self._producer)):
                return False
            if time.monotonic() > deadline:
                raise BrokerError(f"Kafka has not confirmed what was written to topic {self._topic}")
        self._store.set_output_position(self._output, page.end)
        self.outcomes["delivered"] += 1
        return page.more

    def _enqueue(self, producer: Producer, events: deque[dict[str, Any]]) -> None:
        """As many as the producer's queue has room for. The rest stay in `events`."""
        try:
            while events:
                key, value = events[0]["event"]["id"], msgspec.json.encode(events[0])
                producer.produce(self._topic, value, key, on_delivery=self._note)
                events.popleft()
        except BufferError:
            if not len(producer):
                raise BrokerError("an alert is larger than queue.buffering.max.kbytes: raise it") from None
        except KafkaException as failure:
            self._errors.append(failure.args[0])

    def _note(self, error: KafkaError | None, _: Message) -> None:
        if error:
            self._errors.append(error)

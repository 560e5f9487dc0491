"""Sending recorded messages to a topic."""

import logging
import math
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message

from densewatch.arrays import Floats
from densewatch.clock import Clock
from densewatch.errors import BrokerError, InputError, SettingsError
from densewatch.kafka.clients import Clients
from densewatch.kafka.options import KafkaOptions
from densewatch.kafka.topics import KafkaCluster

if TYPE_CHECKING:
    from densewatch.feeds.files import Messages

_log = logging.getLogger(__name__)
_LONGEST_PAUSE = 60.0  # seconds of waiting that one gap in the records may cause


def send(
    messages: Iterable["Messages"],
    kafka: KafkaOptions,
    topic: str,
    speed: float | None = None,
    rate: float | None = None,
    partitions: int | None = None,
) -> int:
    """Sends the messages in order, dealt round the partitions, and returns how many Kafka confirmed.

    `speed` paces them at a multiple of their own times and `rate` at so many a second. A missing topic is
    created with `partitions` partitions.
    """
    pace = _Pace(speed, rate)
    clients = Clients(kafka)
    count = KafkaCluster(clients).ensure(topic, partitions).partitions
    if partitions and partitions != count:
        _log.warning("topic %s exists already, and keeps its %d partitions", topic, count)
    sender = _Sender(clients, topic, count)
    for values, times in messages:
        due, first = pace.due_times(len(values), times), 0
        while first < len(values):
            time.sleep(max(0.0, due[first] - time.monotonic()))
            last = int(np.searchsorted(due, time.monotonic(), side="right"))
            sender.send(values[first:last])
            first = last
    return sender.finish()


class _Pace:
    def __init__(self, speed: float | None, rate: float | None) -> None:
        if speed is not None and rate is not None:
            raise SettingsError("give --speed or --rate, not both")
        if any(value is not None and not 0 < value < math.inf for value in (speed, rate)):
            raise SettingsError("--speed and --rate must be numbers above 0")
        self._speed, self._rate = speed, rate
        # Stream time, so that one stray timestamp cannot stall the replay.
        self._clock = Clock(window=9, tolerance=5.0, longest_gap=_LONGEST_PAUSE * (speed or 1.0))
        self._started: float | None = None
        self._paced = 0

    def due_times(self, count: int, times: Floats | None) -> Floats:
        """When, on the monotonic clock, each of the next messages is to be sent."""
        delays = np.zeros(count)
        if self._rate:
            delays = np.arange(self._paced, self._paced + count) / self._rate
        elif self._speed:
            if times is None:
                raise InputError("these records carry no times to pace by: use --rate instead of --speed")
            delays = self._clock.advance(times).elapsed / self._speed
        self._started = self._started or time.monotonic()
        self._paced += count
        return self._started + delays


class _Sender:
    def __init__(self, clients: Clients, topic: str, partitions: int) -> None:
        self._topic, self._partitions, self._sent = topic, partitions, 0
        self._failure: KafkaError | None = None
        self._producer = clients.producer(
            {
                "compression.type": "lz4",
                "linger.ms": 20,
                "queue.buffering.max.kbytes": 65536,
                "message.timeout.ms": round(max(60.0, clients.options.broker_timeout) * 1000),
            },
            {"delivery.report.only.error": True, "on_delivery": self._note_failure},
        )

    def send(self, values: list[bytes]) -> None:
        produce, topic, partitions = self._producer.produce, self._topic, self._partitions
        for position, value in enumerate(values, self._sent):
            while True:
                try:
                    produce(topic, value, None, position % partitions)
                    break
                except BufferError:
                    self._serve(0.01)
                except KafkaException as failure:
                    raise BrokerError(
                        f"cannot send message {position + 1:,} of {len(value):,} bytes to {topic}: "
                        f"{failure.args[0].str()}. If it is too large, raise message.max.bytes"
                    ) from None
        self._sent += len(values)
        self._serve(0)

    def finish(self) -> int:
        while self._producer.flush(0.5):
            self._serve(0)
        self._serve(0)
        return self._sent

    def _serve(self, timeout: float) -> None:
        self._producer.poll(timeout)
        if self._failure:
            self._producer.purge()
            raise BrokerError(
                f"Kafka did not take every message for {self._topic} ({self._failure.str()}), so the topic "
                "holds only part of the input: check the brokers and the ACLs"
            )

    def _note_failure(self, error: KafkaError | None, _message: Message) -> None:
        self._failure = self._failure or error

"""Makes a worker's partitions take turns during a backlog.

librdkafka asks for them in the same order whenever its queue has been full (its issue 1854), and a broker
fills each fetch from the first. The last would wait for the whole backlog, and the host stage with them.
"""

import time
from collections.abc import Collection

from confluent_kafka import Consumer, TopicPartition

from densewatch.kafka.topics import Place

_TURN_SECONDS = 5.0  # a change of turn can cost 0.2 s, since it throws away what was fetched ahead


class Turns:
    def __init__(self, consumer: Consumer) -> None:
        self._consumer = consumer
        self._served: set[Place] = set()
        self._paused: set[Place] = set()
        self._began = time.monotonic()

    def note(self, place: Place) -> None:
        self._served.add(place)

    def rotate(self, behind: Collection[Place]) -> None:
        """Pause those that have been read, until all that are `behind` have been."""
        if self._served.issuperset(behind):
            self.resume()
        elif (newly := self._served - self._paused) and time.monotonic() - self._began >= _TURN_SECONDS:
            self._consumer.pause([TopicPartition(*place) for place in newly])
            self._paused, self._began = self._paused | newly, time.monotonic()

    def resume(self) -> None:
        if self._paused:
            self._consumer.resume([TopicPartition(*place) for place in self._paused])
        self._served, self._paused, self._began = set(), set(), time.monotonic()

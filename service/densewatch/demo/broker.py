"""librdkafka's mock cluster, so that the demo needs no Kafka installation."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Producer


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Yields the loopback address of an in-memory broker.

    It keeps only the last 5 MiB of a partition, and creates a topic, with four partitions, on first use.
    """
    # The cluster lives as long as the client that asked for it.
    with Producer({"test.mock.num.brokers": 1, "log_level": 3}) as host:
        (broker,) = host.list_topics(timeout=10).brokers.values()
        yield f"{broker.host}:{broker.port}"

"""Jobs for the supervisor's children, which import them by name."""

import os

from densewatch.kafka.clients import Clients
from densewatch.kafka.options import KafkaOptions
from densewatch.kafka.topics import KafkaCluster


def die_and_then_find_no_broker(starts, address, _stop):
    with starts.open("a") as marks:
        marks.write("x")
    if starts.read_text() == "x":
        os._exit(1)
    KafkaCluster(Clients(KafkaOptions(brokers=address, broker_timeout=0.1)))

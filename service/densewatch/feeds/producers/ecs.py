"""The Elastic Common Schema, as Filebeat's NetFlow input and Packetbeat write it."""

import numpy as np

from densewatch.feeds.producers import firewalls
from densewatch.feeds.schema import FINAL, RUNNING_TOTAL, Feed, Form, RoleValues, Source, one_of

_PACKETBEAT_TRANSACTIONS = (
    *("amqp", "cassandra", "dhcpv4", "dns", "http", "icmp", "memcache", "mongodb", "mysql", "nfs"),
    *("pgsql", "redis", "sip", "thrift", "tls"),
)


def _times(edge: str) -> tuple[str, ...]:
    units = ("milliseconds", "seconds", "microseconds", "nanoseconds")
    return f"event.{edge}", *(f"netflow.flow_{edge}_{unit}" for unit in units)


def _adjust(record: RoleValues) -> None:
    # Packetbeat sees both directions, and leaves out one that had no packet.
    packetbeat = record.has("interim")
    for role in ("rev_bytes", "rev_packets"):
        record.put(role, 0, packetbeat & ~record.has(role))
    record.put("report", np.where(record.says("interim"), RUNNING_TOTAL, FINAL), packetbeat)
    record.put("connection", record["flow_id"] + np.rint(1000 * record["time"]), packetbeat)
    # For a log that was shipped, the time of creation says only when the file was read.
    record.put("received", np.nan, record.has("received") & ~record.says("netflow"))
    taken, passed = record["packets_taken"], record["packets_passed"]
    spaced = (taken > 0) & ~(record["sampling_rate"] > 0)
    record.put("sampling_rate", np.where(passed > 0, np.rint(1 + passed / np.fmax(taken, 1)), taken), spaced)
    firewalls.adjust_events(record)


ECS = Feed(
    "ecs",
    {
        "time": _times("start"),
        "end": _times("end"),
        "logged": "@timestamp",
        "received": "event.created",
        "duration": Source("event.duration", per_second=10**9),
        "src_addr": Source("source.ip", Form.INNER_ADDRESS),
        "dst_addr": Source("destination.ip", Form.INNER_ADDRESS),
        "exporter": Source("observer.ip", Form.INNER_ADDRESS),
        "src_port": "source.port",
        "dst_port": "destination.port",
        "proto": ("network.iana_number", "network.transport"),
        # The network totals cover both directions, and serve where the directions are not told apart.
        "bytes": ("source.bytes", "network.bytes"),
        "packets": ("source.packets", "network.packets"),
        "rev_bytes": "destination.bytes",
        "rev_packets": "destination.packets",
        "tcp_flags": "netflow.tcp_control_bits",
        "sampling_rate": ("netflow.sampling_interval", "netflow.sampler_random_interval"),
        "packets_taken": "netflow.sampling_packet_interval",
        "packets_passed": "netflow.sampling_packet_space",
        "netflow": one_of("event.action", "netflow_flow"),
        "transaction": one_of("type", *_PACKETBEAT_TRANSACTIONS),
        "interim": one_of("flow.final", "false"),
        "flow_id": Source("flow.id", Form.KEY),
        **firewalls.event_roles(
            "netflow.firewall_event", "netflow.flow_id", "netflow.observation_time_milliseconds"
        ),
        "sensor": Source("agent.ephemeral_id", Form.KEY),
    },
    marks=("ecs.version", "@timestamp", "event.start", "source.bytes", "network.bytes"),
    needs=("src_addr", "dst_addr", "bytes"),
    adjust=_adjust,
    not_flows=lambda record: (
        record.says("transaction")
        | firewalls.is_alert(record)
        | (record.has("interim") & ~record.has("src_addr") & ~record.has("dst_addr"))  # such as ARP
    ),
    perhaps_not_flows=lambda record: (
        record.has("logged") & ~(record.has("bytes") | record.has("packets") | (record["firewall_event"] > 0))
    ),
    nested=True,
)

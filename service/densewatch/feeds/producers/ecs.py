"""The Elastic Common Schema, as Filebeat's NetFlow input and Packetbeat write it."""

from densewatch.feeds.schema import Feed, Source, one_of

_PACKETBEAT_TRANSACTIONS = (
    *("amqp", "cassandra", "dhcpv4", "dns", "http", "icmp", "memcache", "mongodb", "mysql", "nfs"),
    *("pgsql", "redis", "sip", "thrift", "tls"),
)

ECS = Feed(
    "ecs",
    {
        "time": "event.start",
        "end": "event.end",
        "logged": "@timestamp",
        "duration": Source("event.duration", per_second=10**9),
        "src_addr": "source.ip",
        "dst_addr": "destination.ip",
        "src_port": "source.port",
        "dst_port": "destination.port",
        "proto": ("network.iana_number", "network.transport"),
        # The network totals cover both directions, and serve where the directions are not told apart.
        "bytes": ("source.bytes", "network.bytes"),
        "packets": ("source.packets", "network.packets"),
        "rev_bytes": "destination.bytes",
        "rev_packets": "destination.packets",
        "tcp_flags": "netflow.tcp_control_bits",
        "transaction": one_of("type", *_PACKETBEAT_TRANSACTIONS),
        # Packetbeat repeats an open flow's running totals until its final report.
        "interim": one_of("flow.final", "false"),
    },
    marks=("ecs.version", "@timestamp", "event.start", "source.bytes", "network.bytes"),
    needs=("src_addr", "dst_addr", "bytes"),
    not_flows=lambda record: (
        record.says("transaction")
        | record.says("interim")
        | (record.has("logged") & ~record.has("bytes") & ~record.has("packets"))
    ),
    nested=True,
)

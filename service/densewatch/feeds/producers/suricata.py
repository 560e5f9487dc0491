"""Suricata's EVE. `flow` and `netflow` events describe the same traffic, so a stream reads one kind."""

from densewatch.feeds.schema import Feed, Form, Source, one_of


def _events(kind: str, counters: dict[str, str]) -> Feed:
    return Feed(
        f"suricata-{kind}",
        {
            "time": f"{kind}.start",
            "end": f"{kind}.end",
            "src_addr": "src_ip",
            "dst_addr": "dest_ip",
            "src_port": "src_port",
            "dst_port": "dest_port",
            "proto": "proto",
            "tcp_flags": Source("tcp.tcp_flags", Form.HEX_FLAGS),
            "event": one_of("event_type", kind),
            "written": Source("timestamp", Form.KEY),
            **{role: f"{kind}.{name}" for role, name in counters.items()},
        },
        marks=("event_type",),
        needs=("time", "src_addr", "dst_addr", "bytes", "packets"),
        # An alert carries a flow object too, so only the event type tells.
        not_flows=lambda record: record.has("event") & ~record.says("event") & record.has("written"),
        perhaps_not_flows=lambda record: record.has("event") & ~record.says("event"),
        reports=("stats",),
        nested=True,
    )


FLOW = _events(
    "flow",
    {
        "bytes": "bytes_toserver",
        "packets": "pkts_toserver",
        "rev_bytes": "bytes_toclient",
        "rev_packets": "pkts_toclient",
    },
)
NETFLOW = _events("netflow", {"bytes": "bytes", "packets": "pkts"})

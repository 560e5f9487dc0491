"""pmacct's JSON and CSV. Its `aggregate` setting decides the fields, so nearly all are optional."""

from densewatch.feeds.schema import Feed, one_of

_MARKERS = ("purge_init", "purge_close")
_SHARED = {
    "time": ("timestamp_start", "timestamp_min"),
    "end": ("timestamp_end", "timestamp_max"),
    "logged": ("stamp_inserted", "timestamp_export", "stamp_updated"),
    "received": "timestamp_arrival",
    **{role: role for role in ("bytes", "packets", "tcp_flags", "sampling_rate")},
}

JSON = Feed(
    "pmacct",
    {
        **_SHARED,
        "src_addr": "ip_src",
        "dst_addr": "ip_dst",
        "exporter": "peer_ip_src",
        "src_port": "port_src",
        "dst_port": "port_dst",
        "proto": "ip_proto",
        "marker": one_of("event_type", *_MARKERS),
        "purge": one_of("event_type", "purge"),
    },
    marks=("ip_src", "ip_dst", "writer_id"),
    needs=("bytes", "packets"),
    reports=_MARKERS,
    # NetFlow event and option records have no counters.
    not_flows=lambda record: (
        record.says("marker") | (record.says("purge") & ~record.has("bytes") & ~record.has("packets"))
    ),
    perhaps_not_flows=lambda record: record.has("marker") & ~record.has("bytes") & ~record.has("packets"),
)

CSV = Feed(
    "pmacct-csv",
    {
        **_SHARED,
        "src_addr": "SRC_IP",
        "dst_addr": "DST_IP",
        "exporter": "PEER_SRC_IP",
        "src_port": "SRC_PORT",
        "dst_port": "DST_PORT",
        "proto": "PROTOCOL",
    },
    marks=("TIMESTAMP_START", "TIMESTAMP_MIN", "TIMESTAMP_ARRIVAL", "PEER_SRC_IP"),
    exact_marks=("SRC_IP", "DST_IP", "PACKETS", "BYTES"),
)

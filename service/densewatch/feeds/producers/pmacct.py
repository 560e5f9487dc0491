"""pmacct's JSON. Its `aggregate` setting decides the fields, so nearly all are optional."""

from densewatch.feeds.schema import Feed, Source, one_of

_MARKERS = ("purge_init", "purge_close")


def _times(*names: str) -> tuple[Source, ...]:
    return tuple(Source(name, zero_is_unset=True) for name in names)


JSON = Feed(
    "pmacct",
    {
        "time": _times("timestamp_start", "timestamp_min"),
        "end": _times("timestamp_end", "timestamp_max"),
        "logged": _times("stamp_inserted", "timestamp_export", "timestamp_arrival"),
        "src_addr": "ip_src",
        "dst_addr": "ip_dst",
        "src_port": "port_src",
        "dst_port": "port_dst",
        "proto": "ip_proto",
        "bytes": "bytes",
        "packets": "packets",
        "tcp_flags": "tcp_flags",
        "sampling_rate": "sampling_rate",
        "event": one_of("event_type", *_MARKERS),
    },
    marks=("ip_src", "ip_dst", "writer_id"),
    needs=("bytes", "packets"),
    reports=_MARKERS,
    # Markers, and NetFlow event and option records, have no counters.
    not_flows=lambda record: (
        record.says("event") | (record.has("event") & ~record.has("bytes") & ~record.has("packets"))
    ),
)

"""nfdump's JSON and its CSV layouts. Times are local, so the `timezone` setting matters."""

from densewatch.feeds.schema import Feed, Source

JSON = Feed(
    "nfdump-json",
    {
        "time": ("first", "t_first"),
        "end": ("last", "t_last"),
        "src_addr": ("src4_addr", "src6_addr"),
        "dst_addr": ("dst4_addr", "dst6_addr"),
        "src_port": "src_port",
        "dst_port": "dst_port",
        "proto": "proto",
        "bytes": "in_bytes",
        "packets": "in_packets",
        "rev_bytes": "out_bytes",
        "rev_packets": "out_packets",
        "tcp_flags": "tcp_flags",
    },
    marks=("src4_addr", "src6_addr"),
)

# From 1.7.5. The csv-fast output has the same names, with times in epoch milliseconds.
CSV = Feed(
    "nfdump-csv",
    {
        "time": "firstSeen",
        "end": "lastSeen",
        "duration": "duration",
        "src_addr": "srcAddr",
        "dst_addr": "dstAddr",
        "src_port": "srcPort",
        "dst_port": "dstPort",
        "proto": "proto",
        "bytes": ("bytes", "inBytes"),
        "packets": ("packets", "inPackets"),
        "rev_bytes": "outBytes",
        "rev_packets": "outPackets",
        "tcp_flags": "flags",
    },
    marks=("firstSeen", "lastSeen"),
)

# Up to 1.7.4. It prints zero for the reverse counters of one-way records.
WIDE_CSV = Feed(
    "nfdump-csv-wide",
    {
        "time": "ts",
        "duration": "td",
        "src_addr": "sa",
        "dst_addr": "da",
        "src_port": "sp",
        "dst_port": "dp",
        "proto": "pr",
        "bytes": "ibyt",
        "packets": "ipkt",
        "rev_bytes": Source("obyt", zero_is_unset=True),
        "rev_packets": Source("opkt", zero_is_unset=True),
        "tcp_flags": "flg",
    },
    marks=("ibyt", "ipkt"),
)

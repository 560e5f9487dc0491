"""AWS VPC flow logs."""

from collections.abc import Sequence

from densewatch.feeds.schema import Feed, one_of

DEFAULT_HEADER = (
    *("version", "account-id", "interface-id", "srcaddr", "dstaddr", "srcport", "dstport", "protocol"),
    *("packets", "bytes", "start", "end", "action", "log-status"),
)


def in_default_layout(words: Sequence[str]) -> bool:
    return (
        len(words) == len(DEFAULT_HEADER)
        and words[0] == "2"
        and words[-1].upper() in ("OK", "NODATA", "SKIPDATA")
    )


VPC = Feed(
    "aws-vpc",
    {
        "time": "start",
        "end": "end",
        # Behind a NAT gateway, the plain addresses are those of the gateway's interface.
        "src_addr": ("pkt-srcaddr", "srcaddr"),
        "dst_addr": ("pkt-dstaddr", "dstaddr"),
        "src_port": "srcport",
        "dst_port": "dstport",
        "proto": "protocol",
        "bytes": "bytes",
        "packets": "packets",
        "tcp_flags": "tcp-flags",
        "empty": one_of("log-status", "NODATA", "SKIPDATA"),
        "lost": one_of("log-status", "SKIPDATA"),
    },
    marks=("protocol", "log-status", "interface-id", "pkt-srcaddr"),
    needs=("time", "src_addr", "dst_addr", "bytes"),
    # A custom layout without log-status shows an empty interval only by its dashes.
    not_flows=lambda record: (
        record.says("empty")
        | (record.has("time") & ~(record.has("empty") | record.has("src_addr") | record.has("bytes")))
    ),
)

"""AWS VPC flow logs."""

from collections.abc import Sequence

from densewatch.feeds.schema import Feed, RoleValues, one_of
from densewatch.flows.schema import DENIED, NO_LONE_ACK

DEFAULT_HEADER = (
    *("version", "account-id", "interface-id", "srcaddr", "dstaddr", "srcport", "dstport", "protocol"),
    *("packets", "bytes", "start", "end", "action", "log-status"),
)


def default_header(words: Sequence[str]) -> list[str]:
    """Names for a line in the default layout, before which a CloudWatch export puts a time; else none."""
    extra = len(words) - len(DEFAULT_HEADER)
    standard = extra in (0, 1) and words[extra] == "2" and words[-1].upper() in ("OK", "NODATA", "SKIPDATA")
    return [*["exported"] * extra, *DEFAULT_HEADER] if standard else []


def _adjust(record: RoleValues) -> None:
    record.mark(NO_LONE_ACK, record.has("tcp_flags") & (record["proto"] == 6))
    record.mark(DENIED, record.says("denied"))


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
        "denied": one_of("action", "REJECT"),
        "empty": one_of("log-status", "NODATA", "SKIPDATA"),
        "lost": one_of("log-status", "SKIPDATA"),
    },
    marks=("protocol", "log-status", "interface-id", "pkt-srcaddr"),
    needs=("time", "src_addr", "dst_addr", "bytes"),
    adjust=_adjust,
    # A custom layout without log-status shows an empty interval only by its dashes.
    not_flows=lambda record: (
        record.says("empty")
        | (record.has("time") & ~(record.has("empty") | record.has("src_addr") | record.has("bytes")))
    ),
)

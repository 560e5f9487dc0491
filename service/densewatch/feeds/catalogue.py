"""Every flow feed, in the order in which a record is tried against them."""

from densewatch.feeds.producers import (
    argus,
    aws,
    azure,
    cicflowmeter,
    ecs,
    goflow2,
    google,
    ipfix,
    native,
    nfdump,
    pmacct,
    silk,
    suricata,
    telegraf,
    zeek,
)
from densewatch.feeds.schema import Feed

VECTOR = "vector"
PROTOBUF_FEEDS = (goflow2.V2_PROTOBUF, goflow2.V1_PROTOBUF)
FEEDS = (
    goflow2.V2,
    goflow2.V1,
    native.NATIVE,
    zeek.CONN,
    pmacct.JSON,
    suricata.FLOW,
    suricata.NETFLOW,
    nfdump.JSON,
    nfdump.CSV,
    nfdump.WIDE_CSV,
    aws.VPC,
    ecs.ECS,
    azure.FLOWS,
    google.VPC,
    telegraf.NETFLOW,
    ipfix.NPROBE,
    ipfix.IANA,
    argus.FLOWS,
    silk.RWCUT,
    cicflowmeter.FLOWS,
    pmacct.CSV,
    *PROTOBUF_FEEDS,
)


def feeds_named(name: str) -> list[Feed]:
    """The flow feeds that a `feed` setting allows: `goflow2` covers `goflow2-v1` and its other forms."""
    feeds = [feed for feed in FEEDS if name == "auto" or f"{feed.name}-".startswith(f"{name}-")]
    if not feeds and name != VECTOR:
        known = ", ".join(feed.name for feed in FEEDS)
        raise ValueError(f"{name!r} is not a feed: choose auto, {VECTOR}, {known}, or give a field_map")
    return feeds

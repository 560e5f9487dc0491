"""DNS queries or pings that carry data."""

from dataclasses import replace

import numpy as np

from densewatch.arrays import Floats
from densewatch.hosts.conversation import Fact
from densewatch.hosts.measure import Measure, Selection
from densewatch.hosts.pauses import FULL_DAY
from densewatch.hosts.totals import Totals
from densewatch.hosts.wording import count_text, size_text

# With IPv4 and UDP headers. An ordinary name with EDNS and a cookie stays below this, and so does a ping.
_LONG_PACKET, _IPV6_EXTRA = 140, 20


def _excess(flows: Selection) -> Floats:
    return np.asarray(
        flows["up_bytes"] - (_LONG_PACKET + _IPV6_EXTRA * (flows["client_hi"] > 0)) * flows["up_packets"]
    )


def _long_queries(flows: Selection) -> Floats:
    return np.where(_excess(flows) > 0, flows["up_packets"], -1.0)


def _sentence(totals: Totals) -> str:
    what = count_text(totals.packets, "ping" if totals.service.startswith("icmp") else "DNS packet")
    size = size_text(totals.up_bytes / max(totals.packets, 1))
    return (
        f"{totals.source} sent {what} of {size} on average to {totals.target} {totals.during}, "
        f"and got {size_text(totals.down_bytes)} back"
    )


_QUERIES = Measure(
    rule="tunnel",
    name="queries",
    counts="long DNS queries",
    unit="an hour",
    needs=Fact.CLIENT_OURS | Fact.DNS | Fact.UDP,
    unless=Fact.STRAY,
    amount=_long_queries,
    floor=60,
    trusted=3,
    sentence=_sentence,
    shared_by="rule",  # a resolver passes on the queries of the host that tunnels
)

MEASURES = (
    _QUERIES,
    replace(
        _QUERIES,
        name="dns",
        counts="DNS traffic",
        unit="bytes an hour",
        needs=Fact.CLIENT_OURS | Fact.DNS,
        amount=lambda flows: flows["up_bytes"] + flows["down_bytes"],
        floor=1e6,
        wait=FULL_DAY,
        early=10.0,
        trusted=np.inf,
    ),
    replace(
        _QUERIES,
        name="icmp",
        counts="data in pings",
        unit="bytes an hour",
        needs=Fact.CLIENT_OURS | Fact.OUTBOUND | Fact.ICMP | Fact.ANSWERED,
        amount=lambda flows: np.maximum(_excess(flows), flows["down_bytes"] - 2 * flows["up_bytes"]),
        peer="address",
        floor=100e3,
        shared_by="peer",
    ),
)

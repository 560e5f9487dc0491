"""Far more data leaves a host than it usually lets go: pushed by the host, or pulled from it."""

from dataclasses import replace

import numpy as np

from densewatch.arrays import Floats
from densewatch.findings import Severity
from densewatch.hosts.conversation import Fact
from densewatch.hosts.excess import SHARERS, Excess
from densewatch.hosts.measure import Measure, Selection, by_size, unless_common
from densewatch.hosts.pauses import FULL_DAY
from densewatch.hosts.profiles import DAY, HOUR
from densewatch.hosts.rules import flood
from densewatch.hosts.totals import Totals
from densewatch.hosts.wording import count_text, size_text

_ONE_WAY = 8
_SHARED_FLOOR = 3e9


def _pushed(flows: Selection) -> Floats:
    """A call sends much too, but it gets a good part as much back."""
    sent = flows["up_bytes"]
    is_call = flows.has(Fact.UDP) & flows.has(Fact.TIMED_BY_DESIGN) & flows.has(Fact.ANSWERED)
    is_flood = flows.has(Fact.ONE_SIDED) & (sent > flood.BYTES_A_SECOND * flows.seconds)
    return np.where((sent > _ONE_WAY * flows["down_bytes"]) & ~is_call & ~is_flood, sent, -1.0)


def _pulled(flows: Selection) -> Floats:
    return np.asarray(flows["down_bytes"] - flows["up_bytes"])


def _unless_shared(excess: Excess) -> Severity | None:
    """Each address of an object store is rare, though many hosts upload to one or another."""
    return None if excess.sharing_region >= SHARERS and excess.level < _SHARED_FLOOR else by_size(excess)


def _how(totals: Totals) -> str:
    connections = f", over {count_text(totals.connections, 'connection')}" * (totals.connections > 1)
    return f"{totals.target} on {totals.service} {totals.during}{connections}"


def _sent(totals: Totals) -> str:
    return f"{totals.source} sent {size_text(totals.up_bytes)} to {_how(totals)}"


def _fetched(totals: Totals) -> str:
    return f"{totals.source} fetched {size_text(totals.down_bytes)} from {_how(totals)}"


_PUSHED = Measure(
    rule="exfiltration",
    name="pushed",
    counts="data sent to a rare server",
    unit="bytes a day",
    needs=Fact.CLIENT_OURS | Fact.OUTBOUND | Fact.RARE | Fact.UPLOAD,
    unless=Fact.STRAY | Fact.ICMP | Fact.DNS,
    amount=_pushed,
    peer="block",  # an object store rotates through one
    floor=100e6,
    trusted=100,
    window=DAY,
    wait=FULL_DAY,
    early=2.5,
    pause=2 * HOUR,
    sentence=_sent,
    severity=_unless_shared,
)

MEASURES = (
    _PUSHED,
    replace(
        _PUSHED,
        name="staged",
        needs=Fact.CLIENT_OURS | Fact.INSIDE | Fact.RARE | Fact.UPLOAD,
        unit="bytes an hour",
        peer="address",
        by_service=True,
        trusted=np.inf,
        floor=1.5e9,
        window=HOUR,
        wait=0.0,
        severity=by_size,
    ),
    replace(
        _PUSHED,
        name="bulk",
        counts="data sent",
        unit="bytes an hour",
        needs=Fact.CLIENT_OURS | Fact.UPLOAD,
        unless=_PUSHED.unless | Fact.RARE | Fact.ONE_SIDED,
        by_service=True,
        peer="any",
        amount=lambda flows: flows["up_bytes"],  # ransomware reads as much as it writes
        trusted=np.inf,
        floor=5e9,
        severity=unless_common,
        window=HOUR,
        wait=FULL_DAY,
        early=np.inf,
    ),
    replace(
        _PUSHED,
        name="pulled",
        counts="data fetched by one outside network",
        needs=Fact.SERVER_OURS | Fact.INBOUND | Fact.DOWNLOAD,
        amount=_pulled,
        part="server",
        trusted=np.inf,
        floor=1e9,
        early=5.0,
        sentence=_fetched,
        severity=by_size,
    ),
)

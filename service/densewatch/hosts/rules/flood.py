"""A host receives, or sends, far more flows, packets or bits than it can want."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from densewatch.arrays import Array, Bools, Floats
from densewatch.hosts.conversation import Fact
from densewatch.hosts.measure import Measure, Selection, one_each
from densewatch.hosts.totals import Totals
from densewatch.hosts.wording import count_text, size_text

_MINUTE, _CARPET_FACTOR = 60.0, 5
BYTES_A_SECOND = 20e6 / 8
_FLOWS, _PACKET_FLOOR = 120, 1_000 * _MINUTE
_PROBE_BYTES, _SMALL_PACKET, _REPLY_PACKETS = 200, 600, 4


def _attempts(flows: Selection) -> Floats:
    """A port scan counts only for its packets, and known clients that retry in an outage for a tenth."""
    is_scan = flows.has(Fact.NEXT_PORT) & (flows["up_bytes"] < _PROBE_BYTES * flows["up_packets"])
    weights = np.where(is_scan, _FLOWS / _PACKET_FLOOR, np.where(flows.has(Fact.WORKS), 0.1, 1.0))
    return np.asarray(flows["sampling_rate"] * flows.has(Fact.OPENS | Fact.UNMATCHED) * weights)


def _recent(flows: Selection, amounts: Array, counted: Bools) -> Floats:
    """What is left, at a flow's end, of an amount that was spread over its length."""
    spans = np.maximum(flows.seconds / _MINUTE, 1e-9)
    return np.where(counted, amounts * -np.expm1(-spans) / spans, -1.0)


def _is_unwanted(flows: Selection) -> Bools:
    # An echo is answered however unwanted. Samples of a QUIC download may well miss its requests.
    is_download = flows.has(Fact.STRAY) & flows.has(Fact.SAMPLED) & (flows["service"] & 0xFFFF == 443)
    return np.asarray(flows.has(Fact.ONE_SIDED | Fact.ICMP) & ~is_download)


def _bytes(flows: Selection) -> Floats:
    return _recent(flows, flows["up_bytes"], _is_unwanted(flows))


def _packets(flows: Selection) -> Floats:
    return _recent(flows, flows["up_packets"], _is_unwanted(flows))


def _packets_in(flows: Selection) -> Floats:
    """Also small TCP packets that get little back, which is how samples show a flood of requests."""
    up = flows["up_packets"]
    unmatched = (up > _REPLY_PACKETS * flows["down_packets"]) & (flows["up_bytes"] < _SMALL_PACKET * up)
    return _recent(flows, up, _is_unwanted(flows) | unmatched & flows.has(Fact.TCP))


def _received(totals: Totals) -> str:
    if totals.stray:
        what = f"{size_text(totals.up_bytes)} of {totals.service} replies that it had not asked for"
    else:
        what = f"{count_text(totals.packets, 'packet')} on {totals.service}"
    return _arrival(totals, what)


def _arrival(totals: Totals, what: str) -> str:
    return f"{totals.target} received {what} from {totals.source} {totals.during} ({totals.rates})"


def _connections(adjective: str) -> Callable[[Totals], str]:
    def sentence(totals: Totals) -> str:
        if totals.stray:
            return _received(totals)
        flows = count_text(totals.connections, adjective)
        return _arrival(totals, f"{flows} on {totals.service}")

    return sentence


def _sent(totals: Totals) -> str:
    what = f"{size_text(totals.up_bytes)} to {totals.target} on {totals.service}"
    return f"{totals.source} sent {what} {totals.during} ({totals.rates})"


def _opened(totals: Totals) -> str:
    what = f"{count_text(totals.amount, 'flow')} to {totals.target} on {totals.service}"
    rates = f" ({totals.rates})" if totals.packets else ""  # a sensor may have counted no packet
    return f"{totals.source} opened {what} {totals.during}{rates}"


def _carpet(measure: Measure, repeats: Fact) -> Measure:
    """The same, spread over so many hosts that none is over its own limit."""

    def amount(flows: Selection) -> Floats:
        # A flood of one host comes in a row. What repeats joins an episode, but cannot start one.
        return np.asarray(measure.amount(flows) * np.where(flows.has(repeats), 1e-9, 1.0))

    floor = _CARPET_FACTOR * measure.floor
    return replace(
        measure,
        name=f"spread_{measure.name}",
        needs=measure.needs & ~Fact.SERVER_OURS | Fact.INBOUND,
        amount=amount,
        host="region",
        floor=floor,
    )


_ATTEMPTS = Measure(
    rule="flood",
    name="attempts",
    kind="surge",
    counts="flows that led to nothing",
    unit="a minute",
    needs=Fact.SERVER_OURS,
    needs_one_of=Fact.FAILED | Fact.STRAY | Fact.SAMPLED_SYN | Fact.UNMATCHED,
    amount=_attempts,
    part="server",
    floor=_FLOWS,
    window=_MINUTE,
    pause=5 * _MINUTE,
    sentence=_connections("failed connection"),
    shared_by="block",
)
_PACKETS = replace(
    _ATTEMPTS,
    name="packets",
    counts="unwanted packets",
    unit="packets/s",
    scale=1 / _MINUTE,
    needs=Fact.SERVER_OURS | Fact.MANY_PACKETS,  # a flood of small flows shows in their number
    needs_one_of=Fact.ONE_SIDED | Fact.ICMP | Fact.LOPSIDED,
    amount=_packets_in,
    floor=_PACKET_FLOOR,
    sentence=_received,
)
_BITS = replace(
    _PACKETS,
    name="bits",
    counts="unwanted traffic",
    unit="bit/s",
    scale=8 / _MINUTE,
    amount=_bytes,
    floor=BYTES_A_SECOND * _MINUTE,
)
_OUTGOING = {
    "needs": Fact.CLIENT_OURS | Fact.OUTBOUND | Fact.MANY_PACKETS,
    "part": "client",
    "sentence": _sent,
    "shared_by": "peer",
    "trusted": 2,
}

MEASURES = (
    _ATTEMPTS,
    _carpet(_ATTEMPTS, Fact.SAME_SERVER | Fact.SAME_CLIENT),  # one client that goes round is a scanner
    _carpet(_PACKETS, Fact.SAME_SERVER),
    _carpet(_BITS, Fact.SAME_SERVER),
    replace(
        _ATTEMPTS,
        name="requests",
        counts="connections",
        needs=Fact.SERVER_OURS | Fact.INBOUND | Fact.ANSWERED | Fact.OPENS,
        needs_one_of=Fact.NONE,
        amount=lambda flows: flows["sampling_rate"],
        floor=1_000,
        sentence=_connections("connection"),
    ),
    replace(
        _ATTEMPTS,
        name="inside_requests",
        counts="connections from one home host",
        needs=Fact.SERVER_OURS | Fact.INSIDE | Fact.ANSWERED | Fact.OPENS | Fact.TCP,
        needs_one_of=Fact.NONE,
        amount=one_each,
        peer="address",
        floor=5_000,
        sentence=_connections("connection"),
    ),
    replace(
        _ATTEMPTS,
        name="replies",
        counts="replies that nothing asked for",
        needs=Fact.SERVER_OURS | Fact.INBOUND | Fact.STRAY,
        unless=Fact.SAMPLED,
        floor=50,
    ),
    _PACKETS,
    _BITS,
    replace(
        _ATTEMPTS,
        name="flows_out",
        counts="flows to one outside host",
        needs=Fact.CLIENT_OURS | Fact.OUTBOUND,
        needs_one_of=Fact.RARE | Fact.FAILED,
        unless=Fact.STRAY | Fact.DNS | Fact.SAMPLED,
        amount=one_each,
        part="client",
        peer="address",
        floor=1_000,
        trusted=3,
        sentence=_opened,
        shared_by="peer",
    ),
    replace(_PACKETS, name="packets_out", amount=_packets, **_OUTGOING),  # type: ignore[arg-type]
    replace(_BITS, name="bits_out", **_OUTGOING),  # type: ignore[arg-type]
)

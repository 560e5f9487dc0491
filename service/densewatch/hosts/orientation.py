"""Decides which end of a connection is the client, and how it went."""

import numpy as np

from densewatch.flows.features import (
    ACK,
    BRIEF_PACKETS,
    FIN,
    FIRST_EPHEMERAL_PORT,
    FIRST_REGISTERED_PORT,
    PSH,
    RST,
    SYN,
    TCP,
    UDP,
)
from densewatch.flows.schema import DENIED, NO_LONE_ACK
from densewatch.hosts.conversation import Fact
from densewatch.jit import lean_step

DIRECTIONS = 2
UNCOUNTED = 1 << 29  # a trait: the record has neither bytes nor packets
_HEADER_BYTES, _IPV6_EXTRA = 64, 20  # the most that IP and TCP headers usually come to
_ONE_SIDED = 50  # packets one way for each that comes back
_BULK_BYTES, _ACK_BYTES, _LONG_SECONDS = 10_000, 100, 45.0

# The records of one connection. Side 0 is the source of the first, and each pair of values is by sender.
RECORDS = np.dtype(
    [
        *((name, "<u8") for name in ("a_hi", "a_lo", "b_hi", "b_lo")),
        ("exporters", "<u8", DIRECTIONS),
        *((name, "<f8", DIRECTIONS) for name in ("bytes", "packets", "starts")),
        *((name, "<f8") for name in ("end", "reported", "now", "age")),
        *((name, "<i8") for name in ("serial", "offset", "earlier")),
        *((name, "<i4", DIRECTIONS) for name in ("ports", "flags")),
        *((name, "<i4") for name in ("partition", "proto", "traits", "rate", "records", "bucket")),
        *((name, "<i2") for name in ("two_way", "sent")),
        ("waits", "<i2"),
        ("client", "<i2"),  # its side, or -1 while that is open
    ]
)


@lean_step
def has_payload(entry: np.void) -> bool:
    header = _HEADER_BYTES + (_IPV6_EXTRA if entry["a_hi"] else 0)
    if entry["bytes"][0] > header * entry["packets"][0] or entry["bytes"][1] > header * entry["packets"][1]:
        return True
    return bool((entry["flags"][0] | entry["flags"][1]) & PSH and entry["packets"][0] > 1)


@lean_step
def _rank(port: int) -> int:
    return (port >= FIRST_REGISTERED_PORT) + (port >= FIRST_EPHEMERAL_PORT)


@lean_step
def _is_probe(entry: np.void, side: int) -> bool:
    """Whether what this side sent is an attempt to connect, and no more."""
    flags = entry["flags"][side]
    if entry["proto"] != TCP or not entry["packets"][side]:
        return False
    if flags & (SYN | FIN) and not flags & ACK and not entry["traits"] & NO_LONE_ACK:
        return True
    if has_payload(entry):
        return False
    brief = entry["packets"][side] <= BRIEF_PACKETS * entry["rate"]
    return bool(brief and (flags & (SYN | ACK | FIN) == SYN or (flags == 0 and entry["rate"] == 1)))


@lean_step
def _client_side(entry: np.void) -> int:
    first, second = entry["ports"][0], entry["ports"][1]
    if entry["proto"] == TCP:
        if entry["two_way"] and entry["flags"][0] & SYN and (entry["packets"][1] or _is_probe(entry, 0)):
            return 0
        for side in range(DIRECTIONS):
            if entry["flags"][side] & (SYN | ACK) == SYN:
                return side
        if not entry["packets"][1] and _is_probe(entry, 0):
            return 0
        if not entry["two_way"] and _is_probe(entry, 0) and _is_probe(entry, 1):
            # With no flags to go by: most probes carry options, and a reset does not.
            return int(entry["bytes"][1] * entry["packets"][0] > entry["bytes"][0] * entry["packets"][1])
    if entry["two_way"]:
        # The producer saw who spoke first, unless it joined midway or the request never came.
        ended = entry["proto"] == TCP and entry["flags"][0] > 0 and not entry["flags"][0] & SYN
        unsure = ended or not entry["packets"][1] or _rank(first) == 0
        return int(unsure and first > 0 and _rank(first) < _rank(second))
    if first and second and _rank(first) != _rank(second):
        return int(first < second)
    if entry["packets"][1] and entry["starts"][0] != entry["starts"][1]:
        return int(entry["starts"][1] < entry["starts"][0])
    if entry["proto"] == TCP and not entry["packets"][1] and entry["flags"][0] in (SYN | ACK, RST | ACK):
        return 1
    return 0


@lean_step
def _outcome(entry: np.void, client: int, one_direction: bool) -> int:
    """`one_direction` is whether the feed hardly ever shows both."""
    up, down, flags = (
        entry["packets"][client],
        entry["packets"][1 - client],
        entry["flags"][0] | entry["flags"][1],
    )
    sure = entry["two_way"] or (entry["rate"] == 1 and not one_direction)
    facts = Fact.OPENS.value if entry["proto"] != TCP or flags == 0 or flags & SYN else 0
    if entry["rate"] > 1:
        facts = Fact.SAMPLED.value | (facts if flags & (SYN | ACK) == SYN else 0)
    if not entry["two_way"] and not (up and down):
        facts |= Fact.HALF.value
    if entry["traits"] & UNCOUNTED and not flags and not entry["traits"] & DENIED:
        return facts
    if entry["traits"] & DENIED and up:
        return facts | Fact.OPENS.value | Fact.FAILED.value | Fact.ONE_SIDED.value
    if entry["proto"] != TCP:
        if up and down:
            return facts | Fact.ANSWERED.value | (Fact.ONE_SIDED.value if up > _ONE_SIDED * down else 0)
        if down:
            return facts | Fact.STRAY.value | Fact.ONE_SIDED.value if entry["proto"] == UDP else facts
        return facts | Fact.ONE_SIDED.value | (Fact.FAILED.value if sure else 0)
    if not up:
        unasked = flags & (SYN | ACK | FIN) == SYN | ACK and not has_payload(entry) and sure
        return Fact.STRAY.value | Fact.ONE_SIDED.value | facts if unasked else facts & Fact.SAMPLED.value
    if not down:
        if _is_probe(entry, client):
            # Of a sampled connection, any one packet may be all that is seen.
            failed = Fact.FAILED.value if entry["rate"] == 1 else Fact.SAMPLED_SYN.value
            return facts | Fact.OPENS.value | Fact.ONE_SIDED.value | failed
        if not sure or one_direction or entry["rate"] > 1:
            return facts
        is_brief = up <= BRIEF_PACKETS
        return int(facts | Fact.UNMATCHED.value * is_brief | Fact.ONE_SIDED.value * entry["two_way"])
    if facts & Fact.OPENS.value and not has_payload(entry) and entry["rate"] == 1:
        if up > 2 and flags & FIN:  # a health check
            return facts | Fact.ANSWERED.value * bool(up > BRIEF_PACKETS)
        return facts | Fact.FAILED.value | Fact.ONE_SIDED.value
    return facts | Fact.ANSWERED.value


@lean_step
def _shape(one: np.void) -> int:
    """These spare the rules about volume and length from looking at most conversations."""
    # A download's acknowledgements add up too, but they come in small packets.
    facts = Fact.UPLOAD.value * (one["up_bytes"] > _BULK_BYTES + _ACK_BYTES * one["up_packets"])
    facts |= Fact.DOWNLOAD.value * (one["down_bytes"] > _BULK_BYTES + one["up_bytes"])
    facts |= Fact.MANY_PACKETS.value * (max(one["up_packets"], one["down_packets"]) > BRIEF_PACKETS)
    if one["facts"] & (Fact.HALF.value | Fact.SAMPLED.value) != Fact.HALF.value:
        facts |= Fact.LOPSIDED.value * (one["up_packets"] > BRIEF_PACKETS * (one["down_packets"] + 1))
    return int(facts | Fact.LONG.value * (one["end"] - one["start"] > _LONG_SECONDS))


@lean_step
def orient(entry: np.void, conversation: np.void, one_direction: bool) -> None:
    if entry["client"] < 0 or (_is_probe(entry, 0) and entry["flags"][0]):
        entry["client"] = _client_side(entry)
    client = entry["client"]
    a, b = (entry["a_hi"], entry["a_lo"]), (entry["b_hi"], entry["b_lo"])
    conversation["client_hi"], conversation["client_lo"] = b if client else a
    conversation["server_hi"], conversation["server_lo"] = a if client else b
    conversation["service"] = entry["proto"] << 16 | entry["ports"][1 - client]
    conversation["client_port"] = entry["ports"][client]
    conversation["start"], conversation["end"] = min(entry["starts"][0], entry["starts"][1]), entry["end"]
    conversation["up_bytes"], conversation["down_bytes"] = entry["bytes"][client], entry["bytes"][1 - client]
    conversation["up_packets"] = entry["packets"][client]
    conversation["down_packets"] = entry["packets"][1 - client]
    conversation["tcp_flags"], conversation["sampling_rate"] = (
        entry["flags"][0] | entry["flags"][1],
        entry["rate"],
    )
    conversation["serial"], conversation["records"] = entry["serial"], entry["records"]
    conversation["partition"], conversation["offset"] = entry["partition"], entry["offset"]
    conversation["facts"] = _outcome(entry, client, one_direction)
    conversation["facts"] |= _shape(conversation)

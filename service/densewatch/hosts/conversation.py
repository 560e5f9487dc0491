"""A conversation: both directions of a flow, from the client's side, with what the profiles know of it."""

from enum import IntFlag, auto
from typing import Any

import numpy as np

from densewatch.flows.addresses import address_text
from densewatch.flows.features import service_name

CONVERSATION = np.dtype(
    [
        *((name, "<u8") for name in ("client_hi", "client_lo", "server_hi", "server_lo")),
        ("start", "<f8"),  # this and the next are the flow's own times
        ("end", "<f8"),
        ("now", "<f8"),  # stream time
        ("age", "<f8"),  # seconds for which the network has been watched
        *((name, "<f8") for name in ("up_bytes", "down_bytes", "up_packets", "down_packets")),  # scaled
        ("facts", "<i8"),
        ("serial", "<i8"),  # this and the next two are of its first record
        ("offset", "<i8"),
        ("partition", "<i4"),
        ("service", "<i4"),  # the protocol times 65,536, plus the server's port
        ("client_port", "<i4"),
        ("tcp_flags", "<i4"),
        ("records", "<i4"),
        ("sampling_rate", "<i4"),
        ("client_role", "<i4"),  # 0 for none, or else the role's id plus 1
        ("server_role", "<i4"),
        ("client_born", "<f4"),  # the network's age when each was first seen
        ("server_born", "<f4"),
        ("pair_born", "<f4"),
        ("streak", "<i4"),  # of the pair's conversations just before it that were of its size
        ("streak_seconds", "<f4"),
        ("overlap", "<f4"),  # seconds of it that the pair's earlier conversations cover
    ]
)


class Fact(IntFlag):
    """What is known of a conversation. Rules select by these."""

    NONE = 0
    # How it went. With neither of the first two, the records cannot tell.
    ANSWERED = auto()
    FAILED = auto()  # unanswered or refused, or else no data went either way
    STRAY = auto()  # a reply that nothing asked for; its sender counts as the client
    OPENS = auto()  # not a further report of a connection
    ONE_SIDED = auto()
    HALF = auto()  # a one-way record whose other half did not come in time
    UNMATCHED = auto()  # TCP that opens nothing and gets nothing back
    LOPSIDED = auto()  # the client sent several packets for each that came back
    MANY_PACKETS = auto()  # more than a probe has
    UPLOAD = auto()
    DOWNLOAD = auto()
    LONG = auto()
    SAMPLED = auto()
    SAMPLED_SYN = auto()  # and nothing else of its connection
    HISTORY = auto()
    UNTIMED = auto()  # its times stand for a count of records
    # Where its ends are. A shard's own hosts are "ours".
    INSIDE = auto()
    OUTBOUND = auto()
    INBOUND = auto()
    CLIENT_OURS = auto()
    SERVER_OURS = auto()
    PRIVATE_SERVER = auto()
    # Its service.
    TCP = auto()
    UDP = auto()
    ICMP = auto()
    DNS = auto()
    EVERYDAY = auto()  # what any desktop uses with hundreds of servers
    TIMED_BY_DESIGN = auto()
    LOGIN = auto()
    REMOTE_ADMIN = auto()
    DATABASE = auto()
    # What came before it.
    FRESH = auto()  # the pair is new, or has been idle for an hour
    FIRST_TRY = auto()
    WORKS = auto()  # the server has answered this client before
    KNOWN_SERVICE = auto()  # the server has answered someone; if it is inside, on this service
    NEW_PAIR = auto()  # the pair's first answer
    NEW_FOR_CLIENT = auto()  # the client's first answer on this service, on this side of the network
    NARROW_CLIENT = auto()  # it has used only a handful of services, as a device does
    MANY_SERVERS = auto()  # the client has used this service on many
    NEW_SERVICE = auto()  # the service was first answered within the last hour, after the warm-up
    RARE = auto()  # at most three home hosts use the server
    FEW_CLIENTS = auto()
    ALIKE = auto()  # sized like nearly all of the pair's last conversations
    RHYTHMIC = auto()  # a visit that keeps the pair's steady beat and size
    SERVER_SPOKE = auto()  # the server was itself a client a moment ago, so this may be an answer to it
    NEXT_PORT = auto()  # the client's last failure at this server was on another port
    SAME_CLIENT = auto()  # the last failure from outside came from this client too
    SAME_SERVER = auto()
    IN_CROWD = auto()  # another failure came to the same service within a second
    EXPOSED = auto()  # outsiders probe such addresses all the time


def name_of(service: int) -> str:
    protocol, port = divmod(service, 1 << 16)
    return service_name(-1 if protocol == 255 else protocol, port)


def as_record(conversation: np.void) -> dict[str, Any]:
    """As a two-way flow in the native layout, with counters scaled by the sampling rate."""
    row = dict(zip(CONVERSATION.names or (), conversation.item(), strict=True))
    protocol, port = divmod(row["service"], 1 << 16)
    ports = (port, row["client_port"]) if row["facts"] & Fact.STRAY else (row["client_port"], port)
    return {
        "time": row["start"],
        "duration": round(row["end"] - row["start"], 6),
        "src_addr": address_text(row["client_hi"], row["client_lo"]),
        "dst_addr": address_text(row["server_hi"], row["server_lo"]),
        "src_port": ports[0] if port else None,
        "dst_port": ports[1] if port else None,
        "proto": None if protocol == 255 else protocol,
        "bytes": int(row["up_bytes"]),
        "packets": int(row["up_packets"]),
        "rev_bytes": int(row["down_bytes"]),
        "rev_packets": int(row["down_packets"]),
        "tcp_flags": row["tcp_flags"] if row["tcp_flags"] > 0 else None,
    }

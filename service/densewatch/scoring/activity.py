"""What each flow's client and server have been doing lately, in tables of a fixed size.

On a network that faces the Internet, one probe of a scan or a flood looks like the usual ones. Only its
hosts' activity sets it apart.

Each table is set-associative. A newcomer replaces the least active entry of its set, and clients of a server
under heavy fan-in may take only idle entries or each other's until they come back. So a flood of forged
addresses displaces nothing, and a scanner within it is still counted.
"""

import math

import numpy as np

from densewatch.arrays import Array, Floats, Floats32, Ints, State
from densewatch.flows.features import (
    BRIEF_PACKETS,
    FIRST_EPHEMERAL_PORT,
    UNANSWERED,
    UNANSWERED_STEP,
    is_reply,
    position,
    service_port,
)
from densewatch.flows.hashing import mix
from densewatch.jit import lean, lean_step
from densewatch.scoring.distinct import cardinality, rank

# A flow's point is its features up to UNANSWERED, and then these, of which only an excess is unusual.
NEW_SERVICE, RATE, HOSTS_PROBED, PORTS_PROBED, FAN_IN, UNANSWERED_SHARE, RATE_INCREASE, WIDTH = range(
    UNANSWERED + 1, UNANSWERED + 9
)
_QUIET_RATE = 8.0  # flows a minute; a rate or an increase well below it does not count
_RATE_SCALE, _PEER_SCALE, _INCREASE_SCALE = (0.7, _QUIET_RATE), (1.0, 3.0), (0.8, 1.0)
_UNANSWERED_SHARE_STEP = 2.0

_ENTRY = np.dtype(
    [
        ("key", "<i8"),
        ("born", "<f8"),
        ("seen", "<f8"),
        ("current", "<i8"),  # sixteen four-bit HyperLogLog registers of this epoch's peers
        ("earlier", "<i8"),  # and of the one before
        ("flows", "<f4"),  # faded
        ("unanswered", "<f4"),
        ("habit", "<f8"),  # flows, faded slowly
        ("peers", "<f4"),  # the estimate from both epochs
        ("epoch", "<i4"),
    ]
)
_CLIENT_SERVICES, _SERVERS, _CLIENTS = range(3)
_SETS, _WAYS = 1_024, 4
_RATE_SECONDS, _HABIT_SECONDS = 120.0, 7_200.0
_FAN_IN_EPOCH, _PORTS_EPOCH, _HOSTS_EPOCH = 60.0, 600.0, 3_600.0
_REGULAR_AFTER = 300.0  # seconds for which a client has used a service
_CROWD = 64.0
_IN_CROWD = 1e300  # in `born`: the client came in a crowd, and has not come back
_TOP_RANK = 15


class RecentActivity:
    def __init__(self) -> None:
        self._entries = np.zeros(3 * _SETS * _WAYS, _ENTRY)

    def place(self, flows: Array, features: Floats, now: Floats, *, learn: bool) -> tuple[Floats32, Ints]:
        """Each flow's point and service. Unless `learn`, each counts as the next, and nothing is written."""
        points, services = np.zeros((len(flows), WIDTH), np.float32), np.empty(len(flows), np.int64)
        _place(flows, features, now, self._entries, np.zeros(1, _ENTRY), learn, points, services)
        return points, services

    def state(self) -> State:
        return {"entries": self._entries}

    def restore(self, state: State) -> None:
        self._entries[:] = state["entries"]


@lean_step
def _is_probe(flow: np.void, port: int) -> bool:
    brief = flow["packets"] <= BRIEF_PACKETS and flow["rev_packets"] <= BRIEF_PACKETS
    # An answered flow up to an ephemeral port is more likely the tail of a conversation the other way.
    return bool(
        brief and not (flow["rev_packets"] > 0 and 0 < flow["src_port"] < FIRST_EPHEMERAL_PORT <= port)
    )


@lean_step
def _find(entries: Array, table: int, key: int, now: float, epoch_length: float, displace: bool) -> int:
    """The key's entry, or else the one that it may replace, or else -1."""
    first = (table * _SETS + (key >> 20) % _SETS) * _WAYS
    for index in range(first, first + _WAYS):
        if entries[index]["key"] == key:
            return index
    weakest, least = -1, math.inf
    for index in range(first, first + _WAYS):
        entry = entries[index]
        age = now - entry["seen"]
        if entry["key"] == 0 or age > 2 * epoch_length:
            return index
        if not displace and entry["born"] != _IN_CROWD:
            continue
        activity = (entry["peers"] + entry["flows"] / (1 + age / _RATE_SECONDS)) / (1 + age / epoch_length)
        if activity < least:
            weakest, least = index, activity
    return weakest


@lean_step
def _count_peers(current: int, earlier: int) -> float:
    inverse_sum, empty = 0.0, 0
    for shift in range(0, 64, 4):
        highest = max(current >> shift & _TOP_RANK, earlier >> shift & _TOP_RANK)
        inverse_sum += 1.0 / (1 << highest)
        empty += highest == 0
    return cardinality(16, inverse_sum, empty)


@lean_step
def _visit(entry: np.void, key: int, now: float, epoch_length: float, peer: int) -> None:
    """Bring the entry up to `now` and count a flow, with its peer unless that is zero."""
    if entry["key"] == key:
        now = max(now, entry["seen"])
    # Keys start their epochs at different moments, or every count would dip at once.
    epoch = int(now / epoch_length + (key & 0xFF) / 256) & 0x7FFFFFFF
    if entry["key"] != key or now - entry["seen"] > 2 * epoch_length:
        entry["key"], entry["born"], entry["seen"], entry["epoch"] = key, now, now, epoch
        entry["current"] = entry["earlier"] = 0
        entry["flows"] = entry["habit"] = entry["unanswered"] = entry["peers"] = 0.0
    changed = epoch != entry["epoch"]
    if changed:
        entry["earlier"] = entry["current"] if epoch == entry["epoch"] + 1 else 0
        entry["current"], entry["epoch"] = 0, epoch
    if peer:
        shift, height = (peer & 15) * 4, rank(peer >> 4, _TOP_RANK)
        if height > entry["current"] >> shift & _TOP_RANK:
            entry["current"] = entry["current"] & ~(_TOP_RANK << shift) | height << shift
            changed = True
    if changed:
        entry["peers"] = _count_peers(entry["current"], entry["earlier"])
    if now > entry["seen"]:
        fade = math.exp((entry["seen"] - now) / _RATE_SECONDS)
        entry["flows"] *= fade
        entry["unanswered"] *= fade
        entry["habit"] /= 1 + (now - entry["seen"]) / _HABIT_SECONDS
        entry["seen"] = now
    entry["flows"] += 1
    entry["habit"] += 1


@lean
def _place(
    flows: Array,
    features: Floats,
    times: Floats,
    entries: Array,
    scratch: Array,
    learn: bool,
    points: Floats32,
    services: Ints,
) -> None:
    for row in range(len(flows)):
        flow, now = flows[row], times[row]
        for axis in range(NEW_SERVICE):
            points[row, axis] = features[row, axis]
        reply = is_reply(flow)
        client, server = (
            mix(mix(flow["src_hi"], 0), flow["src_lo"]),
            mix(mix(flow["dst_hi"], 0), flow["dst_lo"]),
        )
        if reply:
            client, server = server, client
        port = service_port(flow, reply)
        probe = _is_probe(flow, port)
        services[row] = (flow["proto"] & 0xFF) << 16 | min(port, FIRST_EPHEMERAL_PORT)
        displace, regular = True, False
        for table in (_SERVERS, _CLIENT_SERVICES, _CLIENTS):
            if table == _SERVERS:
                key, peer, epoch_length = server, client, _FAN_IN_EPOCH
            elif table == _CLIENT_SERVICES:
                key, peer, epoch_length = mix(client, services[row]), server if probe else 0, _HOSTS_EPOCH
            elif probe:
                key, peer, epoch_length = client, mix(port, 1), _PORTS_EPOCH
            else:
                continue
            index = _find(entries, table, key, now, epoch_length, displace)
            if index < 0:
                scratch[0]["key"] = 0
            elif not learn:
                scratch[0] = entries[index]
            entry = entries[index] if learn and index >= 0 else scratch[0]
            returning = entry["key"] == key
            _visit(entry, key, now, epoch_length, peer)
            if returning:
                entry["born"] = min(entry["born"], entry["seen"])
            elif not displace:
                entry["born"] = _IN_CROWD
            peers = position(entry["peers"], _PEER_SCALE)
            if table == _SERVERS:
                points[row, FAN_IN] = peers
                displace = entry["peers"] < max(_CROWD, entry["flows"] / 16)
            elif table == _CLIENT_SERVICES:
                entry["unanswered"] += features[row, UNANSWERED] == UNANSWERED_STEP
                # Against its own habit, a client stands out even where others are far busier.
                rate = entry["flows"] * 60 / _RATE_SECONDS
                habit = entry["habit"] * 60 / (_RATE_SECONDS + now / (1 + now / _HABIT_SECONDS))
                increase = max(rate - habit, 0.0) / (habit + _QUIET_RATE)
                points[row, RATE] = position(rate, _RATE_SCALE)
                points[row, RATE_INCREASE] = position(increase, _INCREASE_SCALE)
                points[row, HOSTS_PROBED] = peers if probe else 0.0
                share = entry["unanswered"] / (entry["flows"] + 4)
                points[row, UNANSWERED_SHARE] = _UNANSWERED_SHARE_STEP * share
                regular = now - entry["born"] > _REGULAR_AFTER
            elif not regular or port >= FIRST_EPHEMERAL_PORT:
                points[row, PORTS_PROBED] = peers
        # A client's habits stay ordinary while its server is flooded, or while it also scans.
        if regular:
            points[row, FAN_IN] = 0.0

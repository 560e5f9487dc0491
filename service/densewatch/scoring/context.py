"""What each flow's client and server have been doing lately, in tables of a fixed size.

Each table is set-associative. A newcomer replaces the least active entry of its set, and clients of a server
under heavy fan-in may take only idle entries or each other's until they come back. So a flood of forged
addresses displaces nothing, and a scanner within it is still counted.
"""

import math

import numpy as np

from densewatch.arrays import Array, Floats, Floats32, State
from densewatch.flows.features import (
    BRIEF_PACKETS,
    FIRST_EPHEMERAL_PORT,
    RETURNED,
    SCATTER,
    SENT,
    UNANSWERED,
    UNANSWERED_STEP,
    is_reply,
    position,
    service_port,
)
from densewatch.jit import inlined, kernel, portable
from densewatch.scoring.distinct import mix, rank
from densewatch.scoring.repetition import REPETITION, count_repeats

# A flow's point is its features up to SCATTER followed by these. Only an excess of them is unusual.
CONTEXT_FEATURES = (
    "new_service",
    "flows_per_minute",
    "hosts_probed",
    "ports_probed",
    "clients_of_destination",
    "unanswered_share",
    "rate_increase",
    "repeated_flows",
)
WIDTH = SCATTER + len(CONTEXT_FEATURES)
NEW_SERVICE, RATE, HOSTS_PROBED, PORTS_PROBED, FAN_IN, UNANSWERED_SHARE, RATE_INCREASE, REPEATS = range(
    SCATTER, WIDTH
)
NEW_SERVICE_STEP, UNANSWERED_SHARE_STEP = 2.5, 2.0
RATE_SCALE, FAN_SCALE, INCREASE_SCALE = (0.7, 8.0), (1.0, 3.0), (0.8, 1.0)
REPEAT_SCALE = (1.0, 4.0)

# Who took part in a flow. Hosts are hashes, and a service is a protocol and port: see `service_of`.
ROLES = np.dtype(
    [
        ("client", "<i8"),
        ("server", "<i8"),
        ("block", "<i8"),  # the server's sixteenth of its /16, or of its /48 in IPv6
        ("service", "<i4"),
        ("port", "<i4"),
        ("reply", "?"),
        ("probe", "?"),
    ],
    align=True,
)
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
_CLIENT_SERVICES, _SERVERS, _CLIENTS = range(3)  # the first has votes at the same indices
_SETS, _WAYS = 1_024, 4
_SCRATCH, _SCRATCH_VOTE = 3 * _SETS * _WAYS, _SETS * _WAYS
_RATE_SECONDS, _HABIT_SECONDS = 120.0, 7_200.0
_FAN_IN_EPOCH, _PORTS_EPOCH, _HOSTS_EPOCH = 60.0, 600.0, 3_600.0
_REGULAR_AFTER = 300.0  # seconds for which a client has used a service
_CROWD = 64.0
_IN_CROWD = 1e300  # in `born`: the client came in a crowd, and has not come back
_TOP_RANK = 15


class HostContext:
    def __init__(self) -> None:
        self._entries = np.zeros(_SCRATCH + 1, _ENTRY)
        self._votes = np.zeros(_SCRATCH_VOTE + 1, REPETITION)

    def place(self, flows: Array, features: Floats, now: Floats, *, learn: bool) -> tuple[Floats32, Array]:
        """Each flow's point and roles. Unless `learn`, each is taken as the next flow and then forgotten."""
        points, roles = np.zeros((len(flows), WIDTH), np.float32), roles_of(flows)
        tables = (self._entries, self._votes) if learn else (self._entries.copy(), self._votes.copy())
        _place(roles, features, now, *tables, learn, points)
        return points, roles

    def state(self) -> State:
        return {"entries": self._entries[:_SCRATCH], "votes": self._votes[:_SCRATCH_VOTE]}

    def restore(self, state: State) -> None:
        self._entries[:_SCRATCH], self._votes[:_SCRATCH_VOTE] = state["entries"], state["votes"]


def roles_of(flows: Array) -> Array:
    roles = np.empty(len(flows), ROLES)
    _assign_roles(np.ascontiguousarray(flows), roles)
    return roles


@kernel
def host_hash(high: np.uint64, low: np.uint64) -> int:
    return mix(mix(high, 0), low)  # type: ignore[arg-type]


@portable
def service_of(protocol: int, port: int) -> int:
    return (protocol & 0xFF) << 16 | min(port, FIRST_EPHEMERAL_PORT)


@kernel
def _assign_roles(flows: Array, roles: Array) -> None:
    for row in range(len(flows)):
        flow, role = flows[row], roles[row]
        reply = is_reply(flow)
        source, destination = (
            host_hash(flow["src_hi"], flow["src_lo"]),
            host_hash(flow["dst_hi"], flow["dst_lo"]),
        )
        client, server = (destination, source) if reply else (source, destination)
        port = service_port(flow, reply)
        service = service_of(flow["proto"], port)
        brief = flow["packets"] <= BRIEF_PACKETS and flow["rev_packets"] <= BRIEF_PACKETS
        role["client"], role["server"], role["service"], role["port"] = client, server, service, port
        high, low = (flow["src_hi"], flow["src_lo"]) if reply else (flow["dst_hi"], flow["dst_lo"])
        role["block"] = mix((high if high else low) >> np.uint64(16), low & np.uint64(15))
        # An answered flow up to an ephemeral port is more likely the tail of a conversation the other way.
        tail = flow["rev_packets"] > 0 and 0 < flow["src_port"] < FIRST_EPHEMERAL_PORT <= port
        role["reply"], role["probe"] = reply, brief and not tail


@inlined
def _find(entries: Array, table: int, key: int, now: float, epoch_length: float, displace: bool) -> int:
    """The key's entry, or else the one that it may replace, or else the scratch entry."""
    first = (table * _SETS + (key >> 20) % _SETS) * _WAYS
    for index in range(first, first + _WAYS):
        if entries[index]["key"] == key:
            return index
    weakest, least = _SCRATCH, math.inf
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


@kernel
def _count_peers(current: int, earlier: int) -> float:
    inverse_sum, empty = 0.0, 0
    for shift in range(0, 64, 4):
        highest = max(current >> shift & _TOP_RANK, earlier >> shift & _TOP_RANK)
        inverse_sum += 1.0 / (1 << highest)
        empty += highest == 0
    harmonic = 0.673 * 256 / inverse_sum
    return 16 * math.log(16 / empty) if empty and harmonic < 40 else harmonic


@inlined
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


@kernel
def _place(
    roles: Array, features: Floats, times: Floats, entries: Array, votes: Array, learn: bool, points: Floats32
) -> None:
    for row in range(len(roles)):
        now, role = times[row], roles[row]
        for axis in range(SCATTER):
            points[row, axis] = features[row, axis]
        displace, regular = True, False
        for table in (_SERVERS, _CLIENT_SERVICES, _CLIENTS):
            if table == _SERVERS:
                key, peer, epoch_length = role["server"], role["client"], _FAN_IN_EPOCH
            elif table == _CLIENT_SERVICES:
                key, epoch_length = mix(role["client"], role["service"]), _HOSTS_EPOCH
                peer = role["server"] if role["probe"] else 0
            elif role["probe"]:
                key, peer, epoch_length = role["client"], mix(role["port"], 1), _PORTS_EPOCH
            else:
                continue
            index = _find(entries, table, key, now, epoch_length, displace)
            if index == _SCRATCH:
                entries[_SCRATCH]["key"] = 0
            elif not learn:
                entries[_SCRATCH], votes[_SCRATCH_VOTE] = entries[index], votes[min(index, _SCRATCH_VOTE)]
                index = _SCRATCH
            entry = entries[index]
            returning = entry["key"] == key
            pause = max(now - entry["seen"], 0.0) if returning else math.inf
            _visit(entry, key, now, epoch_length, peer)
            if returning:
                entry["born"] = min(entry["born"], entry["seen"])
            elif not displace:
                entry["born"] = _IN_CROWD
            peers = position(entry["peers"], FAN_SCALE)
            if table == _SERVERS:
                points[row, FAN_IN] = peers
                displace = entry["peers"] < max(_CROWD, entry["flows"] / 16)
            elif table == _CLIENT_SERVICES:
                entry["unanswered"] += features[row, UNANSWERED] == UNANSWERED_STEP
                # Against its own habit, a client stands out even where others are far busier.
                rate = entry["flows"] * 60 / _RATE_SECONDS
                habit = entry["habit"] * 60 / (_RATE_SECONDS + now / (1 + now / _HABIT_SECONDS))
                points[row, RATE] = position(rate, RATE_SCALE)
                increase = max(rate - habit, 0.0) / (habit + RATE_SCALE[1])
                points[row, RATE_INCREASE] = position(increase, INCREASE_SCALE)
                points[row, HOSTS_PROBED] = peers if role["probe"] else 0.0
                points[row, UNANSWERED_SHARE] = (
                    UNANSWERED_SHARE_STEP * entry["unanswered"] / (entry["flows"] + 4)
                )
                vote, sent, returned = (
                    votes[min(index, _SCRATCH_VOTE)],
                    features[row, SENT],
                    features[row, RETURNED],
                )
                repeats = count_repeats(vote, role["server"], sent, returned, pause, now)
                points[row, REPEATS] = position(repeats, REPEAT_SCALE)
                regular = now - entry["born"] > _REGULAR_AFTER
            elif not regular or role["port"] >= FIRST_EPHEMERAL_PORT:
                points[row, PORTS_PROBED] = peers
        # A client's habits stay ordinary while its server is flooded, or while it also scans.
        if regular:
            points[row, FAN_IN] = 0.0

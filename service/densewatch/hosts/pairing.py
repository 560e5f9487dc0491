"""Makes conversations of flow records.

One-way records are paired, sampled packets are gathered, and copies from several exporters count once. A
record waits a few seconds for its other half, and is remembered for a minute.
"""

import math

import numpy as np

from densewatch.arrays import Array, Floats, Ints, State
from densewatch.clock import Ticks
from densewatch.flows.features import ACK, SYN, TCP, UDP
from densewatch.flows.schema import ABSENT, CONTINUED, HISTORY
from densewatch.hosts.conversation import CONVERSATION, Fact
from densewatch.hosts.ordering import UNTIMED, reported
from densewatch.hosts.orientation import DIRECTIONS, RECORDS, UNCOUNTED, has_payload, orient
from densewatch.hosts.table import conformed, hashed
from densewatch.jit import lean, lean_step

WAIT_SECONDS, _MEMORY_SECONDS = 5.0, 60.0
LONGEST_WAIT = 5 * WAIT_SECONDS
_CAPACITY = 1 << 18
_OUTCOMES = int(Fact.UNMATCHED | Fact.FAILED | Fact.STRAY | Fact.ONE_SIDED | Fact.LOPSIDED)
_ONE_DIRECTION_SHARE, _SHARE_GAIN = 0.1, 1 / 4096

# Positions in a ring of entries, and the faded share of data-carrying TCP records that found no other half.
_COUNTERS = np.dtype([("first", "<i8"), ("waiting", "<i8"), ("next", "<i8"), ("lone_share", "<f8")])


class Pairing:
    def __init__(self) -> None:
        self._entries, self._heads = np.zeros(_CAPACITY, RECORDS), np.full(2 * _CAPACITY, -1, np.int64)
        self._counters = np.zeros(1, _COUNTERS)

    def pair(self, flows: Array, origins: Array, ticks: Ticks, now: float, age: float) -> tuple[Array, Ints]:
        """The conversations that are complete by `age`, and the serial of the one that each flow joined."""
        waiting = int(self._counters["next"][0] - self._counters["waiting"][0])
        conversations = np.zeros(len(flows) + waiting, CONVERSATION)
        joined = np.empty(len(flows), np.int64)
        ring = self._entries, self._heads, self._counters
        count = _pair(flows, origins, ticks.elapsed, ticks.calendar, now, age, *ring, conversations, joined)
        return conversations[:count], joined

    def state(self) -> State:
        live = np.arange(self._counters["first"][0], self._counters["next"][0])
        return {"entries": self._entries.take(live % _CAPACITY), "counters": self._counters}

    def restore(self, state: State) -> None:
        self._counters = conformed(state["counters"], _COUNTERS).copy()
        live = np.arange(self._counters["first"][0], self._counters["next"][0])
        self._entries[live % _CAPACITY] = entries = conformed(state["entries"], RECORDS)
        self._heads[:] = -1
        np.maximum.at(self._heads, entries["bucket"], live)


@lean_step
def _add(entry: np.void, flow: np.void, side: int, rate: int) -> None:
    """Count a record whose source is on `side` of the entry."""
    two_way = flow["rev_packets"] != ABSENT or flow["rev_bytes"] != ABSENT
    for direction in range(2 if two_way else 1):
        half = side ^ direction
        size = max(flow["rev_bytes"] if direction else flow["bytes"], 0)
        packets = flow["rev_packets"] if direction else flow["packets"]
        if packets == ABSENT:  # firewalls count payload alone
            packets = size // 1400 + (size > 0 or direction == 0)
            size += 40 * packets + (size > 0) * 24
        entry["bytes"][half] += float(size) * rate
        entry["packets"][half] += float(packets) * rate
        entry["exporters"][half] = flow["exporter_hi"] ^ flow["exporter_lo"]
        entry["starts"][half] = min(entry["starts"][half], flow["time"])
    entry["flags"][side] |= max(flow["tcp_flags"], 0)
    entry["end"] = max(entry["end"], flow["time"] + flow["duration"])
    entry["two_way"] |= two_way
    entry["traits"] |= flow["traits"] | UNCOUNTED * (flow["bytes"] == ABSENT and flow["packets"] == ABSENT)
    entry["rate"] = max(entry["rate"], rate)
    entry["records"] += 1


@lean_step
def _begin(entry: np.void, flow: np.void, origin: np.void, service: int, age: float) -> None:
    entry["a_hi"], entry["a_lo"] = flow["src_hi"], flow["src_lo"]
    entry["b_hi"], entry["b_lo"] = flow["dst_hi"], flow["dst_lo"]
    entry["proto"], entry["ports"][0], entry["ports"][1] = (
        service >> 32,
        service >> 16 & 0xFFFF,
        service & 0xFFFF,
    )
    for half in range(DIRECTIONS):
        entry["bytes"][half] = entry["packets"][half] = entry["flags"][half] = 0
        entry["exporters"][half] = 0
        entry["starts"][half] = math.inf
    entry["end"], entry["age"], entry["reported"] = -math.inf, age, reported(flow)
    entry["serial"], entry["partition"], entry["offset"] = (
        origin["serial"],
        origin["partition"],
        origin["offset"],
    )
    entry["two_way"] = entry["traits"] = entry["rate"] = entry["records"] = entry["sent"] = entry["waits"] = 0
    entry["client"] = -1


@lean_step
def _send(entry: np.void, conversation: np.void, counters: np.void, now: float, age: float) -> None:
    if (
        entry["proto"] == TCP
        and entry["rate"] == 1
        and (entry["flags"][0] & SYN or not entry["flags"][0])
        and has_payload(entry)
    ):
        lone = not (entry["packets"][0] and entry["packets"][1])
        counters["lone_share"] += _SHARE_GAIN * (lone - counters["lone_share"])
    orient(entry, conversation, counters["lone_share"] > 1 - _ONE_DIRECTION_SHARE)
    conversation["now"], conversation["age"], entry["sent"] = now, age, 1
    conversation["facts"] |= Fact.HISTORY.value * bool(entry["traits"] & HISTORY)
    conversation["facts"] |= Fact.UNTIMED.value * bool(entry["traits"] & UNTIMED)
    if entry["traits"] & CONTINUED:
        conversation["facts"] &= ~Fact.OPENS.value


@lean_step
def _side(entry: np.void, flow: np.void, service: int) -> int:
    """Which of the entry's ends the flow comes from, or -1 if it is of another connection."""
    source, target = (flow["src_hi"], flow["src_lo"]), (flow["dst_hi"], flow["dst_lo"])
    a, b = (entry["a_hi"], entry["a_lo"]), (entry["b_hi"], entry["b_lo"])
    protocol, ports = np.int64(entry["proto"]) << 32, entry["ports"]
    if source == a and target == b and service == protocol | np.int64(ports[0]) << 16 | ports[1]:
        return 0
    return (
        1 if source == b and target == a and service == protocol | np.int64(ports[1]) << 16 | ports[0] else -1
    )


@lean_step
def _may_be_early(entry: np.void) -> bool:
    """Each direction of a long flow is exported by a timer of its own, and UDP alone looks like a flood."""
    is_long = (
        entry["end"] - entry["starts"][0] > LONGEST_WAIT and entry["rate"] == 1 and entry["proto"] != TCP
    )
    return bool(is_long and not entry["sent"] and (entry["waits"] + 1) * WAIT_SECONDS < LONGEST_WAIT)


@lean_step
def _link(entry: np.void, bucket: int, heads: Ints, counters: np.void) -> None:
    """Add the entry in the ring's next place."""
    entry["bucket"], entry["earlier"] = bucket, heads[bucket] if heads[bucket] >= counters["first"] else -1
    heads[bucket] = counters["next"]
    counters["next"] += 1


@lean_step
def _wait_again(entry: np.void, entries: Array, heads: Ints, counters: np.void) -> None:
    entries[counters["next"] % _CAPACITY] = entry
    again, entry["sent"] = entries[counters["next"] % _CAPACITY], 1
    again["age"], again["now"], again["waits"] = (
        entry["age"] + WAIT_SECONDS,
        entry["now"] + WAIT_SECONDS,
        entry["waits"] + 1,
    )
    _link(again, entry["bucket"], heads, counters)


@lean
def _pair(
    flows: Array,
    origins: Array,
    ages: Floats,
    times: Floats,
    last_time: float,
    last_age: float,
    entries: Array,
    heads: Ints,
    all_counters: Array,
    out: Array,
    joined: Ints,
) -> int:
    counters, count = all_counters[0], 0
    for row in range(len(flows) + 1):
        age, now = (ages[row], times[row]) if row < len(flows) else (last_age, last_time)
        # While the flows are behind the stream its time stands still, and their own must end the waits.
        behind = row < len(flows) and reported(flows[row]) < now - _MEMORY_SECONDS
        while counters["first"] < counters["next"]:
            sending = counters["waiting"] < counters["next"]
            entry = entries[counters["waiting"] % _CAPACITY]
            late = behind and entry["age"] == age and reported(flows[row]) - entry["reported"] > WAIT_SECONDS
            full = row < len(flows) and counters["next"] - counters["first"] == _CAPACITY
            due = age >= entry["age"] + WAIT_SECONDS
            if sending and (
                entry["sent"] or due or late or (full and counters["waiting"] == counters["first"])
            ):
                has_room = counters["next"] - counters["first"] < _CAPACITY - 1
                if due and has_room and _may_be_early(entry):
                    _wait_again(entry, entries, heads, counters)
                elif not entry["sent"]:
                    waited = max(age - entry["age"] - WAIT_SECONDS, 0.0)
                    _send(
                        entry, out[count], counters, entry["now"] + age - waited - entry["age"], age - waited
                    )
                    count += 1
                counters["waiting"] += 1
            elif counters["first"] < counters["waiting"] and (
                full or age > entries[counters["first"] % _CAPACITY]["age"] + _MEMORY_SECONDS
            ):
                counters["first"] += 1
            else:
                break
        if row == len(flows):
            break

        flow, rate = flows[row], max(flows[row]["sampling_rate"], 1)
        protocol, source, target = flow["proto"] & 0xFF, 0, 0
        if flow["proto"] in (TCP, UDP, ABSENT):
            source, target = max(flow["src_port"], 0), max(flow["dst_port"], 0)
        service = protocol << 32 | source << 16 | target
        two_way = flow["rev_packets"] != ABSENT or flow["rev_bytes"] != ABSENT
        exporter = flow["exporter_hi"] ^ flow["exporter_lo"]
        fresh = entries[counters["next"] % _CAPACITY]
        joined[row] = origins[row]["serial"]
        if two_way and not exporter:  # whole, and nobody's copy
            _begin(fresh, flow, origins[row], service, age)
            _add(fresh, flow, 0, rate)
            _send(fresh, out[count], counters, now, age)
            count += 1
            continue

        ends = flow["src_hi"] ^ flow["dst_hi"], flow["src_lo"] ^ flow["dst_lo"]
        bucket = hashed((*ends, flow["src_lo"] + flow["dst_lo"], np.uint64(source * target), source + target))
        bucket &= len(heads) - 1
        position, side, entry = heads[bucket], -1, fresh
        while side < 0 and position >= counters["first"]:
            entry = entries[position % _CAPACITY]
            side, position = _side(entry, flow, service), entry["earlier"]
        client, completes = -1, False
        if side >= 0:
            seen = entry["starts"][side] < math.inf
            if seen and entry["exporters"][side] != exporter:
                joined[row] = entry["serial"]
                continue
            # Each retry from one port is an attempt, but the rest of a connection belongs with its SYN.
            follows_syn = entry["flags"][side] == SYN and flow["tcp_flags"] > 0 and flow["tcp_flags"] & ACK
            if not entry["sent"] and (not seen or rate > 1 or follows_syn):
                _add(entry, flow, side, rate)
                joined[row] = entry["serial"]
                if rate == 1 and entry["packets"][0] and entry["packets"][1]:
                    _send(entry, out[count], counters, now, age)
                    count += 1
                continue
            if entry["sent"] and not seen:
                entry["starts"][side], entry["exporters"][side], completes = flow["time"], exporter, True
            if entry["sent"] and protocol in (TCP, UDP) and entry["client"] >= 0:
                client = entry["client"] ^ side
        _begin(fresh, flow, origins[row], service, age)
        _add(fresh, flow, 0, rate)
        fresh["client"], fresh["now"] = client, now
        if completes and rate == 1:
            fresh["traits"] |= CONTINUED
            _send(fresh, out[count], counters, now, age)
            out[count]["facts"] = out[count]["facts"] & ~_OUTCOMES | _late_answer(fresh)
            count += 1
            continue
        _link(fresh, bucket, heads, counters)
        if two_way:
            _send(fresh, out[count], counters, now, age)
            count += 1
    return count


@lean_step
def _late_answer(entry: np.void) -> int:
    return Fact.ANSWERED.value if entry["proto"] != TCP or has_payload(entry) else 0

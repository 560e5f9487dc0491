"""The kernel that keeps each host's level, learns its usual peak, and sees it pass the limit."""

import math
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Floats, Ints
from densewatch.hosts.conversation import CONVERSATION, Fact
from densewatch.hosts.profiles import DAY, HOUR
from densewatch.hosts.rhythm import ALIKE_STREAK, LONGEST_STREAK
from densewatch.hosts.table import NOWHERE, ZERO, Address, Slots, find, is_full, key_of, keyed
from densewatch.jit import lean, lean_step

_PEAK_HALF_LIFE, _SHORTEST_PERIOD = 14 * DAY, 900.0
_GROWTH, _INFO_GROWTH, _SHORTEST_WAIT = 1.5, 4.0, 5.0  # between an episode's findings
_FEWEST_SAMPLES = 30  # sampled packets that can reach a floor
RECENT = 4096  # conversations of each measure that are kept as evidence

SUMS = ("flows", "connections", "amount", "up_bytes", "down_bytes", "packets")
LEVEL = keyed(  # a is the host, b the peer and the tag the service, where the measure goes by them
    *((name, "<f8") for name in ("level", "last", "born", "seen", "limit")),
    # A level counts as usual only a whole period later, or a rising attack would excuse itself.
    *((name, "<f8") for name in ("initial", "peak", "pending", "current", "before", "usual", "allowance")),
    *((name, "<i8") for name in ("period", "role")),
    # A run is the conversations since the level began to rise. It is an episode once it passes the limit.
    *((name, "<i8") for name in ("run", "committed", "episodes", "warnings", "open")),
    *((name, "<f8") for name in ("surplus", "began", "start", "end", "grown", "highest", "due", "reported")),
    ("sums", "<f8", len(SUMS)),
    ("tail", "<f8", len(SUMS)),  # since an episode was last seen to go on
    ("record", "<f8"),  # the highest level of its past episodes
    ("closed", "<f8"),
    # The episode that later ones belong with; and of those at one time of day, the first start and number.
    ("job_start", "<f8"),
    ("job", "<i8"),
    ("job_count", "<i8"),
)
TRACE = np.dtype([("run", "<i8"), ("level", "<f8")])
COUNTERS = np.dtype([("runs", "<i8"), ("written", "<i8"), ("due", "<f8"), ("row", "<i8")])
DONE, DUE, FULL, CROSSED, WRAPPED = range(5)


class Limits(NamedTuple):
    floor: float
    window: float
    wait: float
    early: float
    trusted: float
    pause: float
    spacing: float
    warm_up: float
    own_factor: float
    learns: bool
    is_client: bool
    by_service: bool
    host: tuple[int, int]  # prefix lengths
    peer: tuple[int, int]
    lead_in: int


class Evidence(NamedTuple):
    """A ring of the latest conversations that a measure counted."""

    conversations: Array
    traces: Array
    counters: Array

    @classmethod
    def empty(cls) -> "Evidence":
        counters = np.array([(0, 0, math.inf, 0)], COUNTERS)
        return cls(np.zeros(RECENT, CONVERSATION), np.zeros(RECENT, TRACE), counters)


@lean_step
def _cut(address: Address, prefixes: tuple[int, int]) -> Address:
    high, low = address
    if not prefixes[0]:
        return NOWHERE
    if not high:
        return high, low >> np.uint64(32 - prefixes[0]) << np.uint64(32 - prefixes[0])
    spare = np.uint64(max(64 - prefixes[1], 0))
    return (high >> spare << spare, ZERO) if spare else address


@lean_step
def _filled(age: float, window: float) -> float:
    """The share of its steady level that a sum has reached."""
    return 1 - math.exp(-age / window)


@lean_step
def _limit(row: np.void, age: float, limits: Limits) -> float:
    length = max(limits.window, _SHORTEST_PERIOD)
    passed = int(age / length) - row["period"]
    if passed:
        faded = row["peak"] * 0.5 ** (passed * length / _PEAK_HALF_LIFE)
        row["peak"] = max(faded, row["pending"], row["current"] if passed > 1 else 0.0)
        row["pending"], row["current"], row["allowance"] = row["current"] if passed == 1 else 0.0, 0.0, 0.0
        row["period"] += passed
    row["usual"] = row["peak"]
    if row["initial"] and age < limits.warm_up + 3 * length:
        # What was under way in the warm-up is expected to go on at that rate, until it has peaks of its own.
        steady = row["initial"] / _filled(limits.warm_up, limits.window)
        if steady <= limits.trusted:
            row["usual"] = max(
                row["peak"], min(steady * _filled(age, limits.window), max(row["level"], row["initial"]))
            )
    floor = limits.floor * (limits.early if age < limits.wait else 1.0)
    return float(max(floor, limits.own_factor * row["usual"], row["allowance"]))


@lean_step
def _add(row: np.void, one: np.void, amount: float) -> None:
    tail = row["tail"]
    tail[0] += one["records"]
    tail[1] += bool(one["facts"] & (Fact.OPENS.value | Fact.UNMATCHED.value)) * one["sampling_rate"]
    tail[2] += amount
    tail[3] += one["up_bytes"]
    tail[4] += one["down_bytes"]
    tail[5] += one["up_packets"]


@lean_step
def _commit(row: np.void, one: np.void, position: int) -> None:
    for column in range(len(row["sums"])):
        row["sums"][column] += row["tail"][column]
        row["tail"][column] = 0.0
    row["start"], row["end"] = min(row["start"], one["start"]), max(row["end"], one["end"])
    row["grown"], row["committed"], row["highest"] = one["age"], position, max(row["highest"], row["level"])


@lean_step
def _begin_run(row: np.void, one: np.void, run: int) -> None:
    row["run"], row["began"], row["surplus"], row["highest"] = run, one["age"], 0.0, 0.0
    row["start"], row["end"], row["before"] = math.inf, -math.inf, max(row["pending"], row["current"])
    for column in range(len(row["sums"])):
        row["sums"][column] = row["tail"][column] = 0.0


@lean_step
def _raise_level(row: np.void, one: np.void, amount: float, limits: Limits) -> tuple[float, float]:
    """Returns what counted, and the windows that have passed since the last conversation."""
    if one["sampling_rate"] > 1:
        samples = (one["up_packets"] + one["down_packets"]) / one["sampling_rate"]
        amount = min(amount, samples * limits.floor / _FEWEST_SAMPLES)
    # Fading goes by the flows' own times, so a backlog that arrives at once is no burst.
    passed = (one["end"] - row["last"]) / limits.window
    if passed > 0:
        row["level"], row["last"] = row["level"] * math.exp(-passed), one["end"]
    elif passed < 0:
        amount *= math.exp(passed)
    row["level"] += amount
    return amount, max(passed, 0.0)


@lean
def measure_levels(
    conversations: Array,
    rows: Ints,
    amounts: Floats,
    start: int,
    limits: Limits,
    table: Slots,
    evidence: Evidence,
) -> tuple[int, int]:
    """Returns where to go on from, and why it stopped."""
    counters = evidence.counters[0]
    for number in range(start, len(rows)):
        one, amount = conversations[rows[number]], amounts[number]
        if not amount >= 0:
            continue
        age = one["age"]
        if age >= counters["due"]:
            return number, DUE
        if is_full(table):
            return number, FULL
        client, server = (one["client_hi"], one["client_lo"]), (one["server_hi"], one["server_lo"])
        host, peer = (client, server) if limits.is_client else (server, client)
        service = one["service"] * limits.by_service
        index = find(table, key_of(_cut(host, limits.host), _cut(peer, limits.peer), service), amount > 0)
        if index < 0:
            continue
        row = table.rows[index]
        if not amount and not (row["open"] and one["pair_born"] >= np.float32(row["began"])):
            continue
        if not row["run"]:
            row["born"] = age
        elif not row["open"] and abs(one["end"] - row["last"]) < limits.spacing:
            continue
        if not row["run"] or row["last"] > one["now"] + HOUR:  # or else a wrong date would stand for ever
            row["level"], row["last"] = 0.0, one["end"]
        row["seen"], row["role"] = age, one["client_role"] if limits.is_client else one["server_role"]
        limit = _limit(row, age, limits)

        counted, passed = _raise_level(row, one, amount, limits)

        # A cumulative-sum test finds where a run begins and ends: it outpaces half the limit's rate.
        if row["open"]:
            drain = min(max(row["limit"] / 2, row["level"] / 10), 10 * row["limit"]) * passed
            row["surplus"] = min(
                max(row["surplus"] - drain, -row["limit"]) + (amount if amount else 1.0), 0.0
            )
        else:
            row["limit"] = limit
            row["surplus"] -= min(limit, limits.floor + limits.own_factor * row["usual"]) / 2 * passed
            if row["surplus"] <= 0:
                counters["runs"] += 1
                _begin_run(row, one, counters["runs"])
            row["surplus"] += counted
        begins = not row["sums"][0] and one["streak"] <= LONGEST_STREAK
        resumes = one["streak"] == limits.lead_in == ALIKE_STREAK  # a beat goes on through other sizes
        if limits.lead_in and (begins or resumes):
            # Those before it were the same, but could not be known to be.
            row["start"] = min(row["start"], one["start"] - one["streak_seconds"])
            for _ in range(one["streak"]):
                _add(row, one, 0.0)
        place = counters["written"] % RECENT
        evidence.conversations[place] = one
        evidence.traces[place]["run"], evidence.traces[place]["level"] = row["run"], row["level"]
        counters["written"] += 1
        _add(row, one, amount)
        if row["surplus"] >= 0:
            _commit(row, one, counters["written"])

        if row["open"]:
            if row["surplus"] >= 0:
                wait = max(
                    min(age - row["began"], limits.pause) / (8 if row["warnings"] else 2),
                    _SHORTEST_WAIT,
                )
                row["due"] = min(
                    row["due"],
                    age
                    if row["sums"][2] >= (_GROWTH if row["warnings"] else _INFO_GROWTH) * row["reported"]
                    else age + wait,
                )
                counters["due"] = min(counters["due"], row["due"])
        elif age < limits.warm_up:
            row["initial"] = max(row["initial"], row["level"]) * limits.learns
            if limits.learns and row["level"] <= limits.trusted * _filled(age, limits.window):
                row["current"] = max(row["current"], row["level"])
        elif row["level"] >= limit:
            counters["row"] = index
            return number + 1, CROSSED
        elif limits.learns:
            row["current"] = max(row["current"], row["level"])
        if counters["written"] % RECENT == 0:
            return number + 1, WRAPPED
    return len(rows), DONE

"""A partition's flow clusters as a table: which flows each takes, and what it has counted of them.

A flow belongs to the nearest cluster of its kind, if its sizes lie within that cluster's reach. Every column
of counts merges across partitions.
"""

import math

import numpy as np

from densewatch.arrays import Array, Floats, Ints
from densewatch.clustering.summary import NOISE
from densewatch.flows.addresses import NO_ADDRESS
from densewatch.flows.features import FLOW_FEATURES, MISSING, SENT, is_reply
from densewatch.flows.hashing import mix
from densewatch.flows.services import kind_code, on_any_port, port_of
from densewatch.jit import lean, lean_step
from densewatch.scoring.distinct import REGISTERS, rank

REACH = 2.0  # beyond a cluster's bounds, in feature units: sixteen times the bytes
CLIENTS, SERVERS, PORTS = range(3)
BYTES_SENT, BYTES_RETURNED, PACKETS, MILLISECONDS = range(4)
_BINS = 64  # each half an octave wide

# A Space-Saving summary (Metwally, Agrawal and El Abbadi, 2005), split by hash into sets of WAYS entries so
# that an update reads few. A value's true count is between count - error and count. That of a value with no
# entry is at most the least count in its set.
ENTRY = np.dtype([("high", "<u8"), ("low", "<u8"), ("count", "<i8"), ("error", "<i8")])
SETS, WAYS = 4, 8

FLOW_CLUSTER = np.dtype(
    [
        ("id", "<i8"),
        ("kind", "<i8"),
        ("ended", "<i8"),
        ("bounds", "<f8", (2, 2)),  # the least and most of bytes sent and returned, as features
        ("born", "<f8"),  # a moment
        ("first_busy", "<f8"),  # this and the next in the clock's elapsed time
        ("last_busy", "<f8"),
        ("size", "<f8"),  # flows, each fading with age
        ("since", "<f8"),  # the moments of the first and the last flow counted
        ("last_seen", "<f8"),
        ("flows", "<i8"),
        ("bytes", "<f8"),
        ("sums", "<f8", (2, len(FLOW_FEATURES))),  # of the features, and of their squares
        ("sized", "<i8", (2,)),  # flows that told their bytes sent, and returned
        ("histograms", "<f8", (4, _BINS, 2)),  # each bin's count and sum
        ("distinct", "u1", (2, REGISTERS)),
        ("top", "<u8", (3, SETS * WAYS, 4)),  # ENTRY rows, which Numba cannot nest in a record
    ]
)


def new_cluster(kind: int, bounds: Floats, born: float, elapsed: float) -> Array:
    """A table of one row, with no id yet and nothing counted."""
    row = np.zeros(1, FLOW_CLUSTER)
    row["id"], row["kind"], row["bounds"], row["born"] = NOISE, kind, bounds, born
    row["first_busy"] = row["last_busy"] = elapsed
    row["since"], row["last_seen"] = math.inf, -math.inf
    return row


def bounds_of(counts: Array, sums: Floats, squares: Floats) -> Floats:
    """Two standard deviations about the mean, on each axis. With no count, bounds that hold nothing."""
    means = sums / np.maximum(counts, 1e-300)
    widths = 2 * np.sqrt(np.maximum(squares / np.maximum(counts, 1e-300) - means**2, 0))
    widths[counts <= 0] = -math.inf
    return np.stack([means - widths, means + widths], axis=-1)


def bounds_around(features: Floats, weights: Floats) -> Floats:
    sizes = features[:, SENT : SENT + 2]
    weights = weights[:, None] * (sizes >= 0)
    return bounds_of(weights.sum(axis=0), (weights * sizes).sum(axis=0), (weights * sizes**2).sum(axis=0))


def hull(bounds: Floats, others: Floats) -> Floats:
    lows, highs = np.minimum(bounds, others)[..., 0], np.maximum(bounds, others)[..., 1]
    return np.stack([lows, highs], axis=-1)


def gaps(bounds: Floats, others: Floats) -> Floats:
    """How far apart bounds are, on the axes that both know. It is negative where they overlap."""
    apart = np.maximum(bounds[..., 0] - others[..., 1], others[..., 0] - bounds[..., 1])
    widest: Floats = np.where(np.isfinite(apart), apart, -math.inf).max(axis=-1)
    return widest


def assign(table: Array, flows: Array, features: Floats) -> tuple[Ints, Ints]:
    """Each flow's row in the table, or NOISE, and the code of its own kind."""
    rows, kinds = np.empty(len(flows), np.int64), np.empty(len(flows), np.int64)
    living = np.where(table["ended"], NOISE, table["kind"])
    _assign(living, table["bounds"].copy(), np.ascontiguousarray(flows), features, rows, kinds)
    return rows, kinds


def kinds_of(flows: Array) -> Ints:
    return assign(np.empty(0, FLOW_CLUSTER), flows, np.empty((0, 0)))[1]


def merged(rows: Array) -> Array:
    """One row that has counted all that these have, under the first one's id."""
    if len(rows) == 1:
        return rows
    whole = rows[:1].copy()
    for name in ("size", "flows", "bytes", "sums", "sized", "histograms"):
        whole[name] = rows[name].sum(axis=0)
    for name in ("ended", "born", "first_busy", "since"):
        whole[name] = rows[name].min()
    for name in ("last_busy", "last_seen", "distinct"):
        whole[name] = rows[name].max(axis=0)
    whole["bounds"] = hull(rows["bounds"].min(axis=0), rows["bounds"].max(axis=0))
    whole["top"] = _merged_summaries(top_entries(rows)).view("<u8").reshape(whole["top"].shape)
    return whole


def top_entries(rows: Array | np.void) -> Array:
    return np.ascontiguousarray(rows["top"]).view(ENTRY)[..., 0]


def _merged_summaries(summaries: Array) -> Array:
    sets = summaries.reshape(len(summaries), -1, WAYS)
    floors = sets["count"].min(axis=2, keepdims=True)
    used = sets["count"] > 0
    entries, places, excess = sets[used], np.nonzero(used)[1], (sets["count"] - floors)[used]
    order = np.lexsort((entries["low"], entries["high"], places))
    entries, places, excess = entries[order], places[order], excess[order]
    differs = (np.diff(places) != 0) | (np.diff(entries["high"]) != 0) | (np.diff(entries["low"]) != 0)
    firsts = np.flatnonzero(np.append(True, differs)[: len(entries)])
    values, places = entries[firsts], places[firsts]
    # Where a summary has no entry for a value, it may have missed as many as its set's least count.
    values["count"] = floors.sum(axis=0)[places, 0] + np.add.reduceat(excess, firsts)
    values["error"] = values["count"] - np.add.reduceat(entries["count"] - entries["error"], firsts)
    order = np.lexsort((-values["count"], places))
    values, places = values[order], places[order]
    ways = np.arange(len(places)) - np.searchsorted(places, places)
    whole = np.zeros(sets.shape[1:], ENTRY)
    whole[places[ways < WAYS], ways[ways < WAYS]] = values[ways < WAYS]
    return whole


@lean
def _assign(living: Ints, bounds: Floats, flows: Array, features: Floats, rows: Ints, kinds: Ints) -> None:
    for place in range(len(flows)):
        own = kinds[place] = kind_code(flows[place], is_reply(flows[place]))
        wider, found, least, has_own = on_any_port(own), NOISE, REACH, False
        for row in range(len(living)):
            has_own |= living[row] == own
        wanted = own if has_own else wider
        for row in range(len(living)):
            if living[row] == wanted:
                gap = -math.inf
                for axis in range(2):
                    size, low, high = features[place, SENT + axis], bounds[row, axis, 0], bounds[row, axis, 1]
                    if size != MISSING and low <= high:
                        gap = max(gap, low - size, size - high)
                if gap < least:
                    found, least = row, gap
        rows[place] = found


@lean
def count(
    table: Array, rows: Ints, kinds: Ints, flows: Array, features: Floats, moments: Floats, volumes: Floats
) -> None:
    """Count each flow in its row, and note in `volumes` the bytes that it stands for."""
    for place in range(len(flows)):
        flow = flows[place]
        rate = float(max(flow["sampling_rate"], 1))
        volumes[place] = rate * (max(flow["bytes"], 0) + max(flow["rev_bytes"], 0))
        if rows[place] == NOISE:
            continue
        cluster, reply = table[rows[place]], is_reply(flow)
        cluster["flows"] += 1
        cluster["bytes"] += volumes[place]
        cluster["since"] = min(cluster["since"], moments[place])
        cluster["last_seen"] = max(cluster["last_seen"], moments[place])
        sums, sized, histograms, top = (
            cluster["sums"],
            cluster["sized"],
            cluster["histograms"],
            cluster["top"],
        )
        for axis in range(len(FLOW_FEATURES)):
            sums[0, axis] += features[place, axis]
            sums[1, axis] += features[place, axis] ** 2
        for axis in range(2):
            sized[axis] += features[place, SENT + axis] != MISSING
        packets = flow["rev_packets"] if reply and flow["rev_packets"] > 0 else flow["packets"]
        _bin(histograms, BYTES_RETURNED if reply else BYTES_SENT, float(flow["bytes"]))
        _bin(histograms, BYTES_SENT if reply else BYTES_RETURNED, float(flow["rev_bytes"]))
        _bin(histograms, PACKETS, float(packets))
        _bin(histograms, MILLISECONDS, 1000 * flow["duration"])
        for side in range(2):
            is_source = (side == CLIENTS) != reply
            high = flow["src_hi"] if is_source else flow["dst_hi"]
            low = flow["src_lo"] if is_source else flow["dst_lo"]
            if high != np.uint64(NO_ADDRESS) or low != np.uint64(NO_ADDRESS):
                bits, registers = mix(high, low), cluster["distinct"]
                register = bits // SETS % REGISTERS
                registers[side, register] = max(
                    registers[side, register], rank(bits // SETS // REGISTERS, 31)
                )
                _note(top[side], bits % SETS, high, low)
        port = port_of(kinds[place])
        _note(top[PORTS], mix(0, port) % SETS, np.uint64(0), np.uint64(port))


@lean
def note_candidates(summary: Array, table_kinds: Ints, rows: Ints, kinds: Ints) -> None:
    """Count, by kind, the flows that no cluster of their own kind took."""
    sets = len(summary) // WAYS
    for place in range(len(rows)):
        own, wider = kinds[place], on_any_port(kinds[place])
        if rows[place] == NOISE or table_kinds[rows[place]] != own:
            for turn in range(2 if rows[place] == NOISE and wider != own else 1):
                kind = wider if turn else own
                _note(summary, mix(0, kind) % sets, np.uint64(0), np.uint64(kind))


@lean_step
def _note(summary: Array, set_number: int, high: np.uint64, low: np.uint64) -> None:
    """Count a value. `summary` holds ENTRY rows as four unsigned integers."""
    least = first = set_number * WAYS
    for entry in range(first, first + WAYS):
        if summary[entry, 1] == low and summary[entry, 0] == high:
            summary[entry, 2] += np.uint64(1)
            return
        if summary[entry, 2] < summary[least, 2]:
            least = entry
    summary[least, 0], summary[least, 1], summary[least, 3] = high, low, summary[least, 2]
    summary[least, 2] += np.uint64(1)


@lean_step
def _bin(histograms: Floats, quantity: int, amount: float) -> None:
    if amount >= 0:
        # The exponent and the first bit of the fraction are a logarithm in half octaves.
        place = min(int(np.float64(1 + amount).view(np.int64) >> 51) - 2 * 1023, _BINS - 1)
        histograms[quantity, place, 0] += 1
        histograms[quantity, place, 1] += amount

"""Unusual vectors gathered by subject, and the moments at which a subject is worth a finding."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Floats, Floats32, Ints, State
from densewatch.findings import LINKING_SECONDS
from densewatch.flows.hashing import mix
from densewatch.jit import kernel, lean_step

_CASES, _SAMPLES = 32, 3
_LOW, _HIGH, _SUM, _SQUARES, _PEAK, _USUAL = range(6)
_GROWTH = 1.5
_SHORTEST_WAIT, _LONGEST_WAIT = 5.0, 240.0
# Findings are rationed. Thin evidence may spend half of the allowance, and updates a quarter more.
_ALLOWANCE, _SECONDS_PER_FINDING, _RECORDS_PER_FINDING = 400.0, 10.0, 5_000.0
_REAL_EVIDENCE = 0.25
_NEXT_DUE, _SPENT = range(2)

# `records` and `evidence` run from the subject's start. The rest is about its unreported records.
_CASE = np.dtype(
    [("subject", "<i8"), ("records", "<i8"), ("unreported", "<i8")]
    + [(name, "<f8") for name in ("evidence", "reported_evidence", "opened", "seen", "due")]
    + [(name, "<f8") for name in ("first_seen", "last_seen", "score")]
)


class UnusualRows(NamedTuple):
    """The unusual records among some consecutive ones."""

    rows: Ints
    subjects: Ints  # positive for a column and direction; a surge's is -1 minus its group
    weights: Floats  # of evidence
    scores: Floats
    points: Floats32
    usual: Floats32  # the nearest baseline cell of each
    samples: Ints  # each record's offset, then its bytes as words


class Case(NamedTuple):
    """A subject's unreported records. The bounds, mean and spread are of all its records."""

    row: int
    subject: int
    flows: int
    total: int
    seconds: float
    evidence: float
    first_seen: float
    last_seen: float
    score: float
    low: Floats
    high: Floats
    mean: Floats
    spread: Floats  # the variance on each axis
    peak: Floats  # the point with the highest score
    usual: Floats
    samples: Ints


class CaseTable:
    def __init__(self, width: int) -> None:
        self._arrays: dict[str, Array] = {
            "cases": np.zeros(_CASES, _CASE),
            "shapes": np.zeros((_CASES, 6, width)),
            "samples": np.zeros((_CASES, _SAMPLES, 1 + width), np.int64),
            "schedule": np.array([np.inf, -_ALLOWANCE]),
        }

    def is_due(self, now: float) -> bool:
        return bool(now >= self._arrays["schedule"][_NEXT_DUE])

    def gather(self, unusual: UnusualRows, now: Floats, dates: Floats, position: int) -> Iterator[Case]:
        """Go through the records at `now`, which start at stream `position`, yielding each case when due."""
        row = taken = 0
        while True:
            row, taken, index = _gather(row, taken, now, dates, position, *unusual, *self._arrays.values())
            if index < 0:
                return
            yield self._report(index, row)

    def flush(self) -> Iterator[Case]:
        for index in np.flatnonzero(self._arrays["cases"]["unreported"]):
            yield self._report(int(index), 0)

    def state(self) -> State:
        return dict(self._arrays)

    def restore(self, state: State) -> None:
        for name, array in self._arrays.items():
            array[:] = state[name][list(array.dtype.names)] if array.dtype.names else state[name]

    def _report(self, index: int, row: int) -> Case:
        cases, shapes, samples, _ = self._arrays.values()
        case, shape = cases[index], shapes[index].copy()
        flows, total = int(case["unreported"]), int(case["records"])
        report = Case(
            row=row,
            subject=int(case["subject"]),
            flows=flows,
            total=total,
            seconds=float(case["seen"] - case["opened"]),
            evidence=float(case["evidence"] - case["reported_evidence"]),
            first_seen=float(case["first_seen"]),
            last_seen=float(case["last_seen"]),
            score=float(case["score"]),
            low=shape[_LOW],
            high=shape[_HIGH],
            mean=shape[_SUM] / total,
            spread=shape[_SQUARES] / total - (shape[_SUM] / total) ** 2,
            peak=shape[_PEAK],
            usual=shape[_USUAL],
            samples=samples[index, :flows].copy(),
        )
        case["unreported"], case["reported_evidence"], case["due"] = 0, case["evidence"], np.inf
        samples[index] = 0
        return report


@lean_step
def _case_of(cases: Array, subject: int, now: float) -> int:
    """The subject's case. A new one replaces the case that has the least to lose."""
    weakest, least = 0, np.inf
    for index in range(len(cases)):
        if cases[index]["subject"] == subject:
            if now - cases[index]["seen"] > LINKING_SECONDS and not cases[index]["unreported"]:
                cases[index]["records"] = 0
            return index
    for index in range(len(cases)):
        case = cases[index]
        worth = case["evidence"] if now - case["seen"] <= LINKING_SECONDS or case["unreported"] else 0.0
        if worth < least:
            weakest, least = index, worth
    cases[weakest]["subject"], cases[weakest]["records"], cases[weakest]["unreported"] = subject, 0, 0
    return weakest


@lean_step
def _next_case(cases: Array, schedule: Floats, now: float, position: int) -> int:
    """A case that is due and can be afforded, or -1."""
    earned = now / _SECONDS_PER_FINDING + position / _RECORDS_PER_FINDING
    spent, next_due = max(schedule[_SPENT], earned - _ALLOWANCE), np.inf
    for index in range(len(cases)):
        case = cases[index]
        if not case["unreported"]:
            continue
        if case["due"] <= now:
            reserve = _ALLOWANCE / 4 if case["reported_evidence"] >= 1 else 1.0
            if earned - spent >= (reserve if case["evidence"] >= _REAL_EVIDENCE else _ALLOWANCE / 2):
                schedule[_SPENT] = spent + 1
                return index
            case["due"] = now + _SHORTEST_WAIT
        next_due = min(next_due, case["due"])
    schedule[_NEXT_DUE] = next_due
    return -1


@kernel
def _gather(
    first_row: int,
    taken: int,
    times: Floats,
    dates: Floats,
    position: int,
    rows: Ints,
    subjects: Ints,
    weights: Floats,
    scores: Floats,
    points: Floats32,
    usual: Floats32,
    records: Ints,
    cases: Array,
    shapes: Floats,
    samples: Ints,
    schedule: Floats,
) -> tuple[int, int, int]:
    """Stops at a case that is due, and returns the row and unusual row to go on from, and that case or -1."""
    index = 0
    for row in range(first_row, len(times)):
        now = times[row]
        if taken < len(rows) and rows[taken] == row:
            if subjects[taken] != cases[index]["subject"] or not cases[index]["unreported"]:
                index = _case_of(cases, subjects[taken], now)
            case = cases[index]
            fresh, held = case["records"] == 0, case["unreported"]
            if fresh:
                case["evidence"], case["reported_evidence"], case["opened"] = 0.0, 0.0, now
            if not held:
                case["first_seen"], case["score"] = dates[row], 0.0
                case["due"] = now + min(max((now - case["opened"]) / 8, _SHORTEST_WAIT), _LONGEST_WAIT)
            before = case["evidence"]
            case["seen"], case["last_seen"] = now, max(dates[row], case["first_seen"])
            case["records"], case["unreported"] = case["records"] + 1, held + 1
            case["evidence"] += weights[taken]
            highest = scores[taken] > case["score"]
            case["score"] = max(case["score"], scores[taken])
            for axis in range(points.shape[1]):
                value = np.float64(points[taken, axis])
                shapes[index, _LOW, axis] = value if fresh else min(shapes[index, _LOW, axis], value)
                shapes[index, _HIGH, axis] = value if fresh else max(shapes[index, _HIGH, axis], value)
                shapes[index, _SUM, axis] = value + (0.0 if fresh else shapes[index, _SUM, axis])
                shapes[index, _SQUARES, axis] = value**2 + (0.0 if fresh else shapes[index, _SQUARES, axis])
                if highest:
                    shapes[index, _PEAK, axis], shapes[index, _USUAL, axis] = value, usual[taken, axis]
            # Reservoir sampling, with the stream position in place of a random number.
            place = held if held < samples.shape[1] else mix(position + row, 0) % (held + 1)
            if place < samples.shape[1]:
                for word in range(records.shape[1]):
                    samples[index, place, word] = records[taken, word]
            # Report as the evidence grows, for the stream may stop at any record.
            enough = _GROWTH * case["reported_evidence"]
            if before <= enough < case["evidence"] or before < 1 <= case["evidence"]:
                case["due"] = now
            schedule[_NEXT_DUE] = min(schedule[_NEXT_DUE], case["due"])
            taken += 1
        if now >= schedule[_NEXT_DUE]:
            due = _next_case(cases, schedule, now, position + row)
            if due >= 0:
                return row, taken, due
    return len(times), taken, -1

"""Surges: a known kind of traffic arriving far faster than it ever has."""

import math

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Ints, State
from densewatch.jit import kernel
from densewatch.scoring.pacing import Pace

SECONDS = 60.0  # of fading, so a level is about a minute's records
_MARGIN = 100.0  # records; less than this is noise, whatever the ratio
_GRACE = 1_800.0

_GROUP = np.dtype(
    [
        ("level", "<f8"),
        ("seen", "<f8"),
        ("peak", "<f4"),  # the highest usual level
        ("high", "<f4"),  # the highest level since the last review
        ("accepted", "<f4"),
        ("trusted_until", "<f8"),
        ("first_surge", "<f8"),  # of a run of surges, or 0
        ("last_surge", "<f8"),
    ]
)


class Surges:
    def __init__(self, groups: int, ratio: float) -> None:
        self._groups, self._ratio, self._reviewed = np.zeros(groups, _GROUP), ratio, 0.0

    def observe(self, groups: Ints, counted: Bools, now: Floats, warm: bool, probation: float) -> Bools:
        """Which of the counted records belong to a surge."""
        return _observe(groups, counted, now, self._groups, self._ratio, warm, probation)

    def levels(self, group: int) -> tuple[float, float]:
        """The highest recent level and the highest usual one."""
        found = self._groups[group]
        return float(max(found["high"], found["level"])), float(found["peak"])

    def review(self, pace: Pace) -> None:
        """Let each peak follow its group, to twice its height at most, unless the group has surged."""
        if pace.now - self._reviewed < max(pace.settling, SECONDS):
            return
        groups, since, self._reviewed = self._groups, self._reviewed, pace.now
        calm = groups["last_surge"] <= since
        # An accepted surge must not become usual, or the acceptance could not be undone.
        calm &= (groups["accepted"] == 0) | (groups["high"] <= self._ratio * groups["peak"] + _MARGIN)
        reached = np.minimum(groups["high"], 2 * groups["peak"] + _MARGIN / 2) * calm
        groups["peak"] = np.maximum(groups["peak"] * pace.fade_since(since), reached)
        groups["high"] = 0

    def trust(self, groups: Ints, now: float) -> None:
        """Take whatever these groups do next as usual: traffic that served its probation has joined them."""
        self._groups["trusted_until"][groups] = now + _GRACE

    def accept(self, groups: Ints, level: float) -> None:
        self._groups["accepted"][groups] = np.maximum(self._groups["accepted"][groups], level)

    def forget_acceptances(self) -> None:
        self._groups["accepted"] = 0

    def state(self) -> State:
        return {"groups": self._groups, "reviewed": self._reviewed}

    def restore(self, state: State) -> None:
        self._groups[:], self._reviewed = state["groups"], state["reviewed"]


@kernel
def _observe(
    indices: Ints, counted: Bools, times: Floats, groups: Array, ratio: float, warm: bool, probation: float
) -> Bools:
    surging = np.zeros(len(indices), np.bool_)
    for row in range(len(indices)):
        if not counted[row]:
            continue
        group, now = groups[indices[row]], times[row]
        group["level"] = group["level"] * math.exp((group["seen"] - now) / SECONDS) + 1
        group["seen"], group["high"] = now, max(group["high"], group["level"])
        if not warm or now < group["trusted_until"]:
            group["peak"] = max(group["peak"], group["level"])
        elif group["level"] > ratio * max(group["peak"], group["accepted"]) + _MARGIN:
            if not group["first_surge"] or now - group["last_surge"] > probation / 2:
                group["first_surge"] = now
            group["last_surge"] = now
            if now - group["first_surge"] < probation:
                surging[row] = True
            else:
                group["trusted_until"], group["first_surge"] = now + _GRACE, 0.0
    return surging

"""Surges: a known kind of vector arriving far faster than it ever has."""

import math

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Ints, State
from densewatch.jit import kernel
from densewatch.scoring.schedule import WindowSchedule

_SECONDS = 60.0  # of fading, so a level is about a minute's records
_RATIO = 2.0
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
    def __init__(self, groups: int) -> None:
        self._groups, self._reviewed = np.zeros(groups, _GROUP), 0.0

    def observe(self, groups: Ints, counted: Bools, now: Floats, schedule: WindowSchedule) -> Bools:
        """Which of the counted records belong to a surge."""
        return _observe(groups, counted, now, self._groups, schedule.warm, schedule.probation)

    def levels(self, group: int) -> tuple[float, float]:
        """The highest recent level and the highest usual one."""
        found = self._groups[group]
        return float(max(found["high"], found["level"])), float(found["peak"])

    def review(self, schedule: WindowSchedule) -> None:
        """Let each peak follow its group, to twice its height at most, unless the group has surged."""
        if schedule.now - self._reviewed < max(schedule.settling, _SECONDS):
            return
        groups, since, self._reviewed = self._groups, self._reviewed, schedule.now
        # The level takes some minutes to fall after a surge, and would teach the peak on its way down.
        calm = groups["last_surge"] <= max(since - 5 * _SECONDS, 0.0)
        # An accepted surge must not become usual, or the acceptance could not be undone.
        highest = np.where(groups["accepted"] > 0, groups["peak"], 2 * groups["peak"] + _MARGIN / 2)
        reached = np.minimum(groups["high"], highest) * calm
        groups["peak"] = np.maximum(groups["peak"] * schedule.fade_since(since), reached)
        groups["high"] = 0

    def trust(self, groups: Ints, now: float) -> None:
        """Take whatever these groups do next as usual: traffic that served its probation has joined them."""
        self._groups["trusted_until"][groups] = now + _GRACE

    def distrust(self, groups: Ints) -> None:
        """Begin their probation again."""
        self._groups["trusted_until"][groups] = self._groups["first_surge"][groups] = 0

    def set_acceptances(
        self, accepted: list[tuple[Ints, float]], confirmed: list[tuple[Ints, float]]
    ) -> None:
        """Each is some groups and the level that they reached."""
        levels = self._groups["accepted"]
        levels[:] = 0
        for groups, level in accepted:
            levels[groups] = np.maximum(levels[groups], level)
        for groups, _ in confirmed:
            levels[groups] = 0

    def state(self) -> State:
        return {"groups": self._groups, "reviewed": self._reviewed}

    def restore(self, state: State) -> None:
        self._groups[:], self._reviewed = state["groups"], state["reviewed"]


@kernel
def _observe(
    indices: Ints, counted: Bools, times: Floats, groups: Array, warm: bool, probation: float
) -> Bools:
    surging = np.zeros(len(indices), np.bool_)
    for row in range(len(indices)):
        if not counted[row]:
            continue
        group, now = groups[indices[row]], times[row]
        group["level"] = group["level"] * math.exp((group["seen"] - now) / _SECONDS) + 1
        group["seen"], group["high"] = now, max(group["high"], group["level"])
        if not warm or now < group["trusted_until"]:
            group["peak"] = max(group["peak"], group["level"])
        elif group["level"] > _RATIO * max(group["peak"], group["accepted"]) + _MARGIN:
            if not group["first_surge"] or now - group["last_surge"] > probation / 2:
                group["first_surge"] = now
            group["last_surge"] = now
            if now - group["first_surge"] < probation:
                surging[row] = True
            else:
                group["trusted_until"], group["first_surge"] = now + _GRACE, 0.0
    return surging

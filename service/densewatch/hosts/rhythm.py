"""Whether a pair's conversations repeat in size, and come at a steady beat."""

import math

import numpy as np

from densewatch.hosts.conversation import Fact
from densewatch.jit import lean_step

RHYTHM_FIELDS = [
    ("alike_since", "<f8"),
    ("visits", "<i8"),
    ("visited", "<f8"),  # when the latest visit began
    *((name, "<f4") for name in ("period", "up_size", "down_size")),  # running typical values
    ("steady", "<i4"),  # a bit for each recent visit: whether it kept the beat and the size
    ("unlike", "<i4"),  # a bit for each recent conversation of another size
    ("alike", "<i4"),  # consecutive conversations of like sizes
]
_VISIT_SECONDS = 2.0  # connections that begin this close together are one visit
_SHORTEST_GAP, _LONGEST_GAP = 0.35, 1.8  # of the period: jitter of up to a half, and the estimate's error
_ALIKE_RATIO, _BEAT_RATIO = 1.3, 2.0  # of sizes; a beat is evidence too, so it allows for padding
_REMEMBERED, _STEADY_SHARE = 24, 0.8
ALIKE_STREAK, BEAT_STREAK = 2, 3  # conversations that it takes to see one size, and one beat
LONGEST_STREAK = 16
_SETTLED = 8  # visits after which the typical values move no faster


@lean_step
def _ratio(value: float, typical: float) -> float:
    return max(value + 1, typical + 1) / min(value + 1, typical + 1)


@lean_step
def _follow(typical: float, value: float, count: int) -> float:
    """A running mean, which one odd value cannot move far."""
    if count <= 1 or not typical:
        return value
    return typical + (min(max(value, typical / 2), 2 * typical) - typical) / min(count, _SETTLED)


@lean_step
def compare(pair: np.void, one: np.void) -> int:
    """Count an answered conversation, and return its facts."""
    up, down, gap = one["up_bytes"], one["down_bytes"], one["start"] - pair["visited"]
    ratio = max(_ratio(up, pair["up_size"]), _ratio(down, pair["down_size"])) if pair["visits"] else math.inf
    alike = ratio <= _ALIKE_RATIO
    pair["alike"] = pair["alike"] + 1 if alike else 0
    pair["alike_since"] = pair["alike_since"] if alike else one["start"]
    one["streak"], one["streak_seconds"] = pair["alike"], one["start"] - pair["alike_since"]
    # Like sizes also come by chance, but not fourteen times in sixteen.
    pair["unlike"] = (pair["unlike"] << 1 | (pair["visits"] > 0 and not alike)) & (1 << LONGEST_STREAK) - 1
    unlike = pair["unlike"] & pair["unlike"] - 1  # all but one
    if pair["answered"] >= LONGEST_STREAK:
        unlike &= unlike - 1
    facts = Fact.ALIKE.value * (pair["alike"] >= ALIKE_STREAK and not unlike)
    # Having lost the beat, the typical values begin again.
    count = pair["visits"] + 1 if pair["steady"] & 0xF else 1
    pair["up_size"], pair["down_size"] = (
        _follow(pair["up_size"], up, count + alike),
        _follow(pair["down_size"], down, count + alike),
    )
    if abs(gap) < _VISIT_SECONDS:
        return facts
    on_beat = _SHORTEST_GAP * pair["period"] <= gap <= _LONGEST_GAP * pair["period"]
    if pair["visits"] and gap > 0:
        pair["period"] = _follow(pair["period"], gap, count + on_beat)
    kept = ratio <= _BEAT_RATIO and (on_beat or pair["visits"] == 1)
    pair["steady"] = (pair["steady"] << 1 | kept) & (1 << _REMEMBERED) - 1
    steady = 0
    for visit in range(_REMEMBERED):
        steady += pair["steady"] >> visit & 1
    rhythmic = steady >= max(_STEADY_SHARE * min(pair["visits"], _REMEMBERED), BEAT_STREAK)
    pair["visited"], pair["visits"] = one["start"], pair["visits"] + 1
    return facts | Fact.RHYTHMIC.value * rhythmic


def is_steady(pair: np.void) -> bool:
    """Whether its `period` is worth showing."""
    remembered = min(max(int(pair["visits"]), _SETTLED), _REMEMBERED)
    return int(pair["steady"]).bit_count() >= _STEADY_SHARE * remembered

"""How long something steady may pause before it counts as silent."""

from densewatch.jit import lean_step

SHORTEST_SILENCE, PAUSE_FACTOR = 900.0, 4.0
FULL_DAY = 26 * 3600.0  # a day and its night


@lean_step
def longest_pause(longest: float, pause: float, known_for: float) -> float:
    """With one more pause. An outage is learnt only in part, or it would excuse the next."""
    is_outage = known_for - pause > FULL_DAY and pause > max(SHORTEST_SILENCE, PAUSE_FACTOR * longest)
    return min(2 * longest, pause) if is_outage else max(longest, pause)

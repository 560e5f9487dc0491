"""Model time, in which weights halve every 1 / decay units."""

import numpy as np

from densewatch.arrays import Floats, State
from densewatch.jit import kernel

DEFAULT_DECAY = 0.25
HALF_LIFE_SECONDS = 300.0
LONGEST_HALF_LIFE_RECORDS = 30e6


class Ageing:
    """Turns record counts and timestamps into model time.

    If `paced`, timestamps are seconds, and a half-life takes both HALF_LIFE_SECONDS and as many records as it
    would without timestamps. So a trickle keeps enough records to cluster, a torrent keeps more than an
    instant, and an outage erases nothing. Otherwise timestamps are model time already.
    """

    def __init__(self, stream_speed: float, *, paced: bool) -> None:
        self._stream_speed, self._paced = stream_speed, paced
        self.now, self._untimed_records = 0.0, 0
        self._from_timestamps = self._last_timestamp = self._owed = 0.0

    def advance(self, count: int, timestamps: Floats | None) -> Floats:
        if timestamps is None:
            counts = np.arange(self._untimed_records, self._untimed_records + count)
            times = self._from_timestamps + counts / self._stream_speed
            self._untimed_records += count
        else:
            if self._paced:
                readings = (self._from_timestamps, self._last_timestamp, self._owed)
                timestamps, self._last_timestamp, self._owed = _pace(
                    timestamps, self._stream_speed, *readings
                )
            self._from_timestamps = float(timestamps[-1])
            times = timestamps + self._untimed_records / self._stream_speed
        self.now = float(times[-1])
        return times

    def state(self) -> State:
        return {
            "now": self.now,
            "untimed_records": self._untimed_records,
            "from_timestamps": self._from_timestamps,
            "last_timestamp": self._last_timestamp,
            "owed": self._owed,
        }

    def restore(self, state: State) -> None:
        self.now, self._untimed_records, self._from_timestamps, self._last_timestamp, self._owed = (
            state[name] for name in self.state()
        )


@kernel
def _pace(seconds: Floats, speed: float, now: float, last: float, owed: float) -> tuple[Floats, float, float]:
    half_life = 1 / DEFAULT_DECAY
    times = np.empty(len(seconds))
    for row in range(len(seconds)):
        owed = min(owed + (seconds[row] - last) * (half_life / HALF_LIFE_SECONDS), half_life)
        last = seconds[row]
        # A clock that has never moved belongs to records that carry no time.
        step = min(max(owed, half_life / LONGEST_HALF_LIFE_RECORDS), 1 / speed) if last else 1 / speed
        owed = max(owed - step, 0.0)
        now += step
        times[row] = now
    return times, last, owed

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from densewatch.clock import Clock

START = 1_700_000_000.0


def service_clock():
    return Clock(window=31, tolerance=2.0, longest_gap=3600.0)


def steady(count, start=START):
    return start + np.arange(count, dtype=float)


@pytest.mark.parametrize("stray", [0.0, START - 500, START + 500, 4e9, np.nan, np.inf])
@pytest.mark.parametrize("place", [0, 1, 20, 100])
def test_one_stray_time_does_not_move_the_clock(stray, place):
    times = steady(200)
    times[place] = stray
    ticks = service_clock().advance(times)
    assert ticks.calendar[-1] == START + 199 - 15
    assert ticks.elapsed[-1] == pytest.approx(184, abs=3)
    assert ticks.calendar[place + 3 :].max() == ticks.calendar[-1]


def test_a_real_gap_is_believed_but_ages_the_stream_only_so_far():
    ticks = service_clock().advance(np.concatenate([steady(100), steady(100, START + 1e6)]))
    assert ticks.calendar[-1] == START + 1e6 + 84
    assert ticks.elapsed[-1] == pytest.approx(3600 + 183, abs=2)


def test_the_clock_runs_on_after_a_run_of_wrong_times():
    ticks = service_clock().advance(np.concatenate([steady(100), steady(50, 4e9), steady(1000, START + 150)]))
    assert ticks.calendar[-1] == START + 150 + 984
    assert ticks.elapsed[-1] - ticks.elapsed[-101] == 100


@given(
    st.lists(st.floats(allow_nan=True, min_value=None) | st.floats(0, 5000), max_size=120),
    st.integers(0, 120),
)
def test_time_never_falls_and_survives_a_restart_anywhere(times, cut):
    times = np.array(times, float)
    whole = service_clock().advance(times)
    first, second = service_clock(), service_clock()
    before = first.advance(times[:cut])
    second.restore(first.state())
    after = second.advance(times[cut:])
    assert (np.diff(whole.elapsed) >= 0).all()
    np.testing.assert_array_equal(np.concatenate([before, after], axis=1), whole)


@pytest.mark.parametrize(
    "errors", [(0, -7200), (-7200, 0), (0, -3640), (0, -7200, -14_400), (0, -1e9, 86_400)]
)
def test_records_that_alternate_between_clocks_age_the_stream_once(errors):
    """Each exporter in turn reports the same 20 seconds."""
    burst = np.linspace(0, 20, 400)
    times = np.concatenate(
        [START + start + error + burst for start in range(0, 6000, 20) for error in errors]
    )
    elapsed = service_clock().advance(times).elapsed
    assert elapsed[-1] - elapsed[len(times) // 10] == pytest.approx(5400, abs=60)
    assert elapsed[-1] < 6100 + 3600 * (len(errors) - 1)


@pytest.mark.parametrize(("pause", "strays"), [(1, []), (1, [START + 1500] * 10), (600, []), (600, [4e9])])
def test_the_latest_time_is_that_of_the_last_record_that_is_no_stray(pause, strays):
    clock, times = service_clock(), START + pause * np.arange(100.0)
    clock.advance(np.append(times, strays))
    assert clock.latest() == times[-1]

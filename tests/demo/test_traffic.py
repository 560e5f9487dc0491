import numpy as np

from densewatch.demo.traffic import normal_traffic

NOW = 1_700_000_000.0


def ends_of(flows):
    return flows["time"] + flows["duration"]


def test_normal_traffic_fills_the_period_in_order_and_repeats_with_its_seed():
    flows = normal_traffic(NOW, 100, 50, seed=1)
    assert len(flows) == 5000
    assert np.diff(ends_of(flows)).min() > -0.002
    assert NOW - 0.002 < ends_of(flows).min() < NOW + 1
    assert NOW + 99 < ends_of(flows).max() < NOW + 100.002
    assert np.array_equal(flows, normal_traffic(NOW, 100, 50, seed=1))
    assert not np.array_equal(flows, normal_traffic(NOW, 100, 50, seed=2))

import numpy as np
import pytest
from scipy.stats import false_discovery_control

from densewatch.clustering.discoveries import null_share, threshold
from tests.support.gaussian_reference import q_values


def mixed(seed):
    """1,800 ordinary p-values, then 200 small ones."""
    rng = np.random.default_rng(seed)
    return np.append(rng.random(1800), rng.beta(0.1, 10, 200))


@pytest.mark.parametrize("fdr", [0.01, 0.1, 0.3])
@pytest.mark.parametrize("decimals", [3, 15])
def test_flags_the_records_whose_q_value_is_within_the_level(fdr, decimals):
    p = mixed(0).round(decimals)
    assert np.array_equal(p <= threshold(p, fdr), q_values(p) <= fdr)


def test_is_benjamini_hochberg_when_all_records_are_taken_to_be_ordinary():
    p = mixed(1)
    assert np.array_equal(p <= threshold(p, 0.05, ordinary_share=1), false_discovery_control(p) <= 0.05)


def test_the_share_of_false_flags_is_near_the_level():
    flags = [p <= threshold(p, 0.1) for p in map(mixed, range(100))]
    assert np.mean([flagged[:1800].sum() / flagged.sum() for flagged in flags]) == pytest.approx(
        0.1, abs=0.01
    )


def test_tied_p_values_count_together():
    assert threshold(np.append(np.full(100, 0.001), np.linspace(0.01, 1, 1900)), 0.05) >= 0.001


def test_without_discoveries_it_is_what_a_lone_outlier_would_need():
    assert threshold(np.linspace(0.2, 1, 1000), 0.1) == pytest.approx(1e-4)
    assert threshold(np.empty(0), 0.1) == 0.1


def test_the_null_share_is_estimated_and_never_zero():
    assert null_share(mixed(2)) == pytest.approx(0.9, abs=0.03)
    assert null_share(np.zeros(100)) > 0

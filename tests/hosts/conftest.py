import numpy as np
import pytest

from densewatch.demo.traffic import normal_traffic
from tests.support.attacks import MONDAY


@pytest.fixture(scope="session")
def office():
    """An hour of it."""
    return normal_traffic(MONDAY, 3600, rate=3)


@pytest.fixture
def rng():
    return np.random.default_rng(0)

import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.support.kafka_fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which the repository may not hold."""
    folder = os.environ.get("DENSEWATCH_TEST_DATA")
    if not folder:
        pytest.skip("set DENSEWATCH_TEST_DATA to the folder of public data sets")
    return Path(folder)

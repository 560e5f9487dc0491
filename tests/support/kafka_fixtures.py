"""Fixtures that give tests the real broker."""

import os

import pytest

from tests.support.kafka_broker import REUSE_VARIABLE, NoBrokerError, started_broker


@pytest.fixture(scope="session")
def managed_broker():
    """A `Broker` of this session's own, for tests that restart it or use its secured listener."""
    try:
        with started_broker() as broker:
            yield broker
    except NoBrokerError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def kafka_broker(request):
    """The address of a real broker. It may be shared, so give topics and groups names of their own."""
    return os.environ.get(REUSE_VARIABLE) or request.getfixturevalue("managed_broker").address

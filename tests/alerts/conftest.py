import pytest

from densewatch.alerts.store import AlertStore
from densewatch.state.directory import StateDirectory
from tests.alerts.examples import Clock


@pytest.fixture
def state(tmp_path):
    return StateDirectory(tmp_path / "state")


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def store(state, clock):
    store = AlertStore(state, clock)
    yield store
    store.close()


@pytest.fixture
def add(state, store):
    def add(*findings):
        state.journal.add_findings(findings)
        store.catch_up()

    return add

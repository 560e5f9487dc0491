import pytest

from tests.worker.rig import Rig


@pytest.fixture
def rig(kafka_broker, tmp_path):
    return Rig(kafka_broker, tmp_path)

"""Each drill ends with the models, counts, findings and alerts of an unbroken run on the same log."""

import sys

import pytest

from tests.worker import drill as faults
from tests.worker.drill import Drill

pytestmark = [pytest.mark.kafka, pytest.mark.skipif(sys.platform != "linux", reason="drills use prlimit")]


@pytest.mark.parametrize("fault", faults.FAULTS, ids=lambda fault: fault.__name__)
def test_a_fault_under_load_changes_nothing(managed_broker, tmp_path, fault):
    with Drill(managed_broker, tmp_path, seed=faults.FAULTS.index(fault)) as drill:
        drill.await_progress()
        fault(drill)

"""Each drill ends with the models, counts, findings and alerts of an unbroken run on the same log."""

import sys

import pytest

from tests.worker import drill as faults
from tests.worker.drill import Drill

pytestmark = [pytest.mark.kafka, pytest.mark.skipif(sys.platform != "linux", reason="drills use prlimit")]


# Setting up and checking a drill costs more than most faults do, so several share one.
# A restart of the broker is slow, and the one under load is left to the soak.
DRILLS = [faults.FAULTS[first:-1:3] for first in range(3)]


@pytest.mark.parametrize("plan", DRILLS, ids=lambda plan: "-".join(fault.__name__ for fault in plan))
def test_faults_under_load_change_nothing(managed_broker, tmp_path, plan):
    with Drill(managed_broker, tmp_path, seed=DRILLS.index(plan)) as drill:
        for fault in plan:
            drill.await_progress()
            fault(drill)

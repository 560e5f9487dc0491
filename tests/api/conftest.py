import json
import shutil

import numpy as np
import pytest

from densewatch.state.directory import StateDirectory
from tests.api.service import office_with_a_scan, serving, work_through


@pytest.fixture
def state(tmp_path):
    return StateDirectory(tmp_path / "state")


@pytest.fixture(scope="session")
def worked_folder(tmp_path_factory):
    """Two partitions of flows with a scan and a bad record, and a topic of vectors in two blobs."""
    state = StateDirectory(tmp_path_factory.mktemp("worked"))
    work_through(state, "flows", [*office_with_a_scan(), b"<script>not a flow"], partitions=2)
    points = np.random.default_rng(0).normal(size=(8000, 2)) + 20 * (np.arange(8000) % 2)[:, None]
    work_through(state, "points", [json.dumps({"x": x, "y": y}).encode() for x, y in points.tolist()])
    state.journal.close()
    return state.root


@pytest.fixture
def worked_state(worked_folder, tmp_path):
    return StateDirectory(shutil.copytree(worked_folder, tmp_path / "worked"))


@pytest.fixture(scope="module")
def api(worked_folder, tmp_path_factory):
    """For tests that change nothing."""
    with serving(
        StateDirectory(shutil.copytree(worked_folder, tmp_path_factory.mktemp("api") / "state"))
    ) as client:
        yield client

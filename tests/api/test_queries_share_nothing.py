"""Requests run on many threads over one view, so none may write to it, not even to a scratch row."""

import gc
import json
from concurrent.futures import ThreadPoolExecutor
from types import FunctionType, ModuleType
from typing import get_args

import numpy as np
import pytest

from densewatch import archive
from densewatch.api.scoring import score
from densewatch.pipeline.options import ModelName
from densewatch.pipeline.partition import Pipeline
from densewatch.views.topic import Query, TopicView
from tests.support.streams import START, blobs, learnt, office, packed, scan


def arrays_within(root):
    found, waiting = {}, [root]
    while waiting:
        part = waiting.pop()
        if id(part) not in found and not isinstance(part, type | ModuleType | FunctionType):
            found[id(part)] = part
            waiting += gc.get_referents(part)
    return [part for part in found.values() if isinstance(part, np.ndarray)]


@pytest.mark.parametrize("model", get_args(ModelName))
@pytest.mark.parametrize("kind", ["flows", "vectors"])
def test_queries_write_nothing_and_agree_across_threads(kind, model, state):
    if kind == "flows":
        messages, posted = office(seconds=700, rate=4), [office(START + 700, 100), scan(START + 700, 400)]
    else:
        messages, posted = blobs([[0, 0], [20, 5]], 5200)[0], [blobs([[x, 0]], 400)[0] for x in (0, 9)]
    pipeline = Pipeline.from_state(archive.unpack(packed(learnt(messages, model=model))))
    view = TopicView("flows", {0: pipeline}, lambda number: state.partition("flows", number).history)
    stored, arrays = packed(pipeline), arrays_within(pipeline.stages)
    before = [array.tobytes() for array in arrays]

    def ask(records):
        view.clusters(), view.clusters(Query(granularity=2.0)), view.micro_clusters(), view.events()
        return json.loads(score(view, b"\n".join(records), None))["items"]

    alone = list(map(ask, posted))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(ask, posted * 10)) == alone * 10
    assert min(verdict["p_value"] for verdict in alone[1]) < 0.05 < max(v["p_value"] for v in alone[0])
    assert [a.shape for a, old in zip(arrays, before, strict=True) if a.tobytes() != old] == []
    assert packed(pipeline) == stored

"""Every cluster that records.csv names is described in clusters.json."""

import json
from collections import Counter

import numpy as np

from densewatch.analysis import run
from densewatch.cli.files import analyze
from densewatch.config import Settings
from densewatch.feeds.encode import json_lines
from densewatch.flows.records import Batch
from tests.cli.test_files import records_in, written
from tests.support.flow_kinds import HOUR, in_order, probes, service
from tests.support.streams import blobs


def analyzed(folder, messages):
    analyze(Settings(), [written(folder / "input.json", messages)], folder / "out")
    named = Counter(int(record["cluster"]) for record in records_in(folder / "out"))
    del named[-1]
    return named, {c["id"]: c for c in json.loads((folder / "out" / "clusters.json").read_text())["clusters"]}


def test_each_flow_cluster_has_counted_the_very_records_that_name_it(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(run, "BLOCK_RECORDS", 3000)
    flows = in_order(service(443, 0, 9 * HOUR, 7000), probes(np.arange(1, 901), HOUR, 60, 900))
    named, described = analyzed(tmp_path, json_lines(Batch(flows, np.arange(len(flows)))).splitlines())
    assert {cluster: about["counts"]["flows"] for cluster, about in described.items()} == named
    assert [about["state"] for about in described.values()] == ["active", "ended"]
    assert "Clusters: 1, and 1 that ended." in capsys.readouterr().out


def test_a_cluster_of_vectors_that_has_ended_is_described_as_it_was(tmp_path, capsys):
    named, described = analyzed(
        tmp_path, blobs([[0, 0], [40, 0]], 6000)[0] + blobs([[0, 0], [0, 40]], 60_000, 1)[0]
    )
    assert described.keys() == named.keys()
    (ended,) = (about for about in described.values() if about["state"] == "ended")
    assert (round(ended["center"]["x0"], -1), ended["size"]) == (40, 0)
    assert "Clusters: 2, and 1 that ended." in capsys.readouterr().out

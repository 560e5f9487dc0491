"""How well scores rank attacks above ordinary records, beside two well-known detectors."""

import numpy as np
from river.anomaly import HalfSpaceTrees
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.common import kdd99, print_table, unit_scaled
from benchmarks.detection.harness import Partition, column_names, luflow
from densewatch.demo.incidents import ipv4
from densewatch.flows.features import flow_features
from densewatch.scoring.options import DetectionOptions


def luflow_pair(first, second, addresses=True):
    flows, attacks = (np.concatenate(parts) for parts in zip(luflow(first), luflow(second), strict=True))
    if not addresses:
        flows["src_lo"], flows["dst_lo"] = ipv4("10.0.0.1"), ipv4("10.0.0.2")
    return flows, attacks


def quality(attacks, scores, warm_up):
    return [
        f"{measure(attacks[warm_up:], scores[warm_up:]):.4f}"
        for measure in (roc_auc_score, average_precision_score)
    ]


def isolation_forest(X, warm_up):
    return -IsolationForest(random_state=0).fit(X[:warm_up]).score_samples(X)


def half_space_trees(X):
    """It needs each column's range, and is given the true one."""
    model, scores = HalfSpaceTrees(seed=0), np.empty(len(X))
    for row, values in enumerate(unit_scaled(X)):
        record = dict(enumerate(values.tolist()))
        scores[row] = model.score_one(record)
        model.learn_one(record)
    return scores


def compare(name, scores, X, attacks, warm_up):
    peers = isolation_forest(X, warm_up), half_space_trees(X)
    return [name, *(figure for each in (scores, *peers) for figure in quality(attacks, each, warm_up))]


def rows():
    options = DetectionOptions()
    for pair in ((18, 21), (26, 28)):
        name = "LUFlow {} then {}".format(*pair)
        flows, attacks = luflow_pair(*pair)
        scores = Partition().observe(flows).scores
        yield compare(name, scores, flow_features(flows), attacks, options.warm_up_flows)
        scores = Partition().observe(luflow_pair(*pair, addresses=False)[0]).scores
        yield [f"{name}, constant addresses", *quality(attacks, scores, options.warm_up_flows), *["same"] * 4]
    X, classes = kdd99()
    scores = Partition(columns=column_names(X.shape[1])).observe(X).scores
    yield compare("KDD'99, raw columns", scores, X, classes != "normal", options.warm_up_records)


def main():
    detectors = ("densewatch", "Isolation Forest", "Half-Space Trees")
    header = ["Stream", *(f"{name} {measure}" for name in detectors for measure in ("AUC", "AP"))]
    print_table("Ranking after warm-up: ROC AUC and average precision", header, rows())

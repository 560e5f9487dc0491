"""How well scores rank attacks above ordinary records, beside two well-known detectors."""

import copy

import numpy as np
import pandas as pd
from river.anomaly import HalfSpaceTrees
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.common import data_path, kdd99, print_table, unit_scaled
from densewatch.demo.incidents import forged_flood, ipv4, port_scan
from densewatch.flows.features import flow_features
from densewatch.flows.schema import ABSENT
from densewatch.scoring.options import DetectionOptions
from tests.support.incident_flows import host_sweep, reflection, split_by_direction
from tests.support.public_flows import read_flows
from tests.support.scoring import mix_in, new_pipeline, process

BACKGROUNDS = ("luflow-2020-12-17.csv.gz", "rita-server.csv.gz", "ugr16-isp-day.csv.gz")
ATTACKS = {"Port scan": port_scan, "Slow sweep": host_sweep, "Flood": forged_flood, "Reflection": reflection}


def luflow(day):
    """The flows of a day in December 2020, and which are not benign."""
    name = f"luflow-2020-12-{day}.csv.gz"
    labels = pd.read_csv(data_path(f"flows/{name}"), usecols=["label"])["label"]
    return read_flows(data_path(f"flows/{name}")), labels.to_numpy() != "benign"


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
        scores = process(new_pipeline(), flows).scores
        yield compare(name, scores, flow_features(flows), attacks, options.warm_up_flows)
        scores = process(new_pipeline(), luflow_pair(*pair, addresses=False)[0]).scores
        yield [f"{name}, constant addresses", *quality(attacks, scores, options.warm_up_flows), *["same"] * 4]
    X, classes = kdd99()
    scores = process(new_pipeline(), X).scores
    yield compare("KDD'99, raw columns", scores, X, classes != "normal", options.warm_up_records)


def flagged(name):
    """The outlying share of a real capture, and of each attack when it is mixed into the last third."""
    flows, pipeline, rng = read_flows(data_path(f"flows/{name}")), new_pipeline(), np.random.default_rng(1)
    learnt, rest = np.split(flows, [2 * len(flows) // 3])
    shares = [process(pipeline, learnt).outliers.mean()]
    for make in ATTACKS.values():
        attack = make(rng, np.median(rest["time"][:100]) + 60)
        one_way = (flows["rev_packets"] == ABSENT).all()
        mixed, is_attack = mix_in(rest, split_by_direction(attack) if one_way else attack)
        shares.append(process(copy.deepcopy(pipeline), mixed).outliers[is_attack].mean())
    return [name.split(".")[0], *(f"{share:.2%}" for share in shares)]


def main():
    detectors = ("densewatch", "Isolation Forest", "Half-Space Trees")
    header = ["Stream", *(f"{name} {measure}" for name in detectors for measure in ("AUC", "AP"))]
    print_table("Ranking after warm-up: ROC AUC and average precision", header, rows())
    print_table("Records that are outliers", ["Capture", "Its own", *ATTACKS], map(flagged, BACKGROUNDS))

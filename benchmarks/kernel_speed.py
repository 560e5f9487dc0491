"""The micro-cluster models beside River's DenStream, on one core.

Times are CPU time from an empty model: the best of a few runs, or River's only one.
"""

import time
from dataclasses import replace

import numpy as np
from river import cluster

from benchmarks.common import data_path, kdd99, print_table, real_flows, unit_scaled
from densewatch import DenStream, HDDStream, HSDStream, archive
from densewatch.clustering.summary import MicroClusters
from densewatch.demo.traffic import normal_traffic
from densewatch.flows.features import flow_features

PAPER = {"mu": 10, "beta": 0.2, "decay": 0.25, "stream_speed": 1000, "n_init": 1000}
BATCH = 10_000


def seconds(work, runs=4):
    def once():
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(once() for _ in range(runs))


def rate(model, X):
    def learn():
        model.fit(X[:BATCH])
        for start in range(BATCH, len(X), BATCH):
            model.partial_fit(X[start : start + BATCH])

    return len(X) / seconds(learn)


def beside_river(name, X, epsilon):
    ours = DenStream(epsilon, **PAPER)
    theirs = cluster.DenStream(0.25, beta=0.2, mu=10, epsilon=epsilon, n_samples_init=1000, stream_speed=1000)
    their_seconds = 0.0
    for start in range(0, len(X), BATCH):
        records = [dict(enumerate(row)) for row in X[start : start + BATCH].tolist()]
        their_seconds += seconds(lambda records=records: list(map(theirs.learn_one, records)), runs=1)
    our_rate, their_rate = rate(ours, X), len(X) / their_seconds
    counts = len(ours.micro_clusters()), len(theirs.p_micro_clusters)
    return name, len(X), our_rate, their_rate, our_rate / their_rate, *counts


def self_tuning(name, model, raw, scaled):
    tuned, paper = rate(model, raw), rate(DenStream(0.1, **PAPER), scaled)
    return name, tuned, paper, tuned / paper


def with_more_micro_clusters(name, X):
    """Slow fading and a falling epsilon give about 500 and then about 5,000 micro-clusters."""
    first, model = None, DenStream(1.0, **PAPER | {"decay": 0.001})
    for wanted in (500, 5000):
        while len(model.fit(X).micro_clusters()) < wanted and model.epsilon > 1e-4:
            model.epsilon *= 0.9
        cost = 1e9 / rate(model, X)
        first = first or cost
        yield name, model.epsilon, len(model.micro_clusters()), cost, cost / first


def every_model(name, X, models):
    first = None
    for model in models:
        learning = rate(model, X)
        first = first or learning
        model.cluster()
        recent = X[-4000:]
        predicting = len(recent) / seconds(lambda model=model, recent=recent: model.predict(recent))
        size = len(archive.pack(model.state())) / 1000
        yield (
            name,
            type(model).__name__,
            learning,
            learning / first,
            predicting,
            len(model.micro_clusters()),
            size,
        )


def on_request(X):
    def pool(models):
        parts = [model.micro_clusters() for model in models]
        return MicroClusters.concatenate(
            [replace(part, ids=part.ids * 64 + n) for n, part in enumerate(parts)]
        )

    def learnt(seed, size, **settings):
        rows = X[np.random.default_rng(seed).integers(len(X), size=size)]
        return DenStream(standardize=False, **settings).fit(rows, timestamps=np.arange(size) / 1000)

    for name, micro in {
        "one partition, default budget": pool([learnt(0, 100_000)]),
        "one partition, larger budget": pool([learnt(0, 200_000, max_micro_clusters=2400)]),
        "64 partitions": pool(learnt(seed, 40_000) for seed in range(64)),
    }.items():
        cost = seconds(lambda micro=micro: DenStream().group(micro, "hierarchical"))
        yield name, len(micro), DenStream().group(micro, "hierarchical").max() + 1, 1000 * cost


def main():
    raw_kdd, flows = kdd99()[0], flow_features(real_flows())
    kdd, office = unit_scaled(raw_kdd), flow_features(normal_traffic(1.7e9, 1000, 200, 0))
    covertype = unit_scaled(np.load(data_path("vectors/covertype-subset.npz"))["X"].astype(float))
    races = [
        ("KDD'99, the start", kdd[:40_000], 0.1),
        ("KDD'99, the start", kdd[:60_000], 0.1),
        ("KDD'99", kdd, 0.1),
        ("Covertype, the start", covertype[:20_000], 0.1),
        ("Covertype", covertype, 0.1),
        ("LUFlow, the start", flows[:20_000], 0.3),
        ("LUFlow", flows, 0.3),
        ("LUFlow, epsilon 0.1", flows, 0.1),
        ("Generated flows", office[:100_000], 0.3),
    ]
    print_table(
        "DenStream beside River, with the paper's values (target: 400 times)",
        ["Data", "Records", "Records/s", "River", "Times River", "Micro-clusters", "River's"],
        (beside_river(*race) for race in races),
    )
    print_table(
        "Ten times the micro-clusters (target: at most 3 times the cost)",
        ["Data", "Epsilon", "Micro-clusters", "ns a record", "Relative cost"],
        [*with_more_micro_clusters("LUFlow", flows), *with_more_micro_clusters("Generated flows", office)],
    )
    print_table(
        "DenStream with no arguments, beside the paper's values (target: half the rate)",
        ["Data", "Records/s", "With the paper's values", "Share"],
        [
            self_tuning("KDD'99", DenStream(), raw_kdd, kdd),
            self_tuning("LUFlow", DenStream(standardize=False), flows, flows),
        ],
    )
    kinds = (DenStream, HDDStream, HSDStream)
    print_table(
        "Every model (targets: a third of DenStream's rate on KDD'99; predicting no slower than learning)",
        ["Data", "Model", "Learnt/s", "Of DenStream", "Predicted/s", "Micro-clusters", "Stored kB"],
        [
            *every_model("KDD'99, epsilon 0.1", kdd, [kind(0.1) for kind in kinds]),
            *every_model("KDD'99 raw, defaults", raw_kdd, [kind() for kind in kinds]),
            *every_model("LUFlow, defaults", flows, [kind(standardize=False) for kind in kinds]),
            *every_model("Generated flows, defaults", office, [DenStream(standardize=False)]),
        ],
    )
    print_table(
        "Clusters on request, generated flows (targets: 100 ms for 2,000; 1 s for 64 partitions)",
        ["Request", "Micro-clusters", "Clusters", "ms"],
        on_request(office),
    )


if __name__ == "__main__":
    main()

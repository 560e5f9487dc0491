"""Public tables with known classes, from the folder DENSEWATCH_TEST_DATA. Noise has the label -1."""

import os
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import arff

KDD_SYMBOLIC_COLUMNS = [1, 2, 3, 6, 11, 20, 21]


def data_path(name):
    """A file in the folder of public data sets, such as "vectors/cluto-t4-8k.arff"."""
    folder = os.environ.get("DENSEWATCH_TEST_DATA")
    if not folder:
        sys.exit("Set DENSEWATCH_TEST_DATA to the folder of public data sets; docs/benchmarks.md lists them.")
    return Path(folder) / name


@cache
def kdd99():
    """The 34 raw continuous columns in their original order, and each record's class."""
    table = pd.read_csv(data_path("vectors/kddcup.data_10_percent.gz"), header=None)
    labels = table.pop(41).str.rstrip(".").to_numpy(str)
    return np.ascontiguousarray(table.drop(columns=KDD_SYMBOLIC_COLUMNS), dtype=np.float64), labels


@cache
def _arff(name):
    return arff.loadarff(data_path(f"vectors/cluto-{name}.arff"))[0]


def chameleon(name, seed=0):
    table = _arff(name)
    x, y, classes = (table[column] for column in table.dtype.names)
    labels = np.array([-1 if label == b"noise" else int(label) for label in classes])
    order = np.random.default_rng(seed).permutation(len(labels))
    return np.column_stack([x, y])[order], labels[order]


def battery():
    """Sets from Gagolewski's benchmark suite, by name."""
    files = {path.stem: np.load(path) for path in sorted(data_path("vectors/battery").glob("*.npz"))}
    return {name: (np.ascontiguousarray(data["X"], float), data["y"]) for name, data in files.items()}

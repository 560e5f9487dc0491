"""Data sets and tables shared by the benchmarks."""

import os
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from densewatch.feeds.files import read_batches
from densewatch.feeds.options import FeedOptions

RESULTS = Path(__file__).parent / "results"
KDD_SYMBOLIC_COLUMNS = [1, 2, 3, 6, 11, 20, 21]


def data_path(name):
    """A file in the folder of public data sets, such as "vectors/cluto-t4-8k.arff"."""
    folder = os.environ.get("DENSEWATCH_TEST_DATA")
    if not folder:
        sys.exit("Set DENSEWATCH_TEST_DATA to the folder of public data sets; docs/benchmarks.md lists them.")
    return Path(folder) / name


def result_path(name):
    RESULTS.mkdir(exist_ok=True)
    return RESULTS / name


@cache
def kdd99():
    """The 34 raw continuous columns in their original order, and each record's class."""
    table = pd.read_csv(data_path("vectors/kddcup.data_10_percent.gz"), header=None)
    labels = table.pop(41).str.rstrip(".").to_numpy(str)
    return np.ascontiguousarray(table.drop(columns=KDD_SYMBOLIC_COLUMNS), dtype=np.float64), labels


def real_flows():
    """Five days of LUFlow, two of them under attack."""
    days = sorted(data_path("flows").glob("luflow-*"))
    return np.concatenate([batch.records for batch in read_batches(days, FeedOptions())])


def unit_scaled(X):
    span = np.ptp(X, axis=0)
    return (X - X.min(axis=0)) / np.where(span > 0, span, 1)


def print_table(title, header, rows):
    """A Markdown table. Rows print as they come, so a slow benchmark shows its progress."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value):
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int | np.integer) else str(value)

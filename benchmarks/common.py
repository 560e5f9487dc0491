"""Data sets and tables shared by the benchmarks."""

from pathlib import Path

import numpy as np

from tests.support.public_flows import read_flows
from tests.support.public_vectors import data_path
from tests.support.public_vectors import kdd99 as kdd99

RESULTS = Path(__file__).parent / "results"


def result_path(name):
    RESULTS.mkdir(exist_ok=True)
    return RESULTS / name


def real_flows():
    """Five days of LUFlow, two of them under attack."""
    days = sorted(data_path("flows").glob("luflow-*"))
    return read_flows(*days)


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

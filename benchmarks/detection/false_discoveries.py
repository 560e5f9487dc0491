"""The realised false discovery rate on stationary streams with known outliers."""

from benchmarks.common import print_table
from tests.support.scoring import gaussian, heavy_tailed, log_normal, mixture, realised

SEEDS = {0.001: 20, 0.01: 3, 0.1: 3}  # by the share of outliers: few flags make a noisy rate


def main():
    settings = (0.01, 0.05, 0.2)
    header = [
        "Stream",
        "Columns",
        "Outliers",
        *(f"{name} at {q}" for q in settings for name in ("FDR", "Recall")),
    ]
    rows = (
        [draw.__name__.replace("_", "-"), width, f"{share:.1%}"]
        + [figure for fdr in settings for figure in realised(draw, width, share, fdr, range(SEEDS[share]))]
        for draw, width in ((gaussian, 2), (gaussian, 20), (mixture, 5), (heavy_tailed, 3), (log_normal, 3))
        for share in SEEDS
    )
    print_table("False discoveries", header, rows)

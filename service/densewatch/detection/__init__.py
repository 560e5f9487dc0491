"""Features, the baseline, p-values and findings."""

"""The baseline, p-values, and findings on vectors."""

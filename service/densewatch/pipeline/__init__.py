"""One partition: records in; model, verdicts and findings out."""

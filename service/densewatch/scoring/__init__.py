"""A score and a p-value for each record, and findings on vectors."""

"""A declaration of each producer's records."""

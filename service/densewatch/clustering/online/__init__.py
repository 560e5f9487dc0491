"""The online step: micro-clusters, kept record by record."""

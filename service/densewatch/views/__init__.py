"""Answers about a topic's clusters, worked out from the state directory without changing it."""

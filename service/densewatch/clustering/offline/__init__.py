"""The offline step: clusters, formed from micro-clusters on request."""

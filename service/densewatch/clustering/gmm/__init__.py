"""A Gaussian mixture over windows of a stream, with noise decided at a false discovery rate."""

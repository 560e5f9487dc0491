"""A record's label says what it may teach the baseline."""

ORDINARY, OUTLIER, NOVEL, IGNORED, UNSEEN_DIRECTION = range(5)

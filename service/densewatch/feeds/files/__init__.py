"""Files, folders and pipes as input."""

from densewatch.feeds.files.merging import read_merged
from densewatch.feeds.files.messages import Messages, read_history, read_messages
from densewatch.feeds.files.reading import read_batches

__all__ = ["Messages", "read_batches", "read_history", "read_merged", "read_messages"]

"""Files, folders and pipes as input."""

from densewatch.feeds.files.reading import Messages, read_batches, read_messages

__all__ = ["Messages", "read_batches", "read_messages"]

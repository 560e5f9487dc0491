"""Generated traffic and an embedded broker."""

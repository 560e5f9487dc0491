"""From the bytes of a known layout to flows or vectors."""

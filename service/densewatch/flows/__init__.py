"""Flow records: their fields, addresses and features."""

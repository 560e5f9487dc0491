"""Bytes to columns, with one small module per producer."""

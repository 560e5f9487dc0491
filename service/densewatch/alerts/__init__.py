"""Grouping findings into alerts, silences and delivery."""

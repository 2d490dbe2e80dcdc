"""The aggregation rules."""

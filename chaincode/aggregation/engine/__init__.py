"""The pass over a round's files, and the arithmetic, that all aggregation rules share."""

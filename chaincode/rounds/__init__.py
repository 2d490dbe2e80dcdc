"""Training rounds, from their opening to their model."""

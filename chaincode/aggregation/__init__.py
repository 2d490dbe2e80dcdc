"""Makes a model from stored updates, so that every endorser and auditor gets the same bytes."""

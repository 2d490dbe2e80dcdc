"""Verifies a federation from its ledger and its files."""

"""Verifying a federation from its ledger and files."""

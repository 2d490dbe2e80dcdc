"""Gathers a ledger and its files, live or from a bundle, and checks its blocks."""

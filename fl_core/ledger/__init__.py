"""Hyperledger Fabric in Python, and an embedded ledger that writes the same blocks."""

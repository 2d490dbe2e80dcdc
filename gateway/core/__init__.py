"""Decides and takes the gateway's next step on the ledger."""

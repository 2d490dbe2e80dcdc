"""One organisation's folder: its charter, keys, invites and copy of the ledger's state."""

"""A node's connection to the gateway, and its checked view of the ledger."""

"""The folder that holds a ledger's organisations, with their keys and certificates."""

"""What all the rest stands on: messages, tensors, the store, settings, the ledger and the terminal."""

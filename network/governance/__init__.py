"""What the organisations agree on: the founding, amendments and the shared store."""

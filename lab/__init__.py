"""The demo, simulations and experiments."""

"""Runs the demo, simulations and experiments."""

"""Data sets for experiments, and their division among sites."""

"""Federated learning in which nobody has to take the operator's word."""

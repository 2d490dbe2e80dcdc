"""Holds the rules of a federation. Endorsers run them and auditors replay them."""

"""Erasure requests, from their filing to their verdict."""

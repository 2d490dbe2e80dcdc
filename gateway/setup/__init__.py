"""Founding a federation."""

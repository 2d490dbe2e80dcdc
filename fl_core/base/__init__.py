"""Errors, time, files, text and network addresses."""

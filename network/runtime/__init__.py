"""Starts servers, as processes or in Docker."""

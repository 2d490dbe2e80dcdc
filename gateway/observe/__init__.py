"""Status and monitoring."""

"""What an auditor does besides checking: join, export a bundle, repeat a test."""

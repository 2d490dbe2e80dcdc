"""The A2E paper's watermark."""

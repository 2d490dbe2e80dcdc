"""The contract's part in the watermark: the coin and the hypothesis test."""

"""The mathematics behind proofs and tests: the KZG accumulator and exact statistics."""

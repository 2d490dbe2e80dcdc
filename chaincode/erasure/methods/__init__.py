"""The unlearning methods."""

"""A site's side of an erasure."""

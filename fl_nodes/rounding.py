"""Rounds the counts that a site puts on the ledger, where an exact one would show a single record come or go."""


def rounded_count(count: int) -> int:
    """Returns the count to two significant figures, and to tens at the finest. Only none at all gives 0."""
    step = 10 ** max(1, len(str(count)) - 2)
    return max(10, (count + step // 2) // step * step) if count else 0

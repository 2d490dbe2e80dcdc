"""How hard a leaver marks, and when it stops."""

# Well above the 0.6 that a finding of "removed" needs, since a mark fades from the round it is made.
TARGET_GAP = 0.8


def marking_scale(selected: int, enrolled: int, share: float, limit: int = 16) -> float:
    """How many times an ordinary update's length a marking update may be.

    A node that takes part in most rounds builds its mark up from ordinary-sized updates. For one that is
    seldom selected the mark would fade between its turns, so it undoes the averaging: `share` is its
    fraction of a round's weight, and `limit` the federation's cap.
    """
    if 2 * selected > enrolled:
        return 1.0
    return max(1.0, min(float(limit), 1.6 / share if share > 0 else selected))

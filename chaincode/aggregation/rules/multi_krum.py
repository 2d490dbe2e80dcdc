"""Multi-Krum (Blanchard et al., 2017): the mean of the updates that lie closest to their neighbours."""

from typing import TYPE_CHECKING

from chaincode.aggregation.rule import Rule

if TYPE_CHECKING:
    import numpy as np


def best(pairs: "np.ndarray", outliers: int, keep: int) -> list[int]:
    """Returns the places of the `keep` best updates, or of all but the outliers. A tie goes to the earlier."""
    import numpy as np

    own = pairs.diagonal()
    with np.errstate(all="ignore"):  # float64 updates can be infinitely far apart
        distances = np.add.outer(own, own) - 2 * pairs
        distances[np.isnan(distances)] = np.inf
        np.fill_diagonal(distances, np.inf)
        # With fewer neighbours than there are outliers, those could vouch for each other alone.
        neighbours = max(len(own) - outliers - 2, outliers)
        scores = np.zeros(len(own))
        for nearest in np.sort(np.maximum(distances, 0)).T[:neighbours]:
            scores += nearest
    return np.argsort(scores, kind="stable")[: len(own) - outliers][: keep or None].tolist()


RULE = Rule("multi_krum", 4, settings=("outliers", "multi_krum_keeps"), choose=best)

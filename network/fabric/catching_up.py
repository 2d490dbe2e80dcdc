"""Decides whether a folder that is behind the others' blocks may start.

A peer catches up from the orderers, and an orderer from the other organisations' orderers. But if no orderer has a
block that a peer has, the next one that they make is a fork, and Fabric has no way to give it back to them.
"""

from contextlib import suppress

from fl_core.base.errors import Unavailable
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.fabric.probing import peer_height
from network.fabric.block_files import stored_height

RESTORED = "run/restored"  # there from a restore until the folder has been compared with the others


def require_current(consortium: Consortium) -> list[str]:
    """Raises if starting this folder's orderers could fork the ledger. Returns what to say of a restored folder."""
    orderers, marker = consortium.serving("orderer"), consortium.folder / RESTORED
    orders_alone = bool(orderers) and all(consortium.holds(each.organisation) for each in orderers)
    if consortium.existing or not (orders_alone or marker.exists()):
        return []
    heights = _peer_heights(consortium)  # first, since a running orderer moves on
    if orders_alone:
        _require_ordered(consortium, heights, max(1, *(stored_height(consortium, each) for each in orderers)))
    if not marker.exists():
        return []
    marker.unlink()
    own, most = heights[consortium.own[0]], max(heights.values())
    if own < most:
        return [f"this folder's peer had {own:,} of the ledger's {most:,} blocks, and catches up from the orderers"]
    return [f"this folder has {own:,} blocks, and no peer that answers has more"]


def _peer_heights(consortium: Consortium) -> dict[str, int]:
    """Returns each organisation's height, unless its peer does not answer."""
    heights = {name: stored_height(consortium, consortium.endpoint(name, "peer")) for name in consortium.own}
    for name in consortium.others:
        with suppress(Unavailable):
            heights[name] = peer_height(consortium, consortium.identity(consortium.own[0], "admin"), name)
    return heights


def _require_ordered(consortium: Consortium, heights: dict[str, int], ordered: int) -> None:
    furthest = max(heights, key=heights.__getitem__)
    if heights[furthest] > ordered:
        way_on = "`fl-org succeed` carries the federation on from the longer ledger, and loses nothing"
        raise Unavailable(
            f"not starting: this folder's orderer is behind, with {ordered:,} of the {heights[furthest]:,} blocks "
            f"that {furthest}'s peer has, and would fork the ledger. "
            + ("Restore the whole folder from one backup" if consortium.single_party else way_on)
        )
    silent = [name for name in consortium.others if name not in heights]
    if silent and (consortium.folder / RESTORED).exists():
        raise Unavailable(
            f"not starting: this folder was restored, and its orderer may be behind {' and '.join(silent)}, whose peer "
            "does not answer. Try again when it does; if it never will, see `fl-org succeed --without`"
        )

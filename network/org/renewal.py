"""Renews the certificates of this folder's organisations, and restarts whatever uses them (`fl-org renew`)."""

from collections.abc import Sequence
from pathlib import Path

from fabric_protos.common.common_pb2 import Block
from filelock import FileLock

from fl_core.base.errors import BadInput
from fl_core.ledger.consortium import expiry
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.validation.channel import Channel
from gateway.federation.charter import load_own, pinned_block
from network import lifecycle
from network.fabric.adopt import borrow, identities_in, require_members
from network.runtime.processes import Processes


def renew(folder: Path, msps: Sequence[Path]) -> list[str]:
    """Renews the certificates and returns the lines to print. `msps` hold identities that another authority renewed."""
    consortium = load_own(folder)
    with FileLock(folder / lifecycle.LOCK):
        said = _take_in(consortium, msps) if msps else []
        said.append(f"Renewed {len(expiry.renew(consortium, only_due=False))} certificates, for ten years.")
    if consortium.kind == "fabric" and Processes(folder).running():
        outcome = lifecycle.up(folder)
        return [*said, "The servers that use them have been restarted.", *outcome.notes]
    return said + expiry.warnings(consortium)


def _take_in(consortium: Consortium, msps: Sequence[Path]) -> list[str]:
    if not consortium.existing:
        raise BadInput("--msp is for a network that already existed; this folder's own authority renews everything")
    (name,) = consortium.own
    identities = identities_in(msps, name)
    require_members(Channel.from_block(Block.FromString(pinned_block(consortium))), list(identities.values()))
    borrow(consortium.home(name), identities)
    return [f"Took in the identities of: {', '.join(identities)}."]

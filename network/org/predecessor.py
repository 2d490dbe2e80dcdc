"""The ledger that a successor is to take over from, as one of its organisations holds it."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from fabric_protos.common.common_pb2 import Block

from chaincode.charters import charter_digest
from fl_core.base.errors import BadInput, Failed, Unavailable
from fl_core.base.files import write_private
from fl_core.ledger.consortium.folder import MANIFEST, Consortium
from fl_core.ledger.consortium.keys import organisation_key
from fl_core.ledger.fabric.client import FabricLedger
from fl_core.ledger.fabric.probing import peer_height
from fl_core.ledger.protocol.blocks import committed_writes
from fl_core.ledger.validation.chain import ChainValidator
from fl_core.ledger.world_state import WorldState
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.organisations_pb2 import Founding
from fl_core.messages.signing import load_key, sign
from gateway.federation.charter import FOUNDING_FILE, founding_in, is_founded, load_own
from gateway.federation.folder import Home
from network.fabric.block_files import stored_blocks, stored_height
from network.governance.inheritance import FOLDER

_RETIRED = f"{FOLDER}/predecessor"  # the files that describe it, once the folder has moved on to a successor
_SIGNED = f"{FOLDER}/signed"  # by predecessor, the last successor that this organisation signed


@contextmanager
def validating(genesis: bytes) -> Iterator[tuple[WorldState, ChainValidator]]:
    """Yields an empty state, and what validates blocks into it."""
    with (
        tempfile.TemporaryDirectory(prefix="fedwitness-") as scratch,
        closing(WorldState(Path(scratch, "state.sqlite"))) as state,
        state.writing(),
    ):
        yield state, ChainValidator(state, genesis)


@dataclass(frozen=True)
class Predecessor:
    """One organisation's part in the old ledger. None of its servers need be running."""

    consortium: Consortium  # its `folder` has the organisation's keys and its peer's blocks
    founding: Founding

    @classmethod
    def held_in(cls, folder: Path) -> "Predecessor":
        """Returns the folder's ledger; or, while that is a successor that is not founded yet, the one before it."""
        current = load_own(folder)
        if current.single_party or current.existing:
            raise BadInput("only separate organisations that run their own Fabric can found a successor")
        if is_founded(folder):
            return cls(current, founding_in(folder))
        if not has_a_past(folder):
            raise BadInput(f"the federation in {folder} was never founded, so it can have no successor")
        old = replace(Consortium.load(folder / _RETIRED), folder=current.folder)
        if current.channel != old.channel:
            require_unfounded(current)
        return cls(old, founding_in(folder / _RETIRED))

    @property
    def name(self) -> str:
        return self.consortium.own[0]

    def read(self, state: WorldState, validator: ChainValidator) -> list[Block]:
        """Returns the longest valid ledger: this peer's blocks, and after them whatever another peer can add."""
        blocks = list(stored_blocks(self.consortium, self.consortium.endpoint(self.name, "peer")))
        for block in blocks:
            validator.apply(block)
        identity = self.consortium.identity(self.name, "admin")
        for name in self.consortium.others:
            # One that is gone, or has other blocks, cannot sign; the audit will say so.
            with suppress(Unavailable, Failed):
                if peer_height(self.consortium, identity, name) > state.height:
                    with closing(FabricLedger(self.consortium, identity, through=name)) as ledger:
                        for block in ledger.blocks(state.height):
                            validator.apply(block)
                            blocks.append(block)
        return blocks

    def own_height(self) -> int:
        return stored_height(self.consortium, self.consortium.endpoint(self.name, "peer"))

    def signed_before(self) -> str:
        """Returns the digest of the last successor that this organisation signed, if it has signed any."""
        return self._signed.read_text() if self._signed.exists() else ""

    def consent(self, successor: pb.Charter) -> pb.Approval:
        digest = charter_digest(successor)
        write_private(self._signed, digest.hex().encode())
        key = load_key(organisation_key(self.consortium, self.name))
        return pb.Approval(organisation=self.name, ticket=sign(key, pb.Consent(successor=digest)))

    def make_way(self, folder: Path) -> None:
        """Readies `folder` for the successor: the same folder, or a new one that takes over what is not a key."""
        old = self.consortium.folder
        if old != folder.resolve():
            for name in ("audit", f"organisations/{self.name}/labels"):
                with suppress(FileNotFoundError):
                    shutil.copytree(old / name, folder / name, dirs_exist_ok=True)
        elif is_founded(folder):
            for name in (FOUNDING_FILE, MANIFEST):
                write_private(folder / _RETIRED / name, (folder / name).read_bytes())
            Home(folder).charter.unlink()

    @property
    def _signed(self) -> Path:
        return self.consortium.folder / _SIGNED / self.founding.charter.genesis.hex()


def has_a_past(folder: Path) -> bool:
    """Tells whether a folder has been part of a founded ledger. A newcomer's may hold only a successor that waits."""
    return is_founded(folder) or Consortium.exists(folder / _RETIRED)


def require_unfounded(consortium: Consortium) -> None:
    """Refuses to replace a successor that has been founded without this folder's having noted it yet."""
    blocks = stored_blocks(consortium, consortium.endpoint(consortium.own[0], "peer"))
    if any("federation" in dict(committed_writes(block)) for block in blocks):
        raise BadInput(f"the ledger in {consortium.folder} has been founded, so it cannot be replaced; run `fabric-up`")

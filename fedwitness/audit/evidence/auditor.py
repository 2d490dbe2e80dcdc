"""Opens an auditor's folder: the federation's own, one organisation's, or one that `audit join` made."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

from chaincode.contract import endorser
from fl_core.base.errors import BadInput
from fl_core.ledger.api import Ledger
from fl_core.ledger.connect import connect
from fl_core.ledger.consortium.folder import UNRECORDED, Consortium
from fl_core.ledger.protocol.blocks import header_hash
from fl_core.messages.generated.audit_pb2 import FetchRequest
from fl_core.messages.signing import decode
from fl_core.store.api import Store, open_store

# Gives a store that holds whichever of those digests can be had.
Files = Callable[[Sequence[bytes]], AbstractContextManager[Store]]

JOINED = "audit/joined"  # it holds the invite's approvals, as a FetchRequest


class Auditor:
    """An identity from one organisation, with its connections to the ledger and the store."""

    def __init__(self, folder: Path, organisation: str | None = None) -> None:
        """Takes the identity of `organisation`, or by default one that is not the operator's, if the folder has it."""
        if not Consortium.exists(folder):
            raise BadInput(
                f"there is no federation in {folder}; name its folder with --dir, or make one with `audit join`. "
                "Checking a bundle needs none, but signing a report does"
            )
        self.folder, self.consortium = folder, Consortium.load(folder)
        names = self.consortium.organisations
        held = [name for name in names if (self.consortium.home(name) / "identities" / "auditor").is_dir()]
        if not held or organisation not in (None, *held):
            raise BadInput(f"{folder} holds an auditor's identity for {', '.join(held) or 'no organisation'}")
        self.organisation = organisation or held[-1]
        self.identity = self.consortium.identity(self.organisation, "auditor")
        self.genesis = header_hash(self.consortium.genesis().header)
        which = f"-{self.genesis.hex()[:12]}" if self.consortium.predecessors else ""
        self.checkpoint = folder / "audit" / f"checkpoint{which}.sqlite"
        self.unrecorded = folder / UNRECORDED
        self.is_remote = (folder / JOINED).exists()

    def other_checkpoints(self) -> list[Path]:
        """Lists this folder's checkpoints of the ledgers that the federation had before."""
        return sorted(set(self.checkpoint.parent.glob("checkpoint*.sqlite")) - {self.checkpoint})

    def connect(self) -> Ledger:
        if self.is_remote and self.consortium.kind == "embedded":
            from fedwitness.audit.evidence.remote import GatewayLedger

            return GatewayLedger(self.folder, self.identity)
        return connect(self.consortium, self.organisation, "auditor", lambda: endorser(open_store(self.folder)))

    @contextmanager
    def peers(self) -> Iterator[dict[str, Ledger]]:
        """Connects to each organisation's peer alone, the operator's first. The embedded ledger is one for all."""
        if self.consortium.kind == "embedded":
            with closing(self.connect()) as ledger:
                yield {"the embedded ledger": ledger}
            return
        from fl_core.ledger.fabric.client import FabricLedger

        with ExitStack() as stack:
            yield {
                f"{name}'s peer": stack.enter_context(
                    closing(FabricLedger(self.consortium, self.identity, through=name, endorsers=[name]))
                )
                for name in self.consortium.organisations
            }

    @property
    def is_given_updates(self) -> bool:
        """Tells whether it has the store, or an invite in which two organisations approve of its seeing updates."""
        return not self.is_remote or len(decode(FetchRequest, (self.folder / JOINED).read_bytes()).approvals) > 1

    @contextmanager
    def files(self) -> Iterator[tuple[Files, Callable[[], str]]]:
        """Yields the source of files, and a function that says what to do about any that it lacks."""
        if self.is_remote:
            from fedwitness.audit.evidence.remote import GatewayFiles

            how = "the operator has to restore what is missing, unless an approval of this auditor was withdrawn"
            if not self.is_given_updates:
                how = "the gateway gives update files only to an auditor invited with --updates"
            with closing(GatewayFiles(self.folder, self.identity)) as remote:
                yield remote.holding, lambda: remote.trouble or how
        else:
            store = open_store(self.folder)
            yield lambda digests: nullcontext(store), lambda: "restore what is missing to the store"

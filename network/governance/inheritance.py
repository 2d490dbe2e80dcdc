"""What an organisation has to do on a successor ledger beyond founding it. It waits in the folder until it is done."""

import shutil
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from fl_core.base.errors import Unavailable
from fl_core.base.files import write_private
from fl_core.ledger.consortium.folder import UNRECORDED, Consortium
from fl_core.ledger.contract_api import Refused
from fl_core.ledger.validation.channel import Channel
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.organisations_pb2 import Handover
from fl_core.messages.signing import decode, encode
from network.fabric.admin import Administrator

FOLDER = "succession"


class Inheritance:
    """The parcels, this organisation's consent, and its list of revoked auditors. A first ledger has none."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / FOLDER / "due"
        self._handover, self._consent, self._members = (self._folder / name for name in ("parcels", "consent", "msp"))

    def keep(self, parcels: Sequence[pb.Parcel], consent: pb.Approval | None, members: bytes) -> None:
        """Replaces what is due. `members` is the organisation's MSP on the old channel, if it keeps its keys."""
        write_private(self._consent, encode(consent) if consent else b"")
        write_private(self._members, members)
        write_private(self._handover, encode(Handover(parcels=parcels)))

    def parcels(self) -> Sequence[pb.Parcel]:
        return decode(Handover, self._read(self._handover)).parcels

    def consents(self) -> list[pb.Approval]:
        return [decode(pb.Approval, encoded) for encoded in [self._read(self._consent)] if encoded]

    def revoke_again(self, consortium: Consortium) -> None:
        """Gives the new channel the old one's revocation list, or a revoked auditor would be let in again."""
        if wanted := self._read(self._members):
            admin = Administrator(consortium, consortium.own[0])
            first = Channel.from_block(consortium.genesis()).value_of(admin.organisation, "MSP")
            current = admin.own_value("MSP")
            if current == first and current != wanted:  # a restored folder must not undo later revocations
                admin.change_own_value("MSP", current, wanted)
                raise Unavailable("the channel does not have this organisation's revocation list yet")

    def finish(self, consortium: Consortium) -> None:
        """Records the filings that this organisation was handed while the predecessor could not take them."""
        if self._folder.exists():
            with closing(Administrator(consortium, consortium.own[0]).ledger()) as ledger:
                for path in sorted((consortium.folder / UNRECORDED).glob("[12]-*")):
                    with suppress(Refused):  # it stays in the folder, whose audits show it
                        ledger.submit("file", path.read_bytes())
            shutil.rmtree(self._folder)

    def _read(self, path: Path) -> bytes:
        return path.read_bytes() if path.exists() else b""

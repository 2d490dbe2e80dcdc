"""Revokes an auditor: its certificate goes on the organisation's revocation list, in the channel's configuration."""

from dataclasses import dataclass
from datetime import datetime

from fabric_protos.msp.msp_config_pb2 import FabricMSPConfig, MSPConfig

from fl_core.base.errors import BadInput, Unavailable
from fl_core.base.retry import retry
from fl_core.ledger.consortium.expiry import expiry_of
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.protocol.identity import Authority, creator_of
from fl_core.ledger.validation.channel import Channel
from gateway.federation.invites.auditors import invited_by
from network.fabric.admin import Administrator
from network.governance.proposals import Confirm

_PATIENCE_S = 30


@dataclass(frozen=True)
class Invited:
    """An auditor that one of this folder's organisations invited."""

    id: str
    organisation: str
    certificate: bytes

    @property
    def expires(self) -> datetime:
        return expiry_of(self.certificate)

    def is_member_of(self, channel: Channel) -> bool:
        return channel.member(creator_of(self.organisation, self.certificate)) is not None


def invited(consortium: Consortium) -> list[Invited]:
    return [
        Invited(path.stem, name, path.read_bytes())
        for name in consortium.own
        for path in sorted(invited_by(consortium, name).glob("*.pem"))
    ]


def revoke_auditor(consortium: Consortium, which: str, confirm: Confirm) -> None:
    auditor = next((each for each in invited(consortium) if each.id == which), None)
    if auditor is None:
        raise BadInput(f"this folder knows no auditor {which!r}; `fl-org status` lists those that it does")
    if consortium.kind == "embedded":
        raise BadInput(
            f"the embedded ledger has no revocation lists; this invite lasts until {auditor.expires:%Y-%m-%d}"
        )
    confirm(f"Revoke auditor {auditor.id} for good? What it has recorded stays on the ledger.")
    admin = Administrator(consortium, auditor.organisation)

    def is_member() -> bool:
        return auditor.is_member_of(Channel.from_block(admin.configuration_block()))

    def confirmed() -> None:
        if is_member():
            raise Unavailable("the revocation was sent but is not on the ledger yet; run this again")

    if is_member():
        old = admin.own_value("MSP")
        members = FabricMSPConfig.FromString(MSPConfig.FromString(old).config)
        members.revocation_list.append(
            Authority.load(consortium.home(auditor.organisation) / "ca").revoke(auditor.certificate)
        )
        admin.change_own_value("MSP", old, MSPConfig(config=members.SerializeToString()).SerializeToString())
        retry(confirmed, _PATIENCE_S)

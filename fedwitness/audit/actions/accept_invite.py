"""Makes an auditor's folder from an organisation's invite, for `audit join`."""

import re
import tempfile
from pathlib import Path

from fabric_protos.common.common_pb2 import Block

from fedwitness.audit.evidence.auditor import JOINED, Auditor
from fl_core.base.errors import BadInput, require_format
from fl_core.base.files import write_private
from fl_core.ledger.consortium.folder import GENESIS, MANIFEST
from fl_core.ledger.protocol.blocks import decode, header_hash
from fl_core.ledger.protocol.identity import CERTIFICATE_FILE, KEY_FILE
from fl_core.messages import armour
from fl_core.messages.formats import AUDITOR_INVITE_FORMAT
from fl_core.messages.generated.audit_pb2 import AuditorInvite, FetchRequest
from fl_core.messages.signing import encode
from gateway.federation.invites.auditors import GATEWAY_FILE


def join(folder: Path, invite_file: Path) -> Auditor:
    """Unpacks an invite into `folder`. A later one to the same ledger, or to its successor, keeps the checkpoint."""
    invite = armour.load(invite_file, AuditorInvite)
    require_format(invite_file, invite.format, AUDITOR_INVITE_FORMAT)
    if not re.fullmatch(r"\w[\w.-]*", invite.organisation):
        raise BadInput(f"{invite_file} names no organisation; ask for it again")
    with tempfile.TemporaryDirectory() as trial:
        invited = _unpack(invite, Path(trial))
    line = (invited.genesis.hex(), *invited.consortium.predecessors)
    rejoining = (folder / JOINED).exists() and (not (folder / GENESIS).exists() or _genesis_in(folder) in line)
    if not rejoining and folder.exists() and any(folder.iterdir()):
        raise BadInput(f"{folder} is in use for something else; name a new folder with --dir")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return _unpack(invite, folder)


def _genesis_in(folder: Path) -> str:
    return header_hash(decode(Block, (folder / GENESIS).read_bytes()).header).hex()


def _unpack(invite: AuditorInvite, folder: Path) -> Auditor:
    identity = f"organisations/{invite.organisation}/identities/auditor"
    for name, contents in {
        JOINED: encode(FetchRequest(approvals=invite.approvals)),
        GENESIS: invite.genesis_block,
        GATEWAY_FILE: invite.gateway,
        f"{identity}/{CERTIFICATE_FILE}": invite.certificate,
        f"{identity}/{KEY_FILE}": invite.key,
        MANIFEST: invite.manifest,
    }.items():
        write_private(folder / name, contents)
    return Auditor(folder, invite.organisation)

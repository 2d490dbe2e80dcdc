"""Drafts a federation's charter, and reads the copies that an organisation's folder keeps."""

from collections.abc import Mapping
from pathlib import Path

from chaincode import versions
from chaincode.state import FORMAT
from fl_core.base.errors import BadInput
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.protocol.blocks import header_hash
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.organisations_pb2 import Founding
from fl_core.messages.signing import BadMessage, create_key, decode, public
from gateway.federation.folder import Home

# Only where the organisations are separate.
CARD_FILE = "organisation.card"
FOUNDING_FILE = "founding.agreed"


def load_own(folder: Path) -> Consortium:
    """Loads a folder that can act for at least one organisation."""
    if (folder / CARD_FILE).exists() and not Consortium.exists(folder):
        raise BadInput(f"the organisation in {folder} is in no federation yet; `fl-org join` comes first")
    consortium = Consortium.load(folder)
    if not consortium.own:
        raise BadInput(f"{folder} is an auditor's folder, and holds no organisation's keys")
    return consortium


def load_founded(folder: Path) -> Consortium:
    """Loads an organisation's folder, and refuses one whose federation is not on the ledger yet."""
    consortium = load_own(folder)
    charter_in(folder)
    return consortium


def draft_charter(
    consortium: Consortium, keys: Mapping[str, bytes], files: tuple[bytes, bytes], rules: pb.Rules
) -> pb.Charter:
    """Builds a charter from the organisations' public `keys` and the digests of the definition and initial model."""
    return pb.Charter(
        format=FORMAT,
        genesis=header_hash(consortium.genesis().header),
        organisations=[pb.Organisation(name=name, key=keys[name]) for name in consortium.organisations],
        gateway_key=public(create_key(Home(consortium.folder).signing_key)),
        definition=files[0],
        initial_model=files[1],
        rules=rules,
        single_party=consortium.single_party,
        version=versions.as_written(versions.NEWEST),
    )


def is_founded(folder: Path) -> bool:
    return Home(folder).charter.exists()


def charter_in(folder: Path) -> pb.Charter:
    """Returns the folder's copy of the charter that is on the ledger."""
    if not is_founded(folder):
        raise BadInput(f"the federation in {folder} has not been founded yet; `fabric-up` says what it waits for")
    return decode(pb.Charter, Home(folder).charter.read_bytes())


def founding_in(folder: Path) -> Founding:
    try:
        return decode(Founding, (folder / FOUNDING_FILE).read_bytes())
    except (FileNotFoundError, BadMessage):
        raise BadInput(f"{folder / FOUNDING_FILE} is missing or damaged; restore it from a backup") from None


def pinned_block(consortium: Consortium) -> bytes:
    """Returns the configuration block that nodes trust."""
    later = founding_in(consortium.folder).configuration_block if consortium.existing else b""
    return later or consortium.genesis().SerializeToString()

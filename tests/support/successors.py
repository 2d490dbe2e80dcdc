"""A successor to a Stage's embedded ledger, with whatever cut, parcels and signatures a test wants."""

import shutil
from contextlib import closing, contextmanager
from dataclasses import replace

from support.stage import Stage

from chaincode.charters import charter_digest, charters_since
from chaincode.governance import parcels
from chaincode.governance.succession import parcel_digest
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.consortium.keys import organisation_key
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import create_key, load_key, public, sign
from gateway.federation.administrators import administrators_of
from gateway.federation.charter import draft_charter
from network.org.predecessor import validating


def packed(stage, height=None):
    blocks = stage.blocks()[:height]
    with validating(stage.state.federation.charter.genesis) as (state, validator):
        for block in blocks:
            validator.apply(block)
        return parcels.pack(blocks, state)


def relink(named, changed):
    """Makes parcels that were tampered with a chain again."""
    named.first_parcel = b""
    for parcel in reversed(changed):
        parcel.next = named.first_parcel
        named.first_parcel = parcel_digest(parcel)


def consent(stage, organisation, charter):
    key = load_key(organisation_key(stage.consortium, organisation))
    return pb.Approval(organisation=organisation, ticket=sign(key, pb.Consent(successor=charter_digest(charter))))


def drawn_up(stage, folder, named, old):
    """A ledger with new keys throughout and the same store, and its charter."""
    line = tuple(each.genesis.hex() for each in charters_since(old))
    consortium = replace(Consortium.create(folder, "embedded"), predecessors=line)
    consortium.save()
    shutil.copytree(stage.folder / "store", folder / "store")
    keys = {name: public(create_key(organisation_key(consortium, name))) for name in consortium.organisations}
    charter = draft_charter(consortium, keys, (old.charter.definition, old.charter.initial_model), old.rules)
    charter.predecessor.CopyFrom(named)
    return consortium, charter


@contextmanager
def succeeded(stage, folder, signers=("Operator", "Partner"), handover=None):
    named, carried = handover or packed(stage)
    consortium, charter = drawn_up(stage, folder, named, carried[-1].federation)
    with administrators_of(consortium) as administrators:
        administrators.found(charter, carried, [consent(stage, name, charter) for name in signers])
    with closing(Stage(folder, rounds=charter.rules.rounds)) as successor:
        successor.keys = stage.keys
        yield successor

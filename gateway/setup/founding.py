"""Puts federation.yaml on the ledger, in the name of each organisation whose keys this folder holds."""

import logging

from chaincode import versions
from chaincode.federation_yaml import FIXED_KEYS, Settings
from fl_core.base.errors import BadInput, Unavailable
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.consortium.keys import organisation_key
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import create_key, public
from fl_core.store.api import Store
from fl_core.tensors.definition import read_definition
from gateway.federation.administrators import Administrators
from gateway.federation.charter import draft_charter
from gateway.setup.initial_model import store_config, store_initial

log = logging.getLogger(__name__)

_UNSET = dict.fromkeys(("input_shape", "classes", "mean", "std", "columns"), "not set") | {
    "task": "the built-in classifier",
    "model": "your own code",
    "watermark": "controls",
}


def establish(administrators: Administrators, store: Store, settings: Settings | None, seed: int | None) -> None:
    """Founds the federation, or brings its rules in line with `settings`. Other organisations must then agree."""
    consortium = administrators.consortium
    with administrators.mirror.reading() as state:
        federation, proposed = state.federations.get(), state.amendments.get(consortium.operator)
    if federation is None:
        if consortium.others:
            raise Unavailable("not every organisation has joined yet; `fabric-up` says which")
        administrators.found(_draft_charter(consortium, store, settings or Settings(), seed))
        return
    administrators.found(federation.charter)  # only to keep the copy, which a crash may have prevented
    if settings:
        _refuse_changes(read_definition(store, federation.charter.definition), settings.definition())
        store_config(store, settings)
    if not consortium.others:
        _upgrade(administrators, versions.numbered(federation.version))
    # Proposing the rules that are in force withdraws an earlier proposal.
    if settings and settings.rules() != (proposed or federation.rules):
        administrators.agree("amend", settings.rules())


def _upgrade(administrators: Administrators, in_force: versions.Version) -> None:
    """Brings the rules up to this release's, where there is nobody else to ask."""
    for number in range(in_force.number + 1, versions.NEWEST.number + 1):
        try:
            administrators.upgrade(number)
        except Refused as refusal:
            raise Unavailable(
                f"the peers cannot upgrade to version {number} of the rules ({refusal}); "
                "`fabric-up` restarts their chaincode with this release"
            ) from None
        log.info("upgraded to version %d of the rules", number)


def _refuse_changes(founded: pb.Definition, wanted: pb.Definition) -> None:
    changed = [
        f"{key} (it is {getattr(founded, key) or _UNSET.get(key, 0)})"
        for key in FIXED_KEYS
        if getattr(founded, key) != getattr(wanted, key)
    ]
    if changed:
        raise BadInput(
            f"this federation was founded with other settings: {', '.join(changed)}. That cannot change: "
            "put it back, or start a new federation with --dir"
        )


def _draft_charter(consortium: Consortium, store: Store, settings: Settings, seed: int | None) -> pb.Charter:
    keys = {name: public(create_key(organisation_key(consortium, name))) for name in consortium.organisations}
    return draft_charter(consortium, keys, store_initial(consortium.folder, store, settings, seed), settings.rules())

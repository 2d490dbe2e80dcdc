"""Puts federation.yaml on the ledger, in the name of each organisation whose keys this folder holds."""

from collections.abc import Callable
from contextlib import closing

from google.protobuf.message import Message

from gateway.charter import draft_charter
from gateway.home import Home
from gateway.initial_model import store_initial
from gateway.mirror import Mirror
from ledger.api import Ledger
from ledger.consortium import Consortium
from ledger.keys import organisation_key
from wire import records_pb2 as pb
from wire.definition import read_definition
from wire.errors import BadInput, Unavailable
from wire.federation import FIXED_KEYS, Settings
from wire.files import write_private
from wire.signing import create_key, encode, public
from wire.store import Store

Connect = Callable[[str, str], Ledger]  # from an organisation and the name of an identity
_UNSET = {"model": "your own code", "mean": "not set", "std": "not set", "columns": "not set", "watermark": "controls"}


def establish(
    consortium: Consortium,
    connect: Connect,
    mirror: Mirror,
    store: Store,
    settings: Settings | None,
    seed: int | None,
) -> None:
    """Founds the federation, or brings its rules in line with `settings`. Separate organisations must then agree."""

    def agree(function: str, argument: Message) -> None:
        for organisation in consortium.own:
            with closing(connect(organisation, "admin")) as ledger:
                mirror.wait_for(ledger.submit(function, encode(argument)).block)

    with mirror.reading() as records:
        federation, proposed = records.federations.get(), records.amendments.get(consortium.operator)
    if federation is None:
        if not consortium.single_party:
            raise Unavailable("not every organisation has joined yet; `fabric-up` says which")
        agree("found", _draft_charter(consortium, store, settings or Settings(), seed))
    elif settings:
        _refuse_changes(read_definition(store, federation.charter.definition), settings.definition())
        # Proposing the rules that are in force withdraws an earlier proposal.
        if settings.rules() != (proposed or federation.rules):
            agree("amend", settings.rules())
    with mirror.reading() as records:
        write_private(Home(consortium.folder).charter, encode(records.federation.charter))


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

"""Putting federation.yaml on the ledger, where one folder holds every organisation's keys."""

import os
from collections.abc import Callable
from contextlib import closing

from google.protobuf.message import Message

from chaincode.records import FORMAT
from gateway.home import Home
from gateway.mirror import Mirror
from ledger.api import Ledger
from ledger.blocks import header_hash
from ledger.consortium import Consortium
from ledger.keys import organisation_key
from wire import records_pb2 as pb
from wire import tensors
from wire.definition import read_definition, tensors_of
from wire.errors import BadInput
from wire.federation import FIXED_KEYS, Settings
from wire.files import write_private
from wire.signing import create_key, encode, public
from wire.store import Store

Connect = Callable[[str, str], Ledger]  # from an organisation and the name of an identity


def establish(
    consortium: Consortium,
    connect: Connect,
    mirror: Mirror,
    store: Store,
    settings: Settings | None,
    seed: int | None,
) -> None:
    """Founds the federation, or brings its rules in line with `settings`."""

    def agree(function: str, argument: Message) -> None:
        for organisation in consortium.organisations:
            with closing(connect(organisation, "admin")) as ledger:
                mirror.wait_for(ledger.submit(function, encode(argument)).block)

    with mirror.reading() as records:
        federation = records.federations.get()
    if federation is None:
        agree("found", _draft_charter(consortium, store, settings or Settings(), seed))
    elif settings:
        _refuse_changes(read_definition(store, federation.charter.definition), settings.definition())
        if settings.rules() != federation.rules:
            agree("amend", settings.rules())
    with mirror.reading() as records:
        write_private(Home(consortium.folder).charter, encode(records.federation.charter))


def _refuse_changes(founded: pb.Definition, wanted: pb.Definition) -> None:
    changed = [
        f"{key} (it is {getattr(founded, key)})" for key in FIXED_KEYS if getattr(founded, key) != getattr(wanted, key)
    ]
    if changed:
        raise BadInput(
            f"this federation was founded with another {', '.join(changed)}. That cannot change: "
            "put it back, or start a new federation with --dir"
        )


def _draft_charter(consortium: Consortium, store: Store, settings: Settings, seed: int | None) -> pb.Charter:
    from fl_nodes import models  # PyTorch takes seconds to load, and a restart does not need it

    module = models.build(settings.model, settings.input_shape, len(settings.classes), seed)
    definition = settings.definition()
    definition.salt = os.urandom(32)
    definition.tensors.extend(tensors_of(models.layout_of(module)))
    return pb.Charter(
        format=FORMAT,
        genesis=header_hash(consortium.genesis().header),
        organisations=[
            pb.Organisation(name=name, key=public(create_key(organisation_key(consortium, name))))
            for name in consortium.organisations
        ],
        gateway_key=public(create_key(Home(consortium.folder).signing_key)),
        definition=store.put(encode(definition)),
        initial_model=store.put(tensors.encode(models.weights_of(module), os.urandom(32))),
        rules=settings.rules(),
        single_party=True,
    )

"""Checks that a channel's new configuration follows from the one before it.

The orderer announces the new configuration together with the signed update that led to it. Nothing in the announcement
is trusted: the update is authorised under the old policies, applied, and the results compared.
"""

from typing import Any

from fabric_protos.common import common_pb2 as common
from fabric_protos.common.configtx_pb2 import ConfigEnvelope, ConfigGroup, ConfigUpdate, ConfigUpdateEnvelope

from fl_core.base.errors import Failed
from fl_core.ledger.protocol.blocks import Signed, decode, open_envelope
from fl_core.ledger.validation.channel import Channel
from fl_core.ledger.validation.policy import nobody

_KINDS = ("groups", "values", "policies")

Place = tuple[str, tuple[str, ...]]  # one of _KINDS, and the names that lead from the channel's group
Elements = dict[Place, Any]


def check_reconfiguration(channel: Channel, envelope: bytes) -> None:
    announced = decode(ConfigEnvelope, open_envelope(envelope).payload.data)
    if announced.config.sequence != channel.config.sequence + 1:
        raise Failed(f"it has sequence {announced.config.sequence} after {channel.config.sequence}")
    request = open_envelope(announced.last_update.SerializeToString())
    signed = decode(ConfigUpdateEnvelope, request.payload.data)
    update = decode(ConfigUpdate, signed.config_update)
    if request.header.type != common.CONFIG_UPDATE or update.channel_id != channel.name:
        raise Failed("it carries no update for this channel")

    current, read = _elements(channel.config.channel_group), _elements(update.read_set)
    for place, element in read.items():
        if place not in current or current[place].version != element.version:
            raise Failed(f"its update was made against another version of {_name(place)}")
    changes = {
        place: element
        for place, element in _elements(update.write_set).items()
        if place not in read or read[place].version != element.version
    }
    if not changes:
        raise Failed("its update changes nothing")

    signers = channel.signers(
        Signed(
            decode(common.SignatureHeader, each.signature_header).creator,
            each.signature,
            each.signature_header + signed.config_update,
        )
        for each in signed.signatures
    )
    for place, element in changes.items():
        old = current.get(place)
        if not element.mod_policy or element.version != (0 if old is None else old.version + 1):
            raise Failed(f"its update gives {_name(place)} a wrong version or nobody to govern it")
        # A new element needs no consent of its own: it has no effect unless its group changes to list it.
        if old is not None and not (channel.policy(_governor(place, old.mod_policy)) or nobody)(signers):
            raise Failed(f"its change to {_name(place)} lacks the signatures that the channel requires")

    if _assemble(current | changes, ()) != announced.config.channel_group:
        raise Failed("it is not what its signed update yields")
    Channel.from_envelope(envelope)  # raises if the result is not a channel


def _elements(group: ConfigGroup, path: tuple[str, ...] = ()) -> Elements:
    elements: Elements = {("groups", path): group}
    for kind in _KINDS:
        for name, element in getattr(group, kind).items():
            if not name or "/" in name:
                raise Failed(f"it has an element named {name!r}")
            elements |= _elements(element, (*path, name)) if kind == "groups" else {(kind, (*path, name)): element}
    return elements


def _assemble(elements: Elements, path: tuple[str, ...]) -> ConfigGroup:
    listing = elements["groups", path]
    return ConfigGroup(
        version=listing.version,
        mod_policy=listing.mod_policy,
        groups={name: _assemble(elements, (*path, name)) for name in listing.groups},
        values={name: elements["values", (*path, name)] for name in listing.values},
        policies={name: elements["policies", (*path, name)] for name in listing.policies},
    )


def _governor(place: Place, mod_policy: str) -> str:
    """Returns the full path of the policy that governs an element. A relative name starts from its group."""
    kind, path = place
    if mod_policy.startswith("/"):
        return mod_policy
    return "/".join(("/Channel", *(path if kind == "groups" else path[:-1]), mod_policy))


def _name(place: Place) -> str:
    return repr("/".join(("/Channel", *place[1])))

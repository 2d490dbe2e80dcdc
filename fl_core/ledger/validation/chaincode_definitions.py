"""Reads and writes chaincode definitions as Fabric's `_lifecycle` keeps them, and finds their endorsement policies."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fabric_protos.peer.collection_pb2 import CollectionConfigPackage
from fabric_protos.peer.lifecycle.chaincode_definition_pb2 import (
    ChaincodeEndorsementInfo,
    ChaincodeValidationInfo,
)
from fabric_protos.peer.lifecycle.db_pb2 import StateData, StateMetadata
from fabric_protos.peer.policy_pb2 import ApplicationPolicy

from fl_core.ledger.contract_api import CHAINCODE, LIFECYCLE
from fl_core.ledger.protocol.blocks import Effects, Malformed, Transaction, decode
from fl_core.ledger.validation.channel import Channel
from fl_core.ledger.validation.doubts import LEGACY_LIFECYCLE, Doubts, hashed_namespace, written_by
from fl_core.ledger.validation.msp import Member, Unmodelled
from fl_core.ledger.validation.policy import Policy, any_in_role, enough_of, nobody, signature_policy
from fl_core.ledger.world_state import WorldState

_VALIDATOR = "vscc"
_IMPLICIT = "_implicit_org_"


def definition_entries(chaincode: str, version: str, policy: ApplicationPolicy) -> dict[str, bytes]:
    """Returns what committing a chaincode's first definition writes to `_lifecycle`."""
    parts = {
        "EndorsementInfo": ChaincodeEndorsementInfo(version=version, endorsement_plugin="escc"),
        "ValidationInfo": ChaincodeValidationInfo(
            validation_plugin=_VALIDATOR, validation_parameter=policy.SerializeToString()
        ),
        "Collections": CollectionConfigPackage(),
    }
    fields = {"Sequence": StateData(Int64=1)}
    fields |= {name: StateData(Bytes=part.SerializeToString()) for name, part in parts.items()}
    entries = {_field_key(chaincode, name): data for name, data in fields.items()}
    entries[_metadata_key(chaincode)] = StateMetadata(datatype="ChaincodeDefinition", fields=list(fields))
    return {key: entry.SerializeToString() for key, entry in entries.items()}


def is_endorsed(transaction: Transaction, signers: Sequence[Member], channel: Channel, state: WorldState) -> bool:
    """Tells whether the signers meet the policies of the chaincode called and of each namespace written.

    Raises Malformed if one has none, and Unmodelled if one cannot be evaluated and all the others are met.
    """
    written, met, unmodelled = defaultdict[str, list[bytes]](list), True, None
    for namespace, key in written_by(transaction):
        written[namespace].append(key)
    for namespace, collection in _governed(transaction):
        try:
            place = hashed_namespace(namespace, collection) if collection else namespace
            if place != CHAINCODE and Doubts(state).cover(place, written[place]):
                raise Unmodelled(f"a key that may have an endorsement policy of its own, in {namespace!r}")
            met &= _policy_of(namespace, collection, channel, state)(signers)
        except Unmodelled as problem:
            unmodelled = problem
    if met and unmodelled:
        raise unmodelled
    return met


def _governed(transaction: Transaction) -> Iterator[tuple[str, str]]:
    """Yields each namespace and collection whose policy applies. A namespace's own has "" as its collection."""
    for namespace in sorted({transaction.chaincode, *transaction.effects}):
        effects = transaction.effects.get(namespace)
        public = bool(effects and (effects.public.writes or effects.public.metadata_writes))
        collections = list(_collections_written(effects)) if effects else []
        yield from ((namespace, name) for name in collections)
        if public or (namespace == transaction.chaincode and not collections):
            yield namespace, ""


def _policy_of(namespace: str, collection: str, channel: Channel, state: WorldState) -> Policy:
    own = _lifecycle_policy(channel) if namespace == LIFECYCLE else _chaincode_policy(namespace, channel, state)
    return _collection_policy(namespace, collection, channel, state) or own


def _collections_written(effects: Effects) -> Iterator[str]:
    return (name for name, hashed in effects.private if hashed.hashed_writes or hashed.metadata_writes)


def _lifecycle_policy(channel: Channel) -> Policy:
    members = [any_in_role(name, "member") for name in channel.organisations]
    return channel.policy("/Channel/Application/LifecycleEndorsement") or enough_of(len(members) // 2 + 1, members)


def _chaincode_policy(chaincode: str, channel: Channel, state: WorldState) -> Policy:
    info = decode(ChaincodeValidationInfo, _field(chaincode, "ValidationInfo", state))
    defined = state.entry(LIFECYCLE, _metadata_key(chaincode).encode())
    if chaincode != CHAINCODE and Doubts(state).cover(LIFECYCLE, [_field_key(chaincode, "Sequence").encode()]):
        raise Unmodelled(f"a definition of the chaincode {chaincode!r} that is in doubt")
    if not defined and Doubts(state).cover(LEGACY_LIFECYCLE, [chaincode.encode()]):
        raise Unmodelled(f"the chaincode {chaincode!r}, which was defined before Fabric 2.0")
    if not (defined and info.validation_plugin and info.validation_parameter):
        raise Malformed(f"the chaincode {chaincode!r} is not defined")
    if info.validation_plugin != _VALIDATOR:
        raise Unmodelled(f"the validation plugin {info.validation_plugin!r}")
    return _application_policy(decode(ApplicationPolicy, info.validation_parameter), channel)


def _collection_policy(chaincode: str, collection: str, channel: Channel, state: WorldState) -> Policy | None:
    """Returns a private collection's own policy, or None if it leaves the matter to its chaincode's."""
    if not collection:
        return None
    if collection.startswith(_IMPLICIT):
        owner = collection.removeprefix(_IMPLICIT)
        if owner not in channel.groups:
            return nobody
        return channel.policy(f"/Channel/Application/{channel.groups[owner]}/Endorsement") or any_in_role(
            owner, "member"
        )
    for each in decode(CollectionConfigPackage, _field(chaincode, "Collections", state)).config:
        config = each.static_collection_config
        if config.name == collection:
            has_own = config.endorsement_policy.WhichOneof("Type")
            return _application_policy(config.endorsement_policy, channel) if has_own else None
    return nobody


def _application_policy(policy: ApplicationPolicy, channel: Channel) -> Policy:
    if policy.HasField("signature_policy"):
        return signature_policy(policy.signature_policy)
    return channel.policy(policy.channel_config_policy_reference) or nobody


def _field(chaincode: str, name: str, state: WorldState) -> bytes:
    entry = state.entry(LIFECYCLE, _field_key(chaincode, name).encode())
    return decode(StateData, entry[0]).Bytes if entry else b""


def _field_key(chaincode: str, name: str) -> str:
    return f"namespaces/fields/{chaincode}/{name}"


def _metadata_key(chaincode: str) -> str:
    return f"namespaces/metadata/{chaincode}"

"""Founding a federation, amending its rules and upgrading them. Each takes the same call from every organisation."""

import math

from chaincode import versions
from chaincode.aggregation.rule import MAX_WEIGHT
from chaincode.aggregation.rules import RULES
from chaincode.charters import charter_digest
from chaincode.erasure.methods import METHODS
from chaincode.state import FORMAT, LedgerState
from fl_core.ledger.contract_api import Call, Refused
from fl_core.messages.generated import records_pb2 as pb

MAX_ALPHA_PPM = 50_000
MAX_MARKING_ROUNDS = 1000


def federation_id(charter: pb.Charter) -> bytes:
    return charter.predecessor.federation or charter_digest(charter)


def pinned_hash(charter: pb.Charter) -> bytes:
    """Returns the hash of the block that nodes trust, which they show as the genesis."""
    return charter.configuration or charter.genesis


def check_charter(charter: pb.Charter) -> None:
    names = [organisation.name for organisation in charter.organisations]
    keys = [organisation.key for organisation in charter.organisations]
    if charter.format != FORMAT:
        raise Refused(f"the charter has format {charter.format}; this contract runs format {FORMAT}")
    if charter.version != versions.as_written(versions.numbered(charter.version)):
        raise Refused("a charter writes version 1 of the rules as no version")
    if len(names) < 2 or len(set(names)) < len(names) or len(set(keys)) < len(keys):
        raise Refused("a charter needs two or more organisations, each with a key of its own")
    fixed = [charter.genesis, charter.gateway_key, charter.definition, charter.initial_model, *keys]
    if charter.HasField("predecessor"):
        old = charter.predecessor
        fixed += [old.federation, old.charter, old.genesis, old.head, old.first_parcel]
    if any(len(value) != 32 for value in fixed) or len(charter.configuration) not in (0, 32):
        raise Refused("a charter's digests and keys are 32 bytes each")
    _check(charter.rules)


def found(state: LedgerState, call: Call, charter: pb.Charter) -> None:
    if state.federations.get() or (charter.version and state.inheritances.get()):  # version 1 has no such read
        raise Refused("this ledger already has its federation")
    check_charter(charter)
    names = [organisation.name for organisation in charter.organisations]
    if call.caller.organisation not in names:
        raise Refused("the caller's organisation is not in this charter")
    state.charters.put(charter, call.caller.organisation)
    if charter.version:
        state.fences.put(pb.Upgrade(version=charter.version), call.tx_id)
    if all(state.charters.get(name) == charter for name in names):
        for name in names:
            state.charters.delete(name)
        if charter.HasField("predecessor"):
            state.inheritances.put(pb.Inheritance(charter=charter, next=charter.predecessor.first_parcel))
            return
        federation = pb.Federation(id=federation_id(charter), charter=charter, rules=charter.rules)
        federation.version, federation.founded_ms = charter.version, call.time_ms
        state.federations.put(federation)
        initial = pb.Round(status=pb.Round.CLOSED, model=charter.initial_model, ended_ms=call.time_ms)
        state.rounds.put(initial, 0)
        state.files.put(pb.FileRecord(), charter.initial_model)
        state.files.put(pb.FileRecord(), charter.definition)
        state.heads.put(pb.Head())


def amend(state: LedgerState, call: Call, rules: pb.Rules) -> None:
    _check(rules)
    federation = state.federation
    names = [organisation.name for organisation in federation.charter.organisations]
    state.amendments.put(rules, call.caller.organisation)
    if all(state.amendments.get(name) == rules for name in names):
        for name in names:
            state.amendments.delete(name)
        federation.rules.CopyFrom(rules)
        state.federations.put(federation)


def upgrade(state: LedgerState, call: Call, wanted: pb.Upgrade) -> None:
    """Records an organisation's agreement to the next version of the rules, which the last to agree puts in force."""
    federation, following = state.federation, state.in_force.number + 1
    if wanted.version != following:
        raise Refused(f"version {following - 1} of the rules is in force, so only version {following} can be agreed")
    names = [organisation.name for organisation in federation.charter.organisations]
    state.upgrades.put(wanted, call.caller.organisation)
    state.fences.put(wanted, call.tx_id)
    if all(state.upgrades.get(name) == wanted for name in names):
        for name in names:
            state.upgrades.delete(name)
        federation.version = versions.numbered(following).number  # so every endorser has to know it
        federation.upgraded_ms.append(call.time_ms)
        state.federations.put(federation)


def _check(rules: pb.Rules) -> None:
    positive = [rules.rounds, rules.min_participants, rules.min_updates, rules.round_seconds, rules.max_marking_scale]
    if (
        not all(positive)
        or not 0 < rules.max_examples < MAX_WEIGHT
        or not 0 < rules.alpha_ppm <= MAX_ALPHA_PPM
        or rules.marking_rounds > MAX_MARKING_ROUNDS
        or len(rules.config) not in (0, 32)
        or rules.aggregation not in RULES
        or not 0 <= rules.robustness.clip_norm < math.inf
        or rules.unlearning not in METHODS
    ):
        raise Refused("one of these rules is out of range")
    if not METHODS[rules.unlearning].suits_rule(rules.aggregation):
        raise Refused(f"unlearning by {METHODS[rules.unlearning].title} needs FedAvg")

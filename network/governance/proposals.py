"""Proposes and countersigns what administrators decide after the founding: rules, upgrades, revocations, erasures."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from google.protobuf.message import Message

from chaincode.erasure.lineage import same_site
from chaincode.governance.rollback import agreed_to
from chaincode.state import LedgerState
from fl_core.base.clock import now_ms
from fl_core.base.errors import BadInput, Unavailable
from fl_core.base.text import printable
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import encode
from fl_core.store.api import open_store
from gateway.federation.administrators import administrators_of
from gateway.federation.participants import participant_named
from network.governance import erasure, rollback, upgrade
from network.governance.terms import rule_changes

Confirm = Callable[[str], object]  # raises unless the administrator says yes
_THEIRS = "the others'"


@dataclass(frozen=True)
class Proposal:
    """A decision that some organisations have agreed to, with the call by which another agrees."""

    text: str
    function: str
    argument: Message
    agreed: tuple[str, ...]  # the organisations that have
    consequences: str = ""

    def awaits(self, consortium: Consortium) -> bool:
        return not set(consortium.own) <= set(self.agreed)

    def as_it_stands(self, state: LedgerState) -> "Proposal | None":
        """Returns this proposal in a later state, or None once it is no longer open."""
        return next((each for each in proposals(state) if each.argument == self.argument), None)

    def is_done_for(self, state: LedgerState, organisation: str) -> bool:
        now = self.as_it_stands(state)
        return now is None or organisation in now.agreed


def proposals(state: LedgerState) -> list[Proposal]:
    """Returns the proposals that some organisation has yet to agree to."""
    federation = state.federation
    wanted = {each.name: state.amendments.get(each.name) for each in federation.charter.organisations}
    amendments = {encode(rules): rules for rules in wanted.values() if rules and rules != federation.rules}
    found = [
        Proposal(
            f"change {rule_changes(federation.rules, rules)}",
            "amend",
            rules,
            tuple(name for name in wanted if wanted[name] == rules),
        )
        for rules in amendments.values()
    ]
    if upgrading := tuple(name for name in wanted if state.upgrades.get(name)):
        version = state.in_force.number + 1
        text = f"upgrade to version {version} of the rules"
        found.append(Proposal(text, "upgrade", pb.Upgrade(version=version), upgrading, upgrade.consequences(version)))
    for number, agreed in agreed_to(state, now_ms()).items():
        with suppress(Refused):  # the line has moved on
            text, effect = f"go back to round {number}", rollback.consequences(state, number)
            found.append(Proposal(text, "rollback", pb.Rollback(to_round=number), tuple(agreed), effect))
    for motion in state.motions.all():
        participant = state.participants[motion.participant]
        if not (participant.revoked_ms or participant.departed):
            revocation = pb.Revocation(participant=participant.id)
            text = f"revoke participant {participant.id.hex()}"
            found.append(Proposal(text, "revoke", revocation, tuple(motion.organisations)))
    for motion in state.erasure_motions.all():
        site = same_site(state, state.participants[motion.participant])
        text, argument = f"erase participant {site[-1].id.hex()}", pb.ParticipantId(participant=site[-1].id)
        found.append(Proposal(text, "erase", argument, tuple(motion.organisations), erasure.consequences(state, site)))
    return found


def notes(consortium: Consortium) -> list[str]:
    """Says what waits for this organisation or the others, if its peer answers."""
    with suppress(Unavailable), administrators_of(consortium) as administrators:
        with administrators.mirror.reading() as state:
            open_, in_force = proposals(state), state.in_force.number
        return upgrade.notes_on(upgrade.releases_of(consortium), in_force) + [
            f"the proposal to {each.text} waits for {'your' if each.awaits(consortium) else _THEIRS} "
            "`fl-org countersign`"
            for each in open_
        ]
    return []


def countersign(consortium: Consortium, agrees: Callable[[str], bool]) -> list[str]:
    """Puts each open proposal to the administrator, and returns what became of it."""
    said = []
    with administrators_of(consortium) as administrators:
        with administrators.mirror.reading() as state:
            pending = [each for each in proposals(state) if each.awaits(consortium)]
        for proposal in pending:
            consequences = proposal.consequences or _config_in(consortium, proposal.argument)
            question = f"Agree with {' and '.join(proposal.agreed)} to {proposal.text}?"
            if not agrees(f"{consequences}\n{question}".lstrip()):
                said.append(f"Did not agree to {proposal.text}.")
                continue
            administrators.agree(proposal.function, proposal.argument, proposal.is_done_for)
            with administrators.mirror.reading() as state:
                waits = proposal.as_it_stands(state)
                said.append(f"Agreed to {proposal.text}. {'Others must still agree.' if waits else 'It is in force.'}")
                if isinstance(proposal.argument, pb.ParticipantId) and not waits:
                    said += erasure.filed(consortium, state, proposal.argument.participant)
    return said


def _config_in(consortium: Consortium, argument: Message) -> str:
    """Shows the task's `config` that proposed rules name by its digest."""
    if not isinstance(argument, pb.Rules) or not argument.config:
        return ""
    config = open_store(consortium.folder).read(argument.config)
    return f"The task's config would be {printable(config.decode(errors='replace'))}"


def revoke_participant(consortium: Consortium, prefix: str, confirm: Confirm) -> tuple[str, bool]:
    """Votes to revoke a participant, and returns its id and whether that was enough to revoke it."""
    with administrators_of(consortium) as administrators:
        with administrators.mirror.reading() as state:
            who = _revocable(state, prefix)
        confirm(f"Revoke participant {who.hex()} for good? Its past updates stay in the model.")
        revocation = pb.Revocation(participant=who)
        administrators.agree("revoke", revocation, lambda state, _: state.participants[who].revoked_ms)
        with administrators.mirror.reading() as state:
            return who.hex(), bool(state.participants[who].revoked_ms)


def _revocable(state: LedgerState, prefix: str) -> bytes:
    participant = participant_named(state, prefix)
    if participant.departed or participant.revoked_ms:
        raise BadInput(f"participant {participant.id.hex()} has already left or been revoked")
    return participant.id

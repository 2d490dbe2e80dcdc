"""Proposes and countersigns what administrators decide after the founding: changes of rules, and revocations."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from google.protobuf.message import Message

from chaincode.contract import endorser
from chaincode.state import LedgerState
from fl_core.base.errors import BadInput, Unavailable
from fl_core.ledger.api import Ledger
from fl_core.ledger.connect import connect
from fl_core.ledger.consortium.folder import Consortium
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import encode
from fl_core.store.api import open_store
from gateway.federation.state_mirror import Mirror
from network.governance.terms import rule_changes

Confirm = Callable[[str], object]  # raises unless the administrator says yes
_SHORTEST_PREFIX = 8


@dataclass(frozen=True)
class Proposal:
    """A decision that some organisations have agreed to, with the call by which another agrees."""

    text: str
    function: str
    argument: Message
    agreed: tuple[str, ...]  # the organisations that have


@contextmanager
def mirror_of(consortium: Consortium, organisation: str) -> Iterator[tuple[Ledger, Mirror]]:
    """Connects to the organisation's own peer as its administrator, and yields the ledger with a copy of its state."""
    with closing(_connect(consortium, organisation)) as ledger, closing(Mirror(ledger, follow=False)) as mirror:
        yield ledger, mirror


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
    for motion in state.motions.all():
        participant = state.participants[motion.participant]
        if not (participant.revoked_ms or participant.departed):
            revocation = pb.Revocation(participant=participant.id)
            text = f"revoke participant {participant.id.hex()}"
            found.append(Proposal(text, "revoke", revocation, tuple(motion.organisations)))
    return found


def notes(consortium: Consortium) -> list[str]:
    (organisation,) = consortium.own
    with (
        suppress(Unavailable),
        mirror_of(consortium, organisation) as (_, mirror),
        mirror.reading() as state,
    ):
        return [
            f"the proposal to {each.text} waits for "
            + ("the others' `fl-org countersign`" if organisation in each.agreed else "your `fl-org countersign`")
            for each in proposals(state)
        ]
    return []


def countersign(consortium: Consortium, agrees: Callable[[str], bool]) -> list[str]:
    """Puts each open proposal to the administrator, and returns what became of it."""
    organisation, said = consortium.own[0], []
    with mirror_of(consortium, organisation) as (ledger, mirror):
        with mirror.reading() as state:
            pending = [each for each in proposals(state) if organisation not in each.agreed]
        for proposal in pending:
            if not agrees(f"Agree with {' and '.join(proposal.agreed)} to {proposal.text}?"):
                said.append(f"Did not agree to {proposal.text}.")
                continue
            ledger.submit(proposal.function, encode(proposal.argument))
            mirror.catch_up()
            with mirror.reading() as state:
                waits = any(each.argument == proposal.argument for each in proposals(state))
            said.append(f"Agreed to {proposal.text}. {'Others must still agree.' if waits else 'It is in force.'}")
    return said


def revoke_participant(consortium: Consortium, prefix: str, confirm: Confirm) -> tuple[str, bool]:
    """Votes to revoke a participant, and returns its id and whether that was enough to revoke it."""
    with mirror_of(consortium, consortium.own[0]) as (_, mirror):
        with mirror.reading() as state:
            who = _participant(state, prefix.strip().lower())
        confirm(f"Revoke participant {who.hex()} for good? Its past updates stay in the model.")
        for organisation in consortium.own:
            with closing(_connect(consortium, organisation)) as ledger:
                ledger.submit("revoke", encode(pb.Revocation(participant=who)))
            mirror.catch_up()
            with mirror.reading() as state:
                if state.participants[who].revoked_ms:
                    return who.hex(), True
    return who.hex(), False


def _participant(state: LedgerState, prefix: str) -> bytes:
    matches = [each for each in state.participants.all() if each.id.hex().startswith(prefix)]
    if len(prefix) < _SHORTEST_PREFIX or len(matches) != 1:
        raise BadInput(
            f"{prefix!r} does not name one participant; give at least {_SHORTEST_PREFIX} characters of an id "
            "that `fl-org status` lists"
        )
    if matches[0].departed or matches[0].revoked_ms:
        raise BadInput(f"participant {matches[0].id.hex()} has already left or been revoked")
    return matches[0].id


def _connect(consortium: Consortium, organisation: str) -> Ledger:
    return connect(consortium, organisation, "admin", lambda: endorser(open_store(consortium.folder)))

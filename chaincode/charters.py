"""A federation's charters. It has one for each ledger that it has lived on, and keeps the id that the first gave it."""

import hashlib

from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import encode, verify


def charter_digest(charter: pb.Charter) -> bytes:
    return hashlib.sha256(encode(charter)).digest()


def charters_since(federation: pb.Federation, time_ms: int = 0) -> list[pb.Charter]:
    """Returns the charter that was in force at a time, and every later one. By default that is all of them."""
    return [*(each.charter for each in federation.successions if each.succeeded_ms >= time_ms), federation.charter]


def signers(succession: pb.Succession, successor: pb.Charter) -> list[str]:
    """Returns the old organisations that have consented to a successor. Raises BadMessage at a false signature."""
    keys = {each.name: each.key for each in succession.charter.organisations}
    wanted = pb.Consent(successor=charter_digest(successor))
    signed = {
        each.organisation
        for each in succession.consents
        if verify(pb.Consent, each.ticket, keys.get(each.organisation, b"")) == wanted
    }
    return [name for name in keys if name in signed]


def non_signers(succession: pb.Succession, successor: pb.Charter) -> list[str]:
    signed = signers(succession, successor)
    return [each.name for each in succession.charter.organisations if each.name not in signed]


def handovers(federation: pb.Federation) -> list[tuple[pb.Succession, pb.Charter]]:
    """Pairs each succession, the oldest first, with the charter that it led to."""
    return list(zip(federation.successions, charters_since(federation)[1:], strict=True))

"""Puts a leaver's request or outcome on the ledger without the gateway, and counts it even if that is blocked.

A filing is kept before it is submitted. Until the ledger holds it, an audit runs the contract on it as if the ledger
did, so an operator gains nothing by stopping its peer.
"""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from chaincode.erasure import filings as contract_filings
from chaincode.state import LedgerState
from fedwitness.audit.evidence.auditor import Auditor
from fl_core.base.clock import now_ms
from fl_core.base.errors import BadInput, Problem
from fl_core.base.files import write_private
from fl_core.ledger.consortium.keys import organisation_key
from fl_core.ledger.contract_api import Refused
from fl_core.messages import armour
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import BadMessage, decode, encode, load_key, request_id, sign


@dataclass(frozen=True)
class Received:
    """A filing that an auditor was handed, with its request's id and the place where it is to be kept."""

    request: bytes
    filing: pb.Filing
    path: Path


@dataclass(frozen=True)
class Refusal:
    """A filing that an organisation received, and that the contract will not record as the ledger now stands."""

    encoded: bytes
    reason: str
    is_damaged: bool  # or forged: it does not bear its author's signature

    @property
    def filing(self) -> pb.Filing:
        return decode(pb.Filing, self.encoded)


@dataclass(frozen=True)
class Rehearsal:
    """The ledger's state as it would be with the filings that it does not hold."""

    state: LedgerState
    counted: list[bytes]
    refused: list[Refusal]


def counts_unrecorded(filing: pb.Filing) -> bool:
    return filing.HasField("outcome") or filing.HasField("countersignature")


def kept_filings(auditor: Auditor) -> list[bytes]:
    """Returns the filings kept in the auditor's folder, requests before outcomes."""
    return [path.read_bytes() for path in sorted(auditor.unrecorded.glob("[12]-*"))]


def subject_of(filing: pb.Filing) -> bytes:
    if filing.HasField("outcome"):
        return decode(pb.Outcome, filing.outcome.body).request
    if not filing.HasField("request"):
        raise BadInput("this file holds neither an erasure request nor the outcome of a test")
    return request_id(filing.request)


def rehearse_all(fresh_state: Callable[[], LedgerState], filings: Sequence[bytes], time_ms: int) -> Rehearsal:
    """Runs the contract on each filing, requests before outcomes, as if it were the ledger's next call."""
    state, counted, refused = fresh_state(), list[bytes](), list[Refusal]()
    for encoded in sorted(filings, key=_is_outcome):
        try:
            if _take_into(state, encoded, time_ms):
                counted.append(encoded)
        except (Refused, BadMessage, BadInput) as refusal:
            refused.append(Refusal(encoded, str(refusal), is_damaged=not isinstance(refusal, Refused)))
            state = rehearse_all(fresh_state, counted, time_ms).state  # it may have been refused half-way
    return Rehearsal(state, counted, refused)


def _is_outcome(encoded: bytes) -> bool:
    try:
        return decode(pb.Filing, encoded).HasField("outcome")
    except BadMessage:
        return False


def _take_into(state: LedgerState, encoded: bytes, time_ms: int) -> bool:
    """Applies a filing, and tells whether it added anything. Raises BadMessage if it is forged or damaged."""
    filing = decode(pb.Filing, encoded)
    if not counts_unrecorded(filing):
        raise BadMessage("no organisation has countersigned it")
    which = subject_of(filing)
    before = encode(state.requests.get(which) or pb.Request())
    contract_filings.rehearse(state, filing, time_ms)
    return encode(state.requests[which]) != before


def receive(auditor: Auditor, file: Path) -> Received:
    """Reads a filing, and countersigns a request if this folder holds the key. A repeat keeps the first date."""
    filing = armour.load(file, pb.Filing)
    which, is_outcome = subject_of(filing), filing.HasField("outcome")
    signed = filing.outcome if is_outcome else filing.request
    path = auditor.unrecorded / f"{2 if is_outcome else 1}-{hashlib.sha256(encode(signed)).hexdigest()}"
    key = organisation_key(auditor.consortium, auditor.organisation)
    if not is_outcome and not filing.HasField("countersignature"):
        if path.exists():
            filing = decode(pb.Filing, path.read_bytes())
        elif key.exists():
            receipt = pb.Countersignature(request=which, organisation=auditor.organisation, received_ms=now_ms())
            filing = pb.Filing(request=filing.request, countersignature=sign(load_key(key), receipt))
    return Received(which, filing, path)


def keep(received: Received, state: LedgerState) -> None:
    """Saves a filing, after a trial on the records: a refusal here is its own fault, and a later one the network's."""
    contract_filings.rehearse(state, received.filing, now_ms())
    if counts_unrecorded(received.filing):
        write_private(received.path, encode(received.filing))


def submit(auditor: Auditor, received: Received) -> str:
    """Sends a filing to the ledger. Returns why the ledger does not hold it, or nothing if it does."""
    try:
        with closing(auditor.connect()) as ledger:
            ledger.submit("file", encode(received.filing))
    except Problem as problem:
        if counts_unrecorded(received.filing):
            return (
                f"{problem}\nIt is kept in {auditor.unrecorded}. This folder's audits, bundles and reports count it, "
                "and its deadline runs. Run this again to retry."
            )
        return f"{problem}\nTo start its deadline, have an organisation run `audit record` on it in its own folder."
    return ""

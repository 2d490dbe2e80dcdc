"""Loads a ledger, live or from a bundle, and checks all its blocks before anything is concluded from it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import cast

from fabric_protos.common.common_pb2 import Block

from chaincode.contract import FUNCTIONS
from chaincode.erasure import lineage
from chaincode.state import LedgerState
from fedwitness.audit.check_result import Check, CheckResult, Status
from fedwitness.audit.evidence import bundle, predecessors, request_history, search
from fedwitness.audit.evidence.auditor import Auditor, Files
from fedwitness.audit.evidence.checkpoint import Chain, refuted
from fedwitness.audit.evidence.filings import kept_filings
from fedwitness.audit.evidence.predecessors import state_at
from fedwitness.audit.evidence.search import Search
from fedwitness.audit.evidence.trust import Trust
from fl_core.base.clock import now_ms, stamp
from fl_core.base.errors import BadInput, Failed, Unavailable
from fl_core.ledger.api import Ledger
from fl_core.ledger.validation.chain import BadBlock
from fl_core.ledger.world_state import ReadWriteSet, WorldState
from fl_core.store.api import Store, open_store

CLOCK_SLACK_MS = 300_000  # hosts' clocks differ, and a transaction is dated when it is proposed


class Refuted(Failed):
    """The blocks are not a true ledger, so nothing can be concluded from them."""

    def __init__(self, finding: CheckResult) -> None:
        super().__init__(f"the {finding.check} check failed: {finding.detail}")
        self.finding = finding


@dataclass(frozen=True)
class Evidence:
    """A ledger whose blocks have passed every check, with the files that go with it."""

    chain: Chain
    blocks: Callable[[], Iterator[Block]]  # those of the chain, read again
    files: Files
    how_to_get_files: Callable[[], str]
    findings: list[CheckResult]
    as_of_ms: int  # when the ledger is known to have been as it is here
    filings: Sequence[bytes]  # what an organisation received and the ledger may not hold
    search: Callable[[], Search]  # for every file whose deletion is on record
    is_live: bool
    # The auditor is not meant to see updates, and separate organisations have each computed every round.
    leaves_rounds_to_endorsers: bool = False

    @property
    def world_state(self) -> WorldState:
        return self.chain.state

    def state(self) -> LedgerState:
        """Returns a new view of the ledger's state. It caches what it reads, and its writes go no further."""
        return LedgerState(ReadWriteSet(self.world_state))


@contextmanager
def live(auditor: Auditor) -> Iterator[Evidence]:
    with closing(WorldState(auditor.checkpoint)) as state, auditor.files() as (files, how), auditor.peers() as peers:
        asked_ms = now_ms()
        with _refuting():
            chain = Chain(state, auditor.genesis)
            longest, agreement = chain.follow(peers)
            predecessors.hold_to(state, auditor.other_checkpoints())
        with state.snapshot():
            blocks = partial(chain.again, partial(longest.blocks, 0))
            findings, as_of_ms = chain.findings() + agreement, max(asked_ms, _last_recorded_ms(state))
            look = cache(partial(_search, auditor, peers, chain))
            evidence = Evidence(
                chain, blocks, files, how, findings, as_of_ms, kept_filings(auditor), look, is_live=True
            )
            separate = not evidence.state().federation.charter.single_party
            yield replace(evidence, leaves_rounds_to_endorsers=separate and not auditor.is_given_updates)


def _search(auditor: Auditor, peers: Mapping[str, Ledger], chain: Chain) -> Search:
    state, deleted = LedgerState(ReadWriteSet(chain.state)), request_history.deleted(chain.state)
    definition = state.federation.charter.definition
    if deleted and not auditor.is_remote:
        return search.in_store(open_store(auditor.folder), definition, deleted)
    if deleted and state.in_force.number >= FUNCTIONS["look_for"].since:
        return search.by_asking(peers, auditor.consortium.organisations, chain.replay.channel, definition, deleted)
    return Search()


def is_ahead(time_ms: int, recorded_ms: int) -> bool:
    """Tells whether a time is still to come, both by this machine's clock and by the newest time on the ledger."""
    return time_ms > max(now_ms(), recorded_ms) + CLOCK_SLACK_MS


@contextmanager
def bundled(path: Path, trust: Trust, checkpoint: Path | None = None) -> Iterator[Evidence]:
    def read_blocks() -> Iterator[Block]:
        with bundle.Reader(path) as again:
            yield from again.blocks()

    with bundle.Reader(path) as reader, state_at(checkpoint) as state:
        # All undone on a failure, or one false bundle would make every later true one look like a fork.
        with _refuting(), state.writing():
            chain = Chain(state, trust.genesis)
            chain.require_reached(chain.extend(reader.blocks(), 0, "the bundle"), "the bundle")
            head = _hold_to(trust, state)
            filings = reader.filings()
            files = reader.index(partial(_may_be_bundled, state))
        with state.snapshot():
            recorded_ms = _last_recorded_ms(state)
            if trust.time_ms and is_ahead(trust.time_ms, recorded_ms):
                raise BadInput(
                    f"the trust file is dated {stamp(trust.time_ms)}, which is still to come; "
                    "check this machine's clock, or ask for another"
                )
            yield Evidence(
                chain,
                partial(chain.again, read_blocks),
                lambda digests: nullcontext(cast(Store, files)),
                lambda: "ask for a bundle made with `audit export --with-files`",
                [*chain.findings(), head],
                max(trust.time_ms or 0, recorded_ms),
                [*filings, *(each for each in trust.filings if each not in filings)],
                lambda: trust.search,
                is_live=False,
            )


@contextmanager
def earlier(
    evidence: Evidence, genesis: bytes, height: int, as_of_ms: int, filings: Sequence[bytes]
) -> Iterator[Evidence]:
    """Yields the same ledger, or the predecessor with this genesis, as it was when it had only `height` blocks."""
    then = replace(evidence, filings=filings, is_live=False)
    if (genesis, height) == (evidence.chain.genesis, evidence.world_state.height):
        yield replace(then, as_of_ms=max(as_of_ms, _last_recorded_ms(evidence.world_state)))
        return
    with state_at(None) as state:
        chain = Chain(state, genesis)
        with _refuting(), state.writing():
            chain.extend(islice(predecessors.blocks_of(genesis, evidence.blocks()), height), 0, "the ledger")
        yield replace(then, chain=chain, as_of_ms=max(as_of_ms, _last_recorded_ms(state)))


def vouch(evidence: Evidence, block: int | None, filings: Sequence[bytes]) -> Trust:
    """Returns a trust file for `block`, or for the newest. An older block's says nothing of the present."""
    state = evidence.world_state
    if block is None:
        return Trust(
            state.genesis_hash, state.height - 1, state.head_hash, evidence.as_of_ms, filings, evidence.search()
        )
    if (head := state.hash_at(block)) is None:
        raise BadInput(f"the ledger's newest block is {state.height - 1}")
    return Trust(state.genesis_hash, block, head, None)


def _hold_to(trust: Trust, state: WorldState) -> CheckResult:
    found = state.hash_at(trust.block)
    if found is None:
        reason = (
            f"the trust file names it, but the bundle has only {state.height} blocks. "
            "It was cut short, or exported before the trust file was made (see `audit trust --block`)"
        )
        raise BadBlock(trust.block, Check.TRUSTED_HEAD, reason)
    if found != trust.head:
        raise BadBlock(trust.block, Check.TRUSTED_HEAD, "it is not the block that the trust file names: a fork")
    when = f"the newest on {stamp(trust.time_ms)}" if trust.time_ms else "though later ones may exist"
    return CheckResult(Check.TRUSTED_HEAD, Status.PASSED, f"it has block {trust.block}, {when}")


def _may_be_bundled(state: WorldState, digest: bytes) -> bool:
    """Tells whether the ledger names this file and has not erased it.

    Any participant has copies of erased files. In a bundle, they would pass for files that the operator kept.
    """
    ledger_state = LedgerState(ReadWriteSet(state))
    file = ledger_state.files.get(digest)
    return file is not None and not lineage.erased_under(ledger_state, file)


def _last_recorded_ms(state: WorldState) -> int:
    """Returns the newest time in the records. They come from valid transactions, whose times the endorsers checked."""
    ledger_state = LedgerState(ReadWriteSet(state))
    if ledger_state.federations.get() is None:
        raise Unavailable("no federation has been founded on this ledger yet")
    last = ledger_state.rounds[ledger_state.head.last_round]
    times = [last.opened_ms, last.ended_ms]
    for request in ledger_state.requests.all():
        times += [request.recorded_ms, request.test.recorded_ms, *(each.recorded_ms for each in request.rechecks)]
        times += [time for each in request.attempts for time in (each.started_ms, each.deleted_ms, each.done_ms)]
    return max(times)


@contextmanager
def _refuting() -> Iterator[None]:
    try:
        yield
    except BadBlock as block:
        raise Refuted(refuted(block)) from None
    except bundle.Damaged as damage:
        raise Refuted(CheckResult(Check.BUNDLE, Status.FAILED, str(damage))) from None

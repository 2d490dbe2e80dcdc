"""Brings a checkpoint up to date from sources that are not trusted. It only ever holds blocks that passed."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice

from fabric_protos.common.common_pb2 import Block

from fedwitness.audit.check_result import Check, CheckResult, Status, counted
from fedwitness.audit.evidence import contract_replay, predecessors, verifier
from fl_core.base.errors import Unavailable
from fl_core.base.retry import attempts
from fl_core.ledger.api import Connection
from fl_core.ledger.protocol.blocks import data_hash, flags_of, header_hash
from fl_core.ledger.validation.chain import BadBlock, ChainValidator
from fl_core.ledger.world_state import WorldState

_CATCHING_UP_S = 3  # for a peer that is still committing the block that another has


class Chain:
    """The blocks that have passed every check, as the state that they lead to."""

    def __init__(self, state: WorldState, genesis: bytes) -> None:
        self.state, self.genesis = state, genesis
        # Another ledger's checkpoint is left as it is, for the validator to refuse.
        self._seen = verifier.adopt(state) if state.genesis_hash in (b"", genesis) else []
        self.replay = ChainValidator(state, genesis, contract_replay.chartered)
        self.resumed_at = state.height

    def extend(self, blocks: Iterable[Block], start: int, source: str) -> int:
        """Checks the new blocks, compares the known ones, and returns the height that the source reached."""
        reached = start
        for block in blocks:
            is_new = reached >= self.state.height
            if is_new and (reached >= len(self._seen) or header_hash(block.header) == self._seen[reached]):
                contract_replay.apply(self.replay, block)
                verifier.stamp(self.state)
            elif is_new or not self._is_known(reached, block):
                check = Check.CHECKPOINT if reached < self._seen_before else Check.PEERS
                raise BadBlock(reached, check, f"{source} has another block there than was seen before: a fork")
            reached += 1
        return reached

    @property
    def _seen_before(self) -> int:
        """Returns how many blocks earlier audits saw, with this verifier or another."""
        return max(self.resumed_at, len(self._seen))

    def require_reached(self, reached: int, source: str) -> None:
        if reached < self._seen_before:
            reason = f"it was seen before, but {source} now ends before it: the ledger was cut short"
            raise BadBlock(self._seen_before - 1, Check.CHECKPOINT, reason)

    def follow(self, peers: Mapping[str, Connection]) -> tuple[Connection, list[CheckResult]]:
        """Reads every peer, to find one that forks or holds blocks back. Returns the furthest, and how they agree."""
        reached: dict[str, int] = {}
        trouble: dict[str, str] = {}
        flags: dict[int, int] = {}

        def compared(blocks: Iterable[Block], source: str) -> Iterable[Block]:
            for block in blocks:  # no hash covers the flags
                if flags.setdefault(block.header.number, hash(flags_of(block))) != hash(flags_of(block)):
                    raise BadBlock(block.header.number, Check.PEERS, f"{source} marks other transactions as valid")
                yield block

        with self.replay.batch():
            self.resumed_at = self.state.height
            start = max(self.resumed_at - 1, 0)

            def read(source: str) -> None:
                first = reached.get(source, start)
                try:
                    reached[source] = self.extend(compared(peers[source].blocks(first), source), first, source)
                except Unavailable as problem:
                    trouble[source] = str(problem)

            for source in peers:
                read(source)
            wanted = self.state.height
            for _ in attempts(_CATCHING_UP_S, pause=0.1):
                behind = [source for source, end in reached.items() if end < wanted and source not in trouble]
                if not behind:
                    break
                for source in behind:
                    read(source)
        if not reached:
            raise Unavailable(f"the ledger cannot be read: {next(iter(trouble.values()))}")
        if not trouble:
            self.require_reached(max(reached.values()), "the ledger")
        for source, end in reached.items():
            if end <= start:
                trouble.setdefault(source, f"{source} is behind the checkpoint")
            elif end < wanted:
                trouble.setdefault(source, f"{source} is behind, with {end:,} of {counted(wanted, 'block')}")
        longest = peers[max(reached, key=reached.__getitem__)]
        if trouble:
            return longest, [CheckResult(Check.PEERS, Status.INCOMPLETE, "; ".join(trouble.values()))]
        if len(peers) == 1:
            return longest, []
        shared = counted(min(reached.values()), "block")
        return longest, [CheckResult(Check.PEERS, Status.PASSED, f"{' and '.join(peers)} hold the same {shared}")]

    def again(self, read: Callable[[], Iterable[Block]]) -> Iterator[Block]:
        """Yields the checkpoint's blocks from `read`, since it keeps only their hashes."""
        height, count = self.state.height, 0
        for block in islice(read(), height):
            if not self._is_known(count, block):
                break
            count += 1
            yield block
        if count < height:
            raise Unavailable(f"block {count} changed while it was being read; run this again")

    def findings(self) -> list[CheckResult]:
        """Returns the checks that every block in the checkpoint has passed."""
        state, organisations = self.state, " and ".join(contract_replay.chartered(self.state))
        passed = {
            Check.GENESIS: self.genesis.hex(),
            Check.HASH_CHAIN: f"{counted(state.height, 'block')}, ending in {state.head_hash.hex()}",
            Check.ORDERER_SIGNATURE: "on every block",
            Check.CONFIGURATION: "certificates and policies are taken as they stood at each block",
            Check.VALIDITY: f"every flag worked out again; each valid call is endorsed by {organisations}",
            Check.CHARTER: "made for this ledger, and each of its organisations had to endorse",
            Check.CONTRACT: "every call, run again, gives the same records",
        }
        if len(self._seen) > self.resumed_at:
            passed[Check.CHECKPOINT] = (
                f"another release made it, so its {counted(len(self._seen), 'block')} were checked again"
            )
        elif self.resumed_at:
            passed[Check.CHECKPOINT] = f"the first {counted(self.resumed_at, 'block')} passed before, and still stand"
        checks = [CheckResult(check, Status.PASSED, detail) for check, detail in passed.items()]
        return checks + predecessors.findings(state)

    def _is_known(self, number: int, block: Block) -> bool:
        header = block.header
        return header_hash(header) == self.state.hash_at(number) and data_hash(block.data.data) == header.data_hash


def refuted(block: BadBlock) -> CheckResult:
    return CheckResult(Check(block.check), Status.FAILED, f"block {block.block}: {block.reason}")

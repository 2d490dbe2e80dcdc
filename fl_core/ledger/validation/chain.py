"""Validates a chain from its genesis block, taking nothing on trust but that block's hash.

No signature covers a block's validation flags, so each is worked out again as a Fabric peer would and then compared.
The state only ever holds whole blocks that passed every check. That the chain is complete is beyond any block's power
to show: the caller compares `WorldState.hash_at` with a head it got elsewhere.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256

from fabric_protos.common import common_pb2 as common
from fabric_protos.peer.transaction_pb2 import TxValidationCode as Code

from fl_core.base.errors import Failed, Unavailable
from fl_core.ledger.contract_api import CHAINCODE, FENCE, is_fence
from fl_core.ledger.protocol import blocks
from fl_core.ledger.protocol.blocks import Malformed, Opened, Signed, Transaction, Version
from fl_core.ledger.validation.chaincode_definitions import is_endorsed
from fl_core.ledger.validation.channel import Channel
from fl_core.ledger.validation.doubts import Doubts, bears_on_the_federation, hashed_namespace
from fl_core.ledger.validation.msp import Unmodelled
from fl_core.ledger.validation.ranges import still_holds
from fl_core.ledger.validation.reconfiguration import check_reconfiguration
from fl_core.ledger.world_state import WorldState

GENESIS = "genesis block"
HASH_CHAIN = "hash chain"
ORDERER_SIGNATURE = "orderer's signature"
VALIDITY = "transaction validity"
CONFIGURATION = "channel configuration"

OnValid = Callable[[Transaction, WorldState], object]
Endorsers = Callable[[WorldState], Collection[str]]

_CODE_NAMES = {number: name for name, number in Code.items()}
_NO_VALUE = (b"", sha256().digest())  # a private write with either hash is a deletion


class BadBlock(Failed):
    """A block failed one of the named checks."""

    def __init__(self, block: int, check: str, reason: str) -> None:
        super().__init__(block, check, reason)
        self.block, self.check, self.reason = block, check, reason

    def __str__(self) -> str:
        return f"Block {self.block} fails the {self.check} check: {self.reason}."


@dataclass(frozen=True)
class _Invalid:
    """Why a peer must flag a transaction as invalid."""

    reason: str
    # None for bytes that are no transaction. Which of its codes Fabric gives those depends on its parser.
    code: int | None = None


@dataclass(frozen=True)
class _Endorsed:
    """A transaction that is valid unless what it read has changed."""

    transaction: Transaction
    absent: list[str]  # the organisations with no peer among its endorsers


class _PassedOver:
    """A transaction that cannot be judged, and has no bearing on the federation."""


_Outcome = _Endorsed | _Invalid | _PassedOver | None  # None for a configuration, which has its own checks


class ChainValidator:
    """Validates blocks in order, as a committing peer does, and applies them to a world state."""

    def __init__(self, world_state: WorldState, genesis_hash: bytes, endorsers: Endorsers | None = None) -> None:
        """Starts at the state's height. `endorsers` gives those that our chaincode needs; if none, all must sign."""
        self._endorsers = endorsers or (lambda state: ())
        self._state = world_state
        self._doubts = Doubts(world_state)
        self._genesis_hash = genesis_hash
        self._channel: tuple[bytes, Channel] | None = None
        self._height = world_state.height
        self._check_checkpoint()

    @property
    def channel(self) -> Channel:
        """Returns the channel as configured after the last block applied."""
        envelope = self._state.configuration
        if not envelope:
            raise Unavailable("The channel is not known until its genesis block has been read.")
        if self._channel is None or self._channel[0] != envelope:
            self._channel = envelope, Channel.from_envelope(envelope)
        return self._channel[1]

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Saves once, at the end, every block that passed, even if a later one did not.

        Other processes wait meanwhile, so read the state's height inside it to learn where to start.
        """
        failure = None
        with self._state.writing():
            try:
                yield
            except BaseException as error:
                failure = error
        if failure is not None:
            raise failure

    def apply(self, block: common.Block, on_valid: OnValid | None = None) -> None:
        """Validates and applies a block. `on_valid` sees each valid call of our chaincode, and the state before it."""
        with self._state.writing():
            number = self._check_place(block)
            if number == 0:
                self._apply_genesis(block)
            else:
                channel = self.channel
                with _checking(number, HASH_CHAIN):
                    _check_envelopes(block)
                with _checking(number, ORDERER_SIGNATURE):
                    if not channel.ordered(block):
                        raise Failed("the channel's ordering service did not sign it")
                self._apply_transactions(block, channel, on_valid)
            self._state.add_header(number, blocks.header_hash(block.header))
        self._height = number + 1

    def _check_checkpoint(self) -> None:
        if self._state.genesis_hash not in (b"", self._genesis_hash):
            raise BadBlock(0, GENESIS, "the saved checkpoint is of a ledger with another genesis block")

    def _check_place(self, block: common.Block) -> int:
        number, height = block.header.number, self._state.height
        if height != self._height:
            self._check_checkpoint()
            if number != height:
                raise Unavailable("Another command moved the saved checkpoint on meanwhile. Run this one again.")
        if number != height:
            raise BadBlock(height, HASH_CHAIN if height else GENESIS, f"block {number} stands in its place")
        if height and block.header.previous_hash != self._state.head_hash:
            raise BadBlock(number, HASH_CHAIN, f"it does not follow from block {number - 1}")
        return number

    def _apply_genesis(self, block: common.Block) -> None:
        with _checking(0, GENESIS):
            if blocks.header_hash(block.header) != self._genesis_hash:
                raise Failed("it is not the genesis block that was pinned")
            Channel.from_block(block)
            if blocks.flags_of(block) not in (b"", bytes([Code.VALID])):  # it has none until a peer joins
                raise Failed("its validation flags were changed")
        self._state.add_configuration(0, block.data.data[0])
        self._state.add_transaction(_indexed_id(_opened(block.data.data[0])), (0, 0))

    def _apply_transactions(self, block: common.Block, channel: Channel, on_valid: OnValid | None) -> None:
        number, flags = block.header.number, blocks.flags_of(block)
        envelopes = [_opened(envelope) for envelope in block.data.data]
        if len(flags) != len(envelopes):
            raise BadBlock(number, VALIDITY, f"it has {len(flags)} flags for {len(envelopes)} transactions")

        # A peer judges every endorsement against the definitions as they stood before the block.
        taken: dict[str, bool] = {}  # the ids so far, and whether each is certain to count
        judged = [self._judge(opened, channel, taken) for opened in envelopes]
        written: set[tuple[str, bytes]] = set()
        for place, (opened, outcome, flag) in enumerate(zip(envelopes, judged, flags, strict=True)):
            tx_id = _indexed_id(opened)
            if isinstance(outcome, _Endorsed):
                outcome = self._commit_or_not(outcome, written)
            with _checking(number, VALIDITY, f"transaction {_shown(tx_id, place)} "):
                _check_flag(flag, outcome)
                is_call = isinstance(outcome, _Endorsed) and _is_our_call(outcome, self._endorsers, self._state)
            if outcome is None:
                with _checking(number, CONFIGURATION, f"transaction {_shown(tx_id, place)} reconfigures it, but "):
                    if len(envelopes) > 1:
                        raise Failed("it is not alone in its block")
                    check_reconfiguration(channel, block.data.data[place])
                self._state.add_configuration(number, block.data.data[place])
            elif isinstance(outcome, _Endorsed):
                if on_valid and is_call:
                    on_valid(outcome.transaction, self._state)
                self._write(outcome.transaction, (number, place), written)
            self._state.add_transaction(tx_id, (number, place))

    def _judge(self, opened: Opened | None, channel: Channel, taken: dict[str, bool]) -> _Outcome:
        """Validates a transaction, read conflicts aside."""
        if opened is None or opened.header.epoch:
            return _Invalid("its header is not a transaction's")
        transaction = None
        try:
            if opened.header.type == common.CONFIG:
                return _wrongly_sent(opened, channel)
            transaction = blocks.parse_transaction(opened)
            return _wrongly_sent(opened, channel) or self._judge_call(transaction, channel, taken)
        except Malformed as error:
            # Fabric 1 parsed less strictly, and had no way to define our chaincode.
            return _Invalid(str(error)) if channel.has_lifecycle else _PassedOver()
        except Unmodelled as feature:
            if transaction is None:
                raise
            taken.setdefault(transaction.tx_id, False)
            return self._pass_over(transaction, feature)

    def _judge_call(self, transaction: Transaction, channel: Channel, taken: dict[str, bool]) -> _Outcome:
        if self._state.has_transaction(transaction.tx_id):
            return _Invalid("its id was used before", Code.DUPLICATE_TXID)
        if not channel.has_lifecycle:
            if bears_on_the_federation(transaction):
                return _Invalid("the channel could not yet run the federation's chaincode")
            raise Unmodelled("the validation rules of Fabric 1")
        signers = channel.signers(transaction.endorsements)
        if not is_endorsed(transaction, signers, channel, self._state):
            return _Invalid("it lacks the endorsements required", Code.ENDORSEMENT_POLICY_FAILURE)
        if taken.get(transaction.tx_id):
            # Fabric sees first that the earlier copy changed a key's metadata, and may call that a policy failure.
            code = None if any(map(is_fence, transaction.writes)) else Code.DUPLICATE_TXID
            return _Invalid("its id was used earlier in the block", code)
        if transaction.tx_id in taken:
            raise Unmodelled(f"one id for two transactions, of which the first is in doubt ({transaction.tx_id})")
        taken[transaction.tx_id] = True
        _check_modelled(transaction)
        return _Endorsed(transaction, channel.without_a_peer_among(signers))

    def _pass_over(self, transaction: Transaction, feature: Unmodelled) -> _PassedOver:
        if bears_on_the_federation(transaction):
            raise feature
        self._doubts.add(transaction)
        return _PassedOver()

    def _commit_or_not(self, endorsed: _Endorsed, written: set[tuple[str, bytes]]) -> _Outcome:
        transaction = endorsed.transaction
        if self._doubts.cover_reads_of(transaction):
            return self._pass_over(transaction, Unmodelled(f"a key in doubt (transaction {transaction.tx_id})"))
        return self._conflict(transaction, written) or endorsed

    def _conflict(self, transaction: Transaction, written: set[tuple[str, bytes]]) -> _Invalid | None:
        def stale(namespace: str, reads: list[tuple[bytes, Version | None]]) -> bool:
            entries = self._state.entries(namespace, [key for key, _ in reads])
            return any(
                (namespace, key) in written or version != (entry[1] if entry else None)
                for (key, version), entry in zip(reads, entries, strict=True)
            )

        changed = _Invalid("a key that it read has changed since", Code.MVCC_READ_CONFLICT)
        for namespace, effects in transaction.effects.items():
            if stale(namespace, [(read.key.encode(), blocks.version_of(read)) for read in effects.public.reads]):
                return changed
            if not all(still_holds(query, namespace, self._state) for query in effects.public.range_queries_info):
                return _Invalid("a range that it read has changed since", Code.PHANTOM_READ_CONFLICT)
            for collection, hashed in effects.private:
                reads = [(read.key_hash, blocks.version_of(read)) for read in hashed.hashed_reads]
                if stale(hashed_namespace(namespace, collection), reads):
                    return changed
        return None

    def _write(self, transaction: Transaction, version: Version, written: set[tuple[str, bytes]]) -> None:
        def write(namespace: str, writes: list[tuple[bytes, bytes | None]]) -> None:
            self._state.write(namespace, writes, version)
            written.update((namespace, key) for key, _ in writes)

        for namespace, effects in transaction.effects.items():
            public = transaction.writes if namespace == CHAINCODE else blocks.writes_of(effects.public)
            write(namespace, [(key.encode(), value) for key, value in public.items()])
            for collection, hashed in effects.private:
                writes = [
                    (
                        each.key_hash,
                        None if each.is_delete or each.value_hash in _NO_VALUE else each.value_hash,
                    )
                    for each in hashed.hashed_writes
                ]
                write(hashed_namespace(namespace, collection), writes)


@contextmanager
def _checking(number: int, check: str, subject: str = "") -> Iterator[None]:
    try:
        yield
    except Failed as error:
        raise BadBlock(number, check, f"{subject}{error}") from error


def _check_envelopes(block: common.Block) -> None:
    """Checks the data hash, and that each envelope is canonical: only that fixes where each one ends."""
    if not block.data.data or blocks.data_hash(block.data.data) != block.header.data_hash:
        raise Failed("its transactions are not those that its header names")
    for place, encoded in enumerate(block.data.data):
        envelope = blocks.decode(common.Envelope, encoded)
        envelope.DiscardUnknownFields()
        if not envelope.payload or not envelope.signature or envelope.SerializeToString() != encoded:
            raise Failed(f"transaction number {place} is not one signed envelope")


def _check_flag(flag: int, outcome: _Outcome) -> None:
    if isinstance(outcome, _PassedOver):
        return
    flagged = f"is flagged {_CODE_NAMES.get(flag, flag)}"
    if not isinstance(outcome, _Invalid):
        if flag != Code.VALID:
            raise Failed(f"{flagged}, but it is valid")
    elif flag in (Code.VALID, Code.NOT_VALIDATED) or flag not in _CODE_NAMES or outcome.code not in (None, flag):
        raise Failed(f"{flagged}, but {outcome.reason}")


def _wrongly_sent(opened: Opened, channel: Channel) -> _Invalid | None:
    creator = blocks.signature_header(opened.payload.header.signature_header).creator
    if not channel.signers([Signed(creator, opened.envelope.signature, opened.envelope.payload)]):
        return _Invalid("no member of the channel signed it", Code.BAD_CREATOR_SIGNATURE)
    return None if opened.header.channel_id == channel.name else _Invalid("it is for another channel")


def _is_our_call(endorsed: _Endorsed, endorsers: Endorsers, state: WorldState) -> bool:
    """Tells whether a valid transaction is a call of our chaincode that all endorsed, whatever its policy was.

    Raises Failed if any other changes our records.
    """
    transaction = endorsed.transaction
    if transaction.chaincode != CHAINCODE:
        if transaction.writes:
            raise Failed(f"changes the federation's records from another chaincode, {transaction.chaincode!r}")
        return False
    needed = endorsers(state) if endorsed.absent else ()
    absent = [name for name in endorsed.absent if name in needed or not needed]
    # Fabric lets an organisation alone write to its own private collection, in any chaincode's name.
    if absent and transaction.writes:
        raise Failed(f"was not endorsed by a peer of {' or '.join(absent)}")
    return not absent


def _check_modelled(transaction: Transaction) -> None:
    for effects in transaction.effects.values():
        fences_only = all(
            is_fence(write.key) and [entry.name for entry in write.entries] == [FENCE]
            for write in effects.public.metadata_writes
        )
        if not fences_only or any(hashed.metadata_writes for _, hashed in effects.private):
            raise Unmodelled(f"a key-level endorsement policy (transaction {transaction.tx_id})")


def _opened(envelope: bytes) -> Opened | None:
    try:
        return blocks.open_envelope(envelope)
    except Malformed:
        return None


def _indexed_id(opened: Opened | None) -> str:
    """Returns the id that a peer files an envelope under, valid or not, and that no later transaction may use."""
    if opened is None:
        return ""
    try:
        author = opened.payload.header.signature_header
        return opened.header.tx_id or blocks.id_for(blocks.decode(common.SignatureHeader, author))
    except Malformed:
        return ""


def _shown(tx_id: str, place: int) -> str:
    return tx_id if len(tx_id) == 64 and tx_id.isascii() and tx_id.isalnum() else f"number {place}"

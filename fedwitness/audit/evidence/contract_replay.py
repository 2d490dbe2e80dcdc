"""Runs the contract again on each recorded call, so that not even every endorser together can bend a rule."""

from collections.abc import Callable, Sequence
from functools import partial

from fabric_protos.common.common_pb2 import Block

from chaincode.contract import execute
from chaincode.state import LedgerState
from fedwitness.audit.check_result import Check
from fedwitness.audit.evidence import predecessors, request_history
from fl_core.base.errors import Failed
from fl_core.ledger.contract_api import Call
from fl_core.ledger.protocol.blocks import Transaction
from fl_core.ledger.protocol.identity import caller_of
from fl_core.ledger.validation.chain import BadBlock, ChainValidator
from fl_core.ledger.world_state import ReadWriteSet, WorldState
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.audit_pb2 import Found
from fl_core.messages.signing import BadMessage, decode


class _GivenWork:
    """Takes the endorsers' word about files for now. The checks of a round or a request test that word."""

    def __init__(self, result: bytes) -> None:
        self._result = result
        self.deleted: Sequence[bytes] = ()

    def result(self, job: pb.Job) -> pb.Result:
        given = decode(pb.Result, self._result)
        if len(given.model) not in (0, 32):
            raise BadMessage("its model has no digest")
        return given

    def require_deleted(self, digests: Sequence[bytes], current_model: bytes) -> None:
        self.deleted = digests

    def stored(self, digests: Sequence[bytes]) -> Sequence[bytes]:
        return decode(Found, self._result).digests


def chartered(state: WorldState) -> list[str]:
    """Returns the organisations that must endorse. A channel may gain others after the founding."""
    federation = LedgerState(ReadWriteSet(state)).federations.get() or pb.Federation()
    return [organisation.name for organisation in federation.charter.organisations]


def apply(replay: ChainValidator, block: Block) -> None:
    """Validates a block as Fabric does, runs its calls through the contract, and applies it. Raises BadBlock."""

    def rerun(transaction: Transaction, state: WorldState) -> None:
        def fault(check: str, reason: str) -> BadBlock:
            return BadBlock(block.header.number, check, f"transaction {transaction.tx_id} {reason}")

        read_write_set, work = ReadWriteSet(state), _GivenWork(transaction.result)
        caller = caller_of(transaction.creator)
        call = Call(transaction.function, transaction.argument, caller, transaction.tx_id, transaction.time_ms)
        try:
            result = execute(call, read_write_set, work)
        except (Failed, ArithmeticError, LookupError, ValueError) as refusal:
            raise fault(Check.CONTRACT, f"was endorsed, but the contract refuses it: {refusal}") from None
        if (read_write_set.writes, result) != (transaction.writes, transaction.result):
            raise fault(Check.CONTRACT, f"records something other than the contract gives for {transaction.function}")

        federation = LedgerState(read_write_set).federations.get()
        if transaction.function == "found" and LedgerState(ReadWriteSet(state)).inheritances.get():
            raise fault(Check.SUCCESSION, "founds a federation on a predecessor's records, before they can be checked")
        charter = federation.charter if federation else pb.Charter(genesis=state.genesis_hash)
        if charter.genesis != state.genesis_hash:
            raise fault(Check.CHARTER, "is under a charter that was made for another ledger")
        if charter.configuration and not state.is_configuration(charter.configuration):
            raise fault(Check.CHARTER, "is under a charter that pins a configuration which this channel never had")
        if absent := {each.name for each in charter.organisations}.difference(replay.channel.organisations):
            raise fault(Check.CHARTER, f"did not need the endorsement of {min(absent)!r}, which the charter names")
        if transaction.function == "inherit":
            try:
                return predecessors.take_parcel(state, block.header.number, transaction.argument, _replayer)
            except Failed as problem:
                raise fault(Check.SUCCESSION, f"completes a predecessor that is not sound: {problem}") from None
        request_history.note(state, block.header.number, transaction)
        request_history.note_deleted(state, block.header.number, transaction, work.deleted)

    replay.apply(block, rerun)


def _replayer(state: WorldState, genesis: bytes) -> Callable[[Block], None]:
    return partial(apply, ChainValidator(state, genesis, chartered))

"""Runs the contract again on each recorded call, so that not even every endorser together can bend a rule."""

from collections.abc import Sequence

from fabric_protos.common.common_pb2 import Block

from audit import journal
from chaincode.contract import execute
from chaincode.records import Records
from ledger.blocks import Transaction
from ledger.contract import Call
from ledger.identity import caller_of
from ledger.state import Simulation, WorldState
from ledger.validation import BadBlock, Replay
from wire import records_pb2 as pb
from wire.errors import Failed
from wire.signing import BadMessage, decode

CHARTER = "charter"
CONTRACT = "contract rules"


class _GivenWork:
    """Takes the endorsers' word about files for now. The checks of a round or a request test that word."""

    def __init__(self, result: bytes) -> None:
        self._result = result

    def result(self, job: pb.Job) -> pb.Result:
        given = decode(pb.Result, self._result)
        if len(given.model) not in (0, 32):
            raise BadMessage("its model has no digest")
        return given

    def require_deleted(self, digests: Sequence[bytes], current_model: bytes) -> None:
        pass


def chartered(state: WorldState) -> list[str]:
    """Returns the organisations that must endorse. A channel may gain others after the founding."""
    federation = Records(Simulation(state)).federations.get() or pb.Federation()
    return [organisation.name for organisation in federation.charter.organisations]


def apply(replay: Replay, block: Block) -> None:
    """Validates a block as Fabric does, runs its calls through the contract, and applies it. Raises BadBlock."""

    def rerun(transaction: Transaction, state: WorldState) -> None:
        def fault(check: str, reason: str) -> BadBlock:
            return BadBlock(block.header.number, check, f"transaction {transaction.tx_id} {reason}")

        simulation = Simulation(state)
        caller = caller_of(transaction.creator)
        call = Call(transaction.function, transaction.argument, caller, transaction.tx_id, transaction.time_ms)
        try:
            result = execute(call, simulation, _GivenWork(transaction.result))
        except (Failed, ArithmeticError, LookupError, ValueError) as refusal:
            raise fault(CONTRACT, f"was endorsed, but the contract refuses it: {refusal}") from None
        if (simulation.writes, result) != (transaction.writes, transaction.result):
            raise fault(CONTRACT, f"records something other than the contract gives for {transaction.function}")

        federation = Records(simulation).federations.get()
        charter = federation.charter if federation else pb.Charter(genesis=state.genesis_hash)
        if charter.genesis != state.genesis_hash:
            raise fault(CHARTER, "is under a charter that was made for another ledger")
        if charter.configuration and not state.is_configuration(charter.configuration):
            raise fault(CHARTER, "is under a charter that pins a configuration which this channel never had")
        if absent := {each.name for each in charter.organisations}.difference(replay.channel.organisations):
            raise fault(CHARTER, f"did not need the endorsement of {min(absent)!r}, which the charter names")
        journal.note(state, block.header.number, transaction)

    replay.apply(block, rerun)

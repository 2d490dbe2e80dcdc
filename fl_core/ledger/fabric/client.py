"""Reaches the ledger on Fabric, through the Gateway and Deliver services of the caller's own organisation's peer.

A call takes effect at most once. It is proposed afresh only before it has been submitted, or after the peer has marked
it invalid; in every doubt the same envelope goes again, and Fabric lets its id count once.
"""

import random
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import grpc
from fabric_protos.common import common_pb2 as common
from fabric_protos.gateway import gateway_pb2 as gateway
from fabric_protos.orderer.ab_pb2 import SeekInfo, SeekNewest, SeekPosition, SeekSpecified
from fabric_protos.peer import transaction_pb2 as transaction

from fl_core.base import retry
from fl_core.base.errors import Unavailable
from fl_core.ledger.api import Commit
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import CHAINCODE, NotReady, Refused
from fl_core.ledger.fabric.peers import BROKEN, NOT_READY, REFUSED, Complaint, Orderer, Peer, complaints
from fl_core.ledger.protocol.blocks import parse_transaction
from fl_core.ledger.protocol.identity import Identity
from fl_core.ledger.protocol.proposal import propose, seek_request, sign_envelope

_ENDORSE_TIMEOUT_S = 40  # beyond the 30 s that a peer gives its chaincode
_READ_TIMEOUT_S = 60  # a longer read carries on from the block that it had reached
_CONFLICT_ATTEMPTS = 60
_CONFLICTS = (transaction.MVCC_READ_CONFLICT, transaction.PHANTOM_READ_CONFLICT)
_FINAL = (
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
)


class TransactionError(Unavailable):
    """A transaction failed at one of its steps. It carries the id and what each server said."""

    outcome = ""

    def __init__(self, function: str, tx_id: str, said: Sequence[Complaint]) -> None:
        super().__init__(f"{function} (transaction {tx_id}) {self.outcome}. {'; '.join(map(str, said))}")
        self.tx_id = tx_id
        self.complaints = tuple(said)


class EndorseError(TransactionError):
    """The peers did not endorse the transaction."""

    outcome = "was not endorsed, and has no effect"


class SubmitError(TransactionError):
    """No orderer acknowledged the transaction, which may still commit."""

    outcome = "was not acknowledged by the ordering service"


class CommitError(TransactionError):
    """The transaction was ordered, but was invalid or was not seen in a block."""

    outcome = "was submitted, but not seen to commit as valid"


class FabricLedger:
    """A `Ledger` on Fabric. A peer may be away for `patience` seconds, and a commit may take `commit_patience`.

    `through` names the organisation whose peer is used, if not the identity's own.
    """

    def __init__(
        self,
        consortium: Consortium,
        identity: Identity,
        *,
        chaincode: str = CHAINCODE,
        endorsers: Sequence[str] | None = None,
        through: str | None = None,
        patience: float = 3,
        commit_patience: float = 60,
    ) -> None:
        self._identity = identity
        self._chaincode = chaincode
        self._channel = consortium.channel
        self._endorsers = tuple(endorsers or consortium.organisations)
        self._patience = patience
        self._commit_patience = commit_patience
        self._notice_timeout = commit_patience / 10
        self._own = Peer(consortium, through or identity.organisation)
        self._others = [Peer(consortium, name) for name in consortium.organisations if name != self._own.organisation]
        self._orderers = [
            Orderer(consortium, each)
            for each in consortium.serving("orderer")
            if consortium.holds(each.organisation) or not consortium.single_party  # or it listens on loopback
        ]
        self._closed = threading.Event()

    def submit(self, function: str, argument: bytes) -> Commit:
        for attempt in range(1, _CONFLICT_ATTEMPTS + 1):
            with self._while_open():
                tx_id, envelope = self._endorse(function, argument)
                result = parse_transaction(envelope.SerializeToString()).result
                status = self._commit(function, tx_id, sign_envelope(self._identity, envelope))
            if status.result == transaction.VALID:
                return Commit(tx_id, status.block_number, result)
            if status.result not in _CONFLICTS:
                break
            self._closed.wait(_jitter(attempt))
        code = transaction.TxValidationCode.Name(status.result)
        said = Complaint(self._own.organisation, f"it is {code} in block {status.block_number}")
        raise CommitError(function, tx_id, [said])

    def endorse(self, function: str, argument: bytes) -> bytes:
        """Makes an endorsed read. Its envelope is unsigned, so that nobody who is shown it can submit it."""
        with self._while_open():
            return self._endorse(function, argument)[1].SerializeToString()

    def blocks(self, start: int, *, follow: bool = False) -> Iterator[common.Block]:
        position = start
        attempts = self._attempts(self._patience)
        while next(attempts, False):
            try:
                with self._while_open():
                    for block in self._deliver(position, follow):
                        position = block.header.number + 1
                        attempts = self._attempts(self._patience)
                        yield block
                return
            except grpc.RpcError as error:
                reason = str(complaints(error, self._own)[0])
            except Unavailable as error:
                reason = str(error)
            if follow and self._closed.is_set():
                return
        raise Unavailable(f"block {position} could not be read. {reason}")

    def close(self) -> None:
        self._closed.set()
        for peer in (self._own, *self._others):
            peer.close()
        for orderer in self._orderers:
            orderer.close()

    def _endorse(self, function: str, argument: bytes) -> tuple[str, common.Envelope]:
        behind: list[bool] = []
        for _ in self._attempts(self._patience):
            proposal = propose(self._identity, function, argument, chaincode=self._chaincode, channel=self._channel)
            request = gateway.EndorseRequest(
                transaction_id=proposal.tx_id,
                channel_id=self._channel,
                proposed_transaction=proposal.signed,
                endorsing_organizations=self._endorsers,
            )
            try:
                response = self._own.gateway.Endorse(request, timeout=_ENDORSE_TIMEOUT_S)
                return proposal.tx_id, response.prepared_transaction
            except grpc.RpcError as error:
                said, final = complaints(error, self._own), error.code() in _FINAL
            statuses = {complaint.status for complaint in said}
            if NOT_READY in statuses and statuses <= {NOT_READY, REFUSED}:
                raise NotReady(next(each.message for each in said if each.status == NOT_READY))
            # Endorsers that differ may only be a block apart, so a refusal stands at once only from them all.
            unanimous = len(said) == len(self._endorsers) and len({each.message for each in said}) == 1
            if final or (unanimous and statuses <= {REFUSED, BROKEN}):
                behind.clear()
                break
            behind.append(statuses == {REFUSED} and self._differ_in_height())
        # By the last two looks, since a peer may have caught up just after it refused.
        if statuses == {REFUSED} and not any(behind[-2:]):
            raise Refused(said[0].message)
        raise EndorseError(function, proposal.tx_id, said)

    def _differ_in_height(self) -> bool:
        try:
            return len({self._newest(peer) for peer in (self._own, *self._others)}) > 1
        except (grpc.RpcError, Unavailable):  # a client need not be able to reach the others
            return False

    def _newest(self, peer: Peer) -> int:
        newest = SeekPosition(newest=SeekNewest())
        (block,) = self._seek(peer, SeekInfo(start=newest, stop=newest), common.SUCCESS)
        return block.header.number

    def _commit(self, function: str, tx_id: str, envelope: common.Envelope) -> gateway.CommitStatusResponse:
        submission = gateway.SubmitRequest(
            transaction_id=tx_id, channel_id=self._channel, prepared_transaction=envelope
        )
        question = gateway.CommitStatusRequest(
            transaction_id=tx_id, channel_id=self._channel, identity=self._identity.creator
        ).SerializeToString()
        signed = gateway.SignedCommitStatusRequest(request=question, signature=self._identity.sign(question))
        acknowledged = False
        for _ in self._attempts(self._commit_patience):
            # Asked before submitting, so that no round trip follows the commit.
            own, *others = notices = [
                peer.gateway.CommitStatus.future(signed, timeout=self._notice_timeout)
                for peer in (self._own, *self._others)
            ]
            try:
                wait = None
                try:
                    self._own.gateway.Submit(submission, timeout=self._notice_timeout)
                    acknowledged = True
                except grpc.RpcError as error:
                    said = complaints(error, self._own)
                    if not acknowledged and error.code() in (*_FINAL, grpc.StatusCode.ABORTED):
                        break
                    # A peer waits ever longer, up to two minutes, before it dials an orderer that was away.
                    if error.code() == grpc.StatusCode.UNAVAILABLE and self._order_directly(envelope):
                        acknowledged = True
                    else:
                        wait = 0.1  # it may have landed all the same
                status = own.result(wait)
                for notice in others:
                    notice.exception()  # waits: the next call must not find that peer a block behind
                return status
            except grpc.RpcError as error:
                said = complaints(error, self._own)
            except grpc.FutureTimeoutError:
                pass
            finally:
                for notice in notices:
                    notice.cancel()
        raise (CommitError if acknowledged else SubmitError)(function, tx_id, said)

    def _order_directly(self, envelope: common.Envelope) -> bool:
        """Sends the transaction to every orderer, as BFT requires, and says whether one took it."""
        return sum(orderer.offer(envelope, self._notice_timeout) for orderer in self._orderers) > 0

    def _deliver(self, start: int, follow: bool) -> Iterator[common.Block]:
        seek = SeekInfo(
            start=SeekPosition(specified=SeekSpecified(number=start)),
            stop=SeekPosition(specified=SeekSpecified(number=2**64 - 1)),
            behavior=SeekInfo.BLOCK_UNTIL_READY if follow else SeekInfo.FAIL_IF_NOT_READY,
        )
        empty = True
        for block in self._seek(self._own, seek, common.SUCCESS if follow else common.NOT_FOUND):
            empty = False
            yield block
        if empty:  # a peer that is not on the channel also says NOT_FOUND, and that is no empty ledger
            self._newest(self._own)

    def _seek(self, peer: Peer, seek: SeekInfo, ending: int) -> Iterator[common.Block]:
        request = seek_request(self._identity, self._channel, seek)
        waits = seek.behavior == SeekInfo.BLOCK_UNTIL_READY and seek.stop.HasField("specified")
        responses = peer.deliver.Deliver(iter([request]), timeout=None if waits else _READ_TIMEOUT_S)
        status = common.UNKNOWN
        try:
            for response in responses:
                if not response.HasField("block"):
                    status = response.status
                    break
                yield response.block
        finally:
            responses.cancel()
        if status != ending:
            hint = "; this certificate may have expired or been revoked" if status == common.FORBIDDEN else ""
            raise Unavailable(f"{peer.organisation}: its peer answered {common.Status.Name(status)}{hint}")

    def _attempts(self, seconds: float) -> Iterator[int]:
        return retry.attempts(seconds, pause=_jitter, stop=self._closed)

    @contextmanager
    def _while_open(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, grpc.FutureCancelledError) as error:  # how gRPC reports a closed channel
            if not self._closed.is_set():
                raise
            raise Unavailable("the connection to the ledger has been closed") from error


def _jitter(attempt: int) -> float:
    """Returns a random pause that grows with the attempts, so that writers who collided do not collide again."""
    return random.uniform(0, min(0.25, 0.005 * 2 ** min(attempt, 6)))

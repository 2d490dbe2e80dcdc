"""Checks an endorsed read, so that whoever relayed it need not be trusted.

It shows what every organisation's peer answered to one call. That the answer is fresh follows only from a nonce of the
caller's own in the argument; that a call was committed does not follow at all.
"""

from collections.abc import Collection

from fabric_protos.common.common_pb2 import SUCCESS

from fl_core.base.errors import Failed
from fl_core.ledger.contract_api import CHAINCODE
from fl_core.ledger.protocol.blocks import Malformed, parse_transaction
from fl_core.ledger.validation.channel import Channel


def endorsed_result(
    envelope: bytes, channel: Channel, function: str, by: Collection[str] = ()
) -> tuple[bytes, bytes, int]:
    """Verifies the endorsements, and returns the call's argument, result and time in milliseconds.

    Every organisation must have endorsed it, unless `by` names those that were asked.
    """

    def refusal(reason: object) -> Failed:
        return Failed(f"The ledger's answer to {function} cannot be trusted: {reason}. Tell the federation's auditor.")

    try:
        call = parse_transaction(envelope)
    except Malformed as error:
        raise refusal(error) from error
    if (call.channel, call.chaincode, call.function) != (channel.name, CHAINCODE, function):
        raise refusal(f"it answers {call.function!r} of chaincode {call.chaincode!r} on channel {call.channel!r}")
    silent = channel.without_a_peer_among(channel.signers(call.endorsements))
    if absent := [name for name in by or silent if name in silent or name not in channel.organisations]:
        raise refusal(f"it was not endorsed by a peer of {' or '.join(absent)}")
    if call.status != SUCCESS:
        raise refusal(f"its status is {call.status}")
    return call.argument, call.result, call.time_ms

"""Ways to falsify a chain. Each takes a list of blocks from genesis and returns a new one.

Those given the consortium hold all its keys, and leave every hash and signature good but the one in question.
"""

from fabric_protos.common import common_pb2 as common
from fabric_protos.ledger.rwset.kvrwset.kv_rwset_pb2 import KVRWSet
from fabric_protos.ledger.rwset.rwset_pb2 import TxReadWriteSet
from fabric_protos.peer import transaction_pb2
from fabric_protos.peer.proposal_pb2 import ChaincodeAction
from fabric_protos.peer.proposal_response_pb2 import ProposalResponsePayload

from fl_core.ledger.contract_api import CHAINCODE
from fl_core.ledger.embedded import endorsements_by, ordered_block, write_set
from fl_core.ledger.protocol.blocks import flags_of, header_hash, parse_transaction
from fl_core.ledger.protocol.identity import Authority, Identity, new_key
from fl_core.ledger.protocol.proposal import sign_envelope


def copied(blocks):
    return [common.Block.FromString(block.SerializeToString()) for block in blocks]


def peers(consortium):
    return [consortium.identity(name, "peer") for name in consortium.organisations]


def outsider(organisation, unit):
    """Right in every name, but from an authority that the channel does not know."""
    key = new_key()
    certificate = Authority.create(f"{organisation} CA").issue(key.public_key(), unit, units=[unit])
    return Identity(organisation, certificate, key)


def calls_of(blocks, function):
    """The numbers of the blocks whose first transaction calls `function`."""
    return [b.header.number for b in blocks[1:] if parse_transaction(b.data.data[0]).function == function]


def set_flags(blocks, number, flags):
    forged = copied(blocks)
    forged[number].metadata.metadata[common.TRANSACTIONS_FILTER] = bytes(flags)
    return forged


def flip_flag(blocks, number, place=0):
    flags = bytearray(flags_of(blocks[number]))
    was_valid = flags[place] == transaction_pb2.VALID
    flags[place] = transaction_pb2.MVCC_READ_CONFLICT if was_valid else transaction_pb2.VALID
    return set_flags(blocks, number, flags)


def drop(blocks, number):
    return copied(blocks[:number] + blocks[number + 1 :])


def reorder(blocks, first, second):
    forged = copied(blocks)
    forged[first], forged[second] = forged[second], forged[first]
    return forged


def resign(blocks, number, signer):
    forged, old = copied(blocks), blocks[number]
    forged[number] = ordered_block(number, old.header.previous_hash, old.data.data, signer)
    return set_flags(forged, number, flags_of(old))


def append(blocks, consortium, envelopes, flags=None):
    """One more block, properly ordered. Its transactions are flagged valid unless `flags` says otherwise."""
    orderer = consortium.identity("Ordering", "orderer")
    block = ordered_block(len(blocks), header_hash(blocks[-1].header), envelopes, orderer)
    if flags is not None:
        block.metadata.metadata[common.TRANSACTIONS_FILTER] = bytes(flags)
    return [*blocks, block]


def rechain(blocks, consortium, start):
    """Numbers, hashes and signs every block from `start` afresh, as a dishonest orderer could."""
    forged = copied(blocks[:start])
    for block in blocks[start:]:
        forged = append(forged, consortium, block.data.data, flags_of(block))
    return forged


def reendorsed(envelope, endorsers, edit=None):
    """The envelope, unsigned, endorsed by `endorsers` alone after `edit` has changed its ChaincodeAction."""
    payload = common.Payload.FromString(common.Envelope.FromString(envelope).payload)
    transaction = transaction_pb2.Transaction.FromString(payload.data)
    body = transaction_pb2.ChaincodeActionPayload.FromString(transaction.actions[0].payload)
    if edit:
        response = ProposalResponsePayload.FromString(body.action.proposal_response_payload)
        action = ChaincodeAction.FromString(response.extension)
        edit(action)
        response.extension = action.SerializeToString()
        body.action.proposal_response_payload = response.SerializeToString()
    del body.action.endorsements[:]
    body.action.endorsements.extend(endorsements_by(endorsers, body.action.proposal_response_payload))
    transaction.actions[0].payload = body.SerializeToString()
    payload.data = transaction.SerializeToString()
    return common.Envelope(payload=payload.SerializeToString())


def reendorse(blocks, consortium, number, endorsers, edit=None, place=0):
    forged = copied(blocks)
    envelope = forged[number].data.data[place]
    creator = _holder(consortium, parse_transaction(envelope).creator)
    signed = sign_envelope(creator, reendorsed(envelope, endorsers, edit))
    forged[number].data.data[place] = signed.SerializeToString()
    return rechain(forged, consortium, number)


def strip_endorsement(blocks, consortium, number, organisation="Partner"):
    others = [peer for peer in peers(consortium) if peer.organisation != organisation]
    return reendorse(blocks, consortium, number, others)


def endorse_from_outside(blocks, consortium, number, organisation="Partner"):
    others = [peer for peer in peers(consortium) if peer.organisation != organisation]
    return reendorse(blocks, consortium, number, [*others, outsider(organisation, "peer")])


def endorse_other_writes(blocks, consortium, number, changes, result=None):
    """Every organisation endorses the block's first transaction with `changes` laid over its writes."""
    writes = parse_transaction(blocks[number].data.data[0]).writes | changes
    writes = {key: value for key, value in writes.items() if value is not ...}  # which takes a write away

    def edit(action):
        results = TxReadWriteSet.FromString(action.results)
        (ours,) = (namespace for namespace in results.ns_rwset if namespace.namespace == CHAINCODE)
        effects = KVRWSet.FromString(ours.rwset)
        del effects.writes[:]
        effects.MergeFrom(write_set(writes))
        ours.rwset = effects.SerializeToString()
        action.results = results.SerializeToString()
        if result is not None:
            action.response.payload = result

    return reendorse(blocks, consortium, number, peers(consortium), edit)


def _holder(consortium, creator):
    held = (
        consortium.identity(organisation, folder.name)
        for organisation in consortium.organisations
        for folder in (consortium.home(organisation) / "identities").iterdir()
    )
    return next(identity for identity in held if identity.creator == creator)

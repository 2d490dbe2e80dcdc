"""BFT ordering on four real orderers, and the replay's check of the blocks that they sign."""

from contextlib import closing

import pytest
from fabric_protos.common import common_pb2 as common
from support import fabric
from support.chains import replayed

from fl_core.base.errors import BadInput
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.fabric.client import FabricLedger
from fl_core.ledger.validation.chain import ORDERER_SIGNATURE, BadBlock
from network import lifecycle

pytestmark = pytest.mark.fabric


@pytest.fixture(scope="module")
def consortium(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bft")
    with lifecycle.fabric_up(folder, fabric.TOY, orderers=4):
        pass
    yield Consortium.load(folder)
    lifecycle.down(folder)


@pytest.fixture(scope="module")
def ledger(consortium):
    with closing(FabricLedger(consortium, consortium.identity("Operator", "gateway"))) as ledger:
        yield ledger


def signatures(block):
    return common.Metadata.FromString(block.metadata.metadata[common.SIGNATURES])


def signers(block):
    return {
        common.IdentifierHeader.FromString(each.identifier_header).identifier for each in signatures(block).signatures
    }


def two_only(signed):
    del signed[2:]


def one_twice(signed):
    del signed[2:]
    signed.append(signed[0])


def under_another_number(signed):
    del signed[3:]
    header = common.IdentifierHeader.FromString(signed[0].identifier_header)
    used = {common.IdentifierHeader.FromString(each.identifier_header).identifier for each in signed}
    (header.identifier,) = {1, 2, 3, 4} - used
    signed[0].identifier_header = header.SerializeToString()


@pytest.mark.parametrize("spoil", [two_only, one_twice, under_another_number])
def test_a_block_needs_three_orderers_own_signatures(consortium, ledger, spoil):
    fabric.run(ledger, ["increment", "n"])
    blocks = list(ledger.blocks(0))
    assert all(len(signers(block)) >= 3 for block in blocks[1:])
    assert replayed(blocks, genesis=consortium.genesis()).height == len(blocks)
    metadata = signatures(blocks[-1])
    spoil(metadata.signatures)
    blocks[-1].metadata.metadata[common.SIGNATURES] = metadata.SerializeToString()
    with pytest.raises(BadBlock) as caught:
        replayed(blocks)
    assert (caught.value.block, caught.value.check) == (len(blocks) - 1, ORDERER_SIGNATURE)


def test_it_goes_on_without_its_leader_and_then_without_another(consortium, ledger):
    fabric.kill(consortium.folder, "orderer-Ordering")
    assert fabric.run(ledger, ["increment", "after"]) == [1]
    assert signers(list(ledger.blocks(0))[-1]) == {2, 3, 4}

    fabric.resume(consortium.folder)
    fabric.kill(consortium.folder, "orderer4-Ordering")
    assert fabric.run(ledger, ["increment", "after"]) == [2]
    blocks = list(ledger.blocks(0))
    assert signers(blocks[-1]) == {1, 2, 3}
    assert replayed(blocks, genesis=consortium.genesis()).get("after") == b"2"


def test_the_number_of_orderers_cannot_change(consortium):
    with pytest.raises(BadInput, match="cannot change"):
        lifecycle.up(consortium.folder, orderers=1)

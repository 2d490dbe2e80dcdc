"""Seeded faults on real Fabric. FAULT_EPISODES=15 runs the long form, and FAULT_SEED chooses another plan."""

import os
import warnings
from collections import Counter
from contextlib import closing

import pytest
from support.episode import LEAVER, SITES, episode
from support.fault_plan import KINDS, STAGES, plan
from support.secrecy import check_secrets

from chaincode.erasure import lineage
from chaincode.state import statement_of
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.fabric.client import FabricLedger
from fl_core.ledger.protocol.blocks import flags_of, parse_transaction
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import load_key, pseudonym, public, request_id, verify
from fl_core.store.api import open_store
from fl_nodes.journal import NodeFolder
from gateway.federation.state_mirror import Mirror

SEED, EPISODES = int(os.environ.get("FAULT_SEED", 1)), int(os.environ.get("FAULT_EPISODES", 0))
SIZE = {"per_stage": 3, "longest_seconds": 6} if EPISODES else {"per_stage": 1, "longest_seconds": 1}


@pytest.mark.fabric
@pytest.mark.parametrize("number", range(EPISODES or 1))
def test_no_fault_loses_what_was_acknowledged_or_closes_a_round_twice(tmp_path, number):
    with episode(tmp_path, plan(SEED, number, **SIZE)) as played:
        played.play()
        assert "VERIFIED" in played.run("audit", "verify", "--all")
        consortium, store = Consortium.load(played.state), open_store(played.state)
        ledger = FabricLedger(consortium, consortium.identity("Partner", "auditor"))
        with closing(Mirror(ledger)) as mirror, mirror.reading() as state:
            receipts = sum(check_acknowledgements(state, NodeFolder(tmp_path / site), store) for site in SITES)
            rounds = check_rounds(state, ledger)
            assert all(map(state.files.get, store.digests()))
            (request,) = state.requests.all()
            assert request.HasField("test") and len(request.attempts) == 1
        assert "FORGOTTEN" in (verdict := played.log("test")) or "EXCLUDED BY LINEAGE" in verdict
        played.run("fl-node", "export-probes", "--dir", LEAVER, "-o", "probes")
        assert check_secrets(tmp_path) >= {"signing.key", "key.pem", "leaver.invite", "journal.sqlite", "probes"}
    assert not [log for log in tmp_path.rglob("*.log") if b"Traceback" in log.read_bytes()]
    assert not [each for each in played.named if each[1] not in each[2]]
    for fault in played.skipped:
        warnings.warn(f"SKIPPED, since this machine does not allow it: {fault}", stacklevel=1)
    faults = f"{len(played.struck)} faults, {len(played.named)} of them long and named"
    print(f"episode {number}: {faults}; {receipts} receipts; {rounds} rounds closed once")


def check_acknowledgements(records, folder, store):
    with closing(folder):
        who, turns, erasures = pseudonym(public(load_key(folder.signing_key))), folder.turns(), folder.erasures()
    acknowledged = [turn for turn in turns if turn.receipt]
    for turn in acknowledged:
        receipt = verify(api.Receipt, pb.Signed.FromString(turn.receipt), records.federation.charter.gateway_key)
        assert statement_of(records.updates.get(receipt.round, who) or pb.Update()).update == receipt.update
        assert store.has(receipt.update) != bool(lineage.erased_under(records, records.files[receipt.update]))
    for erasure in erasures:
        assert erasure.progress.filed
        assert records.requests[request_id(erasure.progress.request)].statement == erasure.progress.request
        assert not any(store.has(turn.digest) for turn in turns)
    assert acknowledged and len(erasures) == (folder.path.name == LEAVER)
    return len(acknowledged)


def check_rounds(records, ledger):
    valid = [
        parse_transaction(envelope)
        for block in ledger.blocks(1)
        for envelope, flag in zip(block.data.data, flags_of(block), strict=True)
        if not flag
    ]
    closings = Counter(pb.Closing.FromString(each.argument).round for each in valid if each.function == "close")
    rounds = [each for each in records.rounds.all()[1:] if each.abandoned != pb.Round.ERASURE]
    assert closings == Counter(each.number for each in rounds)
    assert all(each.status == pb.Round.CLOSED and each.used == len(each.selected) for each in rounds)
    return len(rounds)


def test_the_long_form_meets_every_stage_with_every_kind_of_fault():
    faults = [fault for number in range(len(KINDS)) for stage in plan(SEED, number, 3, 6).values() for fault in stage]
    assert Counter((fault.stage, fault.kind) for fault in faults) == {(s, k): 3 for s in STAGES for k in KINDS}

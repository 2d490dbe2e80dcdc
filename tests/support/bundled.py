"""Fixtures: an honest ledger, and the audit of a bundle that a test makes of it."""

from types import SimpleNamespace

import pytest
from support import forgery
from support.auditing import audit, write_bundle, write_trust
from support.stage import staged

from fl_core.ledger.consortium.keys import organisation_key
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import load_key, request_id, sign


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    """Round 1 is clean, round 2 is erased, round 3 retrains, and a second request is countersigned but unrecorded."""
    folder = tmp_path_factory.mktemp("honest")
    with staged(folder, rounds=2) as stage:
        keys = stage.enrol(3)
        stage.play()
        (leaver,) = stage.enrol(1)
        erased = stage.gateway.store.read(stage.play().model)
        request = stage.ask_erasure(leaver)
        stage.serve()
        store, blocks, filing = stage.gateway.store, stage.blocks(), stage.erasure_request(keys[0])
        receipt = pb.Countersignature(
            request=request_id(filing.request), organisation="Partner", received_ms=stage.clock()
        )
        filing.countersignature.CopyFrom(sign(load_key(organisation_key(stage.consortium, "Partner")), receipt))
        yield SimpleNamespace(
            stage=stage,
            keys=stage.consortium,
            blocks=blocks,
            files={digest: store.read(digest) for digest in store.digests()},
            state=stage.state,
            request=request,
            erased=erased,
            filing=filing,
            calls=lambda function: forgery.calls_of(blocks, function),
        )


@pytest.fixture
def verify(honest, tmp_path):
    def run(blocks=None, *, files=None, filings=(), trusted=None, status=1, words=("--all",), time_ms=None):
        made = write_bundle(
            tmp_path / "bundle", blocks or honest.blocks, honest.files if files is None else files, filings
        )
        trust = write_trust(tmp_path / "trust", trusted or honest.blocks, time_ms)
        return audit("verify", *words, "--bundle", made, "--trust", trust, "--json", status=status)

    return run

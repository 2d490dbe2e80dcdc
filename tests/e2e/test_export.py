"""Neither export-model hands out a model that is tainted, or still to be retrained."""

from contextlib import nullcontext

import pytest
from click.testing import CliRunner
from support.releases import release_ending_at
from support.simulated import simulated

from chaincode import versions
from fl_nodes import cli as node_cli
from fl_nodes.commands import start
from gateway import cli as gateway_cli


@pytest.mark.parametrize("version", versions.KNOWN, ids=lambda version: version.number)
def test_an_unfit_model_is_written_only_by_force(tmp_path, monkeypatch, version):
    with release_ending_at(version), simulated(tmp_path / "federation", size=32, rounds=2) as run:
        member, output = run.nodes[1].member, tmp_path / "model"
        monkeypatch.setattr(start, "connected", lambda folder: nullcontext(member))

        def check(status, said, *options):
            for main, folder in [(gateway_cli.main, run.folder), (node_cli.main, member.folder.path)]:
                done = CliRunner().invoke(main, ["export-model", "--dir", str(folder), "-o", str(output), *options])
                assert (done.exit_code, output.exists()) == (status, not status) and said in done.output, done.output
                assert status or output.read_bytes() == run.gateway.store.read(run.state.model)
                output.unlink(missing_ok=True)

        run.run()
        check(0, "round 2")
        run.leave(0, now=True)
        run.run(unlearn=False)
        check(1, f"must be erased, under request {run.request_of(0).id.hex()}")
        check(0, "round 2", "--force")
        run.run(until=lambda: run.state.head.model_round == 0)
        check(1, "only 0 of its 2 rounds")
        run.run()
        check(0, "round 4")

from support.simulated import simulated

from fl_core.base.clock import DAY_MS
from gateway.federation.folder import Address
from gateway.observe import snapshot


def test_a_verdict_is_worked_out_again_only_when_it_may_have_changed(tmp_path, monkeypatch):
    judged, answer_to = [], snapshot.answer_to
    monkeypatch.setattr(snapshot, "answer_to", lambda *case: judged.append(case) or answer_to(*case))
    with simulated(tmp_path, size=32, rounds=1) as run:
        shown = snapshot.Summary(run.gateway, "embedded", Address())

        def verdicts():
            return [request["verdict"] for request in shown.now()["requests"]]

        run.run()
        assert verdicts() == []
        run.leave(0, now=True)
        run.run(unlearn=False)
        assert verdicts() == verdicts() == ["PENDING"] and len(judged) == 1
        run.ahead_ms = 32 * DAY_MS
        assert verdicts() == ["NOT FORGOTTEN"]
        run.run()
        assert verdicts() == ["EXCLUDED BY LINEAGE"]

from support.simulated import simulated
from support.stage import id_of, staged

from fl_core.base.clock import DAY_MS
from fl_core.messages.signing import pseudonym
from gateway.federation.labels import keep_label
from gateway.observe import snapshot
from gateway.observe.status import rows_of


def test_a_verdict_is_worked_out_again_only_when_it_may_have_changed(tmp_path, monkeypatch):
    judged, answer_to = [], snapshot.answer_to
    monkeypatch.setattr(snapshot, "answer_to", lambda *case: judged.append(case) or answer_to(*case))
    with simulated(tmp_path, size=32, rounds=1) as run:
        shown = snapshot.Summary(run.consortium, run.gateway.mirror, run.clock)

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


def test_a_site_that_is_missing_or_keeps_being_left_out_is_named(tmp_path):
    with staged(tmp_path, rounds=9, quorum=2) as stage:
        *quick, slow = stage.enrol(3)
        (claim,) = [each for each in stage.state.claims.all() if pseudonym(each.participant_key) == id_of(slow)]
        keep_label(stage.consortium, claim.invite_key, "North")
        shown = snapshot.Summary(stage.consortium, stage.gateway.mirror, stage.clock)

        def rows():
            return dict(rows_of(shown.now() | {"trouble": ""}))

        for _ in range(3):
            stage.open()
            stage.record(stage.statement(quick[0]))
            assert len(shown.now()["missing"]) == 2 and "North (" in rows()["missing"] and "left out" not in rows()
            stage.record(stage.statement(quick[1]), seal=True)
            stage.close_round()
        assert rows()["left out"] == f"North ({id_of(slow).hex()[:8]}) of its last 3 rounds"
        stage.ask_erasure(slow)
        stage.ask_erasure(quick[0])
        assert "left out" not in rows() and "days left for the nearest request" in rows()["deadline"]
        stage.serve()
        assert "deadline" not in rows()

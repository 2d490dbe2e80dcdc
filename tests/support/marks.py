"""A watermark on a Stage, whose test has whatever result is wanted."""

import os

from support.stage import id_of

from chaincode.erasure.answer import answer_to
from chaincode.watermark import hypothesis_test
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import sign

PAIRS, REFERENCES = 100, 10


class MarkedRequest:
    """Commits in one round, marks in the next, and files the request."""

    def __init__(self, stage, key, **fields):
        self._stage, self._key, self._seed = stage, key, os.urandom(32)
        self._probes = [os.urandom(32) for _ in range(2 * PAIRS + REFERENCES)]
        self._labels = [0] * len(self._probes)
        commitment = hypothesis_test.commit(self._seed, PAIRS, self._probes, self._labels)
        selected = stage.open().selected
        others = [stage.statement(each) for each in stage.keys if each is not key and id_of(each) in selected]
        stage.record(stage.statement(key, commitment=commitment), *others, seal=True)
        self._mark = pb.Mark(
            commitment_round=stage.close_round().number,
            marked_round=stage.play().number,
            pairs=PAIRS,
            references=REFERENCES,
            counts=pb.Counts(marks_right=PAIRS, references_right=REFERENCES),
        )
        self.id = stage.ask_erasure(key, mark=self._mark, **fields)

    def outcome(self, *, present):
        """The filing of a test of the model that is judged now."""
        stage = self._stage
        marks = hypothesis_test.marks_of(stage.state, self._mark, self._seed)
        answers = pb.Answers(
            federation=stage.federation,
            model=answer_to(stage.state, stage.state.requests[self.id], stage.clock()).judged.model,
            probes=self._probes,
            labels=[0 if is_mark and present else 1 for is_mark in marks] + [0] * REFERENCES,
        )
        outcome = pb.Outcome(federation=stage.federation, request=self.id, seed=self._seed, labels=self._labels)
        outcome.answers.append(sign(stage.gateway.key, answers))
        return pb.Filing(outcome=sign(self._key, outcome))

    def test(self, *, present):
        self._stage.submit("file", self.outcome(present=present))

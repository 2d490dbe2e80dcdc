"""A watermark whose test has whatever result the model's bytes call for."""

import hashlib

from chaincode.watermark import hypothesis_test
from fl_core.messages.generated import records_pb2 as pb

PAIRS, SEED = 16, bytes(32)


class Watermark:
    """The probes that every site commits to in every round, in the form of the release that it began with."""

    def __init__(self, version):
        self.references = 0 if version.seeded_probes else 1
        self.probes = [hashlib.sha256(bytes([index])).digest() for index in range(2 * PAIRS + self.references)]
        self.labels = [1] * len(self.probes)
        self.commitment = hypothesis_test.commit(SEED, PAIRS, self.probes, self.labels)

    def mark(self, committed, marked):
        return pb.Mark(
            commitment_round=committed,
            marked_round=marked,
            pairs=PAIRS,
            references=self.references,
            counts=pb.Counts(marks_right=PAIRS, references_right=self.references),
            probes=None if self.references else bytes(32),
        )

    def answers(self, state, mark, *, showing_mark):
        marks = hypothesis_test.marks_of(state, mark, SEED)
        labels = [int(is_mark and showing_mark) for is_mark in marks] + [1] * self.references
        return pb.Answers(federation=state.federation.id, probes=self.probes, labels=labels)

"""A federation with a tiny model and no training, whose participants send whatever a test wants."""

import hashlib
import os
from contextlib import ExitStack, closing, contextmanager, suppress

import numpy as np

from chaincode.federation_yaml import Settings
from chaincode.governance.founding import federation_id
from fedwitness.lab.simulation.federation import Simulation
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import NotReady
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import SigningKey, encode, pseudonym, public, request_id, sign
from fl_core.tensors import tensor_file
from fl_core.tensors.definition import layout_in
from gateway.federation.invites.sites import make_invites
from network import lifecycle

DAY_MS = 86_400_000


class Stage(Simulation):
    def __init__(self, folder, **settings):
        super().__init__(folder, Settings(**{"input_shape": (2,), "classes": 2, "min_participants": 1} | settings), [])
        self.federation = federation_id(self.state.federation.charter)
        self.keys = []

    def submit(self, function, argument, organisation=None, name="gateway"):
        if organisation is None:
            return self.gateway.submit(function, argument)
        with closing(self.connect(organisation, name)) as ledger:
            return self.gateway.mirror.wait_for(ledger.submit(function, encode(argument)).block)

    def enrolment(self, key, invite=None):
        invite = invite or make_invites(self.consortium, 1, 1)[0]
        secret = SigningKey.from_private_bytes(invite.secret)
        claim = pb.Claim(federation=self.federation, invite_key=public(secret), participant_key=public(key))
        return pb.Enrolment(approvals=invite.approvals, by_invite=sign(secret, claim), by_participant=sign(key, claim))

    def enrol(self, count):
        keys, invites = [SigningKey.generate() for _ in range(count)], make_invites(self.consortium, count, 1)
        enrolments = list(map(self.enrolment, keys, invites))
        for start in range(0, count, 1000):
            self.submit("enrol", pb.Enrolments(enrolments=enrolments[start : start + 1000]))
        self.keys += keys
        return keys

    def open(self):
        self.submit("open", pb.RoundNumber(round=self.state.head.last_round + 1))
        return self.state.open_round

    def update(self, value):
        layout = self.gateway.update_layout
        return tensor_file.encode(
            {each.name: np.full(each.shape, value, np.float32) for each in layout}, os.urandom(32)
        )

    def statement(self, key, value=1.0, *, contents=None, signer=None, **fields):
        contents, round_ = contents or self.update(value), self.state.open_round or pb.Round()
        self.gateway.store.put(contents)
        usual = {
            "federation": self.federation,
            "participant": id_of(key),
            "round": round_.number,
            "base_model": round_.base_model,
            "update": hashlib.sha256(contents).digest(),
            "examples": 10,
            "accuracy_ppm": 500_000,
            "commitment": os.urandom(32),
        }
        return sign(signer or key, pb.Statement(**usual | fields))

    def record(self, *statements, seal=False):
        self.submit("record", pb.Recording(statements=statements, seal=seal))

    def close_round(self):
        number = self.state.head.last_round
        while self.state.head.round_open:
            with suppress(NotReady):
                self.submit("close", pb.Closing(round=number))
        return self.state.rounds[number]

    def play(self, values=None):
        """A whole round. `values` fills each selected participant's update, in the order in which they enrolled."""
        selected = set((self.state.open_round or self.open()).selected)
        keys = [key for key in self.keys if id_of(key) in selected]
        self.record(*map(self.statement, keys, values or [1.0] * len(keys)), seal=True)
        return self.close_round()

    def erasure_request(self, key, **fields):
        asked = pb.ErasureRequest(federation=self.federation, participant=id_of(key), signed_ms=self.clock(), **fields)
        return pb.Filing(request=sign(key, asked))

    def ask_erasure(self, key, **fields):
        filing = self.erasure_request(key, **fields)
        self.submit("file", filing)
        return request_id(filing.request)

    def serve(self):
        """All that an honest gateway and honest participants have left to do."""
        while (step := self.gateway.next_step(set())) or self.state.head.round_open:
            if step is None:
                self.play()
            else:
                with suppress(NotReady):
                    self.gateway.take(step)

    def moved(self, model=None):
        """How far every weight of a model is from the initial one's."""
        layout, store = layout_in(self.gateway.definition), self.gateway.store
        first, last = (
            tensor_file.decode(store.read(digest), layout).tensors
            for digest in (self.state.rounds[0].model, model or self.state.model)
        )
        changes = np.concatenate([(last[name] - first[name]).ravel() for name in first])
        assert np.ptp(changes) < 1e-4
        return float(changes.mean())

    def blocks(self):
        return list(self.gateway.ledger.blocks(0))


def id_of(key):
    return pseudonym(public(key))


@contextmanager
def staged(folder, ledger="embedded", **settings):
    with ExitStack() as stack:
        if ledger == "fabric":
            stack.callback(lambda: Consortium.exists(folder) and lifecycle.down(folder))
            with lifecycle.fabric_up(folder):
                pass
        yield stack.enter_context(closing(Stage(folder, **settings)))

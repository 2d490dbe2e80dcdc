"""A federation whose parties do what a script says, and which notes every call of the contract."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from unittest.mock import patch

import evidence
import numpy as np
import pytest
from audit import replay
from chaincode.verdict import verdict_on
from ledger.contract import NotReady, Refused
from ledger.keys import organisation_key
from noting_state import NotingState, WorkOnEveryFile
from support.stage import Stage, id_of
from wire import records_pb2 as pb
from wire import tensors
from wire.signing import encode, load_key, request_id, sign
from wire.store import open_store

from chaincode import contract, finding, work

PAIRS, REFERENCES, SEED = 50, 20, bytes(range(32))
PROBES = [hashlib.sha256(bytes([index])).digest() for index in range(2 * PAIRS + REFERENCES)]
TAKEN = pb.Counts(marks_right=PAIRS, controls_right=2, references_right=REFERENCES)
run_contract = replay.execute  # the audit's own, which is never patched


@dataclass
class Site:
    key: object
    uncontrolled: bool = False

    @property
    def id(self):
        return id_of(self.key)

    @property
    def probes(self):
        return PROBES[:PAIRS] if self.uncontrolled else PROBES


class Cast(Stage):
    """Each site commits to the same probes in every round, so any of them can later say that it has marked."""

    def __init__(self, sample, **settings):
        self.sample, self.calls, self.names, self.sites = sample, [], {}, []
        self.every_file, self.chance = open_store(sample / "every-file"), np.random.default_rng(1)
        self._noting = patch.object(contract, "execute", self._execute)
        self._noting.start()
        super().__init__(sample / "federation", model="tiny_models.py:every_kind", **settings)

    def _execute(self, call, state, work_):
        store = open_store(self.folder)
        for digest in store.digests():
            if not self.every_file.has(digest):
                self.every_file.put(store.read(digest))
        try:
            result = run_contract(call, state, work_)
        except Refused:
            self.calls.append((call, False))
            raise
        self.calls.append((call, call.function != "view"))
        return result

    def finish(self, reports=()):
        self.look()
        self._noting.stop()
        self.close()
        evidence.audit_at_the_end(self.folder, self.sample, self.names, reports)
        records = {}
        with (self.sample / "calls.jsonl").open("w") as output:
            for call, recorded in self.calls:
                state, files, effects = NotingState(records), WorkOnEveryFile(self.every_file, work.compute), None
                with suppress(Refused):
                    effects = state.effects(run_contract(call, state, files), files)
                if recorded:
                    state.commit()
                caller = [call.caller.organisation, sorted(call.caller.units), call.caller.certificate_digest.hex()]
                line = {"function": call.function, "argument": call.argument.hex(), "caller": caller}
                print(
                    json.dumps(line | {"time_ms": call.time_ms, "recorded": recorded, "effects": effects}), file=output
                )

    def audit_midway(self):
        evidence.audit_midway(self.folder, self.sample)

    def refused(self, act, *arguments, **named):
        with pytest.raises(Refused):
            act(*arguments, **named)

    # ---- Sites

    def join(self, count, **how):
        sites = [Site(key, **how) for key in self.enrol(count)]
        self.sites += sites
        return sites

    def update(self, value):
        """Returns noise of this size, so that no two rules give the same model."""
        with np.errstate(all="ignore"):
            drawn = {
                each.name: (value * self.chance.normal(size=each.shape)).astype(tensors.DTYPES[each.dtype])
                for each in self.gateway.update_layout
            }
        return tensors.encode(drawn, os.urandom(32))

    def sent(self, site, value=1.0, **fields):
        commitment = finding.commit(SEED, PAIRS, site.probes, [1] * len(site.probes))
        usual = {"commitment": commitment, "examples": 7 + 5 * self.sites.index(site)}
        return self.statement(site.key, value, **usual | fields)

    def selected(self):
        chosen = (self.records.open_round or self.open()).selected
        return [site for site in self.sites if site.id in chosen]

    def play(self, rounds=1):
        for _ in range(rounds):
            self.record(*map(self.sent, self.selected()), seal=True)
            self.close_round()

    def look(self, number=None):
        """Reads the ledger as every site would."""
        asks = []
        for site in self.sites:
            ask = pb.Ask(nonce=bytes(16), participant=site.id, round=number or self.records.head.model_round)
            ask.absent.append(bytes(32))
            requests = self.records.participants[site.id].requests
            asks += [pb.Ask(nonce=bytes(16), participant=site.id, request=which) for which in requests] or [ask]
        self.gateway.ledger.endorse("view", encode(pb.Asks(asks=asks)))

    def notice(self, site):
        earlier = len(self.records.participants[site.id].requests)
        notice = pb.Notice(federation=self.federation, participant=site.id, earlier_requests=earlier)
        self.submit("file", pb.Filing(notice=sign(site.key, notice)))

    def mark(self, site, counts=TAKEN, **fields):
        """Returns a mark that was measured on the current model, with the coin of the one before."""
        marked = self.records.rounds[self.records.head.model_round]
        usual = {"commitment_round": marked.base_round, "marked_round": marked.number, "pairs": PAIRS}
        if site.uncontrolled:
            return pb.Mark(**usual | fields, uncontrolled=True, counts=pb.Counts(marks_right=PAIRS))
        return pb.Mark(**usual | fields, references=REFERENCES, counts=counts)

    def asked(self, name, site, **fields):
        filing = self.erasure_request(site.key, **fields)
        self.names[request_id(filing.request).hex()] = name
        return filing

    def leave(self, name, site, **fields):
        filing = self.asked(name, site, **fields)
        self.submit("file", filing)
        return request_id(filing.request)

    def outcome(self, which, marks=2, controls=2, references=REFERENCES):
        """Returns a test in which so many answers of each kind are right."""
        request = self.records.requests[which]
        site = next(site for site in self.sites if site.id == request.participant)
        kinds, left, labels = finding.marks_of(self.records, request.mark, SEED), {True: marks, False: controls}, []
        for kind in kinds:
            labels.append(int(left[kind] > 0))
            left[kind] -= 1
        labels += [int(index < references) for index in range(request.mark.references)]
        model = verdict_on(self.records, request, self.clock()).model
        answers = [
            pb.Answers(federation=self.federation, model=model, probes=site.probes[part], labels=labels[part])
            for part in (slice(30), slice(30, None))
        ]
        outcome = pb.Outcome(federation=self.federation, request=which, seed=SEED, labels=[1] * len(labels))
        outcome.answers.extend(sign(self.gateway.key, part) for part in answers)
        return pb.Filing(outcome=sign(site.key, outcome))

    def test(self, which, **right):
        filing = self.outcome(which, **right)
        self.submit("file", filing)
        self.look()
        return filing

    # ---- Organisations

    def countersigned(self, filing, received_ms):
        receipt = pb.Countersignature(
            request=request_id(filing.request), organisation="Partner", received_ms=received_ms
        )
        signed = sign(load_key(organisation_key(self.consortium, "Partner")), receipt)
        return pb.Filing(request=filing.request, countersignature=signed)

    def agree(self, function, argument):
        for organisation in self.consortium.organisations:
            self.submit(function, argument, organisation, "admin")

    def amend(self, **changes):
        rules = pb.Rules.FromString(encode(self.records.federation.rules))
        for name in changes:
            rules.ClearField(name)
        rules.MergeFrom(pb.Rules(**changes))
        self.agree("amend", rules)

    def recheck(self, which, organisation, false_answers):
        self.submit(
            "recheck", pb.Recheck(request=which, counts=TAKEN, false_answers=false_answers), organisation, "auditor"
        )
        self.look()

    # ---- The gateway

    def step(self, count=1):
        """Takes an honest gateway's next steps, or plays the round that it waits for."""
        for _ in range(count):
            step = self.gateway.next_step(set())
            if step is None:
                self.play()
            while step:
                with suppress(NotReady):
                    self.gateway.take(step)
                    step = None

    def serve(self, until=lambda: False):
        while not until() and (self.gateway.next_step(set()) or self.records.head.round_open):
            self.step()
        self.look()

    def unlearn(self, method, *requests):
        self.submit("unlearn", pb.Unlearn(requests=requests, method=method))

    def delete(self, which):
        self.gateway._delete_files(which)
        self.submit("record_deletion", pb.RequestId(request=which))

    def done(self, which):
        self.submit("declare_done", pb.RequestId(request=which))

    def abandon(self):
        self.submit("abandon", pb.RoundNumber(round=self.records.head.last_round))

"""A federation of scripted parties. Each method is one thing that a party can do, and tells the oracle of it."""

from dataclasses import dataclass, field

from support.model import answers
from support.model.files import File
from support.model.ledger import OPERATOR, ORGANISATIONS, Key, Ledger
from support.model.oracle import Debt, Oracle, Test, holds
from support.model.watermark import SEED, Watermark

from chaincode import versions
from chaincode.erasure import unlearning
from chaincode.governance.founding import federation_id
from chaincode.state import statement_of
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import pseudonym, public, request_id, sign
from gateway.core import planner

GATEWAY_KEY = Key(b"gateway")
MOST_STEPS = 300  # far more than any history leaves a gateway to do


@dataclass
class Site:
    number: int  # the same for all the pseudonyms of one site
    key: Key
    id: bytes
    sent: list = field(default_factory=list)  # the round and the serial number of each recorded update


@dataclass
class Request:
    site: Site
    filing: pb.Filing
    debt: Debt
    marking: int | None  # the update that carries its mark
    fate: str | None  # of that mark

    @property
    def id(self):
        return request_id(self.filing.request)


class Federation:
    def __init__(self, version, method, sites, rounds):
        self.ledger = Ledger()
        self.store, self.oracle = self.ledger.store, Oracle(self.ledger.store)
        self.sites, self.requests, self.held = [], [], []
        self.watermark, self.is_stuck = Watermark(version), False
        self.was_deserted = False  # so a model may have been named that nobody was left to retrain
        rules = pb.Rules(rounds=rounds, unlearning=method, alpha_ppm=1000, round_seconds=300, max_examples=100)
        rules.min_participants = rules.min_updates = rules.marking_rounds = rules.max_marking_scale = 1
        charter = pb.Charter(
            format=1,
            version=versions.as_written(version),
            genesis=bytes(32),
            organisations=[pb.Organisation(name=name, key=public(Key(name.encode()))) for name in ORGANISATIONS],
            gateway_key=public(GATEWAY_KEY),
            definition=self.store.put(File(b"definition", {}, frozenset())),
            initial_model=self.store.put(File(b"initial", {}, frozenset())),
            rules=rules,
        )
        self.id = federation_id(charter)
        assert self.ledger.agree("found", charter)
        for _ in range(sites):
            self.join()

    @property
    def state(self):
        return self.ledger.state

    @property
    def model(self):
        return self.store.ever[self.state.model]

    def node_sees_all(self, request):
        """A read under version 1 shows no model's depth, so a node may miss that one was named or tested too early."""
        state = self.state
        judged = [each.model_round for each in request.attempts[-1:] if each.done_ms]
        judged += [request.test.model_round] if request.HasField("test") else []
        too_early = any(state.rounds[number].depth < state.head.retrain_to for number in judged)
        return state.in_force.number > 1 or not (self.oracle.operator_at_fault or too_early)

    def observe(self):
        self.was_deserted |= not self.state.head.enrolled
        self.oracle.observe(self.ledger.now_ms, self.model, bool(self.state.head.enrolled))

    def blame(self, organisation):
        if organisation == OPERATOR:
            self.oracle.operator_at_fault = True
        else:
            self.oracle.partners_at_fault.add(organisation)

    # ---- Sites

    def join(self, predecessor=None):
        key = Key(b"site %d" % len(self.sites))
        claim = pb.Claim(federation=self.id, invite_key=public(key), participant_key=public(key))
        ticket = pb.Ticket(federation=self.id, invite_key=public(key), expires_ms=2**50)
        if predecessor:
            ticket.predecessor = predecessor.id
        approvals = [pb.Approval(organisation=name, ticket=sign(Key(name.encode()), ticket)) for name in ORGANISATIONS]
        enrolment = pb.Enrolment(approvals=approvals, by_invite=sign(key, claim), by_participant=sign(key, claim))
        if self.ledger.accepts("enrol", pb.Enrolments(enrolments=[enrolment])):
            number = predecessor.number if predecessor else len(self.sites)
            self.sites.append(Site(number, key, pseudonym(public(key))))

    def due(self):
        """Returns the sites that the open round waits for."""
        round_ = self.state.open_round
        if round_ is None or round_.status != pb.Round.OPEN:
            return []
        selected = (site for site in self.sites if site.id in round_.selected)
        return [site for site in selected if not site.sent or site.sent[-1][0] < round_.number]

    def send(self, sites, *, examples=10, seal=False):
        round_, recording = self.state.open_round, pb.Recording(seal=seal)
        for site in sites:
            serial = len(self.oracle.senders)
            self.oracle.senders.append(site.number)
            site.sent.append((round_.number, serial))
            statement = pb.Statement(
                federation=self.id,
                participant=site.id,
                round=round_.number,
                base_model=round_.base_model,
                update=self.store.put(self.store.train(serial, [round_.base_model, *round_.snapshots])),
                examples=examples,
                commitment=self.watermark.commitment,
            )
            recording.statements.append(sign(site.key, statement))
        self.ledger.call("record", recording)

    def give_notice(self, site):
        earlier = len(self.state.participants[site.id].requests)
        notice = pb.Notice(federation=self.id, participant=site.id, earlier_requests=earlier)
        self.ledger.accepts("file", pb.Filing(notice=sign(site.key, notice)))

    def sign_request(self, site, *, partial, fate):
        """Signs a request, with a mark in the site's last update if `fate` says what is to become of it."""
        self.ledger.now_ms += 1
        asked = pb.ErasureRequest(
            federation=self.id, participant=site.id, partial=partial, signed_ms=self.ledger.now_ms
        )
        closed = [each for each in site.sent if self.state.rounds[each[0]].used > 1]
        marking = None
        if fate and len(closed) > 1:
            (committed, _), (marked, marking) = closed[-2:]
            asked.mark.CopyFrom(self.watermark.mark(committed, marked))
        return self._note(site, sign(site.key, asked), marking, fate)

    def _note(self, site, signed, marking=None, fate=None):
        request = Request(site, pb.Filing(request=signed), Debt(site.number, self.ledger.now_ms), marking, fate)
        self.requests.append(request)
        self.oracle.debts[request.id.hex()] = request.debt
        return request

    def run_test(self, request, *, gateway_lies, old_node):
        """Puts the probes to the judged model if the node would, and returns the signed outcome.

        A node of the first release goes by version 1's verdict alone, while that version is in force.
        """
        answer, debt = answers.of_node(self.ledger, request.site.id, request.id), request.debt
        old_node = old_node and self.state.in_force.number == 1
        judged = answer.by_version[1] if old_node else answer.judged
        if not (judged.testable if old_node else answer.testable) or judged.model not in self.store.held:
            return None
        model = self.store.read(judged.model)
        if self.state.in_force.number > 1:
            self.oracle.check_fit_to_test(debt, model)
        retaught = request.fate == "retaught" and holds(model, self.oracle.updates_of(debt.site) - debt.covered)
        survives = request.fate == "survives" and request.marking in model.traces
        remembered = holds(model, [request.marking]) or survives or retaught or request.fate == "taught by another"
        approximate = bool(debt.covered & model.traces) or judged.lineage == pb.CORRECTED
        debt.test = Test(model, approximate, showed_mark=remembered and not gateway_lies, retaught=retaught)
        debt.test.under_version_1 = self.state.in_force.number == 1
        given = self.watermark.answers(self.state, answer.request.mark, showing_mark=debt.test.showed_mark)
        given.model = judged.model
        outcome = pb.Outcome(federation=self.id, request=request.id, seed=SEED, labels=self.watermark.labels)
        outcome.answers.append(sign(GATEWAY_KEY, given))
        return pb.Filing(outcome=sign(request.site.key, outcome))

    # ---- Organisations

    def countersign(self, request, organisation, received_ms):
        receipt = pb.Countersignature(request=request.id, organisation=organisation, received_ms=received_ms)
        return pb.Filing(request=request.filing.request, countersignature=sign(Key(organisation.encode()), receipt))

    def file(self, request, filing):
        """Puts a request or its test to the ledger, and tells whether that took it."""
        debt, time_ms, model = request.debt, self.ledger.now_ms, self.model
        if not self.ledger.accepts("file", filing):
            assert filing.HasField("request") or debt.test.under_version_1, "the ledger refuses a true test"
            return False
        self.oracle.recorded(debt, time_ms, model)
        if filing.HasField("outcome"):
            debt.test.recorded = True
            if debt.test.showed_mark:
                debt.findings.add("mark_present")
        return True

    def erase(self, site):
        """Has two organisations ask for a site that cannot."""
        for organisation in ORGANISATIONS[:2]:
            self.ledger.accepts("erase", pb.ParticipantId(participant=site.id), organisation, "admin")
        for each in self.state.requests.all():
            if each.id.hex() not in self.oracle.debts:
                self.oracle.recorded(self._note(site, each.statement).debt, each.recorded_ms, self.model)

    def recheck(self, request, organisation, false_answers):
        found, debt = pb.Recheck(request=request.id, false_answers=false_answers), request.debt
        if not self.ledger.accepts("recheck", found, organisation, "auditor"):
            return
        is_possible = false_answers <= len(self.watermark.probes) and debt.test.model in map(
            self.store.read, self.store.held
        )
        assert is_possible or self.state.in_force.number == 1, "the ledger takes a recheck that nobody could have made"
        if false_answers:
            self.blame(organisation)
            debt.accused = True
            debt.accused_under_version_1 |= self.state.in_force.number == 1
            debt.findings.add("false_answers")

    def roll_back(self, number):
        if self.ledger.agree("rollback", pb.Rollback(to_round=number)):
            for debt in self.oracle.debts.values():  # these rounds were given up by agreement, and not for an erasure
                debt.rounds = min(debt.rounds, self.model.rounds)

    def amend(self, **changes):
        rules = pb.Rules(**{field.name: value for field, value in self.state.federation.rules.ListFields()} | changes)
        self.ledger.agree("amend", rules)

    # ---- The gateway

    def delete_files(self, which):
        models, updates = unlearning.condemned(self.state, self.state.requests[which])
        self.store.held.difference_update(models, updates)
        self.oracle.restored.difference_update(models, updates)

    def step(self, *, sites_train=True, erases=True):
        """Takes the real planner's next step, or has the sites send their updates. Tells whether there was any."""
        state, now_ms = self.state, self.ledger.now_ms
        step = planner.erasure_step(state, now_ms) if erases else None
        step = step or planner.expiry_step(state) or planner.round_step(state, now_ms, set())
        if step is None:
            due = self.due() if sites_train else []
            if due:
                self.send(due, seal=True)
            return bool(due)
        if isinstance(step.argument, pb.RequestId):
            self.delete_files(step.argument.request)
        try:
            self.ledger.call(step.function, step.argument)
        except Refused:
            # By its own misdeeds it may have deleted a round's files, or met a refusal that only version 1 has.
            self.is_stuck = self.oracle.operator_at_fault and (step.function == "close" or state.in_force.number == 1)
            if self.is_stuck:
                return False
            raise
        if step.function == "expire":
            updates = (each for number in range(step.argument.round + 1) for each in self.state.updates.all(number))
            self.store.held.difference_update(statement_of(each).update for each in updates)
        return True

    def serve(self, **how):
        for _ in range(MOST_STEPS):
            if not self.step(**how):
                return
        raise AssertionError("the gateway's work never ends")

    def wait(self, duration_ms, *, gateway_works):
        """Lets time pass while no site trains. A working gateway wakes in time for each deadline."""
        end_ms = self.ledger.now_ms + duration_ms
        for organisation, request, filing in self.held:
            if filing.HasField("request") and not request.debt.recorded_ms:
                self.blame(organisation)
        if gateway_works:
            self.serve(sites_train=False)
            for last_call_ms in sorted(
                each.deadline_ms - planner.LAST_CALL_MS + 1 for each in self.state.requests.all()
            ):
                if self.ledger.now_ms < last_call_ms < end_ms:
                    self.ledger.now_ms = last_call_ms
                    self.serve(sites_train=False)
        else:
            self.blame(OPERATOR)
        self.ledger.now_ms = end_ms

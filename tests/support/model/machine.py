"""The moves that hypothesis strings into histories, and what must hold after each."""

import pickle
import sys
from collections import Counter
from contextlib import contextmanager
from functools import cache

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule
from support.model import answers
from support.model.federation import Federation
from support.model.ledger import OPERATOR, ORGANISATIONS, PARTNERS
from support.model.oracle import DAY_MS

from chaincode import versions
from chaincode.erasure.methods import METHODS
from fl_core.messages.generated import records_pb2 as pb

FATES = [None, "fades", "fades", "survives", "retaught", "taught by another"]
MOST_REQUESTS = 4
DICE_BYTES = 10
DICE = st.binary(min_size=DICE_BYTES, max_size=DICE_BYTES)  # a byte for each choice in a move; zero is the plainest
MOVES = []
seen = Counter()  # what the histories reached


@cache
def _trained(version, method):
    federation = Federation(version, method, sites=3, rounds=3)
    federation.serve()
    return pickle.dumps(federation)


def move(weight=1):
    """Registers a move. They share one hypothesis rule, since choosing among many costs more than the contract does."""

    def register(act):
        MOVES.extend([act] * weight)
        return act

    return register


class Erasures(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.story, self.federation = [], None

    @initialize(dice=DICE)
    def start(self, dice):
        with self.telling("begin", dice):
            self.begin()
            self.check_status()

    @rule(dice=DICE)
    def play(self, dice):
        act = MOVES[dice[0] % len(MOVES)]
        with self.telling(act.__name__, dice[1:]):
            act(self)
            self.check_status()
        seen["moves"] += 1

    def teardown(self):
        """Compares every party's answers. That is dear, and the end of one history is the middle of another."""
        if self.federation and sys.exception() is None:
            with self.telling("end", b""):
                self.check_agreement()

    @contextmanager
    def telling(self, name, dice):
        """Adds a move to the story, which any failure then tells."""
        self.dice = iter(dice)
        self.story.append(f"\n{name}:")
        try:
            yield
        except Exception as failure:
            failure.add_note(" ".join(self.story))
            raise

    def pick(self, name, choices):
        index = next(self.dice) % len(choices)
        choice = choices[index]
        self.story.append(f"{name}={choice if isinstance(choice, str | int | None) else index}")
        return choice

    def sometimes(self, name, one_in=2):
        return self.pick(name, [False] * (one_in - 1) + [True])

    def recorded(self):
        return [each for each in self.federation.requests if each.debt.recorded_ms]

    def cheats(self):
        """Tells whether this history's operator is one that would, and if so holds that against it."""
        if self.is_dishonest:
            self.federation.blame(OPERATOR)
        return self.is_dishonest

    def begin(self):
        version = self.pick("version", [versions.NEWEST, versions.NEWEST, *versions.KNOWN])
        self.federation = pickle.loads(_trained(version, self.pick("method", sorted(METHODS))))
        self.ledger, self.oracle = self.federation.ledger, self.federation.oracle
        self.status, self.is_dishonest = answers.Status(self.ledger), self.sometimes("dishonest operator")
        if self.sometimes("a latecomer"):  # so that not every erasure goes back to the start
            self.federation.join()
            self.federation.amend(rounds=5)
            self.federation.serve()
        self.ask()

    # ---- Sites

    def ask(self):
        federation = self.federation
        if len(federation.requests) == MOST_REQUESTS:
            return
        site = self.pick("site", federation.sites[::-1])
        request = federation.sign_request(site, partial=self.sometimes("partial"), fate=self.pick("mark", FATES))
        organisation = self.pick("hands it to", [None] * 6 + PARTNERS)
        if organisation:
            filing = federation.countersign(request, organisation, self.ledger.now_ms)
            federation.held.append((organisation, request, filing))
        else:
            federation.file(request, request.filing)

    @move(weight=2)
    def site_asks(self):
        self.ask()

    @move()
    def site_gives_notice(self):
        self.federation.give_notice(self.pick("site", self.federation.sites))

    @move()
    def site_loses_its_key_and_joins_again(self):
        self.federation.join(predecessor=self.pick("site", self.federation.sites))

    @move()
    def some_sites_send(self):
        due = self.federation.due()
        if due:
            self.federation.send([self.pick("site", due)], examples=self.pick("examples", [10, 30, 0]))
            self.ledger.now_ms += 1000 * self.pick("seconds", [0, 300])

    @move()
    def site_is_restored_and_files_again(self):
        request = self.pick("request", self.federation.requests)
        self.federation.file(request, request.filing)

    def test(self):
        lies, organisation = self.sometimes("gateway lies", 4), self.pick("hands it to", [None, None, PARTNERS[0]])
        old_node = self.sometimes("old node")
        for request in self.recorded():
            if request.marking is not None and not request.debt.test:
                filing = self.federation.run_test(request, gateway_lies=lies and self.cheats(), old_node=old_node)
                if filing and organisation:
                    self.federation.held.append((organisation, request, filing))
                elif filing:
                    assert self.federation.file(request, filing)

    @move(weight=2)
    def leavers_test(self):
        self.test()

    # ---- The gateway

    @move(weight=2)
    def gateway_steps(self):
        for _ in range(self.pick("steps", [1, 2, 3, 5])):
            self.federation.step()
            self.check_status()

    @move(weight=2)
    def gateway_finishes(self):
        self.federation.serve()
        pending = [each for each in self.status.requests() if each["verdict"] == "PENDING"]
        assert self.federation.is_stuck or not pending, "a request is left pending"
        self.check_that_leavers_can_test()
        if self.sometimes("and leavers test"):
            self.test()

    @move()
    def gateway_only_trains(self):
        self.federation.serve(erases=not self.cheats())

    @move(weight=2)
    def gateway_does_as_it_likes(self):
        if not (self.recorded() and self.cheats()):
            self.federation.step()
            return
        which = self.pick("request", self.recorded()).id
        for _ in range(self.pick("calls", [1, 2, 3])):
            function = self.pick("call", ["unlearn", "declare_done", "record_deletion", "delete", "train"])
            if function == "unlearn":
                method = self.pick("method", [self.ledger.state.federation.rules.unlearning, pb.RETRAIN])
                self.ledger.accepts(function, pb.Unlearn(requests=[which], method=method))
            elif function == "delete":
                self.federation.delete_files(which)
                self.ledger.accepts("record_deletion", pb.RequestId(request=which))
            elif function == "train":
                self.federation.serve(erases=False)
            else:
                self.ledger.accepts(function, pb.RequestId(request=which))
            self.check_status()

    @move()
    def store_is_restored(self):
        store = self.ledger.store
        gone = [digest for digest in store.ever if digest not in store.held]
        if gone and self.cheats():
            back = gone if self.sometimes("all") else [self.pick("file", gone)]
            store.held.update(back)
            self.oracle.restored.update(back)

    # ---- Organisations and their auditors

    @move()
    def organisation_delivers(self):
        if self.federation.held:
            held = self.pick("filing", self.federation.held)
            if self.federation.file(*held[1:]):
                self.federation.held.remove(held)

    @move()
    def organisation_backdates_a_receipt(self):
        request, organisation = self.pick("request", self.federation.requests), self.pick("by", ORGANISATIONS[::-1])
        if organisation != OPERATOR or self.cheats():
            self.federation.blame(organisation)
            self.federation.file(request, self.federation.countersign(request, organisation, request.debt.signed_ms))

    @move()
    def auditor_rechecks(self):
        tested = [each for each in self.recorded() if each.debt.test and each.debt.test.recorded]
        if tested:
            request, organisation = self.pick("request", tested), self.pick("by", ORGANISATIONS[::-1])
            self.federation.recheck(request, organisation, self.pick("false answers", [0, 3, 3, 4 * 10**9]))

    @move()
    def organisations_erase_a_site(self):
        if len(self.federation.requests) < MOST_REQUESTS:
            self.federation.erase(self.pick("site", self.federation.sites))

    @move(weight=2)
    def organisations_agree(self):
        state = self.ledger.state
        match self.pick("to", ["another round", "another method", "an upgrade", "a revocation", "a median"]):
            case "another round":
                self.federation.amend(rounds=state.head.depth + 1)
            case "another method":
                self.federation.amend(unlearning=self.pick("method", sorted(METHODS)), aggregation=pb.FEDAVG)
            case "an upgrade":
                self.ledger.agree("upgrade", pb.Upgrade(version=versions.NEWEST.number))
            case "a revocation":
                self.ledger.agree("revoke", pb.Revocation(participant=self.pick("site", self.federation.sites).id))
            case "a median":
                self.federation.amend(unlearning=pb.RETRAIN, aggregation=pb.MEDIAN)

    @move()
    def organisations_roll_back(self):
        self.federation.roll_back(self.pick("to", range(self.ledger.state.head.model_round, -1, -1)))

    @move()
    def organisations_let_updates_expire(self):
        self.federation.amend(keep_rounds=self.pick("after", [1, 2, 4]))

    @move(weight=2)
    def time_passes(self):
        days, idle = self.pick("days", [1, 20, 40]), self.sometimes("gateway idle")
        self.federation.wait(days * DAY_MS, gateway_works=not (idle and self.cheats()))

    # ---- What must hold

    def check_status(self):
        self.federation.observe()
        for said in self.status.requests():
            self.oracle.check(said)

    def check_that_leavers_can_test(self):
        began_under_version_1 = not self.ledger.state.federation.charter.version
        if self.oracle.operator_at_fault or self.federation.was_deserted or began_under_version_1:
            return
        for request in self.recorded():
            if request.marking is not None and not request.debt.test:
                assert answers.of_node(self.ledger, request.site.id, request.id).testable, "a leaver gets no test"

    def check_agreement(self):
        federation, audit = self.federation, answers.Audit(self.ledger, [each[2] for each in self.federation.held])
        for said in audit.requests.values():
            self.oracle.check(said, by_auditor=True)
        for _, request, _ in federation.held:
            assert request.id.hex() in audit.requests or request.id.hex() in audit.refusals, "a filing is swallowed"

        plain_audit = answers.Audit(self.ledger, []) if federation.held else audit
        for request, by_gateway in zip(self.ledger.state.requests.all(), self.status.requests(), strict=True):
            by_node, by_audit = answers.node_json(self.ledger, request), plain_audit.requests[request.id.hex()]
            keys = by_node.keys() - {"as_of"}
            if not (self.oracle.restored and "files_kept" in by_audit["adverse"]):
                assert all(by_gateway[key] == by_audit[key] for key in keys), "the gateway and the audit disagree"
            assert by_node["by_version"].get("1") == by_gateway["by_version"].get("1"), "version 1's verdicts differ"
            if self.ledger.state.in_force.number == 1:
                keys -= {"by_version"}  # its read does not show whether a partial leaver trained on
            if federation.node_sees_all(request):
                assert all(by_node[key] == by_gateway[key] for key in keys), "the node and the gateway disagree"

        headline, reported = audit.report()
        for which, (said, _) in reported.items():
            assert said == {key: audit.requests[which][key] for key in said}, "the report and the audit disagree"
        tones = [tone for _, tone in reported.values()]
        worst = max(tones, key=["good", "open", "bad"].index, default="good")
        assert headline == worst, "the federation's report and a request's own disagree"

        seen.update(["histories", *(said["verdict"] for said in audit.requests.values())])
        seen.update(finding for said in audit.requests.values() for finding in said["adverse"])

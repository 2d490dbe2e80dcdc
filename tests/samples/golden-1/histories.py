"""Scripts that between them take the contract through every function, rule, method and verdict."""

import math
import shutil

import past
from audit import filings
from audit.auditor import Auditor
from cast import PAIRS, Cast
from wire import armour
from wire import records_pb2 as pb
from wire.signing import SigningKey

HISTORIES = {}


def history(name, reports=(), keep_folder=False, **settings):
    def register(script):
        def make(sample):
            with past.own_time():
                cast = Cast(sample, **settings)
                script(cast)
                cast.finish(reports)
            if not keep_folder:
                shutil.rmtree(cast.folder)

        HISTORIES[name] = make
        return script

    return register


def play_with_faults(cast):
    """Plays a round in which one update is malformed, one not finite, one of no examples and one far too long."""
    first, second, third, fourth, *others = cast.selected()
    faulty = [
        cast.sent(first, contents=b"no tensors %d" % cast.records.head.last_round),
        cast.sent(second, math.inf),
        cast.sent(third, examples=0),
        cast.sent(fourth, 1e5, examples=10**9),
    ]
    cast.record(*faulty, *map(cast.sent, others), seal=True)
    cast.close_round()
    cast.look()


@history("aggregation", rounds=99)
def aggregation(cast):
    cast.join(2)
    for rule in (pb.KRUM, pb.TRIMMED_MEAN):  # with too few updates to choose from
        cast.amend(aggregation=rule)
        cast.play()
    cast.join(8)
    cast.audit_midway()
    for rule in pb.Aggregation.values():
        cast.amend(aggregation=rule, robustness=None)
        play_with_faults(cast)
        cast.amend(robustness=pb.Robustness(outliers=2, keep=3, clip_norm=3.0))
        play_with_faults(cast)
    cast.amend(aggregation=pb.TRIMMED_MEAN, robustness=None)
    cast.play()
    cast.refused(cast.amend, unlearning=pb.SCALE)
    cast.refused(cast.amend, alpha_ppm=50_001)


@history("rounds", keep_folder=True, rounds=3, participants_per_round=4, quorum=3, min_participants=3, marking_rounds=2)
def rounds(cast):
    cast.join(2)
    cast.refused(cast.open)
    cast.join(4)
    again = cast.enrolment(cast.sites[0].key)
    cast.refused(cast.submit, "enrol", pb.Enrolments(enrolments=[again]))
    late = cast.enrolment(SigningKey.generate())
    cast.refused(cast.submit, "open", pb.RoundNumber(round=1), "Partner", "auditor")

    first, second, *_ = cast.selected()
    cast.record(statement := cast.sent(first))
    cast.refused(cast.record, statement)
    cast.refused(cast.record, seal=True)
    cast.refused(cast.abandon)
    past.wait(seconds=301)
    cast.abandon()  # too few updates
    cast.record(*map(cast.sent, cast.selected()[:2]))
    past.wait(seconds=301)
    cast.refused(cast.abandon)
    cast.record(seal=True)
    cast.step()  # closes it, and opens the next
    cast.record(*map(cast.sent, cast.selected()), seal=True)
    past.wait(seconds=301)
    cast.abandon()  # as if a file were missing
    cast.record(*(cast.sent(site, math.nan) for site in cast.selected()), seal=True)
    cast.step()  # no usable update
    cast.audit_midway()

    revoked = cast.selected()[0]
    cast.record(cast.sent(revoked))
    cast.submit("revoke", pb.Revocation(participant=revoked.id), "Operator", "admin")
    cast.agree("revoke", pb.Revocation(participant=revoked.id))
    cast.refused(cast.notice, revoked)
    cast.serve()
    first, second, *_ = (site for site in cast.sites if site is not revoked)
    for site in (first, first, second):
        cast.notice(site)
    cast.play()
    cast.leave("noticed", first)
    cast.leave("revoked", revoked)
    cast.refused(cast.notice, first)
    cast.serve()
    past.wait(days=2)
    cast.refused(cast.submit, "enrol", pb.Enrolments(enrolments=[late]))
    (newcomer,) = cast.join(1)
    cast.amend(marking_rounds=0)
    cast.notice(newcomer)
    cast.leave("never trained", newcomer)
    cast.serve()


RIGHT_ANSWERS = {
    "removed": {},
    "never took": {"marks": 0},
    "too wide": {"marks": 10},
    "accuracy fell": {"references": 18},
    "too old": {},
    "no controls": {},
    "false answers": {},
    "contested": {},
    "cleared by the operator": {},
    "present": {"marks": 16},
}
RECHECKS = (
    ("removed", "Partner", 0),
    ("false answers", "Partner", 9),
    ("contested", "Operator", 9),
    ("contested", "Partner", 0),
    ("cleared by the operator", "Partner", 9),
    ("cleared by the operator", "Operator", 0),
)


@history("clean-findings", reports=("html", "pdf"), rounds=5)
@history("corrected-findings", rounds=5, unlearning="subtract")
def findings(cast):
    """Every finding and doubt of a test, and what rechecks make of them."""
    cast.join(2)
    sites = {name: cast.join(1, uncontrolled=name == "no controls")[0] for name in RIGHT_ANSWERS}
    cast.play(2)
    marks = {"too old": cast.mark(sites["too old"])}
    cast.play(3)
    marks["never took"] = cast.mark(sites["never took"], pb.Counts(marks_right=29))
    requests = {name: cast.leave(name, site, mark=marks.get(name, cast.mark(site))) for name, site in sites.items()}
    cast.refused(cast.test, requests["removed"])
    cast.serve()
    cast.audit_midway()
    cast.refused(cast.recheck, requests["removed"], "Partner", 0)
    for name, right in RIGHT_ANSWERS.items():
        filing = cast.outcome(requests[name], **right)
        cast.submit("file", filing)
    cast.submit("file", filing)
    cast.refused(cast.test, requests["removed"], marks=PAIRS)
    for name, organisation, false_answers in RECHECKS:
        cast.recheck(requests[name], organisation, false_answers)


@history("neglect", keep_folder=True, rounds=2)
def neglect(cast):
    """A gateway that is late, idle or untruthful, and filings that go round it."""
    cast.join(2)
    late, keeps, renamed, half, claimed, tainted, ignored, unrecorded = cast.join(8)
    cast.play(2)
    which = cast.leave("late", late)
    cast.audit_midway()
    past.wait(days=29.5)
    cast.look()
    cast.serve()

    which = cast.leave("nothing deleted", keeps, mark=cast.mark(keeps))
    cast.unlearn(pb.RETRAIN, which)
    cast.refused(cast.submit, "record_deletion", pb.RequestId(request=which))
    cast.play(2)
    cast.done(which)
    cast.refused(cast.done, which)
    cast.test(which)
    cast.refused(cast.unlearn, pb.RETRAIN, which)

    which = cast.leave("renamed before its deletion", renamed, mark=cast.mark(renamed))
    cast.amend(rounds=3)
    cast.open()
    cast.amend(rounds=2)
    cast.unlearn(pb.RETRAIN, which)
    cast.play(2)
    cast.done(which)

    which = cast.leave("tested at the deadline", half, mark=cast.mark(half))
    cast.unlearn(pb.RETRAIN, which)
    cast.delete(which)
    cast.play()
    past.wait(days=32)
    cast.test(which)
    cast.play()

    cast.done(cast.leave("declared done", claimed))
    which = cast.leave("declared done, and removed", tainted, mark=cast.mark(tainted))
    cast.done(which)
    cast.test(which)

    filing, received_ms = cast.asked("ignored", ignored), cast.clock()
    past.wait(days=10)
    cast.submit("file", filing, "Partner", "admin")
    cast.submit("file", cast.countersigned(filing, received_ms + 1000), "Partner", "auditor")
    cast.submit("file", cast.countersigned(filing, received_ms + 2000), "Partner", "auditor")
    cast.refused(cast.submit, "file", cast.countersigned(filing, 1))
    past.wait(days=25)

    armour.save(cast.sample / "request", cast.asked("not on the ledger", unrecorded))
    filings.keep(filings.receive(Auditor(cast.folder), cast.sample / "request"), cast.records)


def overlapping(cast):
    """Requests that arrive while others are under way, by whatever method the federation has."""
    cast.join(3)
    cast.play(2)
    first, second, third, partial = cast.join(4)
    cast.play(2)
    cast.amend(robustness=pb.Robustness(clip_norm=3.0))
    play_with_faults(cast)
    cast.serve()
    cast.amend(robustness=None)
    mark = cast.mark(first)
    one = cast.leave("first", first, mark=mark)
    cast.serve()
    cast.audit_midway()
    two = cast.leave("second", second, mark=mark)
    cast.step(3)
    cast.leave("third", third)
    cast.serve()
    cast.test(one)
    cast.test(two, marks=40)
    cast.serve()
    cast.amend(rounds=cast.records.head.depth + 2)
    cast.play(2)
    mark = cast.mark(partial)
    cast.leave("partial", partial, partial=True, mark=mark)
    cast.serve()
    cast.amend(rounds=cast.records.head.depth + 1)
    cast.record(cast.sent(cast.selected()[-1]))
    cast.refused(cast.leave, "refused", partial, mark=mark)
    cast.names.popitem()
    cast.leave("partial, and then the rest", partial)
    cast.serve()


for method in ("retrain", "rapid_retrain", "scale", "subtract", "federaser"):
    history(method, rounds=7, unlearning=method)(overlapping)


@history("federaser-cut-short", keep_folder=True, rounds=6, unlearning="federaser")
def federaser_cut_short(cast):
    cast.join(5)
    slow, tested, last = cast.join(3)
    cast.play(6)
    cast.leave("too slow", slow)
    cast.step(2)
    play_with_faults(cast)
    cast.refused(cast.done, cast.records.head.unfinished[0])
    cast.open()
    past.wait(seconds=301)
    cast.abandon()
    cast.play()  # an ordinary round, since the calibration failed
    cast.open()
    past.wait(days=28.5)
    cast.serve()
    cast.audit_midway()

    cast.amend(unlearning=pb.SUBTRACT)
    which = cast.leave("cannot be subtracted", last)
    cast.refused(cast.unlearn, pb.SUBTRACT, which)
    cast.serve()
    cast.amend(unlearning=pb.FEDERASER)
    which = cast.leave("tested in the replay", tested, mark=cast.mark(tested))
    cast.step(4)
    past.wait(days=32)
    cast.test(which)
    cast.serve()


@history("changes-of-method", rounds=3, unlearning="scale")
def changes_of_method(cast):
    """A correction and then a retraining past it, a mark that Krum may have wiped, and everyone leaving."""
    first, second, third, fourth = cast.join(4)
    cast.play(3)
    cast.leave("scaled", first, mark=cast.mark(first))
    cast.serve()
    cast.audit_midway()
    (newcomer,) = cast.join(1)
    cast.leave("nothing to scale", newcomer)
    cast.serve()
    cast.amend(unlearning=pb.RETRAIN, rounds=5)
    cast.play(2)
    mark = cast.mark(second)
    cast.amend(aggregation=pb.KRUM, rounds=6)
    cast.play()
    which = cast.leave("after Krum", second, mark=mark)
    cast.serve()
    cast.test(which)
    cast.leave("last but one", third)
    cast.leave("last", fourth)
    cast.serve()

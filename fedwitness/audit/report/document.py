"""A report as a list of blocks. HTML, PDF and CSV are each only a way of setting these."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from fedwitness.audit.check_result import counted, spans
from fedwitness.audit.checks.examination import EXTENTS, Extent
from fedwitness.audit.report import answer_words, figures, plain_language, schema, summary
from fedwitness.audit.report.blocks import Block

MAX_ROWS_SET = 300  # on a page; JSON and CSV have them all
STAYS = (
    "A ledger cannot be edited. It keeps each participant's pseudonym and public key; the rounds that it took part in, "
    "with the example count, loss and accuracy that it signed; the digests of its updates; its requests; and the "
    "digests and labels of its test inputs. It holds no weights, data, test inputs, names or addresses. Each file's "
    "digest is salted, and says nothing once the file is deleted. Whoever knows which site had a pseudonym can still "
    "link those entries to that site."
)


def blocks_of(report: schema.Report) -> list[Block]:
    facts = report.facts
    blocks = list(_first_page(report))
    for request in [] if facts.scope.rounds else facts.requests:
        if not facts.scope.request:
            blocks += [
                Block("break"),
                Block("heading", f"Erasure request {request.id}"),
                *summary.of_request(report, request),
            ]
        blocks += _details(report, request)
    return [*blocks, *_rounds(report), *_verification(report)]


def _first_page(report: schema.Report) -> Iterator[Block]:
    facts, scope = report.facts, report.facts.scope
    subject = f"rounds {scope.rounds[0]} to {scope.rounds[1]}" if scope.rounds else "a federation's training"
    yield Block("title", f"Evidence report on {'an erasure request' if scope.request else subject}")
    yield Block(
        "note",
        f"Federation “{plain_language.name(facts.federation)}”{f', request {scope.request}' if scope.request else ''}. "
        f"As of {plain_language.when(facts.ledger.as_of)}. Signed by an auditor of {report.auditor.organisation}.",
    )
    if scope.request:
        yield from summary.of_request(report, facts.requests[0])
    else:
        yield summary.overall(report)
        erasures = f"{counted(len(facts.requests), 'erasure request')}{' on these rounds' if scope.rounds else ''}."
        rows = [
            ("What was done", plain_language.training(report)),
            ("What was checked", plain_language.checked(report)),
        ]
        yield Block("facts", rows=[*rows, ("What was asked", erasures)])
        if facts.requests:
            yield summary.table_of(facts.requests)
    yield Block("subheading", "What the evidence does not show")
    yield Block("list", rows=[[limit] for limit in plain_language.not_shown(report)])
    if facts.requests:
        yield Block("note", plain_language.LAW)
    yield Block("break")
    if not scope.request:
        events = [(facts.federation.founded, "The federation is founded.")]
        events += [(each.ended, f"Round {each.round} ends.") for each in facts.rounds[1:2] + facts.rounds[2:][-1:]]
        events += [(each.received, f"Request {each.id} is received.") for each in facts.requests]
        events += [(each.done, f"Request {each.id} is declared done.") for each in facts.requests if each.done]
        yield Block("heading", "Timeline")
        yield Block(
            "table", label="timeline", columns=["Time (UTC)", "Event"], rows=[(_time(t), w) for t, w in sorted(events)]
        )
        yield from _lineage(report, facts.federation.model_round, "current", [])


def _details(report: schema.Report, request: schema.Request) -> Iterator[Block]:
    alone = bool(report.facts.scope.request)
    heading, prefix = ("heading", "") if alone else ("subheading", f"{request.id}-")
    yield Block(heading, "Timeline")
    rows = [(_time(event.time), plain_language.event(request, event)) for event in request.timeline]
    yield Block("table", label=f"{prefix}timeline", columns=["Time (UTC)", "Event"], rows=rows)
    if alone:
        pending = request.verdict == "PENDING"
        yield from _lineage(report, request.model_round, "current" if pending else "judged", request.covered_rounds)
    if request.test:
        yield Block(heading, "The watermark")
        yield from _watermark(request, request.test, prefix)

    yield Block(heading, "What was deleted")
    columns = ["What", "Standing", "On what evidence"]
    yield Block("table", label=f"{prefix}deleted", columns=columns, rows=_deleted(report, request))

    yield Block(heading, "Who trained on affected models")
    yield Block(
        "paragraph",
        f"{counted(len(request.recipients), 'other participant')} could fetch, to train on it, a model that owed "
        "something to the leaver. They may be recipients under Article 19. Any enrolled participant may fetch a model, "
        "and the ledger does not record downloads.",
    )
    if request.recipients:
        turns = [(each.participant, spans(each.selected), spans(each.trained) or "none") for each in request.recipients]
        columns = ["#Participant", "Selected in rounds", "Sent an update in"]
        yield Block("table", label=f"{prefix}recipients", columns=columns, rows=turns)

    yield Block(heading, "The request's transactions")
    others = f" The same site has also been {' and '.join(request.also_covers)}." if request.also_covers else ""
    yield Block("paragraph", f"The participant's pseudonym is {request.participant}.{others}")
    recorded = [
        (str(each.block), plain_language.event(request, each), each.transaction)
        for each in request.timeline
        if each.transaction
    ]
    yield Block("table", label=f"{prefix}transactions", columns=["Block", "Event", "#Transaction"], rows=recorded)


def _lineage(report: schema.Report, judged: int, label: str, covered: Sequence[int]) -> Iterator[Block]:
    rounds = report.facts.rounds
    if any(each.model for each in rounds):
        yield Block("heading", "Lineage of the models")
        caption = "Each model, by the number of its round, follows the model that it was made from."
        yield Block("figure", figures.lineage(rounds, judged, label, set(covered)), caption)
    if any(each.accuracy is not None for each in rounds):
        yield Block("heading", "Accuracy by round")
        caption = (
            "As the nodes signed it, each on its own training data, weighted by example count. Nobody has checked "
            "these figures. Dashed red marks rounds whose models were retired."
        )
        yield Block("figure", figures.accuracy(rounds), caption)


def _watermark(request: schema.Request, test: schema.Test, prefix: str) -> Iterator[Block]:
    yield Block(
        "paragraph",
        f"The participant fixed {2 * test.pairs:,} secret test inputs. A coin that neither side could choose made "
        "half of them marks, which it taught the model, and half controls, which it did not. A model that never learnt "
        "from the participant cannot tell the two apart."
        + (" Plain inputs show whether the model works at all." if test.references else "")
        if test.p_value is not None
        else f"The participant taught the model {test.pairs:,} secret test inputs, its marks. It kept none back as "
        "controls, so these figures do not count towards the verdict, which rests on lineage.",
    )
    yield Block("figure", figures.watermark(test), "The share of each kind of input that the model answered correctly.")
    before, after = test.before, test.after
    rows = [
        ("Finding", answer_words.finding_in_brief(test, request.answer)),
        ("Marks right, before and after", f"{before.marks_right} and {after.marks_right}, of {test.pairs}"),
        *(_against_controls(test) if test.p_value is not None else []),
        _power(test),
    ]
    rows += [
        (f"Recheck for {each.organisation}", counted(each.false_answers, "false answer")) for each in request.rechecks
    ]
    yield Block("table", label=f"{prefix}watermark", columns=["Measure", "Value"], rows=rows)


def _power(test: schema.Test) -> tuple[str, str]:
    if test.power is None:
        return (
            "Chance of detecting an unchanged watermark (A2E, Theorem 1)",
            f"{min(test.theorem_1_confidence, 0.9999):.2%}",
        )
    return "Chance of detecting an unchanged watermark", f"{min(test.power, 0.9999):.2%}"


def _against_controls(test: schema.Test) -> list[tuple[str, str]]:
    before, after = test.before, test.after
    plain = f"{before.references_right} and {after.references_right}, of {test.references}"
    return [
        ("Controls right, before and after", f"{before.controls_right} and {after.controls_right}, of {test.pairs}"),
        *([("Plain inputs right", plain)] if test.references else []),
        ("Chance of falsely accusing a clean model (α)", f"at most {test.alpha:g}"),
        *([("Coins among which α is shared", f"{test.coins:,}")] if test.coins and test.coins > 1 else []),
        ("Chance of so large a lead by luck (Fisher's p)", f"{test.p_value:.3g}"),
        (
            "The marks' remaining lead, at 95% confidence",
            f"at most {test.gap_upper_bound:.2f}; removal needs under 0.30",
        ),
    ]


def _deleted(report: schema.Report, request: schema.Request) -> list[tuple[str, str, str]]:
    rows, check = [], report.checks.deletions.get(request.id)
    if request.lineage == "clean" and request.verdict != "PENDING":
        partly = not _is_recomputed(report, request.model_round)
        how = "The ledger's lineage, and each round's accumulator opened whole."
        rows.append(("The covered contributions, from the judged model", "only attested" if partly else "proven", how))
    if request.retired_models:
        how = "The rules, which the auditor ran again, let no round start from a retired model."
        rows.append((f"The models of rounds {spans(request.retired_models)}, from further training", "proven", how))
    if request.deletion and check and check.status == "failed":
        rows.append(("The retired files, from the store", "NOT DELETED", check.detail))
    elif request.deletion:
        files = (
            f"{counted(request.deletion.models, 'model file')} and {counted(request.deletion.updates, 'update file')}"
        )
        how = f"Every organisation's endorser found them gone at {_time(request.deletion.time)} UTC."
        rows.append((f"{files}, from the store", "only attested", how))
    else:
        rows.append(("Files in the store", "not deleted", "No deletion is on record."))
    if request.kept_updates:
        why = "They were made on affected models. An approximate method needs them for later erasures."
        why = why if request.lineage == "corrected" else "They were made on affected models."
        rows.append(
            (f"{request.kept_updates:,} updates of others, in rounds {spans(request.kept_rounds)}", "kept", why)
        )
    if request.unretired_models:
        rows.append(
            (f"The models of rounds {spans(request.unretired_models)}", "kept", "They descend from covered updates.")
        )
    return [*rows, ("Copies held by anyone", "not shown", "No evidence can show that a copy was destroyed.")]


def _is_recomputed(report: schema.Report, number: int) -> bool:
    """Tells whether a round was recomputed, and every round behind its model."""
    bases = {each.round: each.base_round for each in report.facts.rounds}
    while number and report.checks.rounds.get(number) == Extent.RECOMPUTED:
        number = bases[number]
    return not number


def _rounds(report: schema.Report) -> Iterator[Block]:
    yield Block("heading", "What stays on the ledger")
    yield Block("paragraph", STAYS)
    yield Block("heading", "Rounds")
    rows = [
        (
            str(each.round),
            plain_language.task(each) + ("; retired" if each.retired_under else "" if each.model else "; abandoned"),
            f"{each.used}/{each.updates}" if each.updates else "",
            "" if each.accuracy is None else f"{each.accuracy:.1%}",
            EXTENTS[report.checks.rounds[each.round]] if each.round in report.checks.rounds else "",
            each.transaction,
        )
        for each in report.facts.rounds
    ]
    yield Block(
        "table", label="rounds", columns=["Round", "Task", "Used", "Accuracy", "Check", "#Transaction"], rows=rows
    )


def _verification(report: schema.Report) -> Iterator[Block]:
    facts = report.facts
    yield Block("heading", "The auditor's checks")
    checks = [(each.check, each.status, each.detail) for each in report.checks.findings]
    yield Block("table", label="checks", columns=["Check", "Result", "Detail"], rows=checks)
    yield Block("heading", "How to verify this report")
    yield Block(
        "paragraph",
        "Get a trust file from an organisation or auditor whom you trust, and an evidence bundle from anyone. "
        "This command needs no network. It checks the signature on this file and works out its facts again.",
    )
    yield Block("command", "audit verify --report THIS_FILE --bundle BUNDLE --trust TRUST_FILE")
    rows = [
        ("Federation", plain_language.name(facts.federation)),
        ("Organisations", ", ".join(facts.federation.organisations)),
        *([("Versions of the rules", spans(facts.ledger.versions))] if facts.ledger.versions else []),
        ("Genesis hash", facts.ledger.genesis),
        (f"Hash of block {facts.ledger.blocks - 1}", facts.ledger.head),
        *((f"Model of round {each.model_round}", each.model) for each in facts.requests if facts.scope.request),
        ("Auditor's certificate", report.auditor.certificate),
    ]
    yield Block("table", label="ledger", columns=["Item", "#Value"], rows=rows)


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d\N{NO-BREAK SPACE}%H:%M:%S}"

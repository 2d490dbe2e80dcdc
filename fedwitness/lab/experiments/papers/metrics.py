"""Makes a cell's text and numbers from its trials. TP is Theorem 1's confidence, as the A2E paper computes it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from statistics import fmean, pstdev

from chaincode.crypto.statistics import confidence
from fedwitness.lab.experiments.papers.trial_spec import LeaverResult, Trial

_N, _ALPHA = 20, Fraction(5, 100)
VERDICTS = {
    "FORGOTTEN": "F",
    "APPROXIMATELY FORGOTTEN": "A",
    "EXCLUDED BY LINEAGE": "L",
    "INCONCLUSIVE": "I",
    "DISPUTED": "D",
    "NOT FORGOTTEN": "N",
}


@dataclass(frozen=True)
class Cell:
    """Holds one cell's text, the numbers that are plotted, and those that only go to the CSV file."""

    text: str
    plotted: dict[str, float] = field(default_factory=dict)
    others: dict[str, float] = field(default_factory=dict)


Measure = Callable[[Sequence[Trial]], Cell]
UNMARKED = Cell("could not mark")


def true_positive(before: float, after: float) -> float:
    return float(confidence(_N, Fraction(before).limit_denominator(), Fraction(after).limit_denominator(), _ALPHA))


def verified(*servers: str) -> Measure:
    """Makes cells of P_a, and for each server P_0, TP and the verdicts. Rates are means over leavers who could mark."""

    def read(trials: Sequence[Trial]) -> Cell:
        marked = _marked(trials)
        if not marked:
            return UNMARKED
        before = fmean(left.marks_right or 0 for left in marked)
        parts, plotted, others = [], {}, {"Pa": before, "leavers": len(_leavers(trials)), "marked": len(marked)}
        for server in servers:
            after = fmean(left.servers[server].marks_right or 0 for left in marked)
            plotted[f"TP, {server}"] = true_positive(before, after)
            others |= {f"P0, {server}": after, f"accuracy, {server}": _accuracy(marked, server)}
            parts.append(f"{after:.2f} {plotted[f'TP, {server}']:.2f} {_verdicts(_leavers(trials), server)}")
        return Cell(f"{before:.2f}: {' / '.join(parts)}", plotted, others)

    return read


def cost(trials: Sequence[Trial]) -> Cell:
    if not (marked := _marked(trials)):
        return UNMARKED
    with_mark = 100 * fmean(left.accuracy for left in marked)
    without = 100 * fmean(left.unmarked_accuracy or 0 for left in marked)
    drop = without - with_mark
    return Cell(f"{drop:z.2f} of {without:.1f}", {"points lost": drop}, {"without": without, "with": with_mark})


def time_taken(trials: Sequence[Trial]) -> Cell:
    if not (marked := _marked(trials)):
        return UNMARKED
    seconds, turns = fmean(left.marking_seconds for left in marked), fmean(left.turns for left in marked)
    share = seconds / (seconds + trials[0].training_seconds)
    return Cell(f"{seconds:.1f} s, {share:.0%}, {turns:.1f} turns", {"seconds": seconds}, {"share": share})


def each_leaver(server: str) -> Measure:
    def read(trials: Sequence[Trial]) -> Cell:
        rates = _rates(trials, server)
        return Cell(" ".join(f"{rate:.2f}" for rate in rates), {f"leaver {n}": r for n, r in enumerate(rates, 1)})

    return read


def over_leavers(server: str) -> Measure:
    def read(trials: Sequence[Trial]) -> Cell:
        rates = _rates(trials, server)
        text = f"{fmean(rates):.2f} ± {pstdev(rates):.2f} {_verdicts(_leavers(trials), server)}"
        return Cell(text, {"mean TP": fmean(rates)}, {"standard deviation": pstdev(rates)})

    return read


def lost_to_scaling(trials: Sequence[Trial]) -> Cell:
    lost = {
        f"{count} leavers": 100 * ((left.undisturbed_accuracy or 0) - (left.recovered_accuracy or 0))
        for count, left in enumerate(_leavers(trials), 1)
        if count % 2 == 0
    }
    return Cell(" / ".join(f"{points:z.1f}" for points in lost.values()), lost)


def leakage(trials: Sequence[Trial]) -> Cell:
    if not (marked := _marked(trials)):
        return UNMARKED
    found = marked[0].membership
    text = " / ".join(f"{found[name]:.2f}" if name in found else "–" for name in ("data", "marks"))
    return Cell(f"{text}; Pa {marked[0].marks_right:.2f}", found, {"Pa": marked[0].marks_right or 0})


def traced(trials: Sequence[Trial]) -> Cell:
    if not (marked := _marked(trials)):
        return UNMARKED
    traces = marked[0].traces
    test = {name: 100 * traces[name].test[-1] for name in ("normal training", "natural forgetting", "retrain", "scale")}
    own = {f"{name}, own data": 100 * traces[name].own[-1] for name in test}
    return Cell("<br>".join(" / ".join(f"{value:.0f}" for value in side.values()) for side in (test, own)), test, own)


def attention_kept(trials: Sequence[Trial]) -> Cell:
    attention = trials[0].leavers[0].attention
    if attention is None:
        return UNMARKED
    kept = {name: attention.likeness[name] for name in ("retrain", "scale")}
    return Cell(" / ".join(f"{value:z.2f}" for value in kept.values()), kept)


def laundered(adversary: str, *methods: str) -> Measure:
    """Makes cells of TP when the adversary follows each method, and of the mark left when it takes their place."""

    def read(trials: Sequence[Trial]) -> Cell:
        if not (marked := _marked(trials)):
            return UNMARKED
        after = verified(*(f"{method}, then {adversary}" for method in methods))(trials)
        instead = marked[0].servers[f"nothing, then {adversary}"]
        plotted = dict(zip((f"TP, {method}" for method in methods), after.plotted.values(), strict=True))
        text = f"{after.text}; alone {instead.marks_right:.2f} {VERDICTS[instead.verdict]}"
        return Cell(text, plotted, after.others | {"marks right, alone": instead.marks_right or 0})

    return read


def colluded(trials: Sequence[Trial]) -> Cell:
    cell, similarity = verified("retrain", "scale")(trials), trials[0].leavers[0].similarity
    if similarity is None:
        return cell
    return Cell(f"{cell.text}; cos {similarity:z.2f}", cell.plotted, cell.others | {"similarity": similarity})


def perturbed(trials: Sequence[Trial]) -> Cell:
    cell, lost = verified("retrain", "scale")(trials), cost(trials).plotted
    if not lost:
        return cell
    return Cell(f"{cell.text}; cost {lost['points lost']:z.1f}", cell.plotted, cell.others | lost)


def regained(*methods: str) -> Measure:
    def read(trials: Sequence[Trial]) -> Cell:
        leavers = _leavers(trials)
        accuracy = {method: 100 * _accuracy(leavers, method) for method in methods}
        rounds = {f"rounds, {method}": fmean(left.rounds[method] for left in leavers) for method in methods}
        parts = (
            f"{points:.0f}% in {count:.0f}" for points, count in zip(accuracy.values(), rounds.values(), strict=True)
        )
        return Cell(" / ".join(parts), {}, accuracy | rounds)

    return read


def _leavers(trials: Iterable[Trial]) -> list[LeaverResult]:
    return [left for trial in trials for left in trial.leavers]


def _marked(trials: Iterable[Trial]) -> list[LeaverResult]:
    return [left for left in _leavers(trials) if left.marks_right is not None]


def _rates(trials: Iterable[Trial], server: str) -> list[float]:
    """Returns each leaver's TP, which is nil for one who could not mark."""
    return [true_positive(left.marks_right or 0, left.servers[server].marks_right or 0) for left in _leavers(trials)]


def _accuracy(leavers: Iterable[LeaverResult], server: str) -> float:
    return fmean(left.servers[server].accuracy for left in leavers)


def _verdicts(leavers: Sequence[LeaverResult], server: str) -> str:
    counts = Counter(VERDICTS[left.servers[server].verdict] for left in leavers).most_common()
    return "".join(f"{count if len(leavers) > 1 else ''}{letter}" for letter, count in counts)

"""Defines the A2E paper's Tables II to VIII and Figures 5 to 16: which trials make each row, and its measure.

Exhibits share their trials where they can, so the second one to be run costs less.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fedwitness.lab.experiments.papers import metrics, published
from fedwitness.lab.experiments.papers.metrics import Measure, verified
from fedwitness.lab.experiments.papers.scales import Scale
from fedwitness.lab.experiments.papers.trial_spec import A2E, ADVERSARIES, BASELINES, BOOSTED, WATERMARKS, Case

_PAPERS = (A2E, BOOSTED)
_BOTH = verified("retrain", "scale")
_EXACT = ("retrain", "rapid_retrain", "federaser")
_TP = "A cell is Pa: then P0, TP and the verdict after retraining / after scaling."


@dataclass(frozen=True)
class Row:
    """Names the trials of one row, and the function that makes a cell of them."""

    condition: str
    cases: Sequence[Case]
    read: Measure = _BOTH

    @property
    def watermark(self) -> str:
        return self.cases[0].watermark


@dataclass(frozen=True)
class Exhibit:
    """Describes one table or figure of the paper."""

    title: str
    key: str  # how to read a cell
    claim: str  # what the paper reports
    rows: Callable[[Scale], Iterable[Row]]
    floor: float | None = None  # the least TP that the paper's claim allows
    printed: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


def _usual(watermark: str, leaver: int = 0) -> Case:
    """Returns the usual case of a watermark. The first leaver's trial also takes the extra measurements."""
    studied = watermark in WATERMARKS and not leaver
    return Case(watermark=watermark, leaver=leaver, costed=watermark in WATERMARKS, adversaries=studied, traced=studied)


def _repeated(watermarks: Sequence[str], read: Measure) -> Callable[[Scale], list[Row]]:
    return lambda scale: [Row("", [_usual(each, n) for n in range(scale.leavers)], read) for each in watermarks]


def _first(read: Measure, condition: str = "", watermarks: Sequence[str] = WATERMARKS) -> list[Row]:
    return [Row(condition, [_usual(each)], read) for each in watermarks]


def _varied(condition: str, read: Measure = _BOTH, watermarks: Sequence[str] = WATERMARKS, **how: Any) -> list[Row]:
    return [Row(condition, [Case(watermark=each, **how)], read) for each in watermarks]


def _six(server: str, read: Measure) -> list[Row]:
    return _varied(server, read, in_a_row=6, servers=(server,))


def _table_8(scale: Scale) -> Iterable[Row]:
    yield from _first(metrics.leakage)
    yield from _varied("with DP", metrics.leakage, _PAPERS, marking={"a2e_noise": 0.3}, servers=())


def _figure_9(scale: Scale) -> Iterable[Row]:
    yield from _first(metrics.colluded, "0 colluders")
    for count in range(3, scale.per_round, 3):
        yield from _varied(f"{count} colluders", metrics.colluded, colluders=count)


def _figure_10(scale: Scale) -> Iterable[Row]:
    yield from _first(_BOTH, "bim", _PAPERS)
    for attack in ("fgsm", "pgd", "cw"):
        yield from _varied(attack, watermarks=_PAPERS, marking={"a2e_attack": attack})


def _figure_11(scale: Scale) -> Iterable[Row]:
    yield from _first(_BOTH, "the usual model")
    for model in scale.architectures:
        yield from _varied(model, keys={"model": model})


def _figure_12(scale: Scale) -> Iterable[Row]:
    yield from _varied("ε 0.03", metrics.perturbed, _PAPERS, marking={"a2e_epsilon": 0.03}, costed=True)
    yield from _first(metrics.perturbed, "ε 0.1", _PAPERS)
    yield from _varied("ε 0.3", metrics.perturbed, _PAPERS, marking={"a2e_epsilon": 0.3}, costed=True)
    yield from _first(_BOTH, "not i.i.d.")
    yield from _varied("i.i.d.", iid=True)


def _figure_13(scale: Scale) -> Iterable[Row]:
    yield from _first(_BOTH, f"late, {scale.sites} sites")
    yield from _varied(f"early, {scale.sites} sites", early=True)
    yield from _varied(f"late, {scale.other_sites} sites", sites=scale.other_sites)


def _figure_14(scale: Scale) -> Iterable[Row]:
    for rule in ("krum", "median"):
        how: dict[str, Any] = {"keys": {"aggregation": rule}, "servers": ("retrain",)}
        yield from _varied(f"{rule}, masked", verified("retrain"), [A2E], marking={"a2e_mask": 0.9}, **how)
        yield from _varied(rule, verified("retrain"), **how)


def _figure_15(scale: Scale) -> Iterable[Row]:
    yield from _first(_BOTH, "all its data")
    yield from _varied("5% of its data", partial=0.05)
    yield from _varied("PixelDP", keys={"pixel_noise": 0.01})


def _figure_16(scale: Scale) -> Iterable[Row]:
    rapid = ("rapid_retrain",)
    yield from _varied("", verified(*_EXACT), (*BASELINES, *WATERMARKS), servers=_EXACT)
    yield from _varied("accuracy in rounds", metrics.regained(*_EXACT), WATERMARKS[-1:], servers=_EXACT)
    yield from _six("rapid_retrain", metrics.over_leavers("rapid_retrain"))
    for name in ADVERSARIES:
        yield from _varied(f"rapid, {name}", metrics.laundered(name, *rapid), servers=rapid, adversaries=True)
    for attack in ("fgsm", "pgd", "cw"):
        yield from _varied(f"rapid, {attack}", verified(*rapid), _PAPERS, marking={"a2e_attack": attack}, servers=rapid)


EXHIBITS = {
    "table-2": Exhibit(
        "Confidence in the unlearning, against three baselines",
        _TP,
        "its watermark's TP is at least 0.999 everywhere, and the baselines' is lower",
        _repeated((*BASELINES, *WATERMARKS), _BOTH),
        0.999,
        published.TABLE_2,
    ),
    "table-3": Exhibit(
        "The accuracy that marking costs",
        "A cell is the points lost, of the accuracy that the same rounds give without marking.",
        "1.27 points on average",
        _repeated(WATERMARKS, metrics.cost),
        printed=published.TABLE_3,
    ),
    "table-4": Exhibit(
        "The time that marking takes",
        "A cell is the leaver's CPU time, its share of that and the whole federation's training, and its turns.",
        "under 7% of the running time",
        _repeated(WATERMARKS, metrics.time_taken),
        printed=published.TABLE_4,
    ),
    "table-5": Exhibit(
        "Six leavers in a row",
        "A cell is the mean and standard deviation of their TP, and the verdicts.",
        "a mean TP above 0.85",
        lambda scale: [row for server in ("retrain", "scale") for row in _six(server, metrics.over_leavers(server))],
        0.85,
        published.TABLE_5,
    ),
    "table-6": Exhibit(
        "The accuracy that scaling costs, with several leavers",
        "A cell is the points lost after 2 / 4 / 6 leavers and a few more rounds, against nobody leaving.",
        "under 7 points",
        lambda scale: _six("scale", metrics.lost_to_scaling),
        printed=published.TABLE_6,
    ),
    "table-7": Exhibit(
        "Retraining for longer",
        "A cell is Pa: then P0, TP and the verdict after retraining / after as many rounds again as training took.",
        "P0 stays under 0.05, and TP near 1",
        lambda scale: _first(verified("retrain", "retrain, for longer")),
        0.99,
    ),
    "table-8": Exhibit(
        "Membership inference on the leaver's last update",
        "A cell is the attack's accuracy on the leaver's data / on its marks; 0.5 is a guess.",
        "the marks leak and the data does not, and differential privacy mends most of it",
        _table_8,
        printed=published.TABLE_8,
    ),
    "figure-5": Exhibit(
        "Accuracy in the rounds after the request",
        "A cell is the last accuracy under normal training / natural forgetting / retraining / scaling, "
        "on the test data and then on the leaver's.",
        "marking hardly shows, and retraining needs more rounds than these",
        lambda scale: _first(metrics.traced),
    ),
    "figure-6": Exhibit(
        "Each of six leavers in a row",
        "A cell is each leaver's TP.",
        "stable under retraining, with dips under scaling",
        lambda scale: [row for server in ("retrain", "scale") for row in _six(server, metrics.each_leaver(server))],
    ),
    "figure-7": Exhibit(
        "Attention on the marks, before and after",
        "A cell is the correlation with the marked model's heat maps after retraining / after scaling.",
        "attention moves away from the main feature",
        lambda scale: _first(metrics.attention_kept),
    ),
    "figure-8": Exhibit(
        "A server that changes the model before it answers",
        f"{_TP} Then come the share of marks right, and the verdict, when it does only that and no unlearning.",
        "TP above 0.96",
        lambda scale: [
            row for name in ADVERSARIES for row in _first(metrics.laundered(name, "retrain", "scale"), name)
        ],
        0.96,
    ),
    "figure-9": Exhibit(
        "Colluders who plant watermarks of their own",
        f"{_TP} Then comes the mean cosine between the leaver's probes and theirs.",
        "TP above 0.95",
        _figure_9,
        0.95,
        published.FIGURE_9,
    ),
    "figure-10": Exhibit("The attack that makes the marks", _TP, "it hardly matters", _figure_10, 0.95),
    "figure-11": Exhibit("The model", _TP, "TP is always high", _figure_11, 0.95),
    "figure-12": Exhibit(
        "The size of the perturbation, and i.i.d. data",
        f"{_TP} The cost is in points of accuracy.",
        "TP above 0.9, and a larger perturbation costs more accuracy",
        _figure_12,
        0.9,
    ),
    "figure-13": Exhibit("Leaving early, and the number of sites", _TP, "TP above 0.97", _figure_13, 0.97),
    "figure-14": Exhibit(
        "Robust aggregation",
        "A cell is Pa: then P0, TP and the verdict after retraining.",
        "with gradient masking, TP above 0.95",
        _figure_14,
        0.95,
    ),
    "figure-15": Exhibit("Partial erasure, and PixelDP", _TP, "TP above 0.94", _figure_15, 0.94),
    "figure-16": Exhibit(
        "Rapid retraining, and FedEraser",
        "The first rows are Pa: then P0, TP and the verdict after retraining / rapid retraining / FedEraser. "
        "The next gives the accuracy that each regains, and in how many rounds. "
        "The others are read as in Table V and Figures 8 and 10.",
        "rapid retraining is verified as well as retraining; it does not try FedEraser",
        _figure_16,
        0.95,
    ),
}

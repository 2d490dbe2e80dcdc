"""Describes one trial, and holds what it found."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from fedwitness.lab.simulation.erasure import Judged

DEFAULT, A2E, BOOSTED = "default", "a2e", "a2e-boosted"
WATERMARKS = (A2E, BOOSTED, DEFAULT)
BASELINES = ("own-data", "backdoor", "erroneous-memory")
ADVERSARIES = ("fine-tuning", "pruning", "distillation", "adversarial training", "noise")


class Frozen(BaseModel):
    """Refuses changes and unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Case(Frozen):
    """Says how a trial differs from the usual one."""

    watermark: str
    marking: dict[str, Any] = {}  # Algorithm 1's keys of federation.yaml
    keys: dict[str, Any] = {}  # its other keys
    sites: int | None = None
    iid: bool = False
    early: bool = False
    leaver: int = 0  # its place in an order that the seed fixes
    in_a_row: int = 1  # with more, each leaves from what the one before left
    partial: float = 0  # the share of its records that it erases, if not all
    colluders: int = 0
    servers: tuple[str, ...] = ("retrain", "scale")  # methods of unlearning
    costed: bool = False  # the rounds of marking are run again without it
    adversaries: bool = False
    traced: bool = False


class Trace(BaseModel):
    """Holds the accuracy after each round, from the request on."""

    test: list[float] = []
    own: list[float] = []  # on the leaver's data


class Attention(BaseModel):
    """Holds the heat maps of several models on one probe."""

    probe: list[list[float]]
    maps: dict[str, list[list[float]]]  # on that probe, by model
    likeness: dict[str, float]  # to the marked model's maps: the mean correlation over the first marks


class LeaverResult(BaseModel):
    """Holds the figures of one leaver's erasure."""

    site: int
    marks_right: float | None  # the paper's P_a; None where it could not mark
    gap: float | None
    turns: int
    marking_seconds: float
    accuracy: float  # of the marked model
    unmarked_accuracy: float | None = None  # of the same rounds without marking
    recovered_accuracy: float | None = None  # some rounds after the unlearning
    undisturbed_accuracy: float | None = None  # of a federation as old, which nobody left
    membership: dict[str, float] = {}  # an attack's accuracy, on its "data" and on its "marks"
    similarity: float | None = None  # of its probes to the colluders'
    servers: dict[str, Judged] = {}
    rounds: dict[str, int] = {}  # that each method of unlearning took
    traces: dict[str, Trace] = {}
    attention: Attention | None = None


class Trial(BaseModel):
    """Holds the results of one trial."""

    leavers: list[LeaverResult]
    training_seconds: float  # of the federation, before anyone left
    cpu_seconds: float

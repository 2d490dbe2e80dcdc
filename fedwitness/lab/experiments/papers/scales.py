"""Lists the sizes at which the papers' experiments run."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Scale:
    """Sets the size of every experiment."""

    sites: int
    other_sites: int  # for the comparison of the two
    per_round: int
    max_examples: int | None  # at each site
    max_test: int | None
    rounds: int  # before anyone leaves
    early_rounds: int
    later_rounds: int  # that are followed after the request
    leavers: int  # for each cell of Tables II to IV; other cells have one
    a2e_epochs: int
    architectures: tuple[str, ...]
    clients: tuple[int, ...]  # for the MPFL paper's figures
    repeats: int  # of each of their timings
    paper_models: bool = False
    keys: dict[str, Any] = field(default_factory=dict)  # of federation.yaml


SCALES = {
    "quick": Scale(
        sites=8,
        other_sites=12,
        per_round=4,
        max_examples=200,
        max_test=500,
        rounds=6,
        early_rounds=2,
        later_rounds=2,
        leavers=1,
        a2e_epochs=8,
        architectures=("lstm",),
        clients=(10, 30),
        repeats=1,
        keys={"model": "mlp", "marking_rounds": 5},
    ),
    "small": Scale(
        sites=20,
        other_sites=100,
        per_round=10,
        max_examples=200,
        max_test=2000,
        rounds=20,
        early_rounds=5,
        later_rounds=10,
        leavers=3,
        a2e_epochs=30,
        architectures=("mlp", "lstm"),
        clients=(10, 50, 100, 500, 1000),
        repeats=3,
    ),
    "paper": Scale(
        sites=100,
        other_sites=20,
        per_round=10,
        max_examples=None,
        max_test=None,
        rounds=110,
        early_rounds=10,
        later_rounds=30,
        leavers=3,
        a2e_epochs=300,
        architectures=("resnet18", "resnet34", "vgg13"),
        clients=(10, 50, 100, 500, 1000),
        repeats=10,
        paper_models=True,
    ),
}

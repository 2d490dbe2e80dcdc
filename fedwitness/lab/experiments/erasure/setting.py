"""Describes the federations that the experiment is run on."""

import math
from dataclasses import dataclass, replace

from chaincode.aggregation.rules import RULE_NAMED
from fedwitness.lab.data.catalogue import KNOWN
from fl_core.base.errors import BadInput


@dataclass(frozen=True)
class Setting:
    """Fixes a federation's model, data and rules, and what each of its leavers faces."""

    model: str  # with none, the data set's own
    sites: int
    per_round: int
    rounds: int  # before anyone leaves
    dataset: str = "fashion-mnist"
    dirichlet: float = 0.9
    max_examples: int = 1200  # at each site
    leavers_per_federation: int = 5  # each leaves from its own copy of the trained federation
    training_on: tuple[int, ...] = (10, 30)  # after how many more rounds a dishonest server says that it is done
    long_training_on: int = 200
    long_trials: int = 3  # how many leavers get that case too
    tosses: int = 5000  # of the coin, for each leaver
    leaver_examples: int | None = None  # if given, the most that each federation's first leaver has
    aggregation: str = "fedavg"
    clip_norm: float | None = None

    def on(self, dataset: str, model: str | None = None) -> "Setting":
        return replace(self, dataset=dataset, model=model or self.model or KNOWN[dataset].model)

    def under(self, aggregation: str, clip_norm: float | None) -> "Setting":
        """Returns this setting under another aggregation rule.

        A mark may fade far sooner under a robust rule, so there the dishonest server trains on for less.
        """
        if clip_norm and math.isnan(clip_norm):
            raise BadInput("--clip-norm must be a number, such as 1.5")
        if RULE_NAMED[aggregation].is_mean and not clip_norm:
            return self
        return replace(self, aggregation=aggregation, clip_norm=clip_norm, training_on=(2, 10), long_trials=0)


SETTINGS = {
    "5-sites": Setting("", sites=5, per_round=5, rounds=20),
    "small-site": Setting("", sites=5, per_round=5, rounds=20, leavers_per_federation=1, leaver_examples=50),
    "10-of-20": Setting("", sites=20, per_round=10, rounds=20),
    "10-of-100": Setting("", sites=100, per_round=10, rounds=50),
    "quick": Setting("mlp", sites=4, per_round=4, rounds=6, leavers_per_federation=2, long_trials=0, tosses=500),
}

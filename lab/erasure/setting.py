"""The federations that the experiment is run on."""

from dataclasses import dataclass, replace

from lab.datasets import KNOWN


@dataclass(frozen=True)
class Setting:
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

    def on(self, dataset: str, model: str | None = None) -> "Setting":
        return replace(self, dataset=dataset, model=model or self.model or KNOWN[dataset].model)


SETTINGS = {
    "5-sites": Setting("", sites=5, per_round=5, rounds=20),
    "10-of-100": Setting("", sites=100, per_round=10, rounds=50),
    "quick": Setting("mlp", sites=4, per_round=4, rounds=6, leavers_per_federation=2, long_trials=0, tosses=500),
}

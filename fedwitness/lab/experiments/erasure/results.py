"""Keeps what each trial found, in a file with one trial on each line."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fedwitness.lab.experiments.erasure.setting import Setting
from fedwitness.lab.simulation.erasure import Judged
from fl_core.base.errors import BadInput
from fl_core.base.files import write_private

RETRAINING = "retraining"
HONEST = (RETRAINING, "scale", "subtract")
COINS = 10  # that a leaver who picks its moment has to choose from


def training_on(rounds: int) -> str:
    return f"training on for {rounds} rounds"


class Marking(BaseModel):
    """Records how one leaver's marking went."""

    gap: float | None
    turns: int  # the commitment's included
    draws: int  # of participants, between the decision to leave and the request
    drawn: int  # how many of those picked the leaver
    cost: float | None  # test accuracy of the same rounds without marking, less that with it


class Trial(BaseModel):
    """Records one leaver's marking, and how each server was judged."""

    setting: Setting
    seed: int
    number: int
    site: int
    examples: int
    marking: Marking
    servers: dict[str, Judged]
    tosses: int
    accusations: int
    picked_accusations: int | None = None  # of the same coins, those that accuse when α is shared among COINS
    cpu_seconds: float


def read(path: Path) -> list[Trial]:
    lines = path.read_bytes().splitlines() if path.exists() else []
    try:
        return [Trial.model_validate_json(line) for line in lines if line.strip()]
    except ValidationError:
        raise BadInput(f"{path} does not hold this experiment's trials, one on each line; name another file") from None


def write(path: Path, trials: Sequence[Trial]) -> None:
    write_private(path, "".join(trial.model_dump_json() + "\n" for trial in trials).encode())

"""What `fl-lab simulate` does: train a federation on one data set, and optionally see some of its sites out."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from chaincode.explanation import facts
from fl_nodes import data
from lab.simulation import Simulation
from lab.split import shares
from ledger.consortium import Consortium
from wire.errors import BadInput
from wire.federation import Settings
from wire.files import write_private
from wire.node_pb2 import Setup


@dataclass(frozen=True)
class Division:
    source: Path
    sites: int
    dirichlet: float | None
    limit: int | None
    seed: int


def simulate(
    folder: Path,
    settings: Settings,
    division: Division,
    leavers: Sequence[int],
    device: str,
    say: Callable[[str], None],
) -> dict[str, Any]:
    """`leavers` are site numbers, from 1. Run again on the same folder, it carries on."""
    if any(not 1 <= site <= division.sites for site in leavers):
        raise BadInput(f"--leave takes a site's number, from 1 to {division.sites}")
    if division.sites < settings.rules().min_participants:
        raise BadInput(
            f"this federation needs {settings.rules().min_participants} participants to start; raise --sites"
        )
    definition, setup = settings.definition(), Setup(data=str(division.source))
    examples = data.read(definition, setup).examples
    test = data.read(definition, setup, "test").examples if data.has_test(division.source) else None
    parts = shares(examples.labels.numpy(), division.sites, dirichlet=division.dirichlet, seed=division.seed)
    _claim(folder, division)
    began, sites = time.monotonic(), [examples.subset(part[: division.limit]) for part in parts]
    with closing(Simulation(folder, settings, sites, seed=division.seed, device=device)) as simulation:
        accuracies: dict[int, float] = {}
        reported = simulation.records.head.model_round

        def report() -> bool:
            nonlocal reported
            if reported != (reported := simulation.records.head.model_round):
                if test:
                    accuracies[reported] = simulation.accuracy(test)
                say(f"model of round {reported}" + (f": test accuracy {accuracies[reported]:.1%}" if test else ""))
            return False

        simulation.run(report)
        for site in leavers:
            if simulation.request_of(site - 1) is None:
                say(f"site {site} leaves")
                simulation.leave(site - 1)
        simulation.run(report)
        standings = [simulation.verify_unlearning(site - 1).sight.standing for site in leavers]
        return {
            "rounds": simulation.records.head.last_round,
            "test_accuracy": simulation.accuracy(test) if test else None,
            "test_accuracy_by_round": accuracies,
            "requests": [facts(standing.request, standing.verdict) for standing in standings],
            "seconds": round(time.monotonic() - began, 1),
        }


def render(result: dict[str, Any], folder: Path) -> str:
    accuracy = f"; test accuracy {result['test_accuracy']:.2%}" if result["test_accuracy"] is not None else ""
    lines = [f"{result['rounds']} rounds in {result['seconds']} s{accuracy}."]
    lines += [f"request {each['request']}: {each['verdict']}" for each in result["requests"]]
    return "\n".join([*lines, f"`audit verify --all --dir {folder}` checks its ledger."])


def _claim(folder: Path, division: Division) -> None:
    """So that a simulation never enrols its sites in a real federation, or swaps their data half-way."""
    record, wanted = folder / "sites" / "division", repr(asdict(division)).encode()
    if record.exists() and record.read_bytes() != wanted:
        raise BadInput(f"{folder} holds a simulation with other data, sites or seed; name a new folder with --dir")
    if not record.exists() and Consortium.exists(folder):
        raise BadInput(f"{folder} holds a federation that is not a simulation; name a new folder with --dir")
    write_private(record, wanted)

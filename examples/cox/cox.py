"""A Cox model of survival, on the German Breast Cancer Study Group's 686 patients. Run it to write the sites' files."""

from pathlib import Path

import pandas as pd
import torch
from lifelines.datasets import load_gbsg2
from lifelines.utils import concordance_index
from torch import nn
from torch.utils.data import TensorDataset

import fedwitness


class Patients(TensorDataset):
    def __init__(self, table):
        columns = [  # scaled by constants, so that no patient's record enters another's inputs
            (table.age - 55) / 10,
            (table.tsize - 30) / 15,
            (table.pnodes + 1) ** 0.5 - 2,
            (table.progrec + 1) ** 0.25 - 2.5,
            (table.estrec + 1) ** 0.25 - 2.5,
            table.tgrade.map({"I": -1, "II": 0, "III": 1}),
            table.horTh == "yes",
            table.menostat == "Post",
        ]
        parts = pd.concat(columns, axis=1), table.time, table.cens
        super().__init__(*(torch.tensor(part.to_numpy("float32")) for part in parts))
        self.ids = list(table.patient)


class Cox(fedwitness.Task):
    def model(self):
        return nn.Sequential(nn.Linear(8, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 1))

    def dataset(self, path, part):
        return Patients(pd.read_csv(path / f"{part}.csv")) if (path / f"{part}.csv").exists() else None

    def subjects(self, dataset):
        return dataset.ids

    def loss(self, model, batch):
        """Breslow's partial likelihood, with the risk sets of one batch."""
        inputs, days, event = batch
        risk = model(inputs)[:, 0]
        at_risk = risk[None, :].masked_fill(days[None, :] < days[:, None], -torch.inf)
        return ((at_risk.logsumexp(dim=1) - risk) * event).sum() / event.sum().clamp(min=1)

    def evaluate(self, model, batches):
        inputs, days, event = map(torch.cat, zip(*batches, strict=True))
        return {"concordance": concordance_index(days.cpu(), -model(inputs)[:, 0].cpu(), event.cpu())}

    def random_inputs(self, count, generator):
        return torch.rand(count, 8, generator=generator) * 32 - 16


if __name__ == "__main__":
    patients = load_gbsg2().rename_axis("patient").sample(frac=1, random_state=0)
    held_out, rest = patients[:200], patients[200:]
    for name, share in {"pooled": rest, "site1": rest[::3], "site2": rest[1::3], "site3": rest[2::3]}.items():
        Path("data", name).mkdir(parents=True, exist_ok=True)
        share.to_csv(f"data/{name}/train.csv")
        held_out.to_csv(f"data/{name}/validation.csv")

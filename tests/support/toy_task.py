"""A task that is no classifier: it predicts a number from token ids, through a frozen base and an adapter."""

import json

import torch
from torch import nn

import fedwitness


class Adapted(nn.Module):
    def __init__(self):
        super().__init__()
        self.base = nn.Embedding(3000, 16).requires_grad_(False)
        self.adapter = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 8))

    def forward(self, tokens):
        return {"scores": self.adapter(self.base(tokens).flatten(1)), "unused": None}


class Notes:
    """One line of JSON for each record: the patient, and four token ids."""

    def __init__(self, path):
        self.rows = [json.loads(line) for line in path.read_text().splitlines()]

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        tokens = torch.tensor(self.rows[index][1])
        return {"target": (tokens[0] % 2).float(), "tokens": tokens}


class Toy(fedwitness.Task):
    def model(self):
        return Adapted()

    def dataset(self, path, part):
        return Notes(path / part) if (path / part).exists() else None

    def subjects(self, dataset):
        return [patient for patient, _ in dataset.rows]

    def loss(self, model, batch):
        return (model(batch["tokens"])["scores"] - batch["target"][:, None]).square().mean()

    def random_inputs(self, count, generator):
        return {"tokens": torch.randint(3000, (count, 4), generator=generator)}


def write_site(folder, patients, part="train"):
    """Adds a record for each patient. Its first token is the patient's number."""
    folder.mkdir(exist_ok=True)
    with (folder / part).open("a") as file:
        for patient in patients:
            print(json.dumps([patient, [int(patient), 257, 2999, 7]]), file=file)
    return folder

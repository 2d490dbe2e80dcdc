"""The samples' models, which are small so that the archive is."""

import torch
from torch import nn


class EveryKind(nn.Module):
    """Has a tensor of each kind that aggregation tells apart."""

    def __init__(self):
        super().__init__()
        self.norm, self.linear = nn.BatchNorm1d(2), nn.Linear(2, 2)
        for name in ("float64", "float16", "bfloat16"):
            self.register_parameter(f"in_{name}", nn.Parameter(torch.full((2,), 0.3, dtype=getattr(torch, name))))
        self.register_buffer("table", torch.arange(2, dtype=torch.int32))
        self.register_buffer("mask", torch.ones(2, dtype=torch.bool))

    def forward(self, inputs):
        return self.linear(self.norm(inputs.float())) + self.in_float64.float() + self.in_float16 + self.in_bfloat16


def every_kind():
    return EveryKind()


def classifier():
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 5))

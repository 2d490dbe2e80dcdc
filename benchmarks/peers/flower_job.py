"""What Flower's runtimes share: the job, a site's turn, and the server's record of whole rounds."""

import json
import os
import time

import numpy as np

from benchmarks.job import IDLE, Job

JOB = Job(**json.loads(os.environ["BENCHMARK_JOB"]))
Weights = dict[str, np.ndarray]

_ends: list[float] = []


def initial_weights() -> Weights:
    return dict(np.load(JOB.initial_model))


def take_turn(site: int, weights: Weights) -> tuple[Weights, int]:
    if JOB.model == IDLE:
        return weights, 1
    from benchmarks import task  # an idle client is spared PyTorch's import

    return task.train(JOB.model, JOB.data_of(site), weights)


def end_round(answers: int) -> None:
    if answers == JOB.per_round:
        _ends.append(time.time())
        JOB.round_ends.write_text(json.dumps(_ends))

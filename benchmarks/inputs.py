"""Writing a job's files: each site's data, the initial model, and federation.yaml."""

from pathlib import Path

import numpy as np
import yaml

from benchmarks import idle_mobilenet, task
from benchmarks.bench import Bench
from benchmarks.job import IDLE, Job
from fedwitness.lab.data.sample import CLASSES, INPUT_SHAPE
from fedwitness.lab.data.split import shares
from fl_core.base.errors import Unavailable
from fl_nodes import data
from fl_nodes.ml import models

IDLE_CODE = f"{idle_mobilenet.__file__}:build"


def write_inputs(bench: Bench, job: Job, limit: int | None = None) -> None:
    """The sites' shares are those of `fl-lab simulate`, each cut to `limit` examples."""
    if not bench.data.exists():
        raise Unavailable("it needs Fashion-MNIST: install Debian's dataset-fashion-mnist, or give --data")
    train = data.load(bench.data, INPUT_SHAPE, CLASSES)
    for site, share in enumerate(shares(train.labels.numpy(), job.sites, dirichlet=None, seed=0)):
        _save(job.data_of(site), train.subset(share[:limit]))
    _save(job.test_data, data.load(bench.data, INPUT_SHAPE, CLASSES, "test"))
    module = idle_mobilenet.build() if job.model == IDLE else task.network(job.model)
    np.savez(job.initial_model, allow_pickle=False, **models.weights_of(module))
    write_settings(
        bench,
        model=IDLE_CODE if job.model == IDLE else job.model,
        rounds=job.rounds,
        participants_per_round=job.per_round,
        **task.SETTINGS,
    )


def write_settings(bench: Bench, **settings: object) -> None:
    (bench.folder / "federation.yaml").write_text(yaml.safe_dump(settings))


def _save(file: Path, examples: data.Examples) -> None:
    np.savez(file, x=examples.inputs.numpy(), y=examples.labels.numpy())

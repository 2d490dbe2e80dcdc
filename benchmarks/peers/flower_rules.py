"""Times one of Flower's aggregation functions, on updates that are already in memory in the form that it takes.

Its arguments are the list of files and the function's name.
"""

import json
import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, MetricRecord, RecordDict
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters
from flwr.server.strategy import aggregate as legacy
from flwr.serverapp.strategy.multikrum import select_multikrum
from flwr.serverapp.strategy.strategy_utils import aggregate_arrayrecords
from safetensors.numpy import load_file

_HOSTILE_SHARE = 0.2


def _plain(arrays: list[np.ndarray], weight: int) -> tuple:
    return arrays, weight


def _result(arrays: list[np.ndarray], weight: int) -> tuple:
    return None, FitRes(Status(Code.OK, ""), ndarrays_to_parameters(arrays), weight, {})


def _record(arrays: list[np.ndarray], weight: int) -> RecordDict:
    return RecordDict({"arrays": ArrayRecord(arrays), "metrics": MetricRecord({"num-examples": weight})})


def main(listing: str, form: str) -> None:
    files = json.loads(Path(listing).read_text())
    hostile = int(_HOSTILE_SHARE * files["count"])
    shape, function = {
        "aggregate": (_plain, legacy.aggregate),
        "aggregate_inplace": (_result, legacy.aggregate_inplace),
        "aggregate_arrayrecords": (_record, partial(aggregate_arrayrecords, weighting_metric_name="num-examples")),
        "aggregate_median": (_plain, legacy.aggregate_median),
        "aggregate_trimmed_avg": (_plain, partial(legacy.aggregate_trimmed_avg, proportiontocut=_HOSTILE_SHARE)),
        "aggregate_krum": (_plain, partial(legacy.aggregate_krum, num_malicious=hostile, to_keep=0)),
        "select_multikrum": (_record, partial(select_multikrum, num_malicious_nodes=hostile, num_nodes_to_select=1)),
    }[form]
    # Among integer counters Krum would turn every weight into float64, which would slow it unfairly.
    names = [spec["name"] for spec in files["layout"] if spec["dtype"] == "F32"]
    updates = []
    for digest, weight in files["updates"][: files["count"]]:
        tensors = load_file(f"store/{digest}")
        updates.append(shape([tensors[name] for name in names], weight))
    print(min(timeit.repeat(lambda: function(updates), number=1, repeat=files["repeats"])))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The job on Flower's deprecated runtime. Its arguments are the server's address and, for a client, its site."""

import sys

import numpy as np
from flwr.client import NumPyClient, start_client
from flwr.common import ndarrays_to_parameters
from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg

from benchmarks.peers.flower_job import JOB, end_round, initial_weights, take_turn

INITIAL = initial_weights()


class Client(NumPyClient):
    def fit(self, parameters: list[np.ndarray], config: dict) -> tuple[list[np.ndarray], int, dict]:
        weights, count = take_turn(int(sys.argv[2]), dict(zip(INITIAL, parameters, strict=True)))
        return [weights[name] for name in INITIAL], count, {}


class Counting(FedAvg):
    def aggregate_fit(self, server_round: int, results: list, failures: list) -> tuple:
        made = super().aggregate_fit(server_round, results, failures)
        end_round(len(results))
        return made


if __name__ == "__main__":
    if sys.argv[2:]:
        start_client(server_address=sys.argv[1], client=Client().to_client())
    else:
        strategy = Counting(
            fraction_evaluate=0,
            min_fit_clients=JOB.sites,
            min_available_clients=JOB.sites,
            initial_parameters=ndarrays_to_parameters(list(INITIAL.values())),
        )
        start_server(server_address=sys.argv[1], config=ServerConfig(JOB.rounds), strategy=strategy)

"""The job as a Flower app, for its deployment runtime. Run as a program, it is Flower's simulation."""

from collections.abc import Iterable

from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from benchmarks.peers.flower_job import JOB, Weights, end_round, initial_weights, take_turn

client = ClientApp()
server = ServerApp()


@client.train()
def train(message: Message, context: Context) -> Message:
    weights, count = take_turn(int(context.node_config["partition-id"]), _weights(message.content["arrays"]))
    content = RecordDict({"arrays": _record(weights), "metrics": MetricRecord({"num-examples": count})})
    return Message(content, reply_to=message)


class Counting(FedAvg):
    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> tuple:
        replies = list(replies)
        made = super().aggregate_train(server_round, replies)
        end_round(sum(not reply.has_error() for reply in replies))
        return made


@server.main()
def serve(grid: Grid, context: Context) -> None:
    strategy = Counting(
        fraction_train=JOB.per_round / JOB.sites,
        fraction_evaluate=0,
        min_train_nodes=JOB.per_round,
        min_available_nodes=JOB.sites,
    )
    strategy.start(grid, _record(initial_weights()), JOB.rounds, evaluate_fn=_score if JOB.scored else None)


def _score(number: int, arrays: ArrayRecord) -> MetricRecord | None:
    from benchmarks import task

    return MetricRecord({"accuracy": task.accuracy(JOB.model, JOB.test_data, _weights(arrays))}) if number else None


def _weights(record: ArrayRecord) -> Weights:
    return {name: array.numpy() for name, array in record.items()}


def _record(weights: Weights) -> ArrayRecord:
    return ArrayRecord({name: Array(values) for name, values in weights.items()})


if __name__ == "__main__":
    from flwr.simulation import run_simulation

    from benchmarks.peers import flower_app  # by its name, so that Ray's workers import it

    # One worker for each core. By default a worker takes two.
    resources = {"client_resources": {"num_cpus": 1, "num_gpus": 0.0}, "init_args": {"num_gpus": 0}}
    run_simulation(flower_app.server, flower_app.client, JOB.sites, backend_config=resources)

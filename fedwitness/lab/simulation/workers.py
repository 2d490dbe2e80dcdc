"""Trains a simulation's sites side by side and scores its models, in processes of one core each.

They hold no state that matters and write no file, so they may be killed at any moment. None outlives its parent.
"""

import io
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import redirect_stderr, suppress
from functools import cache
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import TypeVar

import torch

from fl_core.base.errors import Problem, Unavailable
from fl_core.messages.generated import records_pb2 as pb
from fl_nodes.data import Examples
from fl_nodes.ml.loaded_model import LoadedModel
from fl_nodes.training.learner import Learner, Trained

T = TypeVar("T")

_test: Examples  # in a worker


class Workers:
    """Runs the worker processes. Start it before any ledger or store is open, since a fork would share their locks.

    Each has a pipe of its own. ProcessPoolExecutor's share one, and it hangs if a worker is killed while answering.
    """

    def __init__(self, count: int, test: Examples | None) -> None:
        self.count = count
        self._idle = SimpleQueue[Connection]()
        self._callers = ThreadPoolExecutor(count, thread_name_prefix="worker")
        self._processes = []
        for _ in range(count):
            ours, theirs = multiprocessing.Pipe()
            with theirs:
                process = multiprocessing.Process(target=_serve, args=(theirs, test), daemon=True)
                process.start()
            self._processes.append(process)
            self._idle.put(ours)

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.join()
        self._callers.shutdown(cancel_futures=True)

    def train(self, loaded_model: LoadedModel, examples: Examples, base: bytes) -> Future[Trained]:
        return self._callers.submit(self._call, _train, loaded_model, examples, base)

    def score(self, loaded_model: LoadedModel, model: bytes) -> Future[float]:
        """Has a worker find the model's accuracy on the test data."""
        return self._callers.submit(self._call, _score, loaded_model, model)

    def _call(self, task: Callable[..., T], loaded_model: LoadedModel, *arguments: object) -> T:
        # Not `send`, with which PyTorch would move every site's tensors to shared memory, at a descriptor each.
        order = pickle.dumps((task, loaded_model.definition.SerializeToString(), loaded_model.code, arguments))
        pipe = self._idle.get()
        try:
            pipe.send_bytes(order)
            answer = pipe.recv()
        except (EOFError, OSError):
            raise Unavailable(
                "a worker process has died, perhaps for lack of memory; run this again with --workers 1 to carry on"
            ) from None
        finally:
            self._idle.put(pipe)
        if isinstance(answer, Problem):
            raise answer
        return answer


class WorkersLearner(Learner):
    """Hands its ordinary training to the workers, if it is told of the base in time."""

    def __init__(self, loaded_model: LoadedModel, examples: Examples, workers: Workers) -> None:
        super().__init__(loaded_model, examples)
        self._workers = workers
        self._begun: tuple[bytes, Examples, Future[Trained]] | None = None

    def begin(self, base: bytes) -> None:
        self._begun = base, self.examples, self._workers.train(self.loaded_model, self.examples, base)

    def train(self, base: bytes) -> Trained:
        begun, self._begun = self._begun, None
        return begun[2].result() if begun and begun[:2] == (base, self.examples) else super().train(base)


def _serve(pipe: Connection, test: Examples) -> None:
    global _test
    _test = test
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which ends its workers
    threading.Thread(target=_end_with_parent, daemon=True).start()
    torch.set_num_threads(1)
    with suppress(EOFError, ConnectionError):  # the parent has gone
        while True:
            pipe.send(_answer(*pickle.loads(pipe.recv_bytes())))


def _answer(task: Callable[..., T], definition: bytes, code: str, arguments: tuple[object, ...]) -> T | Problem:
    try:
        with redirect_stderr(io.StringIO()):  # several bars of progress would overwrite each other
            return task(_loaded_model(definition, code), *arguments)
    except Problem as problem:
        return problem


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)


@cache
def _loaded_model(definition: bytes, code: str) -> LoadedModel:
    return LoadedModel(pb.Definition.FromString(definition), "cpu", code)


def _train(loaded_model: LoadedModel, examples: Examples, base: bytes) -> Trained:
    return Learner(loaded_model, examples).train(base)


def _score(loaded_model: LoadedModel, model: bytes) -> float:
    return loaded_model.accuracy(model, _test)

"""The gateway's figures for Prometheus. No label names a participant, a request or an address."""

import math
from collections import Counter as Tally
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_FROM_STATUS = {
    "enrolled": ("participants_enrolled", "Participants that have enrolled and not left."),
    "trained": ("rounds_trained", "Rounds behind the current model. An erasure can lower it."),
    "rounds": ("rounds_planned", "Rounds that the federation's rules ask for."),
    "last_round": ("last_round", "The number of the newest round."),
}
_SECONDS = (0.01, 0.05, 0.25, 1, 5, 30, 120, 600)


class Metrics:
    """The gateway's counters and gauges, in a registry of their own."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        ours: dict[str, Any] = {"namespace": "fedwitness", "registry": self.registry}
        self.received = Counter("received_bytes", "Bytes of requests and uploads.", **ours)
        self.sent = Counter("sent_bytes", "Bytes of answers and downloads.", **ours)
        self.open_calls = Gauge("open_calls", "Calls under way.", **ours)
        self._calls = Counter("calls", "Calls that have ended.", ["method", "code"], **ours)
        self._seconds = Histogram("call_seconds", "How long calls took.", ["method"], buckets=_SECONDS, **ours)
        self._online = Gauge("participants_online", "Participants that are waiting for news or uploading.", **ours)
        self._held_up = Gauge("held_up", "1 while a server, a clock or the store holds the federation up.", **ours)
        self._requests = Gauge("erasure_requests", "Erasure requests, by verdict.", ["verdict"], **ours)
        self._up = Gauge("server_up", "1 if it is well, as seen from here.", ["organisation", "server"], **ours)
        self._releases = Gauge("releases", "How many different releases the organisations run.", **ours)
        self._missing = Gauge("participants_missing", "Participants that the open round still waits for.", **ours)
        self._left_out = Gauge("participants_left_out", "Participants in none of their last 3 rounds.", **ours)
        self._deadline = Gauge("next_deadline_timestamp_seconds", "Of the requests that are not met; or +Inf.", **ours)
        self._gauges = {key: Gauge(name, text, **ours) for key, (name, text) in _FROM_STATUS.items()}
        self._verdicts = {"PENDING", "NOT FORGOTTEN"}  # shown from the start, so that an alert has a series

    def count_call(self, method: str, code: str, seconds: float) -> None:
        self._calls.labels(method, code).inc()
        self._seconds.labels(method).observe(seconds)

    def follow(self, status: dict[str, Any], online: int) -> None:
        for key, gauge in self._gauges.items():
            gauge.set(status[key])
        self._online.set(online)
        self._held_up.set(bool(status["trouble"]))
        self._up.clear()
        for each in status["servers"]:
            self._up.labels(each["organisation"], each["server"]).set(not each["trouble"])
        self._releases.set(len(set(filter(None, status["releases"].values()))))
        self._missing.set(len(status["missing"]))
        self._left_out.set(len(status["left_out"]))
        self._deadline.set((status["next_deadline_ms"] or math.inf) / 1000)
        counts = Tally(request["verdict"] for request in status["requests"])
        self._verdicts.update(counts)
        for verdict in self._verdicts:
            self._requests.labels(verdict).set(counts[verdict])

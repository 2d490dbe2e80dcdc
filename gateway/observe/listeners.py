"""Runs the health and metrics listeners. Neither asks who is calling, so each is off unless given a port."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse as Health
from prometheus_client import start_http_server

from fl_core.base.endpoints import LOOPBACK, split_address
from fl_core.base.errors import BadInput, Unavailable
from gateway.federation.folder import Address
from gateway.metrics import Metrics

ALIVE, READY = "", "fedwitness.v1.Gateway"


class Monitor:
    """Keeps the metrics and the health service in step with the gateway's status."""

    def __init__(self) -> None:
        self.metrics = Metrics()
        self.health = health.aio.HealthServicer()
        self.addresses: dict[str, str] = {}
        self._ready: bool | None = None

    async def follow(self, status: dict[str, Any], online: int = 0) -> None:
        self.metrics.follow(status, online)
        ready = not status["trouble"]
        if ready != self._ready:
            self._ready = ready
            await self.health.set(READY, Health.SERVING if ready else Health.NOT_SERVING)


def listener(option: str, given: str | None) -> Address | None:
    """Parses a listener's option: a port, which means loopback, or an address and a port."""
    if not given:
        return None
    host, port = split_address(given)
    if port is None:
        raise BadInput(f"{option} takes a port, or an address and a port such as 0.0.0.0:9400, not {given}")
    return Address(listen=host or LOOPBACK, port=port)


@asynccontextmanager
async def monitoring(health_at: Address | None, metrics_at: Address | None) -> AsyncIterator[Monitor]:
    monitor = Monitor()
    async with AsyncExitStack() as stack:
        if health_at:
            server = grpc.aio.server(options=[("grpc.so_reuseport", 0)])
            health_pb2_grpc.add_HealthServicer_to_server(monitor.health, server)
            try:
                port = server.add_insecure_port(health_at.bound)
            except RuntimeError:
                raise _taken("--health", health_at) from None
            await server.start()
            stack.push_async_callback(server.stop, None)
            monitor.addresses["health"] = Address(health_at.listen, port=port).bound
        if metrics_at:
            try:
                http, _ = start_http_server(metrics_at.port, metrics_at.listen, monitor.metrics.registry)
            except OSError:
                raise _taken("--metrics", metrics_at) from None
            stack.callback(http.server_close)
            stack.callback(http.shutdown)
            monitor.addresses["metrics"] = f"http://{Address(metrics_at.listen, port=http.server_port).bound}/metrics"
        yield monitor


def _taken(option: str, address: Address) -> Unavailable:
    return Unavailable(f"cannot listen on {address.bound}; free that port, or choose another with {option}")

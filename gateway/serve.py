"""Runs the gateway until it is told to stop."""

import asyncio
import json
import logging
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import grpc
from filelock import Timeout

from chaincode.federation_yaml import Settings
from fl_core.base.errors import BadInput, Unavailable
from fl_core.base.files import write_private
from fl_core.base.ports import fresh_ports
from fl_core.base.transport import CHUNK_BYTES
from fl_core.ledger.consortium.folder import Consortium
from fl_core.messages.generated import audit_pb2_grpc, node_pb2_grpc
from fl_core.terminal import signals
from gateway.core import limits
from gateway.core.coordinator import Coordinator
from gateway.federation.folder import GATEWAY_FILE, Address, Home, choose_address
from gateway.observe.listeners import Monitor, listener, monitoring
from gateway.observe.watch import Watch, watching
from gateway.rpc.auditors import Evidence
from gateway.rpc.auth import Callers
from gateway.rpc.interceptor import Admission
from gateway.rpc.nodes import Service

log = logging.getLogger(__name__)

_THREADS = 32  # for the driver, and for calls that wait on the store or the ledger
_STATUS_SECONDS = 0.25
_LOCK_SECONDS = 2  # `status` holds the lock for an instant
_OPTIONS = [
    ("grpc.so_reuseport", 0),
    ("grpc.max_concurrent_streams", 2 * limits.OPEN_CALLS),  # above the limit, so that a caller hears of it
    # A fixed window bounds what a caller can make the gateway hold unread.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", CHUNK_BYTES),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
]

Announce = Callable[[dict[str, Any]], None]


def serve(
    folder: Path,
    settings: Settings | None,
    *,
    embedded: bool,
    listen: str | None,
    public_name: str | None,
    ready: Announce,
    store: str | None = None,
    health: str | None = None,
    metrics: str | None = None,
) -> None:
    home = Home(folder)
    address = choose_address(home.address() or Address(), listen, public_name)
    listeners = listener("--health", health), listener("--metrics", metrics)
    if embedded and not Consortium.exists(folder):
        Consortium.create(folder, "embedded")
    consortium = Consortium.load(folder)
    if embedded and consortium.kind != "embedded":
        raise BadInput(f"the federation in {folder} is on Fabric; start it with `fabric-up`, or choose another --dir")
    if store is not None and not consortium.single_party:
        raise BadInput("every organisation uses this store, so one cannot move it; `fabric-up --store` takes new keys")
    try:
        home.lock.acquire(timeout=_LOCK_SECONDS, blocking=True)
    except Timeout:
        raise BadInput(f"a gateway is already running in {folder}") from None
    try:
        with closing(Coordinator(consortium, settings, store_url=store, pauses=True)) as coordinator:

            async def run() -> None:
                with watching(consortium, coordinator.mirror, coordinator.clock, gateway=False) as watch:
                    async with monitoring(*listeners) as monitor:
                        await _run(coordinator, consortium, address, watch, monitor, ready)

            asyncio.run(run())
        log.info("stopped")
    finally:
        home.lock.release()


async def _run(
    coordinator: Coordinator, consortium: Consortium, address: Address, watch: Watch, monitor: Monitor, ready: Announce
) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    certificates = coordinator.certificates
    callers = Callers(certificates.authority.certificate)
    service, admission = Service(coordinator, callers), Admission(callers, monitor.metrics)
    longest = ("grpc.max_receive_message_length", limits.message_bytes(coordinator.definition))
    server = grpc.aio.server(interceptors=[admission], options=[*_OPTIONS, longest])
    node_pb2_grpc.add_GatewayServicer_to_server(service, server)
    audit_pb2_grpc.add_EvidenceServicer_to_server(Evidence(coordinator, consortium), server)
    credentials = grpc.ssl_server_credentials(
        [certificates.for_server(address.public_name)],
        certificates.authority.certificate + coordinator.mirror.channel.authorities(),
        require_client_auth=True,
    )
    try:
        with fresh_ports() as ports:
            address = replace(address, port=address.port or next(ports))
            server.add_secure_port(address.bound, credentials)
    except RuntimeError:
        raise Unavailable(
            f"cannot listen on {address.bound}; free that port, or choose another with --listen"
        ) from None
    coordinator.home.save_address(address)
    write_private(consortium.folder / GATEWAY_FILE, certificates.public_file(address))
    await server.start()
    told_to_stop = asyncio.Event()
    for number in signals.SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, told_to_stop.set)

    driving = asyncio.create_task(asyncio.to_thread(service.driver.run))
    ends = [driving, asyncio.create_task(told_to_stop.wait())]
    fixed = {"name": coordinator.definition.name, "address": address.public} | monitor.addresses
    shown = None
    try:
        while not any(end.done() for end in ends):
            status = fixed | watch.now(service.driver.trouble)
            await monitor.follow(status, len(service.online()))
            with suppress(OSError):
                os.utime(coordinator.home.status)  # shows that it does not hang
            if status != shown:
                with suppress(OSError):  # a full disk must not stop the service
                    await asyncio.to_thread(write_private, coordinator.home.status, json.dumps(status).encode())
                if shown is None:
                    ready(status)
                shown = status
            await asyncio.wait(ends, timeout=_STATUS_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if told_to_stop.is_set():
            log.info("stopping")
            signals.end_within_limit()
    finally:
        await monitor.health.enter_graceful_shutdown()
        service.release_watchers()
        await server.stop(signals.GRACE_SECONDS)  # the driver outlives it, to record what has arrived
        service.driver.stop()
    await driving

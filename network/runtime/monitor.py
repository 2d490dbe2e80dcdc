"""Serves health checks and metrics for an organisation that runs no gateway. `fabric-up` starts it if it has ports."""

import asyncio
import os
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import click

from fl_core.base.clock import now_ms
from fl_core.base.release import code_digest
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.fabric.client import FabricLedger
from fl_core.terminal.command import Command, federation_dir
from fl_core.terminal.logs import start_logging
from gateway.federation.state_mirror import Mirror
from gateway.observe.listeners import listener, monitoring
from gateway.observe.watch import Watch, watching
from network.runtime.processes import Processes
from network.runtime.supervisor import Program

NAME = "monitor"


def start_monitor(consortium: Consortium, listeners: Sequence[str], processes: Processes) -> None:
    """Starts, restarts or stops the monitor, so that it has these options."""
    version = repr([*listeners, code_digest()])
    if processes.version(NAME) != version:
        processes.stop([NAME])
        if listeners:
            command = [sys.executable, "-P", "-m", __name__, *listeners, "--dir", str(consortium.folder)]
            processes.start(Program(NAME, command, version=version))


@click.command(cls=Command)
@federation_dir
@click.option("--health")
@click.option("--metrics")
def main(folder: Path, health: str | None, metrics: str | None) -> None:
    start_logging(os.environ.get("FEDWITNESS_LOG_FORMAT", "text"), NAME)
    consortium = Consortium.load(folder)

    async def serve(watch: Watch) -> None:
        async with monitoring(listener("--health", health), listener("--metrics", metrics)) as monitor:
            while True:
                await monitor.follow(watch.now())
                await asyncio.sleep(1)

    ledger = FabricLedger(consortium, consortium.identity(consortium.own[0], "admin"))
    with closing(Mirror(ledger)) as mirror, watching(consortium, mirror, now_ms, gateway=True) as watch:
        asyncio.run(serve(watch))


if __name__ == "__main__":
    main()

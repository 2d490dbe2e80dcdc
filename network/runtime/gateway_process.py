"""Starts the gateway as a process. It remembers its own settings, and writes a file when it is serving."""

import hashlib
import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from fl_core.base.errors import Unavailable
from fl_core.base.release import code_digest
from fl_core.base.retry import attempts
from fl_core.ledger.consortium.folder import Consortium
from network.runtime.processes import Processes
from network.runtime.supervisor import Program

NAME = "gateway"
GATEWAY = (sys.executable, "-P", "-m", "gateway", "serve")

_AS_IT_WAS = "--keep-settings"
_TIMEOUT_S = 300  # it reads the ledger, and may build a large model
_POLL_S = 0.02


@dataclass(frozen=True)
class Serving:
    """What a gateway reports once it is ready."""

    address: str
    name: str  # the federation's
    genesis: str


def start_gateway(
    consortium: Consortium, options: Sequence[str], processes: Processes, command: Sequence[str] = GATEWAY
) -> Serving:
    """Starts the gateway and waits for it. One that runs is restarted for new options, certificate, peer or code."""
    folder, operator = consortium.folder, consortium.operator
    ready = folder / "run" / "gateway.json"
    peer = consortium.nearby(consortium.endpoint(operator, "peer"))
    certificate = consortium.identity(operator, "gateway").certificate
    version = hashlib.sha256(
        certificate + repr([peer.address, code_digest(), *command[len(GATEWAY) :]]).encode()
    ).hexdigest()

    def program(*words: str) -> Program:
        return Program(NAME, [*command, "--dir", folder, *words, "--ready-file", ready], version=version)

    with processes.all_or_nothing():
        if options or processes.version(NAME) != version:
            processes.stop([NAME])
            ready.unlink(missing_ok=True)
            processes.start(program(*options) if "--config" in options else program(*options, _AS_IT_WAS))
        for _ in attempts(_TIMEOUT_S, pause=_POLL_S):
            if processes.has_ended(NAME):
                processes.pass_on_error(NAME)
            with suppress(FileNotFoundError, ValueError):
                said = json.loads(ready.read_bytes())
                processes.describe(program(_AS_IT_WAS))  # federation.yaml may be edited by the time that it dies
                return Serving(said["address"], said["name"], said["genesis"])
        raise Unavailable(f"the gateway was not ready after {_TIMEOUT_S} s; its log is {processes.log(NAME)}")

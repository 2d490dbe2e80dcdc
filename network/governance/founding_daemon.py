"""Takes an organisation's part in founding the federation, once its administrator has agreed to the charter.

The others may join days later, so this runs in the background until it is done. Its arguments are the id of the
organisation's chaincode package and its folder.
"""

import math
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from fl_core.base.errors import Unavailable
from fl_core.base.files import write_private
from fl_core.base.retry import attempts, retry
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.fabric.probing import peer_height
from fl_core.ledger.protocol.genesis import quorum_of
from fl_core.terminal.command import Command
from gateway.federation.administrators import administrators_of
from gateway.federation.charter import founding_in, is_founded
from network.fabric import deploy
from network.fabric.admin import Administrator
from network.governance.inheritance import Inheritance
from network.runtime.processes import Processes
from network.runtime.supervisor import Program

NAME = "agreement"

_PATIENCE_S = 60
_RETRY_S = 1
_POLL_S = 0.25


def start_founding(consortium: Consortium, package_ids: Mapping[str, str], processes: Processes) -> str:
    """Starts the background process, and returns what it still waits for: nothing, once the founding is done."""
    if not consortium.others:  # `start_fabric` has taken the shared steps, and the gateway signs the charter
        return ""
    (package,) = package_ids.values()
    if processes.version(NAME) != package:
        processes.stop([NAME])
        _reason(consortium.folder).unlink(missing_ok=True)
        command = [sys.executable, "-P", "-m", __name__, package, str(consortium.folder)]
        processes.start(Program(NAME, command, version=package, once=True))
    for _ in attempts(_PATIENCE_S, pause=_POLL_S):
        if processes.has_ended(NAME):
            break
        if absent := _absent(consortium):
            return absent
    else:
        return waiting_for(consortium.folder) or "the ordering service"
    if processes.exit_status(NAME) or not is_founded(consortium.folder):
        processes.pass_on_error(NAME)
    return ""


def waiting_for(folder: Path) -> str:
    with suppress(FileNotFoundError):
        return _reason(folder).read_text() if Processes(folder).find(NAME) else ""
    return ""


def _absent(consortium: Consortium) -> str:
    """Names the organisations that are plainly not there yet, and so not worth waiting for in the foreground."""
    if consortium.existing:
        with suppress(Unavailable):
            missing = deploy.yet_to_approve(Administrator(consortium, consortium.own[0]))
            if consortium.own[0] not in missing:  # or this organisation may be the one that is held up
                return " and ".join(f"{name} to run `fl-org join`" for name in missing)
        return ""
    peers = [consortium.endpoint(name, "peer") for name in consortium.others]
    silent = [peer for peer in peers if not _serves_channel(consortium, peer.organisation)]
    return " and ".join(f"{peer.organisation}'s peer to answer at {peer.address}" for peer in silent)


def _serves_channel(consortium: Consortium, organisation: str) -> bool:
    """Asks for a block, since the peer of a predecessor or of a successor listens at the same address."""
    with suppress(Unavailable):
        return peer_height(consortium, consortium.identity(consortium.own[0], "admin"), organisation) > 0
    return False


def _answers(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), timeout=3):
        return True
    return False


def _reason(folder: Path) -> Path:
    return folder / "run" / "waiting"


def _note(folder: Path, problem: Unavailable) -> None:
    reason = f"the channel: {problem}"
    if reason != waiting_for(folder):
        write_private(_reason(folder), reason.encode())


def _reach_orderers(consortium: Consortium) -> None:
    """Raises unless a quorum of orderers answers, since submitting to fewer would only fill the peer's log."""
    orderers = consortium.serving("orderer")
    silent = [orderer.address for orderer in orderers if not _answers(orderer.host, orderer.port)]
    if orderers and len(orderers) - len(silent) < quorum_of(len(orderers)):
        raise Unavailable(f"no orderer answers at {' or '.join(silent)}")


def _found(consortium: Consortium, inheritance: Inheritance) -> None:
    if not is_founded(consortium.folder):
        with administrators_of(consortium) as administrators:
            charter = founding_in(consortium.folder).charter
            administrators.found(charter, inheritance.parcels(), inheritance.consents())


def agree(consortium: Consortium, package: str) -> None:
    inheritance = Inheritance(consortium.folder)
    steps: list[deploy.Step] = [
        partial(_reach_orderers, consortium),
        *deploy.shared_steps(consortium, {consortium.own[0]: package}),
        partial(inheritance.revoke_again, consortium),
        partial(_found, consortium, inheritance),
        partial(inheritance.finish, consortium),
    ]
    for step in steps:
        retry(step, math.inf, pause=_RETRY_S, failed=partial(_note, consortium.folder))
    _reason(consortium.folder).unlink(missing_ok=True)


@click.command(cls=Command)
@click.argument("package")
@click.argument("folder", type=click.Path(path_type=Path))
def main(package: str, folder: Path) -> None:
    agree(Consortium.load(folder), package)


if __name__ == "__main__":
    main()

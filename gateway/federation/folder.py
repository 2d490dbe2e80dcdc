"""Locates the gateway's files in the federation's folder: its keys, its address, and copies for quick commands."""

import json
import time
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fl_core.base.endpoints import EVERY_ADDRESS, LOOPBACK, join_address, split_address
from fl_core.base.errors import BadInput
from fl_core.base.files import write_private
from fl_core.base.transport import is_loopback

GATEWAY_FILE = "gateway.json"  # its address and authority, in every folder that deals with it
_HUNG_S = 10


@dataclass(frozen=True)
class Address:
    """Where a server listens, and the name by which others reach it."""

    listen: str = LOOPBACK
    public_name: str = LOOPBACK
    port: int = 0

    @property
    def bound(self) -> str:
        return join_address(self.listen, self.port)

    @property
    def public(self) -> str:
        return join_address(self.public_name, self.port)


def choose_address(address: Address, listen: str | None, public_name: str | None) -> Address:
    """Applies --listen, a host or host:port, and --public-name to an address. What is not given stays as it was."""
    if listen:
        has_port = listen.count(":") == 1 or "]:" in listen  # a bare IPv6 address has several colons
        host, port = split_address(listen) if has_port else (listen.strip("[]"), address.port)
        if port is None:
            raise BadInput(f"--listen takes an address, or an address and a port such as 0.0.0.0:8443, not {listen}")
        address = replace(address, listen=host, port=port)
        if address.listen not in EVERY_ADDRESS:
            address = replace(address, public_name=address.listen)
        elif not public_name and is_loopback(address.public_name):
            raise BadInput(f"with --listen {listen}, give --public-name too: the name by which sites reach this host")
    return replace(address, public_name=public_name) if public_name else address


class Home:
    """The gateway's part of a federation's folder."""

    def __init__(self, federation: Path) -> None:
        self.federation = federation
        self.folder = federation / "gateway"
        self.signing_key = self.folder / "signing.key"
        self.authority = self.folder / "ca"
        self.shared_identity = self.folder / "shared"
        self.charter = self.folder / "charter"
        self.status = self.folder / "status.json"
        self._accepted = self.folder / "accepted-through"
        self._address = self.folder / "address.json"

    @cached_property
    def lock(self) -> FileLock:
        return FileLock(self.folder / "lock", blocking=False, thread_local=False)

    def address(self) -> Address | None:
        return Address(**json.loads(self._address.read_bytes())) if self._address.exists() else None

    def save_address(self, address: Address) -> None:
        write_private(self._address, json.dumps(asdict(address)).encode())

    def accepted_through(self) -> int:
        """Returns the last round that the operator has accepted, however badly it went."""
        return int(self._accepted.read_text()) if self._accepted.exists() else 0

    def accept_through(self, round_: int) -> None:
        write_private(self._accepted, str(round_).encode())

    def listeners(self, health: str | None, metrics: str | None) -> dict[str, str]:
        """Remembers the monitoring ports that are given, and returns all that are remembered. An empty one is off."""
        file = self.folder / "listeners.json"
        known = json.loads(file.read_bytes()) if file.exists() else {}
        given = {name: value for name, value in {"--health": health, "--metrics": metrics}.items() if value is not None}
        if given:
            write_private(file, json.dumps(known | given).encode())
        return {name: value for name, value in (known | given).items() if value}

    def last_status(self) -> dict[str, Any]:
        if not self.status.exists():
            raise BadInput(
                f"no gateway has run in {self.federation}; start one with `fabric-up` or "
                "`fl-gateway serve --embedded`, or name its folder with --dir"
            )
        try:
            with self.lock:
                running = False
        except Timeout:
            running = True
        status = {"running": running, **json.loads(self.status.read_bytes())}
        if not running:
            status["trouble"] = "the gateway is not running"
        elif time.time() - self.status.stat().st_mtime > _HUNG_S:
            status["trouble"] = f"the gateway has shown no sign of life for {_HUNG_S} s; it hangs, or is still starting"
        return status

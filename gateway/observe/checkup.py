"""Looks at every server that a federation depends on, and at its store, from one organisation's host.

It does not wait for the federation's own work to fail, since a dead peer is otherwise noticed only at the next write.
"""

import json
import logging
import shutil
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import grpc

from chaincode import versions
from fl_core.base.errors import Problem, Unavailable
from fl_core.base.proxy import proxy_options
from fl_core.base.release import RELEASE
from fl_core.base.retry import attempts
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.fabric import probing
from fl_core.ledger.fabric.probing import PATIENCE_S, Release
from fl_core.ledger.protocol.genesis import quorum_of
from fl_core.ledger.protocol.identity import key_pem
from fl_core.store.api import open_store
from gateway.federation.charter import charter_in
from gateway.federation.folder import GATEWAY_FILE

log = logging.getLogger(__name__)

_EVERY_S = 3
_LEAST_FREE_BYTES = 1 << 20
_BLOCKS_ON_THEIR_WAY = 20  # by which a peer may trail, when there is no earlier look to go by

Server = tuple[str, str]  # an organisation, and what it is: "peer", "chaincode", "orderer2", "gateway", "store"...


@dataclass(frozen=True)
class Findings:
    """What one look found."""

    troubles: Mapping[Server, str] = field(default_factory=dict)  # each server's, or "" if it is well
    releases: Mapping[str, Release | None] = field(default_factory=dict)  # by organisation
    height: int = 0  # the most blocks that any server has

    @property
    def holding_up(self) -> str:
        """Names what stops the federation. Orderers that are down do not, while enough others are left."""
        orderers = [trouble for (_, name), trouble in self.troubles.items() if name.startswith("orderer")]
        spare = orderers and orderers.count("") >= quorum_of(len(orderers))
        return "; ".join(
            f"{organisation}'s {name} {trouble}"
            for (organisation, name), trouble in self.troubles.items()
            if trouble and not (spare and name.startswith("orderer"))
        )

    def facts(self) -> dict[str, Any]:
        return {
            "servers": [
                {"organisation": organisation, "server": name, "trouble": trouble}
                for (organisation, name), trouble in self.troubles.items()
            ],
            "releases": {name: release.name if release else None for name, release in self.releases.items()},
        }


class Checkup:
    """Probes all at once, so that a look takes a few seconds however many servers hang."""

    def __init__(self, consortium: Consortium, *, gateway: bool) -> None:
        """Leaves out the `gateway` if that is who asks."""
        self._consortium, self._own = consortium, consortium.own[0]
        self._probes: dict[Server, Callable[[], Any]] = {}
        self._under_way: dict[Server, Future[Any]] = {}
        self.latest = Findings()
        if consortium.kind == "fabric":
            self._add_fabric()
        if gateway:
            self._probes[consortium.operator, "gateway"] = self._reach_gateway
        self._probes[self._own, "store"] = self._reach_store
        self._probes[self._own, "disk"] = self._require_room

    def look(self) -> Findings:
        for server, probe in self._probes.items():
            if server not in self._under_way or self._under_way[server].done():  # or it still hangs from last time
                self._under_way[server] = _in_background(probe)
        for _ in attempts(PATIENCE_S + 0.5, pause=0.05):
            if all(future.done() for future in self._under_way.values()):
                break
        found: dict[Server, Any] = {}
        troubles = dict.fromkeys(self._under_way, "")
        for server, future in self._under_way.items():
            try:
                found[server] = future.result(0)
            except TimeoutError:
                troubles[server] = f"has not answered in {PATIENCE_S} s"
            except (Problem, OSError) as problem:
                troubles[server] = str(problem)
        heights = {server: each for server, each in found.items() if isinstance(each, int)}
        highest = max(heights.values(), default=0)
        expected = min(self.latest.height, highest) or highest - _BLOCKS_ON_THEIR_WAY
        for organisation in self._consortium.organisations:
            if troubles.get((organisation, "peer")):
                del troubles[organisation, "chaincode"]  # it is reached through the peer, so nothing is known of it
        for server, height in heights.items():
            if height < expected:
                troubles[server] = "is behind the other servers' blocks"
        self.latest = Findings(troubles, self._releases(found), highest)
        return self.latest

    def keep_looking(self, stop: threading.Event) -> None:
        """Keeps `latest` up to date, and logs each change."""
        due = 0.0
        while not stop.wait(max(due - time.monotonic(), 0)):
            # Counted from a look's start, or a server that hangs would delay the news of every other fault.
            before, due = self.latest.troubles, time.monotonic() + _EVERY_S
            for (organisation, name), trouble in self.look().troubles.items():
                if trouble != before.get((organisation, name), ""):
                    level = logging.WARNING if trouble else logging.INFO
                    log.log(level, "%s's %s %s", organisation, name, trouble or "is well again")

    def _add_fabric(self) -> None:
        consortium = self._consortium

        def as_admin(probe: Callable[..., Any], whose: Any) -> Any:
            return probe(consortium, consortium.identity(self._own, "admin"), whose)

        for name in consortium.organisations:
            self._probes[name, "peer"] = partial(as_admin, probing.peer_height, name)
            self._probes[name, "chaincode"] = partial(as_admin, probing.chaincode_release, name)
        for orderer in consortium.serving("orderer"):
            self._probes[orderer.organisation, orderer.name] = partial(as_admin, probing.orderer_height, orderer)

    def _releases(self, found: Mapping[Server, Any]) -> dict[str, Release | None]:
        if self._consortium.kind == "embedded":  # its contract runs in whichever process calls it
            return dict.fromkeys(self._consortium.organisations, Release(RELEASE, versions.NEWEST.number))
        return {name: found.get((name, "chaincode")) for name in self._consortium.organisations}

    def _reach_gateway(self) -> None:
        """Calls a method that does not exist. Any answer shows that the gateway is serving."""
        gateway = json.loads((self._consortium.folder / GATEWAY_FILE).read_bytes())
        identity = self._consortium.identity(self._own, "admin")
        tls = grpc.ssl_channel_credentials(gateway["authority"].encode(), key_pem(identity.key), identity.certificate)
        options = [("grpc.use_local_subchannel_pool", 1), *proxy_options(gateway["address"])]
        with grpc.secure_channel(gateway["address"], tls, options) as channel, probing.answering():
            call: Any = channel.unary_unary("/fedwitness.Probe/Probe")
            answer = call.future(b"", timeout=PATIENCE_S)
            if answer.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                answer.result()

    def _reach_store(self) -> None:
        folder = self._consortium.folder
        try:
            found = open_store(folder).has(charter_in(folder).definition)
        except Unavailable as problem:
            raise Unavailable(f"fails: {problem}") from None
        if not found:
            raise Unavailable("has lost the federation's files")

    def _require_room(self) -> None:
        for folder in (self._consortium.folder, self._consortium.folder / "store"):
            with suppress(FileNotFoundError):
                if shutil.disk_usage(folder).free < _LEAST_FREE_BYTES:
                    raise Unavailable(f"is full, at {folder}")


def _in_background(probe: Callable[[], Any]) -> Future[Any]:
    """Runs a probe on a thread that does not keep the program from ending, as a pool's would."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(probe())
        except Exception as problem:
            future.set_exception(problem)

    threading.Thread(target=run, daemon=True).start()
    return future

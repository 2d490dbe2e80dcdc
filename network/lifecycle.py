"""What `fabric-up` and `fabric-down` do. One command at a time works on a folder."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from fl_core.base.endpoints import LOOPBACK
from fl_core.base.errors import BadInput, Problem, Unavailable
from fl_core.base.ports import is_free
from fl_core.base.retry import attempts
from fl_core.ledger.consortium import expiry
from fl_core.ledger.consortium import folder as layout
from fl_core.ledger.consortium.folder import Consortium
from fl_core.store.ownership import WRITTEN_FILE
from gateway.federation.charter import CARD_FILE, FOUNDING_FILE, founding_in, is_founded, load_own
from gateway.federation.folder import GATEWAY_FILE, Home
from gateway.observe.listeners import listener
from network.fabric import catching_up, ports
from network.fabric.listen import exposed, own_host
from network.governance import founding_daemon, inheritance, proposals
from network.governance.shared_store import adopt_store, tried_store
from network.runtime import runtimes
from network.runtime.gateway_process import GATEWAY, NAME, Serving, start_gateway
from network.runtime.monitor import start_monitor
from network.runtime.processes import Processes
from network.runtime.runtimes import Choice, ProcessRuntime, Runtime
from network.runtime.start_fabric import CHAINCODE_SERVER, start_fabric

LOCK = "network.lock"
# What a federation adds to its consortium's files.
_STORE_FILES = ("store", "store.json", "store.lock", WRITTEN_FILE)
_WORKING_FILES = (*_STORE_FILES, "gateway", GATEWAY_FILE, "audit", "logs", "run")
_CEREMONY_FILES = (inheritance.FOLDER, FOUNDING_FILE, CARD_FILE)


@dataclass(frozen=True)
class Outcome:
    organisations: list[str]  # those whose servers run here
    single_party: bool
    operator: bool
    founded: bool
    serving: Serving | None  # the gateway, which only the operator runs
    waiting_for: str  # what keeps the channel from working, if that is up to another organisation
    notes: list[str]


def up(
    folder: Path,
    *,
    config: Path | None = None,
    listen: str | None = None,
    public_name: str | None = None,
    store: str | None = None,
    choice: Choice | None = None,
    orderers: int | None = None,
    health: str | None = None,
    metrics: str | None = None,
    chaincode: Sequence[str] = CHAINCODE_SERVER,
    gateway: Sequence[str] = GATEWAY,
) -> Outcome:
    if config:
        from chaincode import federation_yaml

        federation_yaml.load(config)
    _require_free(folder, health, metrics)
    with _opened(folder, choice or Choice(), orderers) as (before, runtime):
        consortium, processes = exposed(before, listen, public_name), Processes(folder)
        consortium = ports.with_private_ports_free(consortium, processes.running())
        if not consortium.single_party:
            _change_credentials(consortium, store)
            store, public_name = None, own_host(consortium) if listen else None
        operator = consortium.holds(consortium.operator)
        notes = catching_up.require_current(consortium)
        renewed = expiry.renew(consortium, only_due=True)
        given = {"--config": config and config.absolute(), "--listen": listen, "--public-name": public_name}
        options = [str(word) for option in (given | {"--store": store}).items() if option[1] for word in option]
        listeners = [word for option in Home(folder).listeners(health, metrics).items() for word in option]

        def start(consortium: Consortium, options: Sequence[str]) -> tuple[str, Serving | None]:
            consortium.save()
            with runtime.servers.all_or_nothing(), processes.all_or_nothing():
                package_ids = start_fabric(consortium, runtime, processes, chaincode)
                waiting = founding_daemon.start_founding(consortium, package_ids, processes)
                ready = operator and (is_founded(folder) or not consortium.others)
                if not operator:
                    start_monitor(consortium, listeners, processes)
                return waiting, start_gateway(consortium, options, processes, [*gateway, *listeners]) if ready else None

        was_serving = NAME in processes.running() if operator else bool(processes.running())
        try:
            waiting, serving = start(consortium, options)
        except Problem:
            before.save()
            if was_serving and options:  # it comes back as it was if it refuses them
                with suppress(Problem):
                    start(before, ())
            raise
    founded = is_founded(folder)
    notes += [f"renewed {len(renewed)} certificates"] if renewed else []
    notes += expiry.warnings(consortium)
    if consortium.single_party and consortium.listen not in (None, LOOPBACK):
        notes.append(f"auditors reach the peers at {' and '.join(each.address for each in consortium.serving('peer'))}")
    if founded and consortium.others:
        notes += proposals.notes(consortium)
    return Outcome(consortium.own, consortium.single_party, operator, founded, serving, waiting, notes)


@contextmanager
def fabric_up(folder: Path, chaincode: Sequence[str] = CHAINCODE_SERVER, orderers: int | None = None) -> Iterator[None]:
    """A single party's Fabric alone, which stays up afterwards unless the block fails."""
    processes = Processes(folder)
    with (
        _opened(folder, Choice(), orderers) as (consortium, runtime),
        runtime.servers.all_or_nothing(),
        processes.all_or_nothing(),
    ):
        start_fabric(consortium, runtime, processes, chaincode)
        yield


def stay(folder: Path, outcome: Outcome, announce: Callable[[], None]) -> None:
    """Waits while the servers run, and stops them when it is interrupted. A service manager can then own them."""
    supervisord = Processes(folder).supervisord
    try:
        announce()
        for _ in attempts(pause=1):
            with FileLock(folder / LOCK):  # another `fabric-up` may be replacing it
                if not supervisord.process():
                    break
            if not outcome.founded and is_founded(folder):
                outcome = up(folder)  # the gateway could not start before
    except KeyboardInterrupt:
        down(folder)
    if not supervisord.was_stopped():
        down(folder)
        raise Unavailable(f"supervisord has died, so the servers were stopped; its log is in {folder / 'logs'}")


def down(folder: Path, *, delete: bool = False) -> list[str]:
    """Returns the names of the servers that were running."""
    require_network(folder)
    with FileLock(folder / LOCK):
        running = _stop(folder)
        if delete:
            for name in (*_WORKING_FILES, *layout.FILES, *_CEREMONY_FILES, LOCK):  # the manifest late, for a retry
                _remove(folder / name)
    if delete:
        with suppress(OSError):  # it stays if the user keeps anything there
            folder.rmdir()
    return running


def require_network(folder: Path) -> None:
    if not (folder / CARD_FILE).exists():
        load_network(folder)


def load_network(folder: Path) -> Consortium:
    consortium = load_own(folder)
    if consortium.kind != "fabric":
        raise BadInput(
            f"{folder} holds an embedded ledger, which `fl-gateway serve --embedded` runs; "
            "name another folder for Fabric with --dir"
        )
    return consortium


def require_unused(folder: Path) -> None:
    """`fabric-down --delete` would take such a file for ours."""
    if taken := _taken(folder):
        raise BadInput(f"{folder} holds no federation but has {taken[0]!r}; name a new folder with --dir")


@contextmanager
def _opened(folder: Path, given: Choice, orderers: int | None) -> Iterator[tuple[Consortium, Runtime]]:
    """The folder's network, made if it is new, under the folder's lock."""
    known = _known(folder, orderers)
    runtime: Runtime
    if known and known.existing:
        if given != Choice():
            raise BadInput("this federation is on a network that already existed, so there is no Fabric to start here")
        choice, runtime = given, ProcessRuntime(folder, None)
    else:
        choice = runtimes.choose(folder, given)
        runtime = runtimes.open_runtime(folder, choice)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / LOCK), ExitStack() as claims:
        if not Consortium.exists(folder):
            Consortium.create(folder, "fabric", claims.enter_context(ports.fresh_endpoints(orderers or 1)))
        if Choice.remembered(folder).runtime not in (None, choice.runtime):
            with suppress(Unavailable):  # Docker may be gone; what it still runs would show as ports in use
                _stop(folder)
        choice.remember(folder)
        yield load_network(folder), runtime


def _known(folder: Path, orderers: int | None) -> Consortium | None:
    # Looked for before the manifest, which another `fabric-up` writes before any of these.
    taken = _taken(folder)
    if not Consortium.exists(folder) and CARD_FILE not in taken:
        if taken:
            require_unused(folder)
        return None
    consortium = load_network(folder)
    if orderers not in (None, len(consortium.serving("orderer"))):
        raise BadInput("this ledger has another number of orderers, and that cannot change; use another --dir")
    return consortium


def _taken(folder: Path) -> list[str]:
    return [name for name in (*_WORKING_FILES, *_CEREMONY_FILES) if (folder / name).exists()]


def _require_free(folder: Path, health: str | None, metrics: str | None) -> None:
    """Refuses a new monitoring port that cannot be used, before it is remembered."""
    in_use = Home(folder).listeners(None, None).values()
    for option, given in [("--health", health), ("--metrics", metrics)]:
        address = listener(option, given)
        if address and given not in in_use and not is_free(address.listen, address.port):
            raise Unavailable(f"cannot listen on {address.bound}; free that port, or choose another with {option}")


def _change_credentials(consortium: Consortium, store: str | None) -> None:
    agreed = founding_in(consortium.folder).store
    if store and store.strip().rstrip("/") != agreed:
        raise BadInput(f"every organisation uses the store {agreed}, so one of them cannot move it")
    if store:
        with tried_store(consortium.folder, agreed, founding_in(consortium.folder).charter.definition) as trial:
            adopt_store(trial, consortium.folder)


def _stop(folder: Path) -> list[str]:
    processes = Processes(folder)
    first = [NAME] if processes.find(NAME) else []
    processes.stop([NAME])  # so that it ends its work on a ledger that still answers
    return first + runtimes.stop_servers(folder)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)

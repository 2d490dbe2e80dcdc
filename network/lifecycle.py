"""What `fabric-up` and `fabric-down` do. One of them at a time works on a folder."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ledger import consortium as layout
from ledger.consortium import Consortium
from network import binaries, ports
from network.fabric import CHAINCODE_SERVER, start_fabric
from network.gateway import GATEWAY, NAME, Serving, start_gateway
from network.processes import Processes
from wire.errors import BadInput
from wire.files import write_private

_LOCK = "network.lock"
_FABRIC_BIN = "run/fabric-bin"
_WORKING_FILES = ("store", "gateway", "audit", "sites", "logs", "run")  # what a federation adds to its consortium's


def up(
    folder: Path,
    *,
    config: Path | None = None,
    listen: str | None = None,
    public_name: str | None = None,
    fabric_bin: Path | None = None,
    chaincode: Sequence[str] = CHAINCODE_SERVER,
    gateway: Sequence[str] = GATEWAY,
) -> Serving:
    if config:
        from wire import federation

        federation.load(config)
    given = {"--config": config and config.absolute(), "--listen": listen, "--public-name": public_name}
    options = [str(word) for option in given.items() if option[1] is not None for word in option]
    with fabric_up(folder, fabric_bin, chaincode) as processes:
        return start_gateway(folder, options, processes, gateway)


@contextmanager
def fabric_up(
    folder: Path, fabric_bin: Path | None = None, chaincode: Sequence[str] = CHAINCODE_SERVER
) -> Iterator[Processes]:
    """Fabric alone, which stays up afterwards unless the block fails."""
    _require_usable(folder)
    programs = binaries.obtain(fabric_bin or _remembered_bin(folder))
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / _LOCK), ExitStack() as claims:
        if not Consortium.exists(folder):
            Consortium.create(folder, "fabric", claims.enter_context(ports.fresh_endpoints()))
        if fabric_bin:
            write_private(folder / _FABRIC_BIN, bytes(fabric_bin.absolute()))
        processes = Processes(folder)
        with processes.all_or_nothing():
            start_fabric(load_network(folder), programs, processes, chaincode)
            yield processes


def down(folder: Path, *, delete: bool = False) -> list[str]:
    """Returns the names of the servers that were running."""
    load_network(folder)
    with FileLock(folder / _LOCK):
        processes = Processes(folder)
        running = processes.running()
        processes.stop([NAME])  # first, so that it ends its work on a ledger that still answers
        processes.stop(running)
        if delete:
            for name in (*_WORKING_FILES, *layout.FILES, _LOCK):  # the manifest late, so that a retry works
                _remove(folder / name)
    if delete:
        with suppress(OSError):  # it stays if the user keeps anything there
            folder.rmdir()
    return running


def load_network(folder: Path) -> Consortium:
    consortium = Consortium.load(folder)
    if consortium.kind != "fabric":
        raise BadInput(
            f"{folder} holds an embedded ledger, which `fl-gateway serve --embedded` runs; "
            "name another folder for Fabric with --dir"
        )
    return consortium


def _require_usable(folder: Path) -> None:
    # Looked for before the manifest, which another `fabric-up` writes before any of these.
    taken = [name for name in _WORKING_FILES if (folder / name).exists()]
    if Consortium.exists(folder):
        load_network(folder)
    elif taken:  # `fabric-down --delete` would take it for ours
        raise BadInput(f"{folder} holds no federation but has {taken[0]!r}; name a new folder with --dir")


def _remembered_bin(folder: Path) -> Path | None:
    record = folder / _FABRIC_BIN
    remembered = Path(record.read_text()) if record.exists() else None
    return remembered if remembered and remembered.is_dir() else None


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)

"""Installing each peer in the user's cache, and keeping it from calling any other host."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from benchmarks.bench import Bench
from fl_core.base.errors import Unavailable

FLOWER_VERSION, DOCK_VERSION = "1.42.0", "0.67.0"
CACHE = user_cache_path("fedwitness") / "benchmarks"
FLOWER_BIN = CACHE / f"flwr-{FLOWER_VERSION}-{sys.implementation.cache_tag}" / "bin"

_PROJECT = Path(__file__).parents[2]


def flower(bench: Bench) -> dict[str, str]:
    """The environment for the programs in FLOWER_BIN."""
    folder, home = FLOWER_BIN.parent, bench.folder / "home"

    def install() -> None:
        bench.run(sys.executable, "-m", "venv", "--clear", folder)
        bench.run(FLOWER_BIN / "pip", "install", "--quiet", f"flwr[simulation]=={FLOWER_VERSION}")

    _once(folder, install)
    # After its own packages come ours, so that both sides train with one PyTorch and the same code.
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "project.pth").write_text(f"{sysconfig.get_path('purelib')}\n{_PROJECT}\n")
    home.mkdir(exist_ok=True)
    # Without this file Ray asks the clouds' metadata services where it is, even with its statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    return {
        "PATH": f"{FLOWER_BIN}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(home),
        "FLWR_HOME": str(home),
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this is what keeps Ray on loopback
        "RAY_TMPDIR": str(bench.folder),
        "NO_PROXY": "127.0.0.1,localhost",
        "no_proxy": "127.0.0.1,localhost",
    }


def dock(bench: Bench) -> dict[str, str]:
    """The environment in which `node` finds the accumulator."""
    if not (shutil.which("npm") and shutil.which("node")):
        raise Unavailable("it needs Node.js and npm")
    folder, package = CACHE / f"dock-{DOCK_VERSION}", f"@docknetwork/crypto-wasm-ts@{DOCK_VERSION}"
    quietly = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")
    _once(folder, lambda: bench.run("npm", "install", "--prefix", folder, *quietly, package))
    return {"NODE_PATH": str(folder / "node_modules")}


def _once(folder: Path, install: Callable[[], object]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / ".installed").exists():
            install()
            (folder / ".installed").touch()

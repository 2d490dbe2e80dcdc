import os
import signal
import sys

import pytest

from fl_core.base.errors import Unavailable
from network.fabric import binaries

# The suite runs many small processes on few cores, where PyTorch's threads only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# A suite started in the background inherits an ignored SIGINT, and so would the commands that it interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

fabric_problem = pytest.StashKey[str]()


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """One server for all tests, since a new one takes 15 seconds to accept its first file."""
    from support.s3 import s3_server

    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(autouse=True)
def forget_users_code(tmp_path_factory):
    """Keeps one test's `layers.py` from the next test's, as separate processes would."""
    path = list(sys.path)
    yield
    if sys.path != path:
        sys.path[:] = path
        scratch = str(tmp_path_factory.getbasetemp())
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(scratch):
                del sys.modules[name]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Fetches Fabric, if need be, when the first test that needs it is about to run."""
    if not item.get_closest_marker("fabric"):
        return
    stash = item.config.stash
    if fabric_problem not in stash:
        try:
            binaries.obtain(None)
            stash[fabric_problem] = ""
        except Unavailable as problem:
            stash[fabric_problem] = " ".join(str(problem).split())
    if stash[fabric_problem]:
        pytest.skip(f"Fabric cannot be had: {stash[fabric_problem]}")


def pytest_unconfigure(config):
    """Says in the very last lines what was skipped: how many tests for each reason, and in CI which."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    skipped = {}
    for report in reporter.stats.get("skipped", []) if reporter else []:
        skipped.setdefault(report.longrepr[2].removeprefix("Skipped: "), []).append(report.nodeid)
    for reason, tests in skipped.items():
        print(f"{len(tests)} SKIPPED: {reason}")
        if os.environ.get("CI", "").lower() == "true":
            print("\n".join(f"  {test}" for test in sorted(tests)))

import os
import signal

import pytest

from fl_core.base.errors import Unavailable
from network.fabric import binaries

# The suite runs many small processes on few cores, where PyTorch's threads only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# A suite started in the background inherits an ignored SIGINT, and so would the commands that it interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

NO_FABRIC = "Fabric cannot be had"


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """One server for all tests, since a new one takes 15 seconds to accept its first file."""
    from support.s3 import s3_server

    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


def pytest_collection_modifyitems(config, items):
    needing = [item for item in items if item.get_closest_marker("fabric")]
    if not needing:
        return
    try:
        binaries.obtain(None)
    except Unavailable as problem:
        for item in needing:
            item.add_marker(pytest.mark.skip(reason=f"{NO_FABRIC}: {' '.join(str(problem).split())}"))


def pytest_unconfigure(config):
    """After pytest's own summary, so that it is the last line."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    reasons = [report.longrepr[2] for report in reporter.stats.get("skipped", [])] if reporter else []
    if unmet := [reason for reason in reasons if NO_FABRIC in reason]:
        print(f"{len(unmet)} tests on real Fabric were SKIPPED. {unmet[0].removeprefix('Skipped: ')}")

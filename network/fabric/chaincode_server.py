"""Runs one organisation's chaincode server. Its arguments are PACKAGE, ADDRESS, FOLDER and ORGANISATION."""

import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path

from fl_core.ledger.consortium import expiry
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import Contract
from fl_core.ledger.fabric import shim
from fl_core.ledger.fabric.probing import telling_release
from fl_core.ledger.protocol.identity import CERTIFICATE_FILE, Identity
from fl_core.terminal.logs import start_logging
from fl_core.terminal.signals import until_stopped

_DAY_S = 86_400


def main(contract: Callable[[Path], Contract]) -> None:
    say = start_logging(os.environ.get("FEDWITNESS_LOG_FORMAT", "text"), "chaincode")
    package_id, address, folder, organisation = sys.argv[1:]
    consortium = Consortium.load(Path(folder))
    endpoint = consortium.endpoint(organisation, "chaincode")
    tls = Identity.load(consortium.tls_folder(endpoint), organisation)
    root = (consortium.home(organisation) / "tls-ca" / CERTIFICATE_FILE).read_bytes()
    server = shim.serve(contract(consortium.folder), package_id, address, tls, root)
    with until_stopped():
        say(f"serving at {address}")
        while server.wait_for_termination(_DAY_S):  # true while it runs
            for warning in expiry.warnings(consortium):
                logging.warning("%s", warning)
    server.stop(grace=1).wait()  # calls are short, and the peer never ends its stream
    say("stopped")


def _endorser(folder: Path) -> Contract:
    from chaincode import versions
    from chaincode.contract import endorser
    from fl_core.store.api import open_store

    return telling_release(endorser(open_store(folder)), versions.NEWEST.number)


if __name__ == "__main__":
    main(_endorser)

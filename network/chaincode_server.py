"""One organisation's chaincode server, as `fabric-up` runs it: the arguments are FOLDER and ORGANISATION."""

import logging
import sys
from collections.abc import Callable
from pathlib import Path

from ledger import shim
from ledger.consortium import Consortium
from ledger.contract import Contract
from ledger.identity import Identity
from network.configuration import package_id


def main(contract: Callable[[Path], Contract]) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    folder, organisation = sys.argv[1:]
    consortium = Consortium.load(Path(folder))
    endpoint = consortium.endpoint(organisation, "chaincode")
    tls = Identity.load(consortium.tls_folder(endpoint), organisation)
    root = consortium.tls_roots[organisation]
    server = shim.serve(contract(consortium.folder), package_id(), endpoint.address, tls, root)
    logging.info("serving at %s", endpoint.address)
    server.wait_for_termination()


def _endorser(folder: Path) -> Contract:
    from chaincode.contract import endorser
    from wire.store import open_store

    return endorser(open_store(folder))


if __name__ == "__main__":
    main(_endorser)

"""The real chaincode server, whose every aggregation takes longer than the 30 s that a peer gives a transaction."""

import time

from chaincode import work
from network.chaincode_server import main
from wire.store import open_store

SECONDS = 32


def compute(*arguments, real=work.compute, **options):
    time.sleep(SECONDS)
    return real(*arguments, **options)


if __name__ == "__main__":
    from chaincode.contract import endorser

    work.compute = compute
    main(lambda folder: endorser(open_store(folder)))

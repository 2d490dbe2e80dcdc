"""The real chaincode server, whose every aggregation takes longer than the 30 s that a peer gives a transaction."""

import time

from chaincode.rounds import jobs
from fl_core.store.api import open_store
from network.fabric.chaincode_server import main

SECONDS = 32


def compute(*arguments, real=jobs.compute, **options):
    time.sleep(SECONDS)
    return real(*arguments, **options)


if __name__ == "__main__":
    from chaincode.contract import endorser

    jobs.compute = compute
    main(lambda folder: endorser(open_store(folder)))

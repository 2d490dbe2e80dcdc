"""The real gateway, which stops at four moments of each transaction until the fault suite lets it go on.

Some stages of an erasure last one transaction, so a fault at a random time would seldom meet them.
"""

import os
import threading
import time
from multiprocessing.connection import Client

from fl_core.ledger.fabric.client import CommitError, FabricLedger
from fl_core.ledger.fabric.peers import Complaint
from fl_core.messages.generated.records_pb2 import Filing
from gateway.cli import main

DEAF_SECONDS = 3
current = threading.local()
deaf_until = 0.0


def pause(moment):
    global deaf_until
    with Client(os.environ["FAULT_SOCKET"]) as suite:
        suite.send((current.step, moment))
        if suite.recv() == "lose the notice":
            current.lost, deaf_until = True, time.monotonic() + DEAF_SECONDS


def submit(self, function, argument, real=FabricLedger.submit):
    current.step = Filing.FromString(argument).ListFields()[0][0].name if function == "file" else function
    current.lost, stub = False, self._own.gateway
    send = stub.Submit

    def send_between_pauses(*arguments, **options):
        stub.Submit = send
        pause("endorsed")
        try:
            return send(*arguments, **options)
        finally:
            pause("submitted")

    pause("proposed")
    stub.Submit = send_between_pauses
    try:
        commit = real(self, function, argument)
    finally:
        stub.Submit = send
    pause("committed")
    if current.lost:
        raise CommitError(function, commit.tx_id, [Complaint("the fault suite", "the notice was lost")])
    return commit


def blocks(self, start, *, follow=False, real=FabricLedger.blocks):
    """The block is a notice too, so it comes late."""
    for block in real(self, start, follow=follow):
        time.sleep(max(deaf_until - time.monotonic(), 0) if follow else 0)
        yield block


if __name__ == "__main__":
    FabricLedger.submit, FabricLedger.blocks = submit, blocks
    main()

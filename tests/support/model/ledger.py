"""The real contract over a state in memory, with a clock that only moves when it is told to."""

import hashlib
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from types import SimpleNamespace
from unittest.mock import patch

from cryptography.exceptions import InvalidSignature
from support.model.files import Store

from chaincode.contract import execute
from chaincode.state import LedgerState
from chaincode.watermark import hypothesis_test
from fedwitness.audit.evidence import request_history
from fl_core.ledger.contract_api import Call, Caller, Refused
from fl_core.messages import signing
from gateway.federation.state_mirror import Rehearsal

ORGANISATIONS = OPERATOR, *PARTNERS = "Operator", "Hospital", "Lab"
START_MS = 1_800_000_000_000


class Key:
    """Stands in for both halves of an Ed25519 key, which would take most of a history's time. Nobody here forges."""

    def __init__(self, name):
        self._bytes = name.ljust(32)

    def public_key(self):
        return self

    def public_bytes_raw(self):
        return self._bytes

    def sign(self, data):
        return hashlib.sha512(self._bytes + data).digest()

    def verify(self, signature, data):
        if signature != self.sign(data):
            raise InvalidSignature


@contextmanager
def cheap_cryptography():
    """Makes the contract accept `Key`s, and remember its exact statistics."""
    with ExitStack() as stack:
        stack.enter_context(patch.object(signing, "Ed25519PublicKey", SimpleNamespace(from_public_bytes=Key)))
        for name in ("confidence", "fisher_p", "gap_upper_bound"):
            stack.enter_context(patch.object(hypothesis_test, name, cache(getattr(hypothesis_test, name))))
        yield


class Transaction(Rehearsal):
    def __init__(self, folders):
        super().__init__(folders)
        self.writes = {}

    def put(self, key, value):
        self.writes[key] = value

    def delete(self, key):
        self.writes[key] = None


class Journal:
    """As much of a `WorldState` as an audit needs to keep its own notes, and to head a report."""

    genesis_hash = head_hash = bytes(32)
    height = 1

    def __init__(self):
        self._keys = {}

    def write(self, namespace, writes, version):
        self._keys.update((key, version) for key, _ in writes)

    def versions_between(self, namespace, start, end):
        return [(key.decode(), version) for key, version in self._keys.items() if start <= key < end]


class Ledger:
    def __init__(self):
        self.store, self.journal, self.now_ms, self._folders = Store(), Journal(), START_MS, {}

    @cached_property
    def state(self):
        """For reading only."""
        return self.fresh_state()

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "state"}

    def fresh_state(self):
        return LedgerState(Transaction(self._folders))

    def call(self, function, argument, organisation=OPERATOR, role="gateway"):
        """Runs a call, commits what it writes, and returns its result. Raises Refused."""
        transaction, caller = Transaction(self._folders), Caller(organisation, frozenset([role]), bytes(32))
        call = Call(function, signing.encode(argument), caller, "", self.now_ms)
        result = execute(call, transaction, self.store)
        for key, value in transaction.writes.items():
            folder = self._folders.setdefault(key[: key.rfind("/") + 1], {})
            if value is None:
                folder.pop(key, None)
            else:
                folder[key] = value
        if transaction.writes:
            request_history.note_deleted(self.journal, 0, call, self.store.last_deleted)
            vars(self).pop("state", None)
            self.now_ms += 1
        return result

    def accepts(self, *call):
        try:
            self.call(*call)
        except Refused:
            return False
        return True

    def agree(self, function, argument):
        """Has every organisation make the same call, and tells whether all were accepted."""
        return all(self.accepts(function, argument, name, "admin") for name in ORGANISATIONS)

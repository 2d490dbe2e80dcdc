"""The ledger's state as typed tables. Unlike Fabric's, a read here sees the transaction's own writes."""

from collections.abc import Callable, Sequence
from typing import Generic

from chaincode import versions
from fl_core.ledger.contract_api import FENCE, Refused, State
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.audit_pb2 import Withdrawal
from fl_core.messages.signing import M, encode

FORMAT = 1
Key = tuple[int | bytes | str, ...]


def _spell(part: int | bytes | str) -> str:
    return f"{part:010d}" if isinstance(part, int) else part.hex() if isinstance(part, bytes) else part


class Table(Generic[M]):
    """The records of one message type, each under the table's name and a key.

    A record's first byte is its format: the version of the rules that a release must know in order to read it. That
    also keeps it from being empty, which Fabric cannot store and protobuf writes for a message of defaults.
    """

    def __init__(
        self, state: State, name: str, kind: type[M], format_of: Callable[[M], int] = lambda record: FORMAT
    ) -> None:
        self._state, self._name, self._kind, self._format_of = state, name, kind, format_of
        self._known: dict[str, M | None] = {}
        self._written: set[str] = set()
        self._listed: dict[str, list[M]] = {}  # by prefix, until the next write

    def key(self, *key: int | bytes | str) -> str:
        return "/".join([self._name, *map(_spell, key)]) if key else self._name

    def get(self, *key: int | bytes | str) -> M | None:
        name = self.key(*key)
        return self._known[name] if name in self._known else self.many([key])[0]

    def __getitem__(self, key: int | bytes) -> M:
        found = self.get(key)
        if found is None:
            raise Refused(f"the ledger has no {self._name} {key.hex() if isinstance(key, bytes) else key}")
        return found

    def many(self, keys: Sequence[Key]) -> list[M | None]:
        """Reads several records in one trip to the peer. Later reads of these keys make none."""
        names = [self.key(*key) for key in keys]
        if unread := [name for name in names if name not in self._known]:
            self._known.update(zip(unread, map(self._parse, self._state.get_many(unread)), strict=True))
        return [self._known[name] for name in names]

    def all(self, *key: int | bytes | str) -> list[M]:
        """Returns the records under a key prefix. Cached, as the gateway counts a round's updates at every arrival."""
        prefix = self.key(*key) + "/"
        if prefix not in self._listed:
            self._listed[prefix] = self._list(prefix)
        return list(self._listed[prefix])

    def _list(self, prefix: str) -> list[M]:
        names = {name for name in self._written if name.startswith(prefix)}
        for name, value in self._state.scan(prefix):
            names.add(name)
            if name not in self._known:
                self._known[name] = self._parse(value)
        return [found for name in sorted(names) if (found := self._known[name]) is not None]

    def put(self, record: M, *key: int | bytes | str) -> None:
        name = self.key(*key)
        self._known[name] = record
        self._written.add(name)
        self._listed.clear()
        self._state.put(name, bytes([self._format_of(record)]) + encode(record))

    def delete(self, *key: int | bytes | str) -> None:
        name = self.key(*key)
        self._known[name] = None
        self._listed.clear()
        self._state.delete(name)

    def _parse(self, value: bytes | None) -> M | None:
        if value is not None and value[0] != FORMAT:
            versions.numbered(value[0])
        return None if value is None else self._kind.FromString(value[1:])


class LedgerState:
    """Every table of the ledger's state, as one transaction sees it."""

    def __init__(self, state: State) -> None:
        self.put_encoded = state.put  # past the tables, which do not see it until the next transaction
        # Every call reads this record, so its format keeps a release that is too old from endorsing anything.
        self.federations = Table(state, "federation", pb.Federation, lambda record: record.version or FORMAT)
        self.heads = Table(state, "head", pb.Head)
        self.charters = Table(state, "charter", pb.Charter)  # by organisation, until all agree
        self.inheritances = Table(state, "inheritance", pb.Inheritance)  # until a successor has its last parcel
        self.amendments = Table(state, "amendment", pb.Rules)  # likewise
        self.upgrades = Table(state, "upgrade", pb.Upgrade)  # likewise
        self.fences = Table(state, FENCE, pb.Upgrade)  # by transaction; never read
        self.rollback_votes = Table(state, "rollback_vote", pb.Rollback)  # by organisation, until all agree
        self.rollbacks = Table(state, "rollback", pb.Rollback)  # in order
        self.claims = Table(state, "claim", pb.Claim)  # by invite key
        self.participants = Table(state, "participant", pb.Participant)
        self.motions = Table(state, "motion", pb.Motion)  # to revoke, by participant
        self.erasure_motions = Table(state, "erasure_motion", pb.Motion)  # by the site's first pseudonym
        self.withdrawals = Table(state, "withdrawal", Withdrawal)  # by an auditor's certificate, then organisation
        self.rounds = Table(state, "round", pb.Round)
        self.updates = Table(state, "update", pb.Update)  # by round, then participant
        self.files = Table(state, "file", pb.FileRecord)
        self.requests = Table(state, "request", pb.Request)
        self.outcomes = Table(state, "outcome", pb.Signed)  # by request
        self.erased = Table(state, "erased", pb.Erased)  # by round

    @property
    def federation(self) -> pb.Federation:
        found = self.federations.get()
        if found is None:
            raise Refused("no federation has been founded on this ledger yet")
        return found

    @property
    def in_force(self) -> versions.Version:
        """Returns the version of the rules that is in force."""
        return versions.numbered(self.federation.version)

    @property
    def head(self) -> pb.Head:
        return self.heads.get() or pb.Head()

    @property
    def open_round(self) -> pb.Round | None:
        return self.rounds[self.head.last_round] if self.head.round_open else None

    @property
    def model(self) -> bytes:
        return self.rounds[self.head.model_round].model

    def save_head(self) -> None:
        self.heads.put(self.head)

    def require_ours(self, federation: bytes) -> None:
        if federation != self.federation.id:
            raise Refused("this was signed for another federation")


def keys_of(organisation: str, charters: Sequence[pb.Charter]) -> list[bytes]:
    """Returns the keys that these charters give an organisation, and refuses one that is in none of them."""
    keys = [each.key for charter in charters for each in charter.organisations if each.name == organisation]
    if not keys:
        raise Refused("that organisation is not in this federation")
    return keys


def statement_of(update: pb.Update) -> pb.Statement:
    return pb.Statement.FromString(update.statement.body)

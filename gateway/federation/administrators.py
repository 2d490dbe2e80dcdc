"""Acts on the ledger for the administrators whose keys one folder holds.

Founding, amending, upgrading and revoking each take the same call from several organisations. An organisation's folder
makes its own call. A single party's folder holds every organisation, so the same code makes them all at once.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from google.protobuf.message import Message

from chaincode.contract import endorser
from chaincode.governance.succession import parcel_digest
from chaincode.state import LedgerState
from fl_core.base.errors import Failed, Unavailable
from fl_core.base.files import write_private
from fl_core.ledger.api import Ledger
from fl_core.ledger.connect import connect
from fl_core.ledger.consortium.folder import Consortium
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import encode
from fl_core.store.api import open_store
from gateway.federation.folder import Home
from gateway.federation.state_mirror import Mirror

Connect = Callable[[str, str], Ledger]  # from an organisation and the name of an identity
Done = Callable[[LedgerState, str], object]  # says whether an organisation's call would add nothing


class Administrators:
    """The administrators of a folder's own organisations, with a copy of the ledger's state."""

    def __init__(self, consortium: Consortium, connect: Connect, mirror: Mirror) -> None:
        self.consortium, self.mirror, self._connect = consortium, mirror, connect

    def agree(self, function: str, argument: Message, done: Done = lambda state, organisation: False) -> None:
        """Makes one call in the name of each own organisation, except those for which it is `done`."""
        for organisation in self.consortium.own:
            with self.mirror.reading() as state:
                if done(state, organisation):
                    continue
            with closing(self._connect(organisation, "admin")) as ledger:
                ledger.submit(function, encode(argument))
            self.mirror.catch_up()

    def found(
        self, charter: pb.Charter, parcels: Sequence[pb.Parcel] = (), consents: Sequence[pb.Approval] = ()
    ) -> None:
        """Signs the charter, and keeps a copy once all have. Raises `Unavailable` until then; it may be repeated.

        A successor also needs its `parcels`, and is given the `consents` of the predecessor's organisations.
        """

        def has_signed(state: LedgerState, name: str) -> bool:
            return bool(state.federations.get() or state.inheritances.get()) or state.charters.get(name) == charter

        self.agree("found", charter, has_signed)
        with self.mirror.reading() as state:
            if missing := [name for name in self.consortium.organisations if not has_signed(state, name)]:
                raise Unavailable(f"{' and '.join(missing)} must still sign the same charter")
        if self.consortium.holds(self.consortium.operator):  # one is enough, and two would race
            for parcel in parcels:
                self.agree("inherit", parcel, partial(_is_not_due, parcel))
        with self.mirror.reading() as state:
            federation = state.federations.get()
        if federation is None:
            raise Unavailable(f"{self.consortium.operator} must still bring the predecessor's records")
        if federation.charter != charter:
            raise Failed("the ledger has another federation than the one that this folder agreed to")
        for consent in consents:
            self.agree("consent", consent)
        write_private(Home(self.consortium.folder).charter, encode(charter))

    def upgrade(self, version: int) -> bool:
        """Agrees to the next version of the rules, and says whether it is now in force."""
        wanted = pb.Upgrade(version=version)
        self.agree("upgrade", wanted, lambda state, name: state.upgrades.get(name) == wanted)
        with self.mirror.reading() as state:
            return state.in_force.number >= version


def _is_not_due(parcel: pb.Parcel, state: LedgerState, organisation: str) -> bool:
    return (state.inheritances.get() or pb.Inheritance()).next != parcel_digest(parcel)


@contextmanager
def administrators_of(consortium: Consortium) -> Iterator[Administrators]:
    """Connects to the folder's own peer, and reads the ledger as it stands."""

    def connect_as(organisation: str, name: str) -> Ledger:
        return connect(consortium, organisation, name, lambda: endorser(open_store(consortium.folder)))

    with closing(connect_as(consortium.own[0], "admin")) as ledger, closing(Mirror(ledger, follow=False)) as mirror:
        yield Administrators(consortium, connect_as, mirror)

"""A whole federation in one process, on the same contract, gateway and node code as a real one.

It leaves a federation's folder that `audit` reads. Opening that folder again carries on where it stopped.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from chaincode.contract import endorser
from chaincode.records import Records
from chaincode.view import MAX_ASKS
from fl_nodes import training, unlearning
from fl_nodes.data import Examples
from fl_nodes.departure import intend
from fl_nodes.folder import NodeFolder
from fl_nodes.learner import Learner, Network
from fl_nodes.membership import Membership, enrolment
from fl_nodes.participant import Participant
from gateway import plan
from gateway.coordinator import Coordinator
from gateway.initial_model import own_model
from gateway.invites import make_invites
from lab.local_link import LocalLink
from ledger.api import Ledger
from ledger.connect import connect
from ledger.consortium import Consortium
from ledger.contract import NotReady
from ledger.embedded import EmbeddedLedger
from wire import records_pb2 as pb
from wire.clock import now_ms
from wire.federation import Settings
from wire.store import open_store

_ENOUGH_TIME_TO_MARK = 30 * 86_400
_OPEN_JOURNALS = 100  # beyond this many sites, each closes its journal between turns


class Simulation:
    def __init__(
        self,
        folder: Path,
        settings: Settings | None,
        sites: Sequence[Examples],
        *,
        seed: int | None = None,
        device: str = "cpu",
        say: Callable[[int, str], None] = lambda site, line: None,
    ) -> None:
        self.folder = folder
        self.ahead_ms = 0  # how far the embedded ledger's clock has been put forward
        self.offline: set[int] = set()
        self.consortium = (
            Consortium.load(folder) if Consortium.exists(folder) else Consortium.create(folder, "embedded")
        )
        self.gateway = Coordinator(self.consortium, settings, seed=seed, connect=self.connect, clock=self.clock)
        self.link = LocalLink(self.gateway)
        self.network = Network(self.gateway.definition, device, own_model(folder))
        self.learners = [Learner(self.network, examples) for examples in sites]
        self._say = say
        self.nodes = [self._join(site) for site in range(len(sites))]
        self._sites = {node.member.id: site for site, node in enumerate(self.nodes)}
        self._stirring = set(range(len(sites)))  # those that may have more to do than take a turn

    def close(self) -> None:
        self.gateway.close()
        for node in self.nodes:
            node.member.folder.close()

    def clock(self) -> int:
        return now_ms() + self.ahead_ms

    def connect(self, organisation: str, name: str) -> Ledger:
        contract = partial(endorser, open_store(self.folder))
        if self.consortium.kind == "fabric":
            return connect(self.consortium, organisation, name, contract)
        return EmbeddedLedger(self.consortium, self.consortium.identity(organisation, name), contract, clock=self.clock)

    @property
    def records(self) -> Records:
        """Valid until the next transaction."""
        with self.gateway.mirror.reading() as records:
            return records

    def run(self, until: Callable[[], bool] = lambda: False, *, unlearn: bool = True) -> None:
        """Until told, or until nobody has anything left to do. A gateway that does not `unlearn` only trains."""
        while not until() and self.step(unlearn=unlearn):
            pass

    def step(self, *, unlearn: bool = True) -> bool:
        """The gateway's next transaction if it has one, and otherwise every node's next move."""
        online = {
            who
            for who, site in self._sites.items()
            if site not in self.offline and not self.records.participants[who].departed
        }
        step = self.gateway.next_step(online) if unlearn else plan.round_step(self.records, self.clock(), online)
        if step:
            with suppress(NotReady):
                self.gateway.take(step)
            return True
        before = self.records
        self._move_nodes()
        return self.records is not before

    def leave(self, site: int, *, now: bool = False, records: Iterable[int] = ()) -> None:
        """Begins a site's leaving, or with `records` its partial erasure. `run` carries it out."""
        fingerprints = self.learners[site].examples.fingerprints()
        forget = {fingerprints[position] for position in records}
        seconds = 0 if now else _ENOUGH_TIME_TO_MARK
        intend(
            self.nodes[site].member.folder,
            forget,
            marking_seconds=seconds,
            offline=False,
            time_ms=self.clock(),
        )
        self._stirring.add(site)

    def request_of(self, site: int) -> pb.Request | None:
        filed = self.records.participants[self.nodes[site].member.id].requests
        return self.records.requests[filed[-1]] if filed else None

    def verify_unlearning(self, site: int) -> unlearning.Checked:
        member = self.nodes[site].member
        return unlearning.check(member, unlearning.signed_departure(member.folder))

    def accuracy(self, examples: Examples, model: bytes | None = None) -> float:
        self.network.load(self.gateway.store.read(model or self.records.model))
        return training.evaluate(self.network.module, examples).accuracy

    def _join(self, site: int) -> Participant:
        folder = NodeFolder(self.folder / "sites" / f"site{site + 1}")
        if not folder.is_enrolled:
            folder.keep(self.link.enrol(enrolment(folder, make_invites(self.consortium, 1, 1)[0])))
        node = Participant(
            Membership(folder, self.link), lambda: self.learners[site], partial(self._say, site), self.clock
        )
        self._rest(node)
        return node

    def _move_nodes(self) -> None:
        """Leavers go first, as a request is quicker to file than a round is to train."""
        round_ = self.records.open_round
        awake = (self._stirring | {self._sites[who] for who in (round_.selected if round_ else ())}) - self.offline
        leavers = [site for site in sorted(awake) if self._is_leaving(site)]
        others = sorted(awake.difference(leavers))
        requests = len(self.records.requests.all())
        for site in leavers:
            self.nodes[site].attend()
            self._move([site])
        if len(self.records.requests.all()) == requests:
            for start in range(0, len(others), MAX_ASKS):
                self._move(others[start : start + MAX_ASKS])

    def _move(self, sites: Sequence[int]) -> None:
        interests = [self.nodes[site].interest() for site in sites]
        endorsed = self.gateway.view([interest.ask for interest in interests])
        for site, interest in zip(sites, interests, strict=True):
            node = self.nodes[site]
            node.act(interest, endorsed)
            turn = node.member.folder.last_turn()
            if (turn and not turn.outcome) or self._is_leaving(site):
                self._stirring.add(site)
            else:
                self._stirring.discard(site)
            self._rest(node)

    def _is_leaving(self, site: int) -> bool:
        departure = self.nodes[site].member.folder.departure()
        self._rest(self.nodes[site])
        return departure is not None and not departure.progress.filed

    def _rest(self, node: Participant) -> None:
        if len(self.learners) > _OPEN_JOURNALS:
            node.member.folder.close()

"""Runs a whole federation in one process, on the same contract, gateway and node code as a real one.

It leaves a federation's folder that `audit` reads. Opening that folder again carries on where it stopped.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from chaincode.contract import endorser
from chaincode.erasure.lineage import ORDINARY
from chaincode.federation_yaml import Settings
from chaincode.rounds.lifecycle import is_selected
from chaincode.state import LedgerState
from chaincode.view import askers_per_read
from fedwitness.lab.simulation.local_link import LocalLink, SiteLink
from fedwitness.lab.simulation.workers import Workers, WorkersLearner
from fl_core.base.clock import now_ms
from fl_core.base.errors import BadInput
from fl_core.ledger.api import Ledger
from fl_core.ledger.connect import connect
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import NotReady
from fl_core.ledger.embedded import EmbeddedLedger
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import load_key, pseudonym, public
from fl_core.store.api import open_store
from fl_nodes.client.session import Membership, enrolment
from fl_nodes.commands import verify_unlearning
from fl_nodes.commands.leave import begin_erasure
from fl_nodes.data import Examples
from fl_nodes.journal import NodeFolder
from fl_nodes.ml import devices
from fl_nodes.ml.choosing import setup_naming, task_of
from fl_nodes.ml.loaded_model import LoadedModel
from fl_nodes.ml.task import Task
from fl_nodes.ml.task_data import Items, open_training, site_data
from fl_nodes.participant import Participant
from fl_nodes.training.learner import Learner
from gateway.core import planner
from gateway.core.coordinator import Coordinator
from gateway.federation.invites.sites import make_invites
from gateway.setup.initial_model import own_model

_ENOUGH_TIME_TO_MARK = 30 * 86_400
_INVITE_DAYS = 3650  # one that an interrupted run made is still good for the next
_ENROLLED_AT_ONCE = 25
_OPEN_JOURNALS = 100  # the last used; each takes three descriptors


class Simulation:
    """Holds a gateway and one node for each site's examples, and moves them in turn."""

    def __init__(
        self,
        folder: Path,
        settings: Settings | None,
        sites: Sequence[Any],
        *,
        task: str | type[Task] | Task | None = None,
        seed: int | None = None,
        device: str = "cpu",
        say: Callable[[int, str], None] = lambda site, line: None,
        workers: Workers | None = None,
    ) -> None:
        """Opens or founds the federation. `workers` train a small classifier on the CPU; a large one needs none.

        A site is given as the path of its data, as `Examples` for a classifier, or as a data set of a task's.
        """
        if task is not None:
            if settings is None:
                raise BadInput("give the federation's settings together with its task")
            settings = settings.with_task(task)
        self.folder = folder
        self.ahead_ms = 0  # how far the embedded ledger's clock has been put forward
        self.offline: set[int] = set()
        self.consortium = (
            Consortium.load(folder) if Consortium.exists(folder) else Consortium.create(folder, "embedded")
        )
        self.gateway = Coordinator(self.consortium, settings, seed=seed, connect=self.connect, clock=self.clock)
        self.link = LocalLink(self.gateway)
        definition = self.gateway.definition
        try:
            self.loaded_model = LoadedModel(definition, device, own_model(folder))
            held = [self._records_of(site) for site in sites]
        except BaseException:
            self.gateway.close()
            raise
        small = not definition.task and devices.is_small(self.loaded_model.module, definition.input_shape)
        self.workers = workers if small and self.loaded_model.device.type == "cpu" else None
        self.learners = [
            WorkersLearner(self.loaded_model, examples, self.workers)
            if self.workers
            else Learner(self.loaded_model, examples)
            for examples in held
        ]
        self._say = say
        self._unsettled: set[int] = set()  # sites that have yet to check their last turn
        self._leaving: set[int] = set()  # sites that have yet to file their request
        self._open: dict[int, NodeFolder] = {}  # from the least recently used
        self.nodes: list[Participant] = []
        for start in range(0, len(sites), _ENROLLED_AT_ONCE):
            self._join(range(len(sites))[start : start + _ENROLLED_AT_ONCE])
        self._sites = {node.member.id: site for site, node in enumerate(self.nodes)}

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
    def state(self) -> LedgerState:
        """Returns the ledger's state, which is valid until the next transaction."""
        with self.gateway.mirror.reading() as state:
            return state

    def run(self, until: Callable[[], bool] = lambda: False, *, unlearn: bool = True) -> None:
        """Steps until `until` is true, or nobody has anything to do. Without `unlearn` the gateway only trains."""
        while not until() and self.step(unlearn=unlearn):
            pass

    def step(self, *, unlearn: bool = True) -> bool:
        """Takes the gateway's next transaction, or else every node's next move. Returns whether any was made."""
        online = self._sites.keys() - {self.nodes[site].member.id for site in self.offline}
        step = self.gateway.next_step(online) if unlearn else planner.round_step(self.state, self.clock(), online)
        if step:
            with suppress(NotReady):
                self.gateway.take(step)
            return True
        before = self.state
        self._move_nodes()
        return self.state is not before

    def leave(self, site: int, *, now: bool = False, records: Iterable[int] = (), mark: bool = False) -> None:
        """Begins a site's leaving, or with `records` its partial erasure, which only marks if `mark` is given.

        `records` are positions in its data, and a task's take their whole subjects with them. `run` carries it out.
        """
        fingerprints = self.learners[site].examples.fingerprints()
        forget = {fingerprints[position] for position in records}
        seconds = 0 if now else _ENOUGH_TIME_TO_MARK
        begin_erasure(
            self.nodes[site].member.folder,
            forget,
            marking_seconds=seconds,
            offline=False,
            time_ms=self.clock(),
            mark=mark,
        )
        self._note(site)

    def request_of(self, site: int) -> pb.Request | None:
        filed = self.state.participants[self.nodes[site].member.id].requests
        return self.state.requests[filed[-1]] if filed else None

    def verify_unlearning(self, site: int) -> verify_unlearning.Checked:
        member = self.nodes[site].member
        return verify_unlearning.check(member, verify_unlearning.signed_erasure(member.folder))

    def accuracy(self, examples: Examples, model: bytes | None = None) -> float:
        return self.loaded_model.accuracy(self.gateway.store.read(model or self.state.model), examples)

    def score(self, examples: Examples | Items) -> dict[str, float]:
        """Returns the task's figures for the current model."""
        return self.loaded_model.score(self.gateway.store.read(self.state.model), examples)

    def _records_of(self, site: Any) -> Any:
        definition = self.gateway.definition
        if isinstance(site, Items if definition.task else Examples):
            return site
        task = task_of(definition, setup_naming(definition, self.loaded_model.code))
        if isinstance(site, str | Path):
            return open_training(task, Path(site)).examples
        if not definition.task:
            raise BadInput("give each site of the built-in classifier as Examples, or as the path of its data")
        return site_data(task, site, "a site's data").examples

    def _join(self, sites: range) -> None:
        folders = [NodeFolder(self.folder / "sites" / f"site{site + 1}", durable=False) for site in sites]
        new = [folder for folder in folders if not folder.is_enrolled]
        requests = [
            enrolment(folder, folder.kept(api.Invite) or make_invites(self.consortium, 1, _INVITE_DAYS)[0])
            for folder in new
        ]
        for folder, credentials in zip(new, self.link.enrol_all(requests), strict=True):
            folder.keep(credentials)
        for site, folder in zip(sites, folders, strict=True):
            learner = partial(self._learner_of, site)
            member = Membership(folder, SiteLink(self.link, pseudonym(public(load_key(folder.signing_key)))))
            self.nodes.append(Participant(member, learner, partial(self._say, site), self.clock))
            self._note(site)

    def _learner_of(self, site: int) -> Learner:
        return self.learners[site]

    def _move_nodes(self) -> None:
        """Moves each node that has work, leavers first: a request is quicker to file than a round to train."""
        round_ = self.state.open_round
        selected = {self._sites[who] for who in (round_.selected if round_ else ())}
        awake = (self._unsettled | self._leaving | selected) - self.offline
        leavers = sorted(awake & self._leaving)
        others = sorted(awake.difference(leavers))
        requests = len(self.state.requests.all())
        for site in leavers:
            self.nodes[site].attend()
            self._move([site])
        if len(self.state.requests.all()) == requests:
            size = askers_per_read(self.state.head)
            for start in range(0, len(others), size):
                self._move(others[start : start + size])

    def _move(self, sites: Sequence[int]) -> None:
        self._begin_training(sites)
        interests = [self._node(site).interest() for site in sites]
        endorsed = self.gateway.view([interest.ask for interest in interests])
        for site, interest in zip(sites, interests, strict=True):
            self.nodes[site].act(interest, endorsed)
            self._note(site)

    def _begin_training(self, sites: Sequence[int]) -> None:
        state = self.state
        round_ = state.open_round
        if not self.workers or round_ is None or round_.status != pb.Round.OPEN or round_.purpose not in ORDINARY:
            return
        base = self.gateway.store.read(round_.base_model)
        for site in sites:
            learner, member = self.learners[site], self._node(site).member
            due = is_selected(round_, member.id) and not state.updates.get(round_.number, member.id)
            if due and isinstance(learner, WorkersLearner):
                learner.forget(member.folder.forgotten())
                learner.begin(base)

    def _note(self, site: int) -> None:
        folder = self._node(site).member.folder
        turn, erasure = folder.last_turn(), folder.erasure()
        self._unsettled.discard(site)
        self._leaving.discard(site)
        if turn and not turn.outcome:
            self._unsettled.add(site)
        if erasure and not erasure.progress.filed:
            self._leaving.add(site)

    def _node(self, site: int) -> Participant:
        """Returns a site's node, and closes the journal that was used longest ago if too many are open."""
        self._open[site] = self._open.pop(site, self.nodes[site].member.folder)
        if len(self._open) > _OPEN_JOURNALS:
            self._open.pop(next(iter(self._open))).close()
        return self.nodes[site]

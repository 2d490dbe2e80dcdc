"""Does the gateway's work on the ledger and the store, with no network. The service and simulations share it.

Whatever a node sends is checked here with the contract's own code first, because a transaction's arguments stay in its
block for ever.
"""

from collections.abc import Sequence, Set

from google.protobuf.message import Message

from chaincode.contract import endorser
from chaincode.erasure import filings, lineage, unlearning
from chaincode.federation_yaml import Settings
from chaincode.governance.enrolment import check_enrolment
from chaincode.rounds import lifecycle
from chaincode.state import LedgerState, statement_of
from fl_core.base.clock import Clock, now_ms
from fl_core.ledger.connect import connect as connect_to
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import Refused
from fl_core.ledger.protocol.blocks import parse_transaction
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode, encode, load_key, pseudonym, sign, verify
from fl_core.store.api import configure_store, open_store
from fl_core.tensors import tensor_file
from fl_core.tensors.definition import layout_in, read_definition
from gateway.core import limits, pausing, planner
from gateway.core.patience import Patience
from gateway.core.pending_uploads import PendingUploads
from gateway.core.repairs import Repairs
from gateway.federation.administrators import Administrators, Connect
from gateway.federation.charter import pinned_block
from gateway.federation.folder import Home
from gateway.federation.gateway_ca import Certificates
from gateway.federation.state_mirror import Mirror
from gateway.setup.founding import establish
from gateway.setup.initial_model import follow_own_model


class Coordinator:
    """Checks what nodes send, submits it to the ledger, and takes the gateway's own steps."""

    def __init__(
        self,
        consortium: Consortium,
        settings: Settings | None,
        *,
        seed: int | None = None,
        connect: Connect | None = None,
        clock: Clock = now_ms,
        store_url: str | None = None,
        pauses: bool = False,
    ) -> None:
        """Opens or founds the federation. Training `pauses` when it diverges, unless it is an experiment's."""
        self.pauses, self.paused = pauses, ""
        self.patience = Patience()
        self.home, self.clock = Home(consortium.folder), clock
        self.store = open_store(consortium.folder)
        connect = connect or (lambda org, name: connect_to(consortium, org, name, lambda: endorser(self.store)))
        self.ledger = connect(consortium.operator, "gateway")
        self.mirror = Mirror(self.ledger)
        try:
            if store_url is not None:
                configure_store(consortium.folder, store_url, on_ledger=self.mirror.has_file)
            establish(Administrators(consortium, connect, self.mirror), self.store, settings, seed)
        except BaseException:
            self.close()
            raise
        with self.mirror.reading() as state:
            self.federation = state.federation.id
            self._successors_genesis = pinned_block(consortium) if state.federation.successions else b""
            self.definition = read_definition(self.store, state.federation.charter.definition)
        follow_own_model(consortium.folder, self.definition, settings)
        self.update_layout = tensor_file.update_layout(layout_in(self.definition))
        self.key = load_key(self.home.signing_key)
        self.certificates = Certificates(self.home)
        self.pending = PendingUploads(consortium.folder, self.store, self.mirror, self.update_layout)
        self.repairs = Repairs(self.store, self.mirror)
        self._swept_through = 0  # the last round whose expired updates this run has deleted
        self.store.discard_drafts()

    def close(self) -> None:
        self.mirror.close()

    def submit(self, function: str, argument: Message) -> None:
        try:
            self.mirror.wait_for(self.ledger.submit(function, encode(argument)).block)
        except Refused:
            # Perhaps because an earlier try has landed after all, whose files must not be taken for refused ones.
            self.mirror.catch_up()
            raise

    def view(self, asks: Sequence[pb.Ask]) -> api.Endorsed:
        envelope = self.ledger.endorse("view", encode(pb.Asks(asks=asks)))
        # A node acts on this at once, and what it then sends is judged by the mirror.
        versions = filter(None, parse_transaction(envelope).reads.values())
        self.mirror.wait_for(max((block for block, _ in versions), default=0))
        with self.mirror.reading() as state:
            waiting_for = self.paused or planner.waiting_for(state)
        return api.Endorsed(envelope=envelope, waiting_for=waiting_for, genesis_block=self._successors_genesis)

    # ---- Enrolment

    def check_enrolment(self, request: api.EnrolRequest) -> tuple[api.Credentials, bool]:
        """Checks an enrolment, and returns the credentials that it earns and whether it is recorded already."""
        with self.mirror.reading() as state:
            claim = decode(pb.Claim, request.enrolment.by_invite.body)
            recorded = state.claims.get(claim.invite_key) == claim
            if not recorded:  # or those who approved it may have left since. Its key still has to sign the request
                check_enrolment(state, decode(pb.Enrolment, encode(request.enrolment)), self.clock())
            wanted = verify(api.CertificateRequest, request.certificate_request, claim.participant_key)
            state.require_ours(wanted.federation)
        return self.certificates.for_participant(pseudonym(claim.participant_key), wanted.tls_key), recorded

    def enrol(self, requests: Sequence[api.EnrolRequest]) -> None:
        self.submit("enrol", pb.Enrolments(enrolments=[request.enrolment for request in requests]))

    # ---- Updates

    def is_recorded(self, signed: pb.Signed) -> bool:
        statement = decode(pb.Statement, signed.body)
        with self.mirror.reading() as state:
            update = state.updates.get(statement.round, statement.participant)
        return update is not None and update.statement == signed

    def check_statement(self, signed: pb.Signed) -> pb.Statement:
        with self.mirror.reading() as state:
            return lifecycle.check_statement(state, decode(pb.Signed, encode(signed)))

    def seals(self, arrivals: int) -> bool:
        with self.mirror.reading() as state:
            round_ = state.open_round
            return round_ is not None and lifecycle.may_seal(
                round_, arrivals + self.mirror.updates_in(round_.number), self.patience.time_for(state, self.clock())
            )

    def record(self, statements: Sequence[pb.Signed]) -> None:
        self.submit("record", pb.Recording(statements=statements, seal=self.seals(len(statements))))

    def receipt(self, statement: pb.Statement) -> pb.Signed:
        return sign(self.key, api.Receipt(federation=self.federation, round=statement.round, update=statement.update))

    def check_download(self, participant: bytes, digest: bytes) -> None:
        with self.mirror.reading() as state:
            if state.participants[participant].departed:
                raise Refused("this participant has left the federation")
            if state.participants[participant].revoked_ms:
                raise Refused("this participant has been revoked")
            if digest and digest == state.rounds[state.head.last_round].config:
                return
        self.check_published(digest)

    def check_published(self, digest: bytes) -> None:
        with self.mirror.reading() as state:
            file = state.files.get(digest)
            if file is None or file.participant:
                raise Refused("the ledger has no such model")
            if lineage.retired_under(state, file.round):
                raise Refused(f"the model of round {file.round} has been retired by an erasure")

    # ---- Erasure

    def file(self, filing: pb.Filing) -> None:
        """Records a filing. A repeat succeeds without a second transaction."""
        with self.mirror.rehearsing() as state:
            filings.rehearse(LedgerState(state), filing, self.clock())
        if state.wrote:
            with self.mirror.reading() as ledger_state:
                limits.check_new_filing(ledger_state, filing, self.clock())
            self.submit("file", filing)

    # ---- Its own work

    def next_step(self, online: Set[bytes]) -> planner.Step | None:
        with self.mirror.reading() as state:
            step = planner.erasure_step(state, self.clock()) or planner.expiry_step(state)
            if step:
                return step
            step = planner.round_step(state, self.patience.time_for(state, self.clock()), online)
            return self._unless_pausing(state, step) if self.pauses else step

    def take(self, step: planner.Step) -> None:
        if isinstance(step.argument, pb.RequestId):
            with self.mirror.reading() as state:
                models, updates = unlearning.condemned(state, state.requests[step.argument.request])
                self.repairs.suspect(state.model)  # it is about to be all that is left
            self.repairs.attend()
            self.pending.delete_with_strays(models + updates)
        self.submit(step.function, step.argument)
        self.delete_expired()

    def delete_expired(self) -> None:
        """Deletes the updates whose expiry is on the record. After a restart it looks for any that were missed."""
        with self.mirror.reading() as state:
            through, since = state.head.expired_through, self._swept_through
            numbers = range(since + 1, through + 1)
            digests = {statement_of(update).update for number in numbers for update in state.updates.all(number)}
        if digests:
            self.store.delete(*(digests if since else digests.intersection(self.store.digests())))
        self._swept_through = through

    def _unless_pausing(self, state: LedgerState, step: planner.Step | None) -> planner.Step | None:
        opens = step is not None and step.function == "open"
        self.paused = pausing.reason_to_pause(state, self.home.accepted_through()) if opens else ""
        if step and isinstance(step.argument, pb.Closing):
            step.argument.open_next &= not pausing.might_pause_next(state, self.home.accepted_through())
        return None if self.paused else step

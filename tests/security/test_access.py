"""Every call as every caller, held to the table in docs/access.md; and messages that are sent again."""

import re
from contextlib import ExitStack, closing, suppress
from functools import partial

import grpc
import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from support.callers import PARTICIPANTS, identities, rows, table
from support.commands import wait_until
from support.gateways import TEST_IS_DUE, Gateway, parts
from support.stage import DAY_MS, id_of, staged

from chaincode.contract import FUNCTIONS, endorser
from chaincode.state import statement_of
from chaincode.watermark.coin import SALT_SIZE
from fl_core.base.errors import Failed, Problem
from fl_core.base.transport import USER_AGENT
from fl_core.ledger.consortium.expiry import has_expired
from fl_core.ledger.consortium.keys import organisation_key
from fl_core.ledger.contract_api import Refused
from fl_core.ledger.embedded import EmbeddedLedger
from fl_core.ledger.fabric.client import FabricLedger
from fl_core.ledger.protocol.identity import Identity, caller_of, key_pem, new_key, public_der
from fl_core.messages.generated import audit_pb2
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.audit_pb2_grpc import EvidenceStub
from fl_core.messages.generated.node_pb2_grpc import GatewayStub
from fl_core.messages.signing import SigningKey, encode, load_key, request_id, sign
from gateway.federation.invites.approvals import approve
from gateway.federation.invites.auditors import auditor_invite
from gateway.federation.invites.sites import make_invites

Code = grpc.StatusCode
NOT_A_MEMBER = "not a member|access denied|creator org unknown|FORBIDDEN|identity expired|'Writers' sub-policies"


def enrol_request(stage, key, invite):
    wanted = api.CertificateRequest(federation=stage.federation, tls_key=public_der(new_key()))
    return api.EnrolRequest(enrolment=stage.enrolment(key, invite), certificate_request=sign(key, wanted))


def cast(stage):
    """One participant in each standing, and a round that is open. Returns each one's enrolment and request."""
    stage.keys = [SigningKey.generate() for _ in PARTICIPANTS]
    enrolments = list(map(partial(enrol_request, stage), stage.keys, make_invites(stage.consortium, 4, 1)))
    stage.submit("enrol", pb.Enrolments(enrolments=[each.enrolment for each in enrolments]))
    stage.play()
    for organisation in stage.consortium.organisations:
        stage.submit("revoke", pb.Revocation(participant=id_of(stage.keys[2])), organisation, "admin")
    filings = [stage.erasure_request(key, partial=key is not stage.keys[3]) for key in stage.keys]
    for filing in filings:
        stage.submit("file", filing)
    while (step := stage.gateway.next_step(set())).function != "open":
        stage.gateway.take(step)
    stage.play()
    stage.open()
    return enrolments, filings


def shown_by(stage, callers, caller):
    """The one-sided auditor shows its one approval twice. Everyone else has a copy of the updates auditor's two."""
    holder = caller if caller == "one-sided auditor" else "updates auditor"
    access = audit_pb2.UpdateAccess(
        federation=stage.federation,
        certificate=caller_of(callers[holder].creator).certificate_digest,
        expires_ms=stage.clock() + DAY_MS,
    )
    operator, partner = approve(stage.consortium, access)
    return [operator if holder == "updates auditor" else partner, partner]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A running gateway, the callers, and for each row a request that is good in all but its sender."""
    folder = tmp_path_factory.mktemp("access")
    with staged(folder) as stage, ExitStack() as stack:
        (enrolments, filings), state, contents = cast(stage), stage.state, stage.update(1.0)
        model, update = state.model, statement_of(state.updates.all(2)[0]).update
        callers, requests = identities(stage), {}
        for caller in callers:
            own = PARTICIPANTS.index(caller) if caller in ("revoked", "departed") else 0
            ask = pb.Ask(nonce=bytes(16), participant=id_of(stage.keys[own]), round=1)
            newcomer = enrol_request(stage, SigningKey.generate(), make_invites(stage.consortium, 1, 1)[0])
            requests[caller] = {
                ("Enrol", "with an unspent invite"): newcomer,
                ("Enrol", "repeated, to renew a certificate"): enrolments[own],
                ("Read", ""): ask,
                ("Watch", ""): api.Interest(ask=ask),
                ("Download", "a model"): api.FileRequest(digest=model),
                ("Download", "a retired model"): api.FileRequest(digest=state.rounds[1].model),
                ("Download", "an update"): api.FileRequest(digest=update),
                ("Upload", ""): parts(stage.statement(stage.keys[own], contents=contents), contents),
                ("File", ""): filings[own],
                ("Predict", ""): api.Query(model=model, salt=bytes(SALT_SIZE), inputs=[bytes(8)]),
                ("LookFor", "embedded ledger only"): audit_pb2.Lookup(nonce=bytes(16)),
                ("Fetch", "a model"): audit_pb2.FetchRequest(digest=model),
                ("Fetch", "an update"): audit_pb2.FetchRequest(
                    digest=update, approvals=shown_by(stage, callers, caller)
                ),
                ("Blocks", "embedded ledger only"): audit_pb2.BlockRequest(),
                ("Record", "a filing, embedded ledger only"): audit_pb2.Entry(
                    function="file", argument=encode(filings[own])
                ),
                ("Record", "another function"): audit_pb2.Entry(function="view"),
            }
        gateway = Gateway(folder, stack)
        gateway.start(before=TEST_IS_DUE)

        def dial(identity):
            pair = (key_pem(identity.key), identity.certificate) if identity else ()
            credentials = grpc.ssl_channel_credentials(stage.gateway.certificates.authority.certificate, *pair)
            options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
            options.append(("grpc.primary_user_agent", USER_AGENT))
            channel = stack.enter_context(grpc.secure_channel(gateway.status()["address"], credentials, options))
            return vars(GatewayStub(channel)) | vars(EvidenceStub(channel))

        stage.dial, stubs = dial, {caller: dial(identity) for caller, identity in callers.items()}
        yield stage, stubs, requests
        assert "Traceback" not in gateway.log()


def test_the_page_names_every_caller_rpc_and_function(served):
    services = [service for file in (api, audit_pb2) for service in file.DESCRIPTOR.services_by_name.values()]
    assert {row.call for row in rows("gateway")} == {method.name for each in services for method in each.methods}
    assert {row.call for row in rows("contract")} == set(FUNCTIONS)
    assert {caller for caller, _ in table("Callers")} == set(served[1])
    assert {(row.call, row.case) for row in rows("gateway")} == set(served[2]["participant"])


@pytest.mark.parametrize("row", rows("gateway"), ids=lambda row: f"{row.call} {row.case}")
def test_an_rpc_lets_through_those_listed_and_nobody_else(served, row):
    _, stubs, requests = served

    def gets_through(caller):
        try:
            answer = stubs[caller][row.call](requests[caller][row.call, row.case], timeout=120)
            return bool(list(answer)) if isinstance(answer, grpc.Call) else True
        except grpc.RpcError as error:
            no_handshake = caller in ("anonymous", "stranger", "expired auditor", "ordering admin")
            codes = [Code.UNAVAILABLE] if no_handshake else [Code.PERMISSION_DENIED, Code.FAILED_PRECONDITION]
            assert error.code() in codes, (caller, error.details())
            return False

    # The allowed go last, or the others might be refused only because the call had been made.
    assert set(filter(gets_through, sorted(stubs, key=row.allowed.__contains__))) == row.allowed


@pytest.mark.parametrize("ledger", ["embedded", pytest.param("fabric", marks=pytest.mark.fabric)])
def test_a_function_lets_through_those_listed_and_nobody_else(tmp_path, ledger):
    with staged(tmp_path / "federation", ledger) as stage:
        stage.enrol(len(PARTICIPANTS))  # the ledger knows none of their certificates, whatever their standing
        callers = identities(stage) | {"anonymous": Identity("Operator", b"", new_key())}
        if ledger == "embedded":
            del callers["expired auditor"]  # it is a file, which an auditor reaches only through the gateway

        def connect(identity):
            if ledger == "fabric":
                return closing(FabricLedger(stage.consortium, identity, through="Operator", patience=0))
            return closing(EmbeddedLedger(stage.consortium, identity, lambda: endorser(stage.gateway.store)))

        def gets_through(row, caller):
            """A function reads its argument only once it has accepted the caller."""
            try:
                with connect(callers[caller]) as connection:
                    return next(connection.blocks(0)) if row.of == "peer" else connection.endorse(row.call, b"\xff")
            except Problem as problem:
                said = str(problem)
            assert re.search(f"is not a valid|^only the|not in this federation|{NOT_A_MEMBER}", said), (caller, said)
            return "is not a valid" in said

        tried = rows("contract") + rows("peer") * (ledger == "fabric")
        found = {row.call: set(filter(partial(gets_through, row), callers)) for row in tried}
        assert found == {row.call: row.allowed for row in tried}


def test_a_spent_or_expired_invite_gets_no_certificate_and_leaves_no_trace(served):
    stage, stubs, _ = served
    enrol, invite = stubs["invite holder"]["Enrol"], make_invites(stage.consortium, 1, 1)[0]
    assert enrol(enrol_request(stage, SigningKey.generate(), invite)).certificate
    height = len(stage.blocks())
    for bad, reason in [(invite, "has been used"), (make_invites(stage.consortium, 1, -1)[0], "expired on")]:
        assert reason in enrol.future(enrol_request(stage, SigningKey.generate(), bad)).details()
    assert len(stage.blocks()) == height


def test_an_auditor_who_stays_connected_is_refused_once_its_invite_has_run_out(served):
    stage, lifetimes = served[0], iter([2, 10, 60])
    wanted = audit_pb2.FetchRequest(digest=stage.state.model)

    def connected_in_time():
        invite = auditor_invite(stage.consortium, "Partner", False, next(lifetimes) / 86_400)
        fetch = stage.dial(Identity("Partner", invite.certificate, load_pem_private_key(invite.key, None)))["Fetch"]
        with suppress(grpc.RpcError):
            return list(fetch(wanted)) and (fetch, invite.certificate)

    fetch, certificate = wait_until(connected_in_time)
    wait_until(lambda: has_expired(certificate))
    with pytest.raises(grpc.RpcError, match="does not allow"):
        list(fetch(wanted))


def refused(reason, act, *arguments):
    with pytest.raises(Failed, match=reason):
        act(*arguments)


def notice_of(stage, key):
    return pb.Filing(notice=sign(key, pb.Notice(federation=stage.federation, participant=id_of(key))))


def test_nothing_signed_for_one_federation_counts_in_another_that_has_the_same_participant(tmp_path):
    with staged(tmp_path / "first") as first, staged(tmp_path / "second") as second:
        (key,), invite = first.enrol(1), make_invites(first.consortium, 1, 1)[0]
        refused("another federation", second.submit, "enrol", pb.Enrolments(enrolments=[first.enrolment(key, invite)]))
        refused("signature", second.submit, "enrol", pb.Enrolments(enrolments=[second.enrolment(key, invite)]))
        here = enrol_request(second, key, make_invites(second.consortium, 1, 1)[0])
        second.submit("enrol", pb.Enrolments(enrolments=[here.enrolment]))
        here.certificate_request.CopyFrom(enrol_request(first, key, invite).certificate_request)
        refused("another federation", second.gateway.check_enrolment, here)

        first.open(), second.open()
        refused("another federation", second.record, first.statement(key))
        own = second.erasure_request(key, partial=True)
        second.submit("file", own)
        outcome = sign(key, pb.Outcome(federation=first.federation, request=request_id(own.request)))
        for filing in (notice_of(first, key), first.erasure_request(key), pb.Filing(outcome=outcome)):
            refused("another federation", second.submit, "file", filing)
        receipt = pb.Countersignature(request=request_id(own.request), organisation="Partner", received_ms=1)
        own.countersignature.CopyFrom(sign(load_key(organisation_key(first.consortium, "Partner")), receipt))
        refused("signature", second.submit, "file", own)


def test_an_old_notice_or_request_neither_reopens_training_nor_rolls_it_back(tmp_path):
    with staged(tmp_path, rounds=1, marking_rounds=2) as stage:
        key, _ = stage.enrol(2)
        notice, request = notice_of(stage, key), stage.erasure_request(key, partial=True)

        def changes_nothing(filing):
            stage.serve()
            before = encode(stage.state.head), stage.state.requests.all(), stage.state.participants.all()
            stage.submit("file", filing, "Partner", "auditor")
            return before == (
                encode(stage.state.head),
                stage.state.requests.all(),
                stage.state.participants.all(),
            )

        assert not changes_nothing(notice) and changes_nothing(notice)
        assert not changes_nothing(request) and changes_nothing(request)
        with pytest.raises(Refused, match="has been filed"):
            changes_nothing(notice)
        # Both begin with the federation and the participant, so the notice's body is a valid full request.
        refused("signature", stage.submit, "file", pb.Filing(request=notice.notice))

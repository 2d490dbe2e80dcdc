import grpc
import numpy as np
import pytest
from support.gateways import TEST_IS_DUE, founded
from support.relay import relay

from chaincode.watermark.coin import SALT_SIZE, probe_digest
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import Refused
from fl_core.ledger.protocol.identity import Authority, key_pem, new_key
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.predictions import MAX_INPUTS, pack
from fl_core.messages.signing import BadMessage, verify
from fl_nodes.ml.loaded_model import LoadedModel
from gateway.federation.gateway_ca import SHARED

Code = grpc.StatusCode
SALT = bytes(SALT_SIZE)
INPUTS = np.random.default_rng(0).normal(0, 30, (40, 6)).astype(np.float32)
STOPPED_CLOCK = "from gateway.core import limits; limits.Allowance.__init__.__defaults__ = (lambda: 0,)"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with founded(tmp_path_factory.mktemp("predictions"), input_shape=[6]) as gateway:
        gateway.start(before=f"{STOPPED_CLOCK}; {TEST_IS_DUE}")
        gateway.site = gateway.join()
        gateway.model = bytes.fromhex(gateway.status()["model"])
        yield gateway


def query(gateway, **changes):
    return api.Query(**{"model": gateway.model, "salt": SALT, "inputs": pack(INPUTS)} | changes)


def test_answer_is_the_models_labels_and_nothing_else_under_the_gateways_signature(gateway):
    site = gateway.site
    signed, key = site.link.predict(query(gateway)), site.member.read().federation.charter.gateway_key
    loaded_model = LoadedModel(site.definition, "cpu")
    loaded_model.load(site.link.download(gateway.model, 1 << 30))
    labels, probes = loaded_model.predict(INPUTS), [probe_digest(SALT, row) for row in pack(INPUTS)]
    expected = pb.Answers(federation=site.member.federation, model=gateway.model, probes=probes, labels=labels)
    assert verify(pb.Answers, signed, key) == expected and len(set(labels)) > 1
    expected.labels[0] += 1
    with pytest.raises(BadMessage):
        verify(pb.Answers, pb.Signed(body=expected.SerializeToString(), signature=signed.signature), key)


@pytest.mark.parametrize("certificate", ["own", "invited"])
def test_certificate_that_names_its_holder_is_denied(gateway, certificate):
    assert gateway.site.stub(certificate).Predict.future(query(gateway)).code() == Code.PERMISSION_DENIED


def test_outsider_is_turned_away_whatever_name_it_takes(gateway):
    consortium, key = Consortium.load(gateway.folder), new_key()
    authorities = [Authority.create("fedwitness gateway"), Authority.load(consortium.home(consortium.operator) / "ca")]
    for pair in [(), *((key_pem(key), authority.issue(key.public_key(), SHARED)) for authority in authorities)]:
        code = gateway.site.stub(pair).Predict.future(query(gateway)).code()
        assert code in (Code.UNAVAILABLE, Code.PERMISSION_DENIED)


def test_shared_certificate_opens_nothing_else(gateway):
    stub, ask = gateway.site.stub("shared"), gateway.site.member.ask()
    calls = [
        stub.Enrol.future(api.EnrolRequest()),
        stub.Read.future(ask),
        stub.Watch.future(api.Interest(ask=ask)),
        stub.Download(api.FileRequest(digest=gateway.model)),
        stub.Upload.future(iter([api.UploadPart()])),
        stub.File.future(pb.Filing()),
    ]
    assert {call.code() for call in calls} == {Code.PERMISSION_DENIED}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": []}, "1 to 1000 inputs"),
        ({"inputs": [bytes(24)] * (MAX_INPUTS + 1)}, "1 to 1000 inputs"),
        ({"salt": b""}, "salt"),
        ({"inputs": [bytes(20)]}, "in the shape"),
        ({"inputs": pack(np.full((1, 6), np.nan))}, "must be a number"),
        ({"model": bytes(32)}, "no such model"),
    ],
)
def test_bad_query_is_refused(gateway, changes, message):
    with pytest.raises(Refused, match=message):
        gateway.site.link.predict(query(gateway, **changes))


def test_greedy_site_is_limited_and_the_others_are_still_answered(gateway):
    full = query(gateway, inputs=[bytes(24)] * MAX_INPUTS)
    with relay(gateway.home.address().port, source="127.0.0.2") as elsewhere:
        codes = [gateway.site.stub("shared", elsewhere.address).Predict.future(full).code() for _ in range(11)]
    assert codes == [Code.OK] * 10 + [Code.RESOURCE_EXHAUSTED]
    assert len(pb.Answers.FromString(gateway.site.stub("shared").Predict(full).body).labels) == MAX_INPUTS

import json
import stat
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature

from fl_core.base.errors import BadInput
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.protocol.identity import Authority, Identity, caller_of, key_pem, new_key, sign, verify

ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


def test_only_the_low_twin_of_a_signature_is_made_or_accepted():
    key = new_key()
    for _ in range(32):
        signature = sign(key, b"message")
        r, s = decode_dss_signature(signature)
        twin = encode_dss_signature(r, ORDER - s)
        key.public_key().verify(twin, b"message", ec.ECDSA(hashes.SHA256()))
        assert verify(key.public_key(), signature, b"message")
        assert not verify(key.public_key(), twin, b"message")
    assert not verify(key.public_key(), signature, b"another")
    assert not verify(key.public_key(), signature + b"\0", b"message")
    assert not verify(key.public_key(), b"", b"message")


def test_a_saved_authority_issues_certificates_that_fabric_would_not_rewrite(tmp_path):
    Authority.create("root").save(tmp_path)
    authority = Authority.load(tmp_path)
    for _ in range(16):
        issued = authority.issue(new_key().public_key(), "site", hosts=["::1", "example.org"])
        certificate = x509.load_pem_x509_certificate(issued)
        certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(authority.certificate))
        assert decode_dss_signature(certificate.signature)[1] <= ORDER // 2
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert [type(name) for name in names] == [x509.IPAddress, x509.DNSName]


def test_a_client_certificate_cannot_serve():
    issued = Authority.create("root").issue(new_key().public_key(), "localhost")
    purposes = x509.load_pem_x509_certificate(issued).extensions.get_extension_for_class(x509.ExtendedKeyUsage)
    assert list(purposes.value) == [x509.ExtendedKeyUsageOID.CLIENT_AUTH]


def test_a_key_that_is_not_its_certificates_is_refused(tmp_path):
    Authority.create("root").save(tmp_path)
    (tmp_path / "key.pem").write_bytes(key_pem(new_key()))
    with pytest.raises(BadInput, match="not its certificate's"):
        Identity.load(tmp_path, "Operator")


def test_a_consortium_is_private_and_only_the_operator_has_a_gateway(tmp_path):
    consortium = Consortium.create(tmp_path / "new", "embedded")
    assert consortium == Consortium.load(tmp_path / "new")
    assert consortium.organisations == ("Operator", "Partner")
    caller = caller_of(consortium.identity("Operator", "gateway").creator)
    assert (caller.organisation, caller.units) == ("Operator", {"client", "gateway"})
    with pytest.raises(BadInput):
        consortium.identity("Partner", "gateway")
    with pytest.raises(BadInput, match="Operator, Partner"):
        consortium.identity("Nobody", "admin")
    private = [consortium.folder, *consortium.folder.rglob("key.pem")]
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in private} == {0}


@pytest.mark.parametrize("interrupted_at", ["organisations", "genesis.block", "ledger.json"])
def test_a_half_made_folder_does_not_count_and_is_made_again(tmp_path, monkeypatch, interrupted_at):
    rename = Path.rename

    def failing(path, target):
        if path.name == interrupted_at:
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", failing)
        Consortium.create(tmp_path, "embedded")
    with pytest.raises(BadInput, match="fabric-up"):
        Consortium.load(tmp_path)
    consortium = Consortium.create(tmp_path, "embedded")
    assert (consortium.home("Partner") / "ca/certificate.pem").read_bytes() in consortium.genesis().data.data[0]


def test_keys_are_never_overwritten(tmp_path):
    before = Consortium.create(tmp_path, "embedded").identity("Partner", "admin").certificate
    with pytest.raises(BadInput, match="already holds"):
        Consortium.create(tmp_path, "embedded")
    (tmp_path / "ledger.json").rename(tmp_path / "mislaid")
    with pytest.raises(BadInput, match="restore it"):
        Consortium.create(tmp_path, "embedded")
    (tmp_path / "mislaid").rename(tmp_path / "ledger.json")
    assert Consortium.load(tmp_path).identity("Partner", "admin").certificate == before


def test_a_folder_shared_between_users_is_not_taken_over(tmp_path):
    tmp_path.chmod(0o1777)
    with pytest.raises(BadInput, match="shared"):
        Consortium.create(tmp_path, "embedded")
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o1777


@pytest.mark.parametrize(("manifest", "said"), [({"format": 2}, "format 2"), ({}, "damaged"), ([], "damaged")])
def test_an_unreadable_manifest_is_named(tmp_path, manifest, said):
    (tmp_path / "ledger.json").write_text(json.dumps(manifest))
    with pytest.raises(BadInput, match=said):
        Consortium.load(tmp_path)

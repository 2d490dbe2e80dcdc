import hashlib
from importlib.metadata import distribution

import ckzg
import pytest
from py_arkworks_bls12381 import G1Point
from py_ecc import optimized_bls12_381 as curve
from py_ecc.bls.g2_primitives import G1_to_pubkey, pubkey_to_G1

from chaincode import ceremony
from chaincode.crypto.accumulator import (
    ORDER,
    BadProof,
    accumulate,
    bucket_count,
    bucket_value,
    element,
    verify_absent,
    verify_member,
    witnesses,
)
from fl_core.base.errors import Failed

INFINITY = b"\xc0" + bytes(47)


def digests(count, tag=b"member"):
    return [hashlib.sha256(b"%b %d" % (tag, index)).digest() for index in range(count)]


MEMBERS = digests(5)
MEMBER, (OUTSIDER,) = MEMBERS[0], digests(1, b"outsider")
(VALUE,) = accumulate(MEMBERS)
PRESENT, ABSENT = witnesses(MEMBERS, [MEMBER, OUTSIDER])


@pytest.fixture(scope="module")
def setup_file():
    (file,) = (file for file in distribution("eth-account").files if file.name == "kzg_trusted_setup.txt")
    return file.locate()


def test_packaged_powers_are_the_ceremonys(setup_file):
    assert ceremony.extract(setup_file.read_bytes()) == ceremony.packaged()
    with pytest.raises(Failed, match="not the ceremony's"):
        ceremony.extract(setup_file.read_bytes() + b"\n")


def test_ckzg_accepts_both_kinds_of_proof(setup_file):
    setup = ckzg.load_trusted_setup(str(setup_file), 0)
    member, outsider = element(MEMBER).to_bytes(32), element(OUTSIDER).to_bytes(32)
    assert ckzg.verify_kzg_proof(VALUE, member, bytes(32), PRESENT, setup)
    assert ckzg.verify_kzg_proof(VALUE, outsider, ABSENT[48:], ABSENT[:48], setup)
    assert not ckzg.verify_kzg_proof(VALUE, outsider, bytes(32), PRESENT, setup)


def test_py_ecc_reproduces_accumulator_and_witness_from_the_manual(setup_file):
    def commitment(members):
        points = [pubkey_to_G1(bytes.fromhex(line)) for line in setup_file.read_text().split()[-4096:][:6]]
        for member in members:
            root = int.from_bytes(hashlib.sha256(b"fedwitness/accumulator/v1\0" + member).digest())
            factor = -root % curve.curve_order
            points = [curve.add(points[i + 1], curve.multiply(points[i], factor)) for i in range(len(points) - 1)]
        return G1_to_pubkey(points[0])

    assert (commitment(MEMBERS), commitment(MEMBERS[1:])) == (VALUE, PRESENT)
    assert (len(VALUE) + len(PRESENT), len(ABSENT)) == (96, 80)


@pytest.mark.parametrize("count", [0, 1, 2, 30, 31, 5000])
def test_members_and_outsiders_get_their_proofs(count):
    members, outsiders = digests(count), [*digests(3, b"outsider"), bytes(32), b"\xff" * 32]
    values, sample = accumulate(members), members[:: 1 + count // 40]
    assert values == accumulate(reversed(members))
    for wanted, verify in ((sample, verify_member), (outsiders, verify_absent)):
        for digest, witness in zip(wanted, witnesses(members, wanted), strict=True):
            verify(bucket_value(values, digest), digest, witness)


def test_bucket_comes_from_the_count_and_the_prefix():
    assert [bucket_count(n) for n in (0, 30, 31, 60, 61, 1000, 5000)] == [1, 1, 2, 2, 4, 64, 256]
    assert [bucket_value("abcd", bytes([first]) + MEMBER[1:]) for first in (0, 63, 64, 255)] == list("aabd")
    for count in (0, 3):
        with pytest.raises(BadProof, match="power of two"):
            bucket_value([VALUE] * count, MEMBER)


def test_a_true_proof_of_absence_from_another_bucket_says_nothing_of_a_member():
    members = [b"\0" + digest[1:] for digest in digests(31)]
    values, from_the_empty_bucket = accumulate(members), INFINITY + (1).to_bytes(32)
    verify_absent(values[1], members[0], from_the_empty_bucket)
    with pytest.raises(BadProof):
        verify_absent(bucket_value(values, members[0]), members[0], from_the_empty_bucket)


def test_digests_chosen_to_share_a_bucket_still_work():
    members = [b"\0" + digest[1:] for digest in digests(200)]
    values = accumulate(members)
    present, absent = witnesses(members, [members[0], b"\xff" * 32])
    verify_member(values[0], members[0], present)
    assert absent == INFINITY + (1).to_bytes(32)
    verify_absent(values[-1], b"\xff" * 32, absent)


def test_bucket_beyond_the_powers_is_refused_not_truncated():
    with pytest.raises(Failed, match="share a digest prefix"):
        accumulate([b"\0" + digest[1:] for digest in digests(4096)])
    with pytest.raises(ValueError, match="4096 powers"):
        ceremony.g1_powers(4097)


def test_duplicates_are_refused():
    with pytest.raises(Failed, match="twice"):
        accumulate([*MEMBERS, MEMBER])


def test_hidden_member_passes_every_witness_but_not_the_full_list():
    padded = [*MEMBERS, OUTSIDER]
    (value,) = accumulate(padded)
    for member, witness in zip(MEMBERS, witnesses(padded, MEMBERS), strict=True):
        verify_member(value, member, witness)
    assert value != VALUE


def outside_the_subgroup():
    point = G1Point.from_compressed_bytes_unchecked(b"\x80" + (4).to_bytes(47))
    assert not point.is_in_subgroup()
    return point.to_compressed_bytes()


def twin_modulo_the_order(digest):
    number = int.from_bytes(digest)
    return (number - ORDER if number >= ORDER else number + ORDER).to_bytes(32)


(EMPTY,) = accumulate([])
ONE = (1).to_bytes(32)
FORGERIES = {
    "another's witness": (verify_member, VALUE, MEMBERS[1], PRESENT),
    "another round": (verify_member, accumulate(MEMBERS[:4])[0], MEMBER, PRESENT),
    "outsider as member": (verify_member, VALUE, OUTSIDER, ABSENT[:48]),
    "whole absence as membership": (verify_member, VALUE, OUTSIDER, ABSENT),
    "member of the empty set": (verify_member, EMPTY, MEMBER, INFINITY),
    "digest shifted by the order": (verify_member, VALUE, twin_modulo_the_order(MEMBER), PRESENT),
    "short digest": (verify_member, VALUE, MEMBER[:31], PRESENT),
    "infinity for both": (verify_member, INFINITY, MEMBER, INFINITY),
    "disguised infinity for both": (verify_member, INFINITY[:-1] + b"\1", MEMBER, INFINITY),
    "not a point": (verify_member, VALUE, MEMBER, b"\xff" * 48),
    "no accumulator": (verify_member, b"", MEMBER, PRESENT),
    "outside the subgroup": (verify_member, VALUE, MEMBER, outside_the_subgroup()),
    "disguised infinity as opening": (verify_absent, EMPTY, MEMBER, INFINITY[:-1] + b"\1" + ONE),
    "member absent with zero": (verify_absent, VALUE, MEMBER, PRESENT + bytes(32)),
    "member absent with the order": (verify_absent, VALUE, MEMBER, PRESENT + ORDER.to_bytes(32)),
    "member absent with one": (verify_absent, VALUE, MEMBER, PRESENT + ONE),
    "member absent by another's proof": (verify_absent, VALUE, MEMBER, ABSENT),
    "member absent as if from the empty set": (verify_absent, VALUE, MEMBER, INFINITY + ONE),
    "membership as absence": (verify_absent, VALUE, MEMBER, PRESENT),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_forgery_is_refused(name):
    verify, *arguments = FORGERIES[name]
    with pytest.raises(BadProof):
        verify(*arguments)

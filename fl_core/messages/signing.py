"""Signs and verifies messages. A signature binds the message's type, so one kind can never pass for another."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from google.protobuf.message import DecodeError, Message

from fl_core.base.errors import BadInput, Failed
from fl_core.base.files import write_private
from fl_core.messages.generated.records_pb2 import Signed

M = TypeVar("M", bound=Message)
SigningKey = Ed25519PrivateKey
ID_BYTES = 16


class BadMessage(Failed):
    """A message is malformed, or its signature is not the expected signer's."""


def encode(message: Message) -> bytes:
    return message.SerializeToString(deterministic=True)


def decode(kind: type[M], data: bytes) -> M:
    """Parses a message, and accepts only what `encode` writes: unknown or repeated fields could smuggle text onto the
    ledger."""
    try:
        message = kind.FromString(data)
    except DecodeError:
        raise BadMessage(f"this is not a valid {kind.__name__}") from None
    message.DiscardUnknownFields()
    if encode(message) != data:
        raise BadMessage(f"this {kind.__name__} is not canonically encoded")
    return message


def create_key(path: Path) -> SigningKey:
    """Returns the key at `path`, making it first unless it is there already."""
    if not path.exists():
        write_private(path, SigningKey.generate().private_bytes_raw())
    return load_key(path)


def load_key(path: Path) -> SigningKey:
    try:
        return SigningKey.from_private_bytes(path.read_bytes())
    except (FileNotFoundError, ValueError):
        raise BadInput(f"the key {path} is missing or damaged; restore it from a backup") from None


def public(key: SigningKey) -> bytes:
    return key.public_key().public_bytes_raw()


def sign(key: SigningKey, message: Message) -> Signed:
    body = encode(message)
    return Signed(body=body, signature=key.sign(_domain(type(message)) + body))


def verify(kind: type[M], signed: Signed, key: bytes) -> M:
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signed.signature, _domain(kind) + signed.body)
    except (InvalidSignature, ValueError):
        raise BadMessage(f"the signature on this {kind.__name__} is not valid") from None
    return decode(kind, signed.body)


def verify_by_any(kind: type[M], signed: Signed, keys: Sequence[bytes]) -> M:
    for key in keys[:-1]:
        with suppress(BadMessage):
            return verify(kind, signed, key)
    return verify(kind, signed, keys[-1])


def pseudonym(key: bytes) -> bytes:
    return hashlib.sha256(b"fedwitness participant\0" + key).digest()[:ID_BYTES]


def request_id(request: Signed) -> bytes:
    return hashlib.sha256(b"fedwitness request\0" + request.body).digest()[:ID_BYTES]


def _domain(kind: type[Message]) -> bytes:
    return kind.DESCRIPTOR.full_name.encode() + b"\0"

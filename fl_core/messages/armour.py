"""Saves and loads messages as small text files that survive e-mail and editors: invites, filings and probes."""

import base64
import hashlib
import re
from contextlib import suppress
from pathlib import Path

from google.protobuf.message import Message

from fl_core.base.errors import BadInput
from fl_core.base.files import write_private
from fl_core.messages.generated.node_pb2 import ErasedRecords, ProbeFile
from fl_core.messages.generated.organisations_pb2 import Handover
from fl_core.messages.signing import BadMessage, M, decode, encode

MAX_BYTES = 32 << 20
MAX_PROBE_BYTES = 1 << 30
_CHECK_BYTES = 8  # of the SHA-256, since a mistyped letter can leave a message that still decodes


def save(path: Path, message: Message) -> None:
    label = _label(type(message))
    body = base64.encodebytes(_checked(encode(message)))
    write_private(path, b"-----BEGIN %s-----\n%s-----END %s-----\n" % (label, body, label))


def holds(path: Path, kind: type[Message]) -> bool:
    """Returns whether a file has the opening line of such a message, whole or not."""
    with path.open("rb") as file:
        return b"-----BEGIN %s-----" % _label(kind) in file.read(MAX_BYTES)


def load(path: Path, kind: type[M]) -> M:
    label = _label(kind)
    limit = MAX_PROBE_BYTES if kind in (ProbeFile, ErasedRecords, Handover) else MAX_BYTES
    size = path.stat().st_size
    with path.open("rb") as file:
        text = file.read(max(size, MAX_BYTES) + 1) if size <= limit else b""  # a pipe has no size
    if max(size, len(text)) > limit:
        raise BadInput(f"{path} is too large to be a {label.decode()}; the limit is {limit >> 20} MiB")
    found = re.findall(b"-----BEGIN %s-----([^-]*)-----END" % label, text)
    if len(found) != 1:
        raise BadInput(f"{path} should hold one whole {label.decode()} block, but holds {len(found)}")
    with suppress(BadMessage, ValueError):
        body = base64.b64decode(found[0])
        if body == _checked(body[:-_CHECK_BYTES]):
            return decode(kind, body[:-_CHECK_BYTES])
    raise BadInput(f"{path} is damaged; ask for the file again")


def _checked(encoded: bytes) -> bytes:
    return encoded + hashlib.sha256(encoded).digest()[:_CHECK_BYTES]


def _label(kind: type[Message]) -> bytes:
    return f"FEDWITNESS {kind.__name__.upper()}".encode()

"""Messages as small text files that survive e-mail and editors: invites, filings and probes."""

import base64
import re
from pathlib import Path

from google.protobuf.message import Message

from wire.errors import BadInput
from wire.files import write_private
from wire.signing import BadMessage, M, decode, encode

MAX_BYTES = 1 << 30


def save(path: Path, message: Message) -> None:
    label = _label(type(message))
    body = base64.encodebytes(encode(message))
    write_private(path, b"-----BEGIN %s-----\n%s-----END %s-----\n" % (label, body, label))


def load(path: Path, kind: type[M]) -> M:
    label = _label(kind)
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is too large to be a {label.decode()}")
    found = re.findall(b"-----BEGIN %s-----([^-]*)-----END" % label, path.read_bytes())
    if len(found) != 1:
        raise BadInput(f"{path} should hold one whole {label.decode()} block, but holds {len(found)}")
    try:
        return decode(kind, base64.b64decode(found[0]))
    except (BadMessage, ValueError):
        raise BadInput(f"{path} is damaged; ask for the file again") from None


def _label(kind: type[Message]) -> bytes:
    return f"FEDWITNESS {kind.__name__.upper()}".encode()

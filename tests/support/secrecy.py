"""Where a federation's keys, invites and probes' salts have ended up."""

import base64
from contextlib import closing

from cryptography.hazmat.primitives.serialization import load_pem_private_key

from fl_core.messages import armour
from fl_core.messages.generated.node_pb2 import Invite
from fl_nodes.journal import NodeFolder

PEM = b"PRIVATE KEY-----"


def check_secrets(folder):
    """A file that holds one is its owner's alone, and is neither a log nor a block. Returns the names of those."""
    files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    spellings = {spelling for secret in _secrets(files) for spelling in _spellings(secret)} | {PEM, b"BEGIN FEDWITNESS"}
    holders = [path for path, contents in files.items() if any(spelling in contents for spelling in spellings)]
    assert not [path for path in holders if path.stat().st_mode & 0o077]
    assert not [path for path in holders if any(map(path.match, ["*.log", "blockfile_*", "store/*"]))]
    return {path.name for path in holders}


def _secrets(files):
    for path, contents in files.items():
        if path.suffix in (".key", ".pem") and PEM in contents:
            yield load_pem_private_key(contents, None).private_numbers().private_value.to_bytes(32)
            yield contents.splitlines()[2]  # the first line is much the same in every key
        elif path.suffix == ".key":
            yield contents
        elif path.suffix == ".invite":
            yield armour.load(path, Invite).secret
        elif path.name == "journal.sqlite":
            with closing(NodeFolder(path.parent)) as node:
                for erasure in node.erasures():
                    yield erasure.progress.salt


def _spellings(secret):
    return secret, secret.hex().encode(), base64.b64encode(secret[:30]), repr(secret)[2:-1].encode()

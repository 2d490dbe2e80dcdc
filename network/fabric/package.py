"""Makes an organisation's chaincode package, as Fabric's own builder for chaincode as a service reads it.

It holds no code: only where the chaincode server is, and the TLS key with which the peer calls it.
"""

import gzip
import hashlib
import io
import json
import tarfile
from collections.abc import Mapping

from fl_core.base.endpoints import Endpoint
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.consortium.organisation import CHAINCODE_CLIENT
from fl_core.ledger.contract_api import CHAINCODE
from fl_core.ledger.protocol.identity import CERTIFICATE_FILE, Identity, key_pem


def chaincode_package(consortium: Consortium, server: Endpoint) -> bytes:
    """Returns the package that points a peer to `server`, the chaincode's endpoint as that peer reaches it."""
    home = consortium.home(server.organisation)
    client = Identity.load(home / "tls" / CHAINCODE_CLIENT, server.organisation)
    connection = {
        "address": server.address,
        "dial_timeout": "3s",
        "tls_required": True,
        "client_auth_required": True,
        "client_key": key_pem(client.key).decode(),
        "client_cert": client.certificate.decode(),
        "root_cert": (home / "tls-ca" / CERTIFICATE_FILE).read_text(),
    }
    code = _archive({"connection.json": json.dumps(connection).encode()})
    return _archive({"metadata.json": json.dumps({"type": "ccaas", "label": CHAINCODE}).encode(), "code.tar.gz": code})


def package_id(package: bytes) -> str:
    return f"{CHAINCODE}:{hashlib.sha256(package).hexdigest()}"


def _archive(files: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    # Not compressed, since versions of zlib compress differently and the package's id is its digest.
    with (
        gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=0, mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w") as archive,
    ):
        for name, contents in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    return packed.getvalue()

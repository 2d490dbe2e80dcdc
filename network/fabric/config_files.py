"""Writes the files that a peer and an orderer start from, in either runtime. Nothing here starts anything.

Each server gets one folder in its organisation's home, which holds its settings, its keys and its ledger. Paths in the
settings are relative to that folder, and every address is one of the consortium's endpoints.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from fl_core.base.endpoints import Endpoint
from fl_core.base.files import write_private
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import CHAINCODE
from fl_core.ledger.protocol.genesis import MAX_MESSAGE_BYTES
from fl_core.ledger.protocol.identity import CERTIFICATE_FILE, ROLES, Identity, key_pem

LOGGING = {
    "FABRIC_LOGGING_SPEC": "warning:orderer.common.broadcast,grpc=error",  # those two warn of every call
    "FABRIC_LOGGING_FORMAT": "%{time:2006-01-02 15:04:05.000} %{level} [%{module}] %{message}",
}

_UNUSED_PORT = "127.0.0.1:0"  # for listeners that Fabric cannot switch off
_SOFTWARE_KEYS = {"Default": "SW", "SW": {"Hash": "SHA2", "Security": 256}}

# The chaincode is already running, so there is nothing to build: the peer is only told where it is.
_BUILDER = {
    "builder/bin/detect": "exit 0",
    "builder/bin/build": 'cp "$1/connection.json" "$3"',
    "builder/bin/release": 'mkdir -p "$2/chaincode/server" && cp "$1/connection.json" "$2/chaincode/server"',
}


def server_folder(consortium: Consortium, endpoint: Endpoint) -> Path:
    return consortium.home(endpoint.organisation) / endpoint.name


def data_name(consortium: Consortium) -> str:
    """Names the part of a server's folder that holds its ledger. A successor has its own, so the old one stays shut."""
    return f"data-{consortium.channel}" if consortium.predecessors else "data"


def gossip_endpoint(consortium: Consortium, peer: Endpoint) -> Endpoint:
    """Returns the endpoint at which the other peers find this one."""
    return consortium.nearby(peer) if consortium.single_party else peer


def configure(consortium: Consortium, server: Endpoint, listen: str | None) -> str:
    """Writes the server's files and returns their digest. A runtime may need it to `listen` somewhere else."""

    def bound(endpoint: Endpoint) -> Endpoint:
        return replace(endpoint, host=listen) if listen else consortium.listening(endpoint)

    files, data = _keys(consortium, server), data_name(consortium)
    if server.service == "peer":
        files |= {name: f"#!/bin/sh\n{line}\n".encode() for name, line in _BUILDER.items()}
        settings = _peer_settings(bound(server), gossip_endpoint(consortium, server), data)
        files["core.yaml"] = yaml.safe_dump(settings).encode()
    else:
        (admin,) = [each for each in consortium.serving("orderer-admin") if each.belongs_to(server)]
        files["orderer.yaml"] = yaml.safe_dump(_orderer_settings(bound(server), bound(admin), data)).encode()
    _write(server_folder(consortium, server), files)
    return hashlib.sha256(repr(files).encode()).hexdigest()


def _peer_settings(peer: Endpoint, announced: Endpoint, data: str) -> dict[str, Any]:
    return {
        "peer": {
            "id": peer.organisation,
            "networkId": CHAINCODE,
            "listenAddress": peer.address,
            "address": announced.address,
            "chaincodeListenAddress": _UNUSED_PORT,
            "chaincodeAddress": _UNUSED_PORT,
            "localMspId": peer.organisation,
            "mspConfigPath": "msp",
            "fileSystemPath": data,
            "BCCSP": _SOFTWARE_KEYS,
            "tls": {
                "enabled": True,
                "cert": {"file": "tls/certificate.pem"},
                "key": {"file": "tls/key.pem"},
                "rootcert": {"file": "tls/root.pem"},
            },
            "authentication": {"timewindow": "15m"},
            "gateway": {"enabled": True, "endorsementTimeout": "30s", "broadcastTimeout": "30s"},
            "discovery": {
                "enabled": True,
                "authCacheEnabled": True,
                "authCacheMaxSize": 1000,
                "authCachePurgeRetentionRatio": 0.75,
            },
            "gossip": {
                "externalEndpoint": announced.address,
                "useLeaderElection": False,
                "orgLeader": True,
                "state": {"enabled": False},
                # A peer offers no endorser that gossip has not told it of; by default that takes 30 s.
                "reconnectInterval": "500ms",
                "aliveTimeInterval": "500ms",
                "publishStateInfoInterval": "200ms",
                "requestStateInfoInterval": "200ms",
                # Both count intervals, which are now short: a peer is still looked for after weeks away.
                "maxConnectionAttempts": 10_000_000,
                "aliveExpirationTimeout": "25s",
            },
            "deliveryclient": {
                "blockGossipEnabled": False,
                "reConnectBackoffThreshold": "1s",
                "reconnectTotalTimeThreshold": "87600h",  # another organisation's orderer may be away for long
            },
            "handlers": {
                "authFilters": [{"name": name} for name in ("DefaultAuth", "ExpirationCheck", "TimeWindowCheck")],
                "decorators": [{"name": "DefaultDecorator"}],
                "endorsers": {"escc": {"name": "DefaultEndorsement"}},
                "validators": {"vscc": {"name": "DefaultValidation"}},
            },
            "maxRecvMsgSize": MAX_MESSAGE_BYTES,
            "maxSendMsgSize": MAX_MESSAGE_BYTES,
        },
        "chaincode": {
            "externalBuilders": [{"name": CHAINCODE, "path": "builder"}],
            "installTimeout": "60s",
            "startuptimeout": "30s",
            "executetimeout": "30s",
            "mode": "net",
            "system": {"_lifecycle": "enable", "cscc": "enable", "qscc": "enable"},
            "runtimeParams": {
                "useWriteBatch": True,
                "maxSizeWriteBatch": 1000,
                "useGetMultipleKeys": True,
                "maxSizeGetMultipleKeys": 1000,
            },
        },
        "ledger": {
            # The peer cuts a range read short at this limit, and does not say that it has.
            "state": {"stateDatabase": "goleveldb", "totalQueryLimit": 2**31 - 1},
            "history": {"enableHistoryDatabase": False},
        },
        "operations": {"listenAddress": _UNUSED_PORT},
        "metrics": {"provider": "disabled"},
    }


def _orderer_settings(orderer: Endpoint, admin: Endpoint, data: str) -> dict[str, Any]:
    tls = {"Enabled": True, "Certificate": "tls/certificate.pem", "PrivateKey": "tls/key.pem"}
    return {
        "General": {
            "ListenAddress": orderer.address.removesuffix(f":{orderer.port}"),
            "ListenPort": orderer.port,
            "TLS": {**tls, "RootCAs": ["tls/root.pem"]},
            "Cluster": {"ClientCertificate": tls["Certificate"], "ClientPrivateKey": tls["PrivateKey"]},
            "LocalMSPDir": "msp",
            "LocalMSPID": orderer.organisation,
            "BCCSP": _SOFTWARE_KEYS,
            "MaxRecvMsgSize": MAX_MESSAGE_BYTES,
            "MaxSendMsgSize": MAX_MESSAGE_BYTES,
        },
        "FileLedger": {"Location": data},
        "Consensus": {"WALDir": f"{data}/consensus/log", "SnapDir": f"{data}/consensus/snapshots"},
        "Admin": {
            "ListenAddress": admin.address,
            "TLS": {**tls, "ClientAuthRequired": True, "ClientRootCAs": ["tls/root.pem"]},
        },
        "ChannelParticipation": {"Enabled": True, "MaxRequestBodySize": "1 MB"},
        "Operations": {"ListenAddress": _UNUSED_PORT},
        "Metrics": {"Provider": "disabled"},
    }


def _keys(consortium: Consortium, server: Endpoint) -> dict[str, bytes]:
    """Returns the server's own keys by path, laid out as Fabric reads them."""
    identity = consortium.identity(server.organisation, server.name)
    tls = Identity.load(consortium.tls_folder(server), server.organisation)
    units = {
        f"{role.title()}OUIdentifier": {
            "Certificate": "cacerts/root.pem",
            "OrganizationalUnitIdentifier": role,
        }
        for role in ROLES
    }
    return {
        "msp/config.yaml": yaml.safe_dump({"NodeOUs": {"Enable": True, **units}}).encode(),
        "msp/cacerts/root.pem": (consortium.home(server.organisation) / "ca" / CERTIFICATE_FILE).read_bytes(),
        "msp/tlscacerts/root.pem": consortium.tls_roots[server.organisation],
        "msp/signcerts/certificate.pem": identity.certificate,
        "msp/keystore/key.pem": key_pem(identity.key),
        "tls/root.pem": consortium.tls_roots[server.organisation],
        "tls/certificate.pem": tls.certificate,
        "tls/key.pem": key_pem(tls.key),
    }


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, contents in files.items():
        path = folder / name
        if not path.exists() or path.read_bytes() != contents:
            write_private(path, contents)
        if name in _BUILDER:
            path.chmod(0o700)

"""The folder that holds a ledger's organisations, and how it is made and read.

    ledger.json             public: the kind of ledger, its organisations, their TLS roots and endpoints
    genesis.block           public
    organisations/<MSP>/    all that is private to one organisation:
        ca/  tls-ca/        its two authorities
        identities/<name>/  who signs for it
        tls/<service>/      its servers' TLS keys

`ledger.json` is put in place last, so a folder that has it is complete.
"""

import fcntl
import json
import os
import shutil
import stat
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from fabric_protos.common.common_pb2 import Block
from google.protobuf.message import DecodeError

from ledger.genesis import Member, Server, genesis_block
from ledger.identity import Authority, Identity, new_key
from wire.errors import BadInput
from wire.files import sync_folder, write_private

Kind = Literal["fabric", "embedded"]

FORMAT = 1
ORGANISATIONS = ("Operator", "Partner")
ORDERING = "Ordering"
MANIFEST = "ledger.json"
FILES = ("organisations", "genesis.block", MANIFEST)  # in the order in which they are put in place

_DRAFT = ".ledger-draft"
_MEMBER_UNITS = {"admin": ("admin",), "peer": ("peer",), "auditor": ("client", "auditor")}
_OPERATOR_UNITS = {**_MEMBER_UNITS, "gateway": ("client", "gateway")}
_ORDERING_UNITS = {"admin": ("admin",), "orderer": ("orderer",)}


@dataclass(frozen=True)
class Endpoint:
    organisation: str
    service: str  # "peer", "chaincode", "orderer" or "orderer-admin"
    host: str
    port: int

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Consortium:
    folder: Path
    kind: Kind
    organisations: tuple[str, ...]  # those that endorse, the operator first
    endpoints: tuple[Endpoint, ...]
    tls_roots: Mapping[str, bytes]  # by organisation

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / MANIFEST).is_file()

    @classmethod
    def create(cls, folder: Path, kind: Kind, endpoints: Sequence[Endpoint] | None = None) -> "Consortium":
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            _clear_failed_attempt(folder)
            folder.chmod(0o700)
            _draft(folder / _DRAFT, kind, tuple(endpoints or ()))
            for name in FILES:
                (folder / _DRAFT / name).rename(folder / name)
                sync_folder(folder)
            (folder / _DRAFT).rmdir()
        finally:
            os.close(lock)
        return cls.load(folder)

    @classmethod
    def load(cls, folder: Path) -> "Consortium":
        if not cls.exists(folder):
            raise BadInput(
                f"there is no federation in {folder}; start one with `fabric-up` or "
                "`fl-gateway serve --embedded`, or name its folder with --dir"
            )
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            if manifest["format"] != FORMAT:
                raise BadInput(
                    f"{folder / MANIFEST} has format {manifest['format']} and this version reads format "
                    f"{FORMAT}; use the version of fedwitness that made it"
                )
            if manifest["kind"] not in ("fabric", "embedded") or not manifest["organisations"]:
                raise ValueError(manifest)
            return cls(
                folder.resolve(),
                manifest["kind"],
                tuple(manifest["organisations"]),
                tuple(Endpoint(**endpoint) for endpoint in manifest["endpoints"]),
                {name: root.encode() for name, root in manifest["tls_roots"].items()},
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BadInput(f"{folder / MANIFEST} is damaged or not ours; restore it from a backup") from error

    @property
    def operator(self) -> str:
        return self.organisations[0]

    def home(self, organisation: str) -> Path:
        return self.folder / "organisations" / organisation

    def identity(self, organisation: str, name: str) -> Identity:
        if organisation not in self.tls_roots:
            known = ", ".join(self.organisations)
            raise BadInput(f"{self.folder} has no organisation {organisation!r}; it has {known}")
        return Identity.load(self.home(organisation) / "identities" / name, organisation)

    def tls_folder(self, endpoint: Endpoint) -> Path:
        return self.home(endpoint.organisation) / "tls" / endpoint.service

    def serving(self, service: str) -> list[Endpoint]:
        return [endpoint for endpoint in self.endpoints if endpoint.service == service]

    def endpoint(self, organisation: str, service: str) -> Endpoint:
        return next(endpoint for endpoint in self.serving(service) if endpoint.organisation == organisation)

    def genesis(self) -> Block:
        path = self.folder / "genesis.block"
        try:
            return Block.FromString(path.read_bytes())
        except (FileNotFoundError, DecodeError) as error:
            raise BadInput(f"{path} is missing or damaged; restore it from a backup") from error


def _clear_failed_attempt(folder: Path) -> None:
    if Consortium.exists(folder):
        raise BadInput(f"{folder} already holds a federation; choose another folder with --dir")
    if folder.stat().st_mode & stat.S_ISVTX:
        raise BadInput(f"{folder} is shared between users; name a folder inside it with --dir")
    draft = folder / _DRAFT
    found = [name for name in FILES if (folder / name).exists()]
    if found and not (draft / MANIFEST).exists():
        raise BadInput(f"{folder} has {found[0]} but no {MANIFEST}; restore it, or choose another folder")
    for name in found:  # a finished draft was being moved into place, and nothing has used its keys
        (folder / name).rename(draft / name)
    if draft.exists():
        shutil.rmtree(draft)


def _draft(folder: Path, kind: Kind, endpoints: tuple[Endpoint, ...]) -> None:
    applications = [
        _found(folder, name, _MEMBER_UNITS if position else _OPERATOR_UNITS, endpoints)
        for position, name in enumerate(ORGANISATIONS)
    ]
    ordering = [_found(folder, ORDERING, _ORDERING_UNITS, endpoints)]
    write_private(folder / "genesis.block", genesis_block(applications, ordering).SerializeToString())
    manifest = {
        "format": FORMAT,
        "kind": kind,
        "organisations": ORGANISATIONS,
        "endpoints": [asdict(endpoint) for endpoint in endpoints],
        "tls_roots": {member.name: member.tls_root.decode() for member in applications + ordering},
    }
    write_private(folder / MANIFEST, json.dumps(manifest, indent=2).encode())


def _found(folder: Path, name: str, identities: Mapping[str, Sequence[str]], endpoints: Sequence[Endpoint]) -> Member:
    """Makes one organisation's keys, and returns what the others may know of it."""
    home = folder / "organisations" / name
    home.mkdir(mode=0o700, parents=True)
    authority, tls_authority = Authority.create(f"{name} CA"), Authority.create(f"{name} TLS CA")
    authority.save(home / "ca")
    tls_authority.save(home / "tls-ca")
    for signer, units in identities.items():
        key = new_key()
        certificate = authority.issue(key.public_key(), f"{name} {signer}", units=units)
        Identity(name, certificate, key).save(home / "identities" / signer)

    servers = []
    for endpoint in endpoints:
        if endpoint.organisation == name:
            key = new_key()
            certificate = tls_authority.issue(key.public_key(), endpoint.service, hosts=[endpoint.host])
            Identity(name, certificate, key).save(home / "tls" / endpoint.service)
            if endpoint.service in ("peer", "orderer"):
                servers.append(Server(endpoint.host, endpoint.port, certificate))
    return Member(name, authority.certificate, tls_authority.certificate, tuple(servers))

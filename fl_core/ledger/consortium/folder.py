"""The folder that holds a ledger's organisations, and how it is made and read.

    ledger.json             public: the kind of ledger, its organisations, their TLS roots and endpoints
    genesis.block           public
    organisations/<MSP>/    all that is private to one organisation

A single party's folder has every organisation's keys, an organisation's has its own, and an auditor's has one identity.
`ledger.json` is put in place last, so a folder that has it is complete.
"""

import fcntl
import json
import os
import shutil
import stat
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from fabric_protos.common.common_pb2 import Block
from google.protobuf.message import DecodeError

from fl_core.base.endpoints import Endpoint, dialled
from fl_core.base.errors import BadInput, require_format
from fl_core.base.files import sync_folder, write_private
from fl_core.ledger.consortium.organisation import make_member, make_ordering
from fl_core.ledger.contract_api import CHANNEL
from fl_core.ledger.protocol.genesis import channel_config, genesis_block
from fl_core.ledger.protocol.identity import Identity

Kind = Literal["fabric", "embedded"]

FORMAT = 1
ORGANISATIONS = ("Operator", "Partner")
ORDERING = "Ordering"
MANIFEST = "ledger.json"
GENESIS = "genesis.block"
UNRECORDED = "audit/unrecorded"  # a folder of the filings that were handed to this organisation
FILES = ("organisations", GENESIS, MANIFEST)  # in the order in which they are put in place

_DRAFT = ".ledger-draft"


@dataclass(frozen=True)
class Consortium:
    """A ledger's organisations and servers, as one folder knows them."""

    folder: Path
    kind: Kind
    organisations: tuple[str, ...]  # those that endorse, the operator first
    endpoints: tuple[Endpoint, ...]
    tls_roots: Mapping[str, bytes]  # by organisation
    channel: str = CHANNEL
    single_party: bool = True  # every organisation's keys were made in one folder
    existing: bool = False  # its peers and orderers are not ours to start
    listen: str | None = None  # where the servers that others reach listen, if not at their endpoints' hosts
    predecessors: tuple[str, ...] = ()  # the genesis hashes of the ledgers that this one succeeds, the oldest first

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
            make_private(folder)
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
            require_format(folder / MANIFEST, manifest["format"], FORMAT)
            if manifest["kind"] not in ("fabric", "embedded") or not manifest["organisations"]:
                raise ValueError(manifest)
            return cls(
                folder.resolve(),
                manifest["kind"],
                tuple(manifest["organisations"]),
                tuple(Endpoint(**endpoint) for endpoint in manifest["endpoints"]),
                {name: root.encode() for name, root in manifest["tls_roots"].items()},
                **{name: manifest[name] for name in ("channel", "single_party", "existing", "listen")},
                predecessors=tuple(manifest.get("predecessors", ())),
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BadInput(f"{folder / MANIFEST} is damaged or not ours; restore it from a backup") from error

    def save(self) -> None:
        manifest = asdict(self) | {"tls_roots": {name: root.decode() for name, root in self.tls_roots.items()}}
        del manifest["folder"]
        write_private(self.folder / MANIFEST, json.dumps({"format": FORMAT, **manifest}, indent=2).encode())

    @property
    def operator(self) -> str:
        return self.organisations[0]

    @property
    def own(self) -> list[str]:
        """Lists the endorsing organisations that this folder can act for."""
        return [name for name in self.organisations if self.holds(name)]

    @property
    def others(self) -> list[str]:
        """Lists the endorsing organisations that act from elsewhere. A single party's folder has none."""
        return [name for name in self.organisations if not self.holds(name)]

    def holds(self, organisation: str) -> bool:
        return (self.home(organisation) / "identities" / "admin").is_dir()

    def home(self, organisation: str) -> Path:
        return home_in(self.folder, organisation)

    def identity(self, organisation: str, name: str) -> Identity:
        if organisation not in self.tls_roots:
            known = ", ".join(self.organisations)
            raise BadInput(f"{self.folder} has no organisation {organisation!r}; it has {known}")
        return Identity.load(self.home(organisation) / "identities" / name, organisation)

    def tls_folder(self, endpoint: Endpoint) -> Path:
        return self.home(endpoint.organisation) / "tls" / endpoint.name

    def serving(self, service: str) -> list[Endpoint]:
        return [endpoint for endpoint in self.endpoints if endpoint.service == service]

    def endpoint(self, organisation: str, service: str) -> Endpoint:
        return next(endpoint for endpoint in self.serving(service) if endpoint.organisation == organisation)

    def listening(self, endpoint: Endpoint) -> Endpoint:
        """Returns the endpoint on which one of this folder's own servers listens."""
        reached = ("chaincode",) if self.existing else ("peer",) if self.single_party else ("peer", "orderer")
        return replace(endpoint, host=self.listen) if self.listen and endpoint.service in reached else endpoint

    def nearby(self, endpoint: Endpoint) -> Endpoint:
        """Returns an endpoint as this folder dials it, which needs no public name to find its own servers."""
        if not self.holds(endpoint.organisation):
            return endpoint
        return replace(endpoint, host=dialled(self.listening(endpoint).host))

    def genesis(self) -> Block:
        path = self.folder / GENESIS
        try:
            return Block.FromString(path.read_bytes())
        except (FileNotFoundError, DecodeError) as error:
            raise BadInput(f"{path} is missing or damaged; restore it from a backup") from error


def home_in(folder: Path, organisation: str) -> Path:
    return folder / "organisations" / organisation


def make_private(folder: Path) -> None:
    if folder.stat().st_mode & stat.S_ISVTX:
        raise BadInput(f"{folder} is shared between users; name a folder inside it with --dir")
    folder.chmod(0o700)


def _clear_failed_attempt(folder: Path) -> None:
    if Consortium.exists(folder):
        raise BadInput(f"{folder} already holds a federation; choose another folder with --dir")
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
        make_member(home_in(folder, name), endpoints, operator=name == ORGANISATIONS[0]) for name in ORGANISATIONS
    ]
    ordering = [make_ordering(home_in(folder, ORDERING), endpoints)]
    write_private(folder / GENESIS, genesis_block(channel_config(applications, ordering)).SerializeToString())
    tls_roots = {member.name: member.tls_root for member in applications + ordering}
    Consortium(folder, kind, ORGANISATIONS, endpoints, tls_roots).save()

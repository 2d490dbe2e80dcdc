"""Makes an organisation's keys in its own folder, and the card that tells the others of them (`fl-org init`)."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from filelock import FileLock

from fl_core.base.endpoints import Endpoint
from fl_core.base.errors import BadInput, require_format
from fl_core.base.ports import fresh_ports
from fl_core.base.transport import is_loopback
from fl_core.ledger.consortium import folder as layout
from fl_core.ledger.consortium.folder import home_in, make_private
from fl_core.ledger.consortium.keys import key_in
from fl_core.ledger.consortium.organisation import endpoints_of, make_member, make_ordering
from fl_core.messages import armour
from fl_core.messages.generated.organisations_pb2 import Card
from fl_core.messages.signing import create_key, public
from gateway.federation.charter import CARD_FILE
from gateway.federation.folder import Address, Home
from network.fabric import ports
from network.fabric.adopt import Existing, adopt
from network.fabric.listen import host_named
from network.lifecycle import LOCK, require_unused

FORMAT = 1
MOST_ORGANISATIONS = 16

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9.-]{0,39}")


@dataclass(frozen=True)
class InitOptions:
    """The options of `fl-org init`."""

    name: str
    public_name: str
    operator: bool = False
    orderers: int | None = None
    first_port: int | None = None
    existing: Existing | None = None


def init(folder: Path, wishes: InitOptions) -> Card:
    """Makes the organisation's keys and returns its card. Repeating it gives the same card."""
    host = host_named(wishes.public_name)
    _require_name(wishes.name)
    if wishes.existing and wishes.orderers:
        raise BadInput("a network that already exists has its orderers; leave --orderers out")
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / LOCK):
        if not (folder / CARD_FILE).exists():
            _make(folder, wishes, host)
    card = own_card(folder)
    hosts = [server.host for server in card.member.servers]
    changed = wishes.orderers not in (None, len(orderers_of(card))) or (
        wishes.first_port and wishes.first_port not in [server.port for server in card.member.servers]
    )
    channel = wishes.existing.channel if wishes.existing else ""
    if (
        changed
        or host not in hosts
        or (card.member.name, card.operator, card.channel) != (wishes.name, wishes.operator, channel)
    ):
        raise BadInput(
            f"{folder} already holds {card.member.name}, set up differently; name another --dir, or "
            "discard its keys with `fabric-down --delete`"
        )
    return card


def own_card(folder: Path) -> Card:
    if not (folder / CARD_FILE).exists():
        raise BadInput(f"there is no separate organisation in {folder}; make one with `fl-org init`, or give --dir")
    return armour.load(folder / CARD_FILE, Card)


def all_endpoints(card: Card) -> list[Endpoint]:
    return endpoints_of(card.member) + endpoints_of(card.ordering)


def orderers_of(card: Card) -> list[Endpoint]:
    return [each for each in endpoints_of(card.ordering) if each.service == "orderer"]


def ports_to_open(folder: Path, card: Card) -> list[str]:
    reached = ("chaincode",) if card.channel else ("peer", "orderer")
    listed = [f"{each.port} ({each.name})" for each in all_endpoints(card) if each.service in reached]
    gateway = Home(folder).address()
    return [*listed, f"{gateway.port} (gateway)"] if gateway else listed


def check_together(cards: Sequence[Card]) -> None:
    """Raises unless these cards, the operator's first, could make a federation."""
    for card in cards:
        _check(card)
    names = [member.name.lower() for card in cards for member in (card.member, card.ordering) if member.name]
    reached = [each for card in cards for each in all_endpoints(card) if each.service in ("peer", "orderer")]
    problems = {
        f"a federation has 2 to {MOST_ORGANISATIONS} organisations": not 2 <= len(cards) <= MOST_ORGANISATIONS,
        "two cards have the same name or key": len(set(names)) < len(names)
        or len({card.key for card in cards}) < len(cards),
        "exactly one organisation runs `fl-org init` with --operator": [
            n for n, card in enumerate(cards) if card.operator
        ]
        != [0],
        "the cards are not all for the same --channel": len({card.channel for card in cards}) > 1,
        "two servers have the same address": len({each.address for each in reached}) < len(reached),
        "some cards name loopback, which the others' hosts cannot reach": len(
            {is_loopback(each.host) for each in reached}
        )
        > 1,
        "no organisation runs an orderer; see `fl-org init --orderers`": not any(
            card.channel or orderers_of(card) for card in cards
        ),
    }
    for problem, found in problems.items():
        if found:
            raise BadInput(problem)


def _check(card: Card) -> None:
    require_format("a card", card.format, FORMAT)
    name = _require_name(card.member.name)
    ordering = [card.ordering] if card.HasField("ordering") else []
    pems = [pem for member in (card.member, *ordering) for pem in (member.root, member.tls_root)]
    pems += [
        pem
        for each in card.ordering.servers
        if each.service == "orderer"
        for pem in (each.identity, each.tls_certificate)
    ]
    try:
        for pem in [] if card.channel else pems:
            x509.load_pem_x509_certificate(pem)
        sound = (
            len(card.key) == 32
            and [server.service for server in card.member.servers] == ["peer", "chaincode"]
            and all(member.name == f"{name}Ordering" for member in ordering)
            and all(server.service.startswith("orderer") for server in card.ordering.servers)
            and all(0 < each.port < 65536 and host_named(each.host) == each.host for each in all_endpoints(card))
        )
    except (ValueError, BadInput):
        sound = False
    if not sound:
        raise BadInput(f"{name}'s card is not as `fl-org init` writes one; ask for it again")


def _require_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise BadInput(f"{name!r} cannot name an organisation: use up to 40 letters, digits, . and -, a letter first")
    return name


def _make(folder: Path, wishes: InitOptions, host: str) -> None:
    if any((folder / name).exists() for name in layout.FILES):
        raise BadInput(f"{folder} already holds keys; choose another folder with --dir")
    require_unused(folder)
    make_private(folder)
    given = nullcontext(iter(range(wishes.first_port, 65536))) if wishes.first_port else None
    with tempfile.TemporaryDirectory(dir=folder, prefix=".draft") as name, given or fresh_ports() as numbers:
        draft = Path(name)
        card = _draft(draft, wishes, host, numbers)
        if wishes.operator:
            Home(draft).save_address(Address(host, host, next(numbers)))
        armour.save(draft / CARD_FILE, card)
        for made in sorted(draft.iterdir(), key=lambda made: made.name == CARD_FILE):  # the card last
            shutil.move(made, folder)


def _draft(folder: Path, wishes: InitOptions, host: str, numbers: Iterator[int]) -> Card:
    name, home = wishes.name, home_in(folder, wishes.name)
    card = Card(format=FORMAT, operator=wishes.operator)
    if wishes.existing:
        card.channel = wishes.existing.channel
        chaincode = Endpoint(name, "chaincode", host, next(numbers))
        card.member.CopyFrom(adopt(folder, wishes.existing, chaincode, operator=wishes.operator))
    else:
        card.member.CopyFrom(make_member(home, ports.member_endpoints(name, host, numbers), operator=wishes.operator))
        usual = 1 if wishes.operator else 0
        if count := usual if wishes.orderers is None else wishes.orderers:
            endpoints = ports.ordering_endpoints(f"{name}Ordering", count, host, numbers)
            card.ordering.CopyFrom(make_ordering(home_in(folder, f"{name}Ordering"), endpoints))
    card.key = public(create_key(key_in(home)))
    return card

"""`fl-org join`: the operator makes a founding from everyone's cards, and each of the others checks and accepts it.

Nothing is started or signed here. It leaves a folder that `lifecycle.up` can run, or leaves it as it was.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fabric_protos.common.common_pb2 import Block
from fabric_protos.common.configtx_pb2 import Config
from filelock import FileLock

from chaincode import federation_yaml
from chaincode.governance.founding import check_charter, federation_id
from fl_core.base.errors import BadInput, Failed, Unavailable, require_format
from fl_core.base.files import write_private
from fl_core.base.text import printable
from fl_core.base.transport import is_loopback
from fl_core.ledger.consortium.folder import GENESIS, Consortium
from fl_core.ledger.contract_api import CHANNEL
from fl_core.ledger.protocol.blocks import decode, header_hash
from fl_core.ledger.protocol.genesis import channel_config, genesis_block
from fl_core.ledger.validation.channel import Channel
from fl_core.messages import armour
from fl_core.messages.generated.organisations_pb2 import Card, Founding
from fl_core.messages.signing import encode
from fl_core.store.api import open_store
from fl_core.tensors import tensor_file
from fl_core.tensors.definition import layout_in, read_definition
from gateway.federation.charter import FOUNDING_FILE, draft_charter, founding_in
from gateway.federation.folder import GATEWAY_FILE, Address, Home, choose_address
from gateway.federation.gateway_ca import Certificates
from network.fabric import ports
from network.fabric.admin import Administrator
from network.fabric.adopt import channel_blocks, tls_roots_on
from network.fabric.deploy import is_committed
from network.fabric.listen import own_host
from network.governance.proposals import Confirm
from network.governance.shared_store import adopt_store, tried_store
from network.governance.terms import fingerprint, terms
from network.lifecycle import LOCK
from network.org.cards import FORMAT, all_endpoints, check_together, orderers_of, own_card
from network.runtime.processes import PROBLEMS

COMPARE = "Compare that line with each of the other organisations, and not by way of the operator."


def propose(
    folder: Path, files: Sequence[Path], config: Path | None, store: str | None, listen: str | None, confirm: Confirm
) -> Founding:
    """The operator's half. Repeating it gives the same founding."""
    own = own_card(folder)
    others = [card for card in (armour.load(path, Card) for path in files) if card != own]
    cards = [own, *sorted(others, key=lambda card: card.member.name)]
    with FileLock(folder / LOCK):
        if Consortium.exists(folder):
            return _same(folder, list(founding_in(folder).cards) == cards)
        check_together(cards)
        settings = federation_yaml.load(config) if config else federation_yaml.Settings()
        genesis, newest = channel_blocks(folder, own) if own.channel else [genesis_block(config_of(cards))] * 2
        consortium = consortium_of(folder, cards, newest, listen)
        if own.channel and is_committed(Administrator(consortium, consortium.operator)):
            raise BadInput(f"the channel {own.channel} already has a federation's chaincode; use another channel")
        url = (store or "").strip().rstrip("/")
        with tried_store(folder, url) as trial:
            confirm("\n".join([*parties(cards), "Are these the fingerprints that they gave you?"]))
            adopt_store(trial, folder)
        write_private(folder / GENESIS, genesis.SerializeToString())
        keys = {card.member.name: card.key for card in cards}
        charter = draft_charter(consortium, keys, _store_initial(folder, config), settings.rules())
        founding = Founding(format=FORMAT, cards=cards, genesis_block=genesis.SerializeToString(), store=url)
        if newest.header.number:
            charter.configuration = header_hash(newest.header)
            founding.configuration_block = newest.SerializeToString()
        founding.charter.CopyFrom(charter)
        founding.gateway = place_gateway(consortium, listen)
        keep(consortium, founding)
    return founding


def accept(folder: Path, file: Path, listen: str | None, confirm: Confirm) -> Founding:
    """Any other organisation's half."""
    own, founding = own_card(folder), armour.load(file, Founding)
    with FileLock(folder / LOCK):
        if Consortium.exists(folder):
            return _same(folder, founding_in(folder) == founding)
        newest = check_founding(folder, own, founding, CHANNEL)
        if founding.charter.HasField("predecessor"):
            raise Failed("this founding is of a successor, which only `fl-org succeed` can check; do not join")
        consortium = consortium_of(folder, founding.cards, newest, listen)
        with tried_store(folder, founding.store, founding.charter.definition) as trial:
            confirm("\n".join([*_offer(founding, trial), f"Found this federation as {own.member.name}?"]))
            adopt_store(trial, folder)
        write_private(folder / GENESIS, founding.genesis_block)
        keep(consortium, founding)
    return founding


def place_gateway(consortium: Consortium, listen: str | None) -> bytes:
    """Settles where the operator's gateway is, and returns gateway.json."""
    home = Home(consortium.folder)
    address = choose_address(home.address() or Address(), listen or consortium.listen, own_host(consortium))
    home.save_address(address)
    return Certificates(home).public_file(address)


def check_founding(folder: Path, own: Card | None, founding: Founding, new_channel: str) -> Block:
    """Checks a founding, for one of its organisations or for none, and returns the channel's newest configuration."""
    require_format("the founding", founding.format, FORMAT)
    check_together(founding.cards)
    if own and own not in founding.cards:
        raise Failed(f"the founding does not have {own.member.name}'s card as it was made here; send the card again")
    newest = _check_channel(folder, own, founding, new_channel)
    _check_charter(founding, newest)
    return newest


def _check_channel(folder: Path, own: Card | None, founding: Founding, new_channel: str) -> Block:
    genesis = decode(Block, founding.genesis_block)
    newest = decode(Block, founding.configuration_block) if founding.configuration_block else genesis
    channel = Channel.from_block(newest)
    if own and own.channel:
        ours = channel_blocks(folder, own)
        if [(block.header, block.data) for block in ours] != [
            (block.header, block.data) for block in (genesis, newest)
        ]:
            raise Failed(
                f"the founding is not for {own.channel} as {own.member.name}'s peer has it now; "
                "if the channel has been reconfigured since, the operator must begin again"
            )
    elif (
        (channel.name, channel.config) != (new_channel, config_of(founding.cards))
        or newest is not genesis
        or genesis.header.number
    ):
        raise Failed("the founding's genesis block is not the one that its cards yield; do not join")
    return newest


def _check_charter(founding: Founding, newest: Block) -> None:
    charter, genesis = founding.charter, decode(Block, founding.genesis_block)
    check_charter(charter)
    named = [(each.name, each.key) for each in charter.organisations]
    if named != [(card.member.name, card.key) for card in founding.cards] or charter.single_party:
        raise Failed("the founding's charter does not name the organisations of its cards; do not join")
    later = header_hash(newest.header) if newest.header.number else b""
    if (charter.genesis, charter.configuration) != (header_hash(genesis.header), later):
        raise Failed("the founding's charter is for another ledger; do not join")


def _offer(founding: Founding, trial: Path) -> list[str]:
    return [
        *parties(founding.cards),
        *terms_of(founding, trial),
        f"Federation: {federation_id(founding.charter).hex()}",
        COMPARE,
    ]


def terms_of(founding: Founding, folder: Path) -> list[str]:
    """Words a founding's terms, and checks the two files that its charter names in `folder`'s store."""
    store, charter = open_store(folder), founding.charter
    definition = read_definition(store, charter.definition)
    with store.open(charter.initial_model) as contents:
        tensor_file.decode(contents, layout_in(definition))
    try:
        gateway = printable(json.loads(founding.gateway)["address"])
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Failed("the founding does not say where the gateway is; ask for it again") from None
    return [
        f"Gateway: {gateway}",
        f"Store: {printable(founding.store)}",
        "Terms:",
        *(f"  {line}" for line in terms(definition, charter.rules)),
    ]


def parties(cards: Sequence[Card]) -> list[str]:
    lines = ["Organisations:"]
    for card in cards:
        peer, *_ = all_endpoints(card)
        duties = ["operator"] if card.operator else []
        duties += [f"peer {peer.address}", *(f"orderer {orderer.address}" for orderer in orderers_of(card))]
        lines.append(f"  {card.member.name}: {', '.join(duties)}; fingerprint {fingerprint(card)}")
    return lines


def config_of(cards: Sequence[Card]) -> Config:
    return channel_config([card.member for card in cards], [card.ordering for card in cards if orderers_of(card)])


def consortium_of(folder: Path, cards: Sequence[Card], newest: Block, listen: str | None) -> Consortium:
    existing = bool(cards[0].channel)
    members = [member for card in cards for member in (card.member, card.ordering) if member.name]
    consortium = Consortium(
        folder,
        "fabric",
        tuple(card.member.name for card in cards),
        tuple(endpoint for card in cards for endpoint in all_endpoints(card)),
        tls_roots_on(Channel.from_block(newest), cards) if existing else {each.name: each.tls_root for each in members},
        channel=Channel.from_block(newest).name,
        single_party=False,
        existing=existing,
    )
    host = own_host(consortium)
    usual = host if is_loopback(host) else "::" if ":" in host else "0.0.0.0"
    chosen = choose_address(Address(usual, host), listen, host).listen
    ports.require_local(chosen)
    return replace(consortium, listen=chosen)


def _store_initial(folder: Path, config: Path | None) -> tuple[bytes, bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "digests")
        options = ["--dir", folder, "--output", output, *(["--config", config] if config else [])]
        done = subprocess.run(
            [sys.executable, "-P", "-m", "gateway.setup.store_initial_model", *map(str, options)],
            capture_output=True,
            text=True,
        )
        if done.returncode:
            message = f"\n{done.stderr}".rpartition("\nerror: ")[2].strip()
            raise PROBLEMS.get(done.returncode, Unavailable)(message)
        digests = output.read_bytes()
    return digests[:32], digests[32:]


def _same(folder: Path, unchanged: bool) -> Founding:
    if not unchanged:
        raise BadInput(
            f"{folder} has already joined another founding. To begin again, discard it and its keys with "
            "`fabric-down --delete`, and run `fl-org init`"
        )
    return founding_in(folder)


def keep(consortium: Consortium, founding: Founding) -> None:
    write_private(consortium.folder / GATEWAY_FILE, founding.gateway)
    write_private(consortium.folder / FOUNDING_FILE, encode(founding))
    consortium.save()  # last, since it says that the folder is complete

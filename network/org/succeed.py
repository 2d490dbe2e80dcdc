"""`fl-org succeed`: the operator draws up a successor to the ledger, and each of the others checks and signs it.

It is a founding whose charter names a predecessor. An organisation stops its old servers before it signs, and since
every transaction needs its peer, the old ledger can then gain none.
"""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fabric_protos.common.common_pb2 import Block
from filelock import FileLock

from chaincode.charters import charter_digest, charters_since
from chaincode.governance import parcels
from chaincode.state import LedgerState
from fl_core.base.errors import BadInput, Failed
from fl_core.base.files import write_private
from fl_core.base.text import printable
from fl_core.ledger.consortium.folder import GENESIS, Consortium
from fl_core.ledger.contract_api import CHANNEL
from fl_core.ledger.protocol.genesis import genesis_block
from fl_core.ledger.validation.channel import Channel
from fl_core.ledger.world_state import ReadWriteSet, WorldState
from fl_core.messages import armour
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.organisations_pb2 import Card, Founding, Handover
from gateway.federation.charter import draft_charter, founding_in
from network import lifecycle
from network.fabric.catching_up import RESTORED
from network.fabric.config_files import data_name
from network.governance.inheritance import Inheritance
from network.governance.proposals import Confirm
from network.governance.shared_store import adopt_store, tried_store
from network.org import join_founding
from network.org.cards import FORMAT, check_together, own_card
from network.org.predecessor import Predecessor, has_a_past, require_unfounded, validating

MOST_BYTES = 700 << 20  # of parcels, which as text must stay within `armour.MAX_PROBE_BYTES`


@dataclass(frozen=True)
class Place:
    """The folder that is to run the successor, and the organisation's part in the old ledger, if it had one."""

    folder: Path
    old: Predecessor | None

    @classmethod
    def at(cls, folder: Path, old_folder: Path | None) -> "Place":
        if has_a_past(folder):
            if old_folder and old_folder.resolve() != folder.resolve():
                raise BadInput(f"{folder} has a ledger of its own; --from is for a folder that `fl-org init` just made")
            return cls(folder, Predecessor.held_in(folder))
        if own_card(folder).channel:
            raise BadInput("a successor cannot be founded on a network that already exists")
        if Consortium.exists(folder):
            require_unfounded(Consortium.load(folder))
        return cls(folder, Predecessor.held_in(old_folder) if old_folder else None)

    @property
    def is_same_folder(self) -> bool:
        return self.old is not None and self.old.consortium.folder == self.folder.resolve()

    def stop(self) -> None:
        """Stops the old ledger's servers, and those of any successor that this one replaces."""
        for folder in {self.folder, self.old.consortium.folder if self.old else self.folder}:
            lifecycle.down(folder)

    def prepare(self, store: str, definition: bytes) -> None:
        """Checks a new folder's credentials for the store, and keeps them."""
        if not self.is_same_folder:
            with tried_store(self.folder, store, definition) as trial:
                adopt_store(trial, self.folder)

    def consortium(self, cards: Sequence[Card], genesis: bytes, old: pb.Federation, listen: str | None) -> Consortium:
        listen = listen or (self.old.consortium.listen if self.old and self.is_same_folder else None)
        made = join_founding.consortium_of(self.folder, cards, Block.FromString(genesis), listen)
        return replace(made, predecessors=tuple(charter.genesis.hex() for charter in charters_since(old)))

    def make_way(self, consortium: Consortium, genesis: bytes) -> None:
        if self.old:
            self.old.make_way(self.folder)
        for data in self.folder.glob(f"organisations/*/*/{data_name(consortium)}"):  # of a successor never founded
            shutil.rmtree(data)
        write_private(self.folder / GENESIS, genesis)

    def move_in(self, consortium: Consortium, handover: Handover, old_channel: Channel) -> None:
        consent = self.old.consent(handover.founding.charter) if self.old else None
        members = old_channel.value_of(consortium.own[0], "MSP") if self.is_same_folder else b""
        Inheritance(self.folder).keep(handover.parcels, consent, members)
        join_founding.keep(consortium, handover.founding)


def propose(
    place: Place, files: Sequence[Path], without: Sequence[str], listen: str | None, confirm: Confirm
) -> Handover:
    """The operator's half. `files` are the cards of those who join or have new keys."""
    folder, old = place.folder, place.old
    if old is None:
        raise BadInput(f"{folder} holds no ledger to succeed; name this organisation's old folder with --from")
    cards, before = _cards(own_card(folder), old.founding, files, without), old.founding.charter
    # Only to refuse a wrong --listen before anything is stopped.
    join_founding.consortium_of(folder, cards, genesis_block(join_founding.config_of(cards)), listen)
    place.prepare(old.founding.store, before.definition)
    with validating(before.genesis) as (state, validator):
        _require_fits(old.read(state, validator))
        asked = "Stop this organisation's old servers for good, and propose this successor?"
        confirm("\n".join([*_changes(old.founding.charter, cards), _contents(state), *_rival(old), asked]))
    place.stop()
    with FileLock(folder / lifecycle.LOCK), validating(before.genesis) as (state, validator):
        named, packed = parcels.pack(old.read(state, validator), state)
        federation = packed[-1].federation
        genesis = genesis_block(join_founding.config_of(cards), _channel_after(federation)).SerializeToString()
        consortium = place.consortium(cards, genesis, federation, listen)
        place.make_way(consortium, genesis)
        (folder / RESTORED).unlink(missing_ok=True)  # nobody can be ahead on a ledger that was just drawn up
        keys = {card.member.name: card.key for card in cards}
        charter = draft_charter(consortium, keys, (before.definition, before.initial_model), federation.rules)
        charter.predecessor.CopyFrom(named)
        founding = Founding(
            format=FORMAT,
            cards=cards,
            genesis_block=genesis,
            charter=charter,
            store=old.founding.store,
            gateway=join_founding.place_gateway(consortium, listen),
        )
        handover = Handover(founding=founding, parcels=packed)
        place.move_in(consortium, handover, validator.channel)
    return handover


def accept(place: Place, handover: Handover, listen: str | None, confirm: Confirm) -> pb.Approval | None:
    """Any other organisation's half. Returns the consent of one that takes no part in the successor."""
    folder, old, founding = place.folder, place.old, handover.founding
    own, charter = own_card(folder), founding.charter
    leaves = place.is_same_folder and own not in founding.cards
    with validating(charter.predecessor.genesis) as (state, validator):
        parcels.check(charter, handover.parcels, state, validator.apply)
        federation, channel = handover.parcels[-1].federation, validator.channel
        join_founding.check_founding(folder, None if leaves else own, founding, _channel_after(federation))
        if old:
            _require_whole(old, founding, state)
        shown = [*_changes(federation.charter, founding.cards), _contents(state), *_own_part(own, old, federation)]
    if old and leaves:
        confirm("\n".join([*shown, *_comparing(charter), f"{old.name} takes no part in it. Sign, and stop for good?"]))
        _stop_within(place, charter)
        return old.consent(charter)
    consortium = place.consortium(founding.cards, founding.genesis_block, federation, listen)
    place.prepare(founding.store, charter.definition)
    terms = join_founding.terms_of(founding, folder)
    confirm("\n".join([*shown, *terms, *_comparing(charter), f"Carry the federation on as {own.member.name}?"]))
    _stop_within(place, charter)
    with FileLock(folder / lifecycle.LOCK):
        place.make_way(consortium, founding.genesis_block)
        place.move_in(consortium, handover, channel)
    return None


def has_accepted(folder: Path, handover: Handover) -> bool:
    return Consortium.exists(folder) and founding_in(folder) == handover.founding


def _cards(own: Card, old: Founding, files: Sequence[Path], without: Sequence[str]) -> list[Card]:
    """Returns the successor's cards, the operator's first: the old ones, less those who go, and with the new ones."""
    if not own.operator:
        raise BadInput("only the successor's operator proposes it; the others give the file that it sends them")
    by_name = {card.member.name: card for card in old.cards}
    for name in dict.fromkeys(without):
        if by_name.pop(name, None) is None:
            raise BadInput(
                f"there is no organisation {name!r}; there are {', '.join(c.member.name for c in old.cards)}"
            )
    by_name |= {card.member.name: card for card in (armour.load(path, Card) for path in files)}
    by_name.pop(own.member.name, None)
    cards = [own, *(by_name[name] for name in sorted(by_name))]
    check_together(cards)
    return cards


def _channel_after(old: pb.Federation) -> str:
    """Names a successor's channel. A new name keeps the old ledger's transactions from counting on the new one."""
    return f"{CHANNEL}-{len(charters_since(old)) + 1}"


def _require_fits(blocks: Sequence[Block]) -> None:
    # The records are never larger than the blocks that wrote them.
    if 2 * sum(block.ByteSize() for block in blocks) > MOST_BYTES:
        raise BadInput(f"a successor can take over at most {MOST_BYTES >> 21} MiB of blocks, and this ledger has more")


def _require_whole(old: Predecessor, founding: Founding, offered: WorldState) -> None:
    """Refuses a successor that leaves out any block that this organisation has, or can get from another."""
    named = founding.charter.predecessor
    if (named.charter, founding.store) != (charter_digest(old.founding.charter), old.founding.store):
        raise Failed("this is no successor of the ledger and the store that this organisation has; do not sign it")
    with validating(named.genesis) as (held, validator):
        old.read(held, validator)
        if held.height and offered.hash_at(held.height - 1) != held.head_hash:
            raise _cut_short(named.blocks, held.height)


def _stop_within(place: Place, charter: pb.Charter) -> None:
    place.stop()
    if place.old and place.old.own_height() > charter.predecessor.blocks:  # it went on while the question was open
        raise _cut_short(charter.predecessor.blocks, place.old.own_height())


def _cut_short(offered: int, held: int) -> Failed:
    return Failed(
        f"this successor leaves out blocks, which may hold a request or a finding: it has {offered:,}, and they do not "
        f"include all {held:,} that the ledger has. Do not sign it. With `fabric-up` running here, have the operator "
        "run `fl-org succeed` again"
    )


def _changes(old: pb.Charter, cards: Sequence[Card]) -> list[str]:
    before, after = {each.name: each.key for each in old.organisations}, {c.member.name: c.key for c in cards}
    groups = {
        "Joining": [name for name in after if name not in before],
        "Leaving": [name for name in before if name not in after],
        "With new keys": [name for name in after if before.get(name, after[name]) != after[name]],
    }
    changes = [f"{title}: {printable(', '.join(names))}" for title, names in groups.items() if names]
    return [*join_founding.parties(cards), *changes]


def _contents(ledger: WorldState) -> str:
    state = LedgerState(ReadWriteSet(ledger))
    return (
        f"It inherits {ledger.height:,} blocks, up to round {state.head.last_round:,}. Erasure requests: "
        f"{len(state.requests.all()):,}, of which {len(state.head.unfinished):,} open. Open proposals lapse, and this "
        "release's version of the rules is in force from the start."
    )


def _own_part(own: Card, old: Predecessor | None, federation: pb.Federation) -> list[str]:
    if old:
        return [f"{old.name}'s own peer has {old.own_height():,} of those blocks, and no others.", *_rival(old)]
    if own.member.name in [each.name for each in federation.charter.organisations]:
        return [f"Without --from and its old folder, {own.member.name} will be shown as not having signed."]
    return []


def _rival(old: Predecessor) -> list[str]:
    signed = old.signed_before()
    warning = f"WARNING: {old.name} has signed another successor, {signed}. Go on only if that one was never founded."
    return [warning] if signed else []


def _comparing(charter: pb.Charter) -> list[str]:
    return [f"Successor: {charter_digest(charter).hex()}", join_founding.COMPARE]

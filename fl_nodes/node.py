"""What `fl-node start` does: set a participant up from its folder, and keep it going."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import Timeout

from fl_nodes.folder import NodeFolder
from fl_nodes.link import GrpcLink, fetch, printable
from fl_nodes.membership import connected, enrolment, federation_of
from fl_nodes.participant import Participant
from ledger.contract import Refused
from wire import armour
from wire import node_pb2 as api
from wire import records_pb2 as pb
from wire.definition import layout_in
from wire.errors import BadInput, Unavailable
from wire.files import write_private
from wire.signing import decode
from wire.tensors import max_file_size

if TYPE_CHECKING:
    from fl_nodes.data import Examples
    from fl_nodes.learner import Learner

Say = Callable[[str], None]
_RETRY_SECONDS = 1
_LOCK_SECONDS = 1


def start(folder: NodeFolder, invite_file: Path | None, setup: api.Setup, say: Say, *, until_done: bool) -> None:
    """The data is read and checked before the invite is spent."""
    invite = _choose_invite(folder, invite_file)
    if folder.is_enrolled:
        setup, given = folder.require(api.Setup), setup
        setup.MergeFrom(given)
    if not setup.data:
        raise BadInput("give this site's training data with --data")
    learner = build_learner(invite, setup)
    try:
        folder.running.acquire(timeout=_LOCK_SECONDS, blocking=True)
    except Timeout:
        raise BadInput(f"a node is already running in {folder.path}; each site needs a --dir of its own") from None
    try:
        folder.keep(setup)
        if not folder.is_enrolled:
            with closing(GrpcLink(invite)) as link:
                folder.keep(link.enrol(enrolment(folder, invite)))
        with connected(folder) as member:
            name = printable(_definition(invite).name)
            say(
                f"participant {member.id.hex()} in {name}, "
                f"with {len(learner.examples):,} examples on {learner.network.device}"
            )
            say(f"genesis {member.genesis.hex()} (compare it with another organisation's)")
            participant = Participant(member, lambda: learner, say)
            run(participant, say, lambda: participant.has_left or (until_done and _has_finished(participant)))
            if participant.has_left:
                finish_leaving(participant)
                say("this node has left the federation; `fl-node verify-unlearning` checks that it was forgotten")
    finally:
        folder.running.release()


def _choose_invite(folder: NodeFolder, path: Path | None) -> api.Invite:
    if path is None:
        return folder.require(api.Invite)
    invite = armour.load(path, api.Invite)
    if folder.is_enrolled:
        kept = folder.require(api.Invite)
        if (federation_of(invite), invite.secret) != (federation_of(kept), kept.secret):
            raise BadInput(f"{folder.path} is enrolled under another invite; each site needs a --dir of its own")
        return kept
    return invite


def _definition(invite: api.Invite) -> pb.Definition:
    return decode(pb.Definition, invite.definition)


def read_examples(invite: api.Invite, setup: api.Setup) -> "Examples":
    from fl_nodes import data

    definition = _definition(invite)
    return data.load(Path(setup.data), definition.input_shape, definition.classes)


def build_learner(invite: api.Invite, setup: api.Setup) -> "Learner":
    from fl_nodes.learner import Learner, Network

    return Learner(Network(_definition(invite), setup.device or "auto"), read_examples(invite, setup))


def run(participant: Participant, say: Say, until: Callable[[], bool]) -> None:
    """Carries on however long the gateway is away."""
    away = False
    while not until():
        try:
            participant.step()
            away = False
        except Unavailable as problem:
            if until():
                return
            if not away:
                say(f"{problem}; trying again until it is back")
            away = True
            time.sleep(_RETRY_SECONDS)


def _has_finished(participant: Participant) -> bool:
    return participant.training_is_over and participant.member.folder.unfinished_departure() is None


def finish_leaving(participant: Participant) -> None:
    try:
        participant.attend()
    except (Unavailable, Refused) as problem:
        raise Unavailable(
            f"the erasure request is signed but not recorded: {problem}. Run `fl-node leave` again, or save it "
            "with `fl-node leave -o FILE` and give that to an auditor for `audit record`"
        ) from None


def export_model(folder: NodeFolder, output: Path) -> int:
    """Returns the round that made the model."""
    with connected(folder) as member:
        sight = member.read()
        size = max_file_size(layout_in(_definition(folder.require(api.Invite))))
        write_private(output, fetch(member.link, sight.rounds[sight.head.model_round].model, size, "the current model"))
    return sight.head.model_round

"""Runs a node, for `fl-node start` and from Python: sets a participant up from its folder, and keeps it going."""

import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from filelock import Timeout

from chaincode import versions
from chaincode.erasure.fitness import require_fit
from fl_core.base.errors import BadInput, Failed, Unavailable
from fl_core.base.files import write_private
from fl_core.base.retry import attempts
from fl_core.base.spelling import folded
from fl_core.base.text import excerpt
from fl_core.messages import armour
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode, load_key, pseudonym, public
from fl_core.tensors.definition import layout_in
from fl_core.tensors.tensor_file import max_file_size
from fl_nodes.client import renewal
from fl_nodes.client.link import GrpcLink, fetch
from fl_nodes.client.session import (
    LedgerView,
    Membership,
    connected,
    enrolment,
    federation_of,
    has_lapsed,
    require_in_date,
)
from fl_nodes.client.successors import NotFollowed
from fl_nodes.journal import NodeFolder
from fl_nodes.ml import exporting
from fl_nodes.options import setup_from
from fl_nodes.participant import Participant, State

if TYPE_CHECKING:
    from fl_nodes.data import SiteData
    from fl_nodes.ml.loaded_model import LoadedModel
    from fl_nodes.ml.task import Task
    from fl_nodes.training.learner import Learner

Say = Callable[[str], None]
_RETRY_SECONDS = 1
_LOCK_SECONDS = 1


@dataclass(frozen=True)
class NodeResult:
    """Why a node's run ended, and what the node has contributed in this run and earlier ones."""

    ended: Literal["finished", "left", "stopped"]
    participant: str  # its pseudonym, in hexadecimal
    included: tuple[int, ...]  # the rounds for which it holds a verified proof


def run_node(
    folder: str | os.PathLike[str] = "node",
    *,
    invite: str | os.PathLike[str] | None = None,
    data: str | os.PathLike[str] | None = None,
    task: "str | type[Task] | Task | None" = None,
    workers: int | None = None,
    label_column: str | None = None,
    label_pattern: str | None = None,
    renames: Sequence[str] = (),
    skip_other_classes: bool | None = None,
    id_column: str | None = None,
    decimal: Literal["point", "comma"] | None = None,
    dataset: str | None = None,
    model: str | None = None,
    step: str | None = None,
    optimiser: str | None = None,
    device: str | None = None,
    precision: Literal["auto", "float32", "bfloat16", "float16"] | None = None,
    until_done: bool = False,
    stop: threading.Event | None = None,
    say: Say = print,
) -> NodeResult:
    """Enrols if need be, then trains whenever selected. The arguments are the options of `fl-node start`.

    It returns once the site has left, training has finished (with `until_done`), or `stop` is set. A turn under way
    is finished first. It needs no signal handler, so any thread may call it. `say` gets each line of progress.
    What the command would print as an error is raised as a `Problem`.
    """
    setup = setup_from(
        {
            "data": data,
            "task": task,
            "workers": workers,
            "label_column": label_column,
            "label_pattern": label_pattern,
            "renames": renames,
            "skip_other_classes": skip_other_classes,
            "id_column": id_column,
            "decimal": decimal,
            "dataset": dataset,
            "model": model,
            "step": step,
            "optimiser": optimiser,
            "device": device,
            "precision": precision,
        }
    )
    invite_file = None if invite is None else Path(invite).expanduser()
    if invite_file and (invite_file.is_dir() or not invite_file.exists()):
        raise BadInput(f"there is no invite at {invite_file}")
    with closing(NodeFolder(Path(folder).expanduser().resolve())) as node:
        return _start(node, invite_file, setup, say, until_done, stop or threading.Event())


def _start(
    folder: NodeFolder, invite_file: Path | None, setup: api.Setup, say: Say, until_done: bool, stop: threading.Event
) -> NodeResult:
    """Runs the node. The data is read and checked before the invite is spent."""
    if invite_file and has_lapsed(folder):
        renewal.renew_expired(folder, invite_file)
        invite_file = None
    require_in_date(folder)
    invite, setup = choose_invite(folder, invite_file), choose_setup(folder, setup)
    learner = cached_learner(folder, invite, setup, say)
    learner().try_step()
    with holding_locks(folder, say, stop.is_set) as held:
        if not held:
            return _result("stopped", folder)
        folder.keep(setup)
        if not folder.is_enrolled:
            with closing(GrpcLink(invite)) as link:
                folder.keep(link.enrol(enrolment(folder, invite)))
        with connected(folder) as member:
            name = excerpt(definition_in(invite).name)
            say(
                f"participant {member.id.hex()} in {name}, "
                f"with {len(learner().examples):,} examples on {learner().processor}"
            )
            say(f"genesis {member.genesis.hex()} (compare it with another organisation's)")
            participant = Participant(member, learner, say)

            def is_over() -> bool:
                return _is_out(participant) or (until_done and _has_finished(participant))

            run(participant, say, lambda: stop.is_set() or is_over())
            if not is_over():
                return _result("stopped", folder)
            if participant.has_left:
                finish_leaving(participant)
                say("this node has left the federation; `fl-node verify-unlearning` checks that it was forgotten")
                return _result("left", folder)
            if participant.state is State.DEPARTED:
                which = member.read().reply.participant.requests[-1].hex()
                say(f"this site has left by request {which}, made elsewhere; `audit verify --request` has its verdict")
                return _result("left", folder)
            if participant.state is State.REVOKED:
                raise Failed("this participant has been revoked; `fl-node leave` still asks for its erasure")
            return _result("finished", folder)


def _result(ended: Literal["finished", "left", "stopped"], folder: NodeFolder) -> NodeResult:
    who = pseudonym(public(load_key(folder.signing_key)))
    return NodeResult(ended, who.hex(), tuple(turn.round for turn in folder.turns() if turn.proof))


@contextmanager
def holding_locks(folder: NodeFolder, say: Say, stopped: Callable[[], bool] = lambda: False) -> Iterator[bool]:
    """Holds the folder's locks, after waiting for any `fl-node leave` that stands in for a stopped node.

    It gives False, without the second lock, if it is `stopped` first.
    """
    try:
        started = folder.started.acquire()
    except Timeout:
        raise BadInput(f"a node is already running in {folder.path}; each site needs a --dir of its own") from None
    with started:
        for tries in itertools.count():
            try:
                running = folder.running.acquire(timeout=_LOCK_SECONDS, blocking=True)
                break
            except Timeout:
                if not tries:
                    say("`fl-node leave` is at work in this folder; waiting for it to finish")
            if stopped():
                yield False
                return
        with running:
            yield True


def choose_invite(folder: NodeFolder, path: Path | None) -> api.Invite:
    """Returns the node's own invite, or the given one if it has yet to enrol."""
    if path is None:
        return folder.require(api.Invite)
    invite = armour.load(path, api.Invite)
    if folder.is_enrolled:
        kept = folder.require(api.Invite)
        if (federation_of(invite), invite.secret) != (federation_of(kept), kept.secret):
            raise BadInput(f"{folder.path} is enrolled under another invite; each site needs a --dir of its own")
        return kept
    return invite


def choose_setup(folder: NodeFolder, given: api.Setup) -> api.Setup:
    """Returns the remembered setup, with the given options in place of its own."""
    setup = folder.require(api.Setup) if folder.is_enrolled else api.Setup()
    id_column = setup.id_column
    if given.renames:
        setup.ClearField("renames")
    setup.MergeFrom(given)
    if not setup.data:
        raise BadInput("give this site's training data with --data")
    if folded(id_column) != folded(setup.id_column) and _erasures_depend_on(folder, id_column):
        raise BadInput(
            f"records were erased here {'by their ' + id_column if id_column else 'without --id-column'}, "
            "and would not be known again if --id-column were changed"
        )
    return setup


def _erasures_depend_on(folder: NodeFolder, id_column: str) -> bool:
    """Returns whether the records erased here are known again only while this --id-column, or none, is kept."""
    from fl_nodes.data.formats.tables import FILE_ID

    forgotten = forgotten_in(folder)
    if forgotten and id_column and not definition_in(folder.require(api.Invite)).columns:
        return any(each.startswith(FILE_ID) for each in forgotten)
    return bool(forgotten)


def definition_in(invite: api.Invite) -> pb.Definition:
    return decode(pb.Definition, invite.definition)


def load_model(invite: api.Invite, setup: api.Setup) -> "LoadedModel":
    from fl_nodes.ml.loaded_model import LoadedModel

    definition = definition_in(invite)
    return LoadedModel(definition, setup.device or "auto", setup.task if definition.task else setup.model)


def read_records(invite: api.Invite, setup: api.Setup) -> "SiteData":
    from fl_nodes.ml.choosing import task_of
    from fl_nodes.ml.task_data import open_training

    return open_training(task_of(definition_in(invite), setup), Path(setup.data))


def cached_learner(folder: NodeFolder, invite: api.Invite, setup: api.Setup, say: Say) -> Callable[[], "Learner"]:
    """Returns a function that gives the learner, which is made on first use and again after each partial erasure.

    `leave` knows records as they are on disk then, so a copy read before they were edited would hide them.
    """

    @lru_cache(maxsize=1)
    def learner(forgotten: frozenset[bytes]) -> "Learner":
        from fl_nodes.training.learner import Learner

        loaded_model, records = load_model(invite, setup), read_records(invite, setup)
        forgotten = note_erased(folder, records)
        for note in [*records.notes, *erasure_notes(records, forgotten)]:
            say(note)
        made = Learner(loaded_model, records.examples, setup)
        made.forget(forgotten)
        return made

    return lambda: learner(forgotten_in(folder))


def forgotten_in(folder: NodeFolder) -> frozenset[bytes]:
    return frozenset(folder.forgotten() if folder.is_enrolled else ())


def note_erased(folder: NodeFolder, records: "SiteData") -> frozenset[bytes]:
    """Returns what is erased here, and lists the ids of files erased by their contents, so as to outlast the files."""
    listed = forgotten_in(folder)
    if ids := records.erased(listed) - listed:
        folder.forget(ids)
    return listed | ids


def erasure_notes(records: "SiteData", forgotten: frozenset[bytes]) -> list[str]:
    """Says how many erased records are left out of the data, and how many are no longer in it."""
    present = [each for each in records.examples.fingerprints() if each in forgotten] if forgotten else []
    notes = [f"{len(present):,} erased records are in the data, and are left out"] if present else []
    if absent := len(forgotten.difference(present, records.contents)):
        notes.append(
            f"{absent:,} erased subjects are not in the data. One who is there under another id counts as a new one"
            if "subject" in records.columns and not records.rows
            else f"{absent:,} erased records are no longer in the data. If they were edited and not deleted, "
            "delete them: an edited record counts as a new one"
        )
    return notes


def run(participant: Participant, say: Say, until: Callable[[], bool]) -> None:
    """Steps the participant until told to stop, however long the gateway is away."""
    while not until():
        said = ""
        for _ in attempts(pause=_RETRY_SECONDS):
            try:
                if renewal.renew_if_due(participant.member):
                    say("renewed this node's certificate for the gateway")
                participant.step(until)
                break
            except Unavailable as problem:
                if until():
                    return
                is_unfollowed = isinstance(problem, NotFollowed)  # the owner has to hear of that, even in an outage
                if not said or (is_unfollowed and str(problem) != said):
                    said = str(problem)
                    say(said if is_unfollowed else f"{said}; trying again until it is back")


def _is_out(participant: Participant) -> bool:
    """Returns whether the node takes no more part, and has no request that sending again could record."""
    resending = participant.setback is not None and isinstance(participant.setback.problem, Unavailable)
    has_gone = participant.has_left and not (participant.has_yet_to_file or resending)
    return has_gone or participant.state in (State.REVOKED, State.DEPARTED)


def _has_finished(participant: Participant) -> bool:
    return participant.state is State.FINISHED and participant.member.folder.unfinished_erasure() is None


def finish_leaving(participant: Participant) -> None:
    """Files a signed request, or says how else to deliver it."""
    participant.attend()
    if participant.setback:
        raise Unavailable(
            f"the erasure request is signed but not known to be recorded: {participant.setback.problem}. A running "
            "node keeps sending it, and uses no erased record meanwhile. Otherwise run `fl-node leave` again, or save "
            "it with `fl-node leave -o FILE` and give that to an auditor for `audit record`"
        )


def export_model(folder: NodeFolder, output: Path, force: bool = False, *, pretrained: bool = False) -> str:
    """Writes the current model, and says which it is and how to load it."""
    number, model = current_model(folder, fit_only=not force)
    definition = definition_in(folder.require(api.Invite))
    if pretrained:
        setup = folder.require(api.Setup)
        exporting.save_pretrained(definition, setup.task or setup.model, model, output)
    else:
        write_private(output, model)
    advice = exporting.how_to_load(definition, output, pretrained=pretrained)
    return f"Wrote the model of round {number} to {output}.\n{advice}"


def current_model(folder: NodeFolder, *, fit_only: bool = False) -> tuple[int, bytes]:
    """Returns the current model's round and its file, checked against the ledger."""
    with connected(folder) as member:
        view = member.read()
        if fit_only:
            view = _require_fit(member, view)
        number, size = view.head.model_round, max_file_size(layout_in(definition_in(folder.require(api.Invite))))
        return number, fetch(member.link, view.rounds[number].model, size, "the current model")


def _require_fit(member: Membership, view: LedgerView) -> LedgerView:
    """Returns a view whose model may be used. Version 1 of the rules shows a taint only request by request."""
    if versions.numbered(view.federation.version).shows_taint:
        view = member.read(taint=True)
        tainting = list(view.reply.tainting)
    else:
        lineages = {which: member.read(request=which).reply.verdict.lineage for which in view.head.unfinished}
        tainting = [which for which, lineage in lineages.items() if lineage == pb.TAINTED]
    require_fit(view.head, tainting)
    return view

"""Runs `fl-node leave`, whether or not `fl-node start` is running on the folder."""

import hashlib
import time
from pathlib import Path

from filelock import Timeout

from fl_core.base.clock import now_ms
from fl_core.base.errors import BadInput
from fl_core.messages import armour
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import encode, request_id
from fl_nodes.client.session import connected
from fl_nodes.commands.start import Say, cached_learner, definition_in, finish_leaving, note_erased, read_records, run
from fl_nodes.erasure import erased_lists, refiling
from fl_nodes.erasure.leaver import NO_WATERMARK, describe_mark
from fl_nodes.journal import Erasure, ErasureStage, NodeFolder
from fl_nodes.participant import Participant, State

SHOWS_RECORDS = (
    "This federation's watermark is made from single records, slightly changed, and its test shows them to the "
    "operator. `fl-node leave --now` leaves without it."
)
NO_MARK_BY_DEFAULT = "A partial erasure makes no watermark unless --mark is given, so its verdict will rest on lineage."
_GLANCE_SECONDS = 0.2


def leave(
    folder: NodeFolder,
    record_list: Path | None,
    marking_seconds: float,
    output: Path | None,
    confirm: Say,
    say: Say,
    *,
    mark: bool = False,
) -> bytes:
    """Asks for an erasure and returns the request's id. Repeating it carries on, and never makes a second request."""
    folder.require(api.Credentials)
    forget = fingerprints_of(folder, record_list, say) if record_list else set()
    if _carried_on(folder, forget) is None:
        if forget and forget <= folder.forgotten():
            raise BadInput("an earlier request covers all of those records; see `fl-node status`")
        if marking_seconds and forget and not mark:
            say(NO_MARK_BY_DEFAULT)
        elif marking_seconds and definition_in(folder.require(api.Invite)).watermark == "a2e":
            say(SHOWS_RECORDS)
        what = "those records" if forget else "this site, which cannot rejoin,"
        confirm(f"Ask for {what} to be erased from the federation's models?")
    begin_erasure(folder, forget, marking_seconds=marking_seconds, offline=bool(output), time_ms=now_ms(), mark=mark)
    try:
        request = carry_out(folder, say).progress.request
    finally:
        if record_list:
            _save_beside(record_list, folder, say)
    if output:
        armour.save(output, pb.Filing(request=request))
    return request_id(request)


def _save_beside(record_list: Path, folder: NodeFolder, say: Say) -> None:
    """Saves the erased records outside the node's folder, so that they do not share its fate."""
    erased, source = erased_lists.exported(folder), record_list.resolve()
    # Named by its contents, so that it never replaces a file with lists that this folder lacks.
    path = source.with_name(f"{source.name}.{hashlib.sha256(encode(erased)).hexdigest()[:8]}.erased")
    try:
        armour.save(path, erased)
    except OSError as error:
        say(f"{path} cannot be written ({error}). Run `fl-node export-erased -o FILE`, and keep that file.")
    else:
        say(f"Keep {path} apart from the node's folder. An older backup of the folder cannot train without it.")


def fingerprints_of(folder: NodeFolder, record_list: Path, say: Say) -> set[bytes]:
    """Returns the fingerprints of the listed records, and says which records those are."""
    from fl_nodes.data.reader import shown
    from fl_nodes.erasure.record_list import read_list

    setup = folder.require(api.Setup)
    records = read_records(folder.require(api.Invite), setup)
    everything, indices = records.examples.fingerprints(), read_list(record_list, records, setup.id_column)
    listed = {everything[index] for index in indices}
    if listed | note_erased(folder, records) >= set(everything):
        raise BadInput("that would leave no records; run `fl-node leave` without --records to leave altogether")
    described = shown([*map(records.describe, indices)])
    say(f"{record_list} names {len(indices):,} of {len(everything):,} records: {described}")
    if twins := sorted({index for index, each in enumerate(everything) if each in listed}.difference(indices)):
        same = "id" if setup.id_column else "contents"
        say(f"{len(twins):,} more have the same {same}, so they go too: {shown([*map(records.describe, twins)])}")
    return listed


def begin_erasure(
    folder: NodeFolder, forget: set[bytes], *, marking_seconds: float, offline: bool, time_ms: int, mark: bool = False
) -> None:
    """Starts an erasure, or changes the one under way. Records to forget are out of use from this moment.

    A partial erasure marks the model only if `mark` asks for it.
    """
    why_unmarked = ""
    if not marking_seconds or (forget and not mark):
        why_unmarked = "it was skipped"
    elif folder.last_turn() is None:  # marking would give a model its first debt to this site
        why_unmarked = "this site has sent no update, so there is nothing to forget"
    options = api.ErasureOptions(
        partial=bool(forget),
        offline=offline,
        give_up_ms=time_ms if why_unmarked else time_ms + int(1000 * marking_seconds),
        why_unmarked=why_unmarked,
    )
    if current := _carried_on(folder, forget):
        if current.options.give_up_ms < options.give_up_ms:
            options.give_up_ms, options.why_unmarked = current.options.give_up_ms, current.options.why_unmarked
        folder.save_options(current.number, options)
    else:
        last = folder.erasure()
        folder.save_options(last.number + 1 if last else 1, options, forget)


def _carried_on(folder: NodeFolder, forget: set[bytes]) -> Erasure | None:
    """Returns the unfinished erasure that this `leave` repeats, if any.

    Any other takes the place of an unfinished partial one, since a request covers all of the site's earlier updates.
    """
    current = folder.unfinished_erasure()
    if current and forget and not current.options.partial:
        raise BadInput("this site is leaving altogether, which covers those records; `fl-node leave` carries that on")
    return current if current and current.options.partial == bool(forget) and forget <= folder.forgotten() else None


def carry_out(folder: NodeFolder, say: Say) -> Erasure:
    """Marks, signs and files the request, or waits while a running `fl-node start` does so."""
    learner = cached_learner(folder, folder.require(api.Invite), folder.require(api.Setup), say)

    def is_signed() -> bool:
        return folder.erasures()[-1].stage is not ErasureStage.MARKING

    shown = ""
    with connected(folder) as member:
        participant = Participant(member, learner, say)
        if (last := folder.erasures()[-1]).progress.filed and not last.options.offline:
            refiling.make_good(member, member.read(), say)
        while not is_signed():
            try:
                with folder.running:
                    run(participant, say, lambda: is_signed() or participant.state is State.DEPARTED)
                if not is_signed():
                    raise BadInput("this site has already left, by a request that was made elsewhere")
            except Timeout:
                doing = _describe_marking(folder.erasures()[-1])
                if doing != shown:
                    say(doing)
                shown = doing
                time.sleep(_GLANCE_SECONDS)
        if shown and (shortfall := folder.erasures()[-1].progress.shortfall):
            say(f"{NO_WATERMARK}: {shortfall}")
        finish_leaving(participant)
    return folder.erasures()[-1]


def _describe_marking(erasure: Erasure) -> str:
    progress = erasure.progress
    if progress.HasField("mark"):
        return describe_mark(progress.mark)
    if erasure.options.give_up_ms <= now_ms():
        return "the running node is signing the request"
    if progress.coin_model:
        return "the running node is marking"
    return "the running node will commit to its probes in its next turn"

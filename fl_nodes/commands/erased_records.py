"""Runs `fl-node export-erased` and `import-erased`, which carry a site's erased records from one folder to another."""

from collections.abc import Sequence
from pathlib import Path

from fl_core.base.errors import BadInput, Failed, require_format
from fl_core.base.spelling import folded
from fl_core.messages import armour
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.signing import request_id
from fl_nodes.client.session import connected
from fl_nodes.commands.start import Say, read_records
from fl_nodes.erasure import erased_lists
from fl_nodes.journal import NodeFolder


def export_erased(folder: NodeFolder, output: Path) -> int:
    """Writes the erased records' fingerprints with each request's list, and returns how many records there are."""
    folder.require(api.Credentials)
    erased = erased_lists.exported(folder)
    armour.save(output, erased)
    return len(erased.fingerprints)


def import_erased(folder: NodeFolder, files: Sequence[Path], confirm: Say, say: Say) -> None:
    """Asks the ledger which lists this node lacks, and takes them from the files. It fails if any is still lacking."""
    with connected(folder) as member:
        erased_lists.hear(member, member.read())
    take_lists(folder, files, confirm, say)


def take_lists(folder: NodeFolder, files: Sequence[Path], confirm: Say, say: Say) -> None:
    """Takes each file as one that a node wrote, or else as a list that was given to `leave --records`."""
    listed: set[bytes] = set()  # out of use only once they match a request, so that a wrong file costs nothing
    for path in files:
        if armour.holds(path, api.ErasedRecords):
            _take_exported(folder, path)
        else:
            listed |= _listed_in(folder, path)
        for signed in erased_lists.missing(folder):
            erased_lists.accept(folder, signed, folder.forgotten() | listed)
    for signed in filter(erased_lists.is_uncommitted, erased_lists.missing(folder)):
        confirm(
            f"Request {request_id(signed).hex()} commits to no list, so nothing can check it. Is every record that it "
            f"erased among the {len(folder.forgotten() | listed):,} now known here, or deleted from the data?"
        )
        folder.forget(listed)
        erased_lists.take_word(folder, signed)
    if lacking := erased_lists.missing(folder):
        raise Failed(
            f"this node still lacks the list of request {', '.join(request_id(each).hex() for each in lacking)}, and "
            "does not train. Give the .erased file of that request or a later one; or the lists that were given to "
            "`leave --records` since this folder was copied, oldest first"
        )
    say(f"This node has the list of every request in its name, and leaves out {len(folder.forgotten()):,} records.")


def _take_exported(folder: NodeFolder, path: Path) -> None:
    erased = armour.load(path, api.ErasedRecords)
    require_format(path, erased.format, erased_lists.FORMAT)
    lists = {each.request: each for each in erased.lists}
    wanted = [signed for signed in erased_lists.missing(folder) if request_id(signed) in lists]
    if not wanted and not any(map(folder.has_list, lists)):
        raise BadInput(f"{path} has the list of no request in this node's name; is it another site's?")
    if folded(erased.id_column) != folded(folder.require(api.Setup).id_column):
        raise BadInput(
            f"the records in {path} are known again only with --id-column {erased.id_column!r}. "
            "Start the node once with that option, and run this again"
        )
    folder.forget(erased.fingerprints)
    for signed in wanted:
        given = lists[request_id(signed)]
        if erased_lists.is_uncommitted(signed):
            folder.keep_list(given)
        else:
            erased_lists.accept(folder, signed, set(given.fingerprints), given.secret)


def _listed_in(folder: NodeFolder, path: Path) -> set[bytes]:
    from fl_nodes.erasure.record_list import read_list

    setup = folder.require(api.Setup)
    records = read_records(folder.require(api.Invite), setup)
    fingerprints = records.examples.fingerprints()
    return {fingerprints[index] for index in read_list(path, records, setup.id_column)}

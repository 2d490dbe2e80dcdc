"""Writes a bundle of a ledger that has just passed its checks. Erased files are never put in."""

from dataclasses import dataclass
from pathlib import Path

from chaincode.erasure import lineage
from chaincode.rounds.expiry import is_expired_update
from fedwitness.audit.check_result import counted
from fedwitness.audit.checks.examination import Examination
from fedwitness.audit.evidence import bundle
from fl_core.base.errors import BadInput
from fl_core.base.files import replacing
from fl_core.terminal.progress import progress


@dataclass(frozen=True)
class Exported:
    """How much went into a bundle."""

    blocks: int
    files: int
    unavailable: int  # files that were asked for and could not be had


def export(examination: Examination, path: Path, *, with_files: bool) -> Exported:
    evidence, state = examination.evidence, examination.state
    if len(examination.unrecorded.filings) > bundle.MAX_FILINGS:
        raise BadInput(f"a bundle holds at most {bundle.MAX_FILINGS} unrecorded filings; run `audit record` on some")
    wanted, written = _unerased_files(examination) if with_files else [state.federation.charter.definition], 0
    with replacing(path) as output, progress("exporting") as report:
        writer = bundle.Writer(output)
        for block in evidence.blocks():
            writer.block(block)
        for filing in examination.unrecorded.filings:
            writer.filing(filing)
        for done, digest in enumerate(wanted):
            report(done, len(wanted))
            with evidence.files([digest]) as store:
                if store.has(digest):
                    with store.stream(digest) as file:
                        writer.file(digest, store.size(digest), file)
                    written += 1
        writer.end()
    return Exported(evidence.world_state.height, written, len(wanted) - written)


def _unerased_files(examination: Examination) -> list[bytes]:
    state = examination.state
    prefix = state.files.key("")
    digests = [bytes.fromhex(key.removeprefix(prefix)) for key, _ in examination.evidence.world_state.scan(prefix)]
    files = {digest: state.files[digest] for digest in digests}
    return [d for d, file in files.items() if not (lineage.erased_under(state, file) or is_expired_update(state, file))]


def describe(exported: Exported, path: Path, *, with_files: bool) -> str:
    lines = [f"Wrote {path}, with {counted(exported.blocks, 'block')} and {counted(exported.files, 'file')}."]
    if exported.unavailable:
        lines.append(f"{counted(exported.unavailable, 'file')} could not be had, so not every round can be recomputed.")
    if with_files:
        lines.append("Updates can reveal training data. Send it privately, and delete it when an erasure is requested.")
    else:
        lines.append("It holds no models or updates. To let its rounds be recomputed, export it --with-files.")
    return "\n".join(lines)

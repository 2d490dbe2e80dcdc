"""Words what `fabric-up` and `fabric-down` tell their user."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fl_core.terminal.command import dir_option_for

if TYPE_CHECKING:
    from network.lifecycle import Outcome


def next_commands(folder: Path, outcome: "Outcome") -> list[str]:
    where = dir_option_for(folder)
    if outcome.single_party:
        return [
            f"fl-gateway invite{where} -o site1.invite",
            "fl-node start --dir site1 --invite site1.invite --data PATH",
            f"audit verify{where} --round 1",
            f"fabric-down{where}",
        ]
    if outcome.founded:
        return [f"fl-org invite{where} -o site1.ticket", f"fl-org status{where}", f"audit verify{where} --all"]
    return [f"fabric-up{where}" if outcome.operator else f"fl-org status{where}"]


def facts_of(folder: Path, outcome: "Outcome") -> dict[str, Any]:
    facts = asdict(outcome)
    return {**(facts.pop("serving") or {}), **facts, "dir": str(folder), "next": next_commands(folder, outcome)}


def render_up(folder: Path, outcome: "Outcome") -> str:
    if serving := outcome.serving:
        lines = [
            f"The federation {serving.name!r} is up, with its gateway at {serving.address}.",
            f"Genesis hash: {serving.genesis}",
        ]
    else:
        state = "is founded" if outcome.founded else "will be founded, with no more to do here, once all have joined"
        lines = [f"{outcome.organisations[0]}'s servers are up. The federation {state}."]
    if outcome.waiting_for:
        lines.append(f"Waiting for {outcome.waiting_for}.")
    lines += [f"note: {note}" for note in outcome.notes]
    lines.append("\nNext:" if outcome.founded else "\nNext, once all have joined:")
    return "\n".join([*lines, *(f"  {command}" for command in next_commands(folder, outcome))])


def render_down(folder: Path, stopped: list[str], *, deleted: bool, may_use_s3: bool) -> str:
    said = [f"Stopped {len(stopped)} servers." if stopped else "Nothing was running."]
    if not deleted:
        said.append(f"The ledger is kept; `fabric-up{dir_option_for(folder)}` resumes it.")
    elif folder.exists():
        said.append(f"Deleted the federation; {folder} stays, since it holds other files.")
    else:
        said.append(f"Deleted {folder}.")
    if deleted and may_use_s3:
        said.append("Any files in S3 are still there.")
    return " ".join(said)

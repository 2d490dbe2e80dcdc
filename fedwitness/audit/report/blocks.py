"""The pieces that a report is set from."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Block:
    """`kind` is title, note, verdict, facts, heading, subheading, paragraph, list, table, figure, command or break."""

    kind: str
    text: str = ""  # for a figure, its SVG
    label: str = ""  # a verdict's name, a figure's caption, or a table's name as a file
    tone: str = "open"
    columns: Sequence[str] = ()  # one that starts with # holds hashes or ids
    rows: Sequence[Sequence[str]] = field(default_factory=list)

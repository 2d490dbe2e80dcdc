"""Writes and reads the trust file, which a verifier gets from outside the bundle."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from fl_core.base.clock import iso, milliseconds
from fl_core.base.errors import BadInput
from fl_core.base.files import write_private

FORMAT = 1
MAX_BYTES = 1 << 16


@dataclass(frozen=True)
class Trust:
    """A ledger's genesis hash and a recent head, as someone whom the verifier trusts saw them."""

    genesis: bytes
    block: int
    head: bytes  # that block's hash
    time_ms: int | None  # when it was the newest, if it ever was to whoever made the file

    def save(self, path: Path) -> None:
        fields = {
            "format": FORMAT,
            "genesis": self.genesis.hex(),
            "block": self.block,
            "head": self.head.hex(),
            "time": iso(self.time_ms) if self.time_ms else None,
        }
        write_private(path, json.dumps(fields, indent=2).encode() + b"\n")

    @classmethod
    def load(cls, path: Path) -> "Trust":
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ValueError("it is too large")
            fields = json.loads(path.read_bytes())
            if fields["format"] != FORMAT:
                raise ValueError(f"it has format {fields['format']!r}, and this release reads format {FORMAT}")
            genesis, head, block = bytes.fromhex(fields["genesis"]), bytes.fromhex(fields["head"]), fields["block"]
            moment = None if fields["time"] is None else datetime.fromisoformat(fields["time"])
            if len(genesis) != 32 or len(head) != 32 or type(block) is not int or not 0 <= block < 2**63:
                raise ValueError("it needs two hashes of 64 hexadecimal digits and a block number")
            if moment and (moment.tzinfo is None or not 1970 < moment.year < 9000):
                raise ValueError("its time needs a time zone and a year after 1970")
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise BadInput(f"{path} is not a trust file: {reason}. `audit trust -o FILE` writes one") from None
        return cls(genesis, block, head, milliseconds(moment) if moment else None)

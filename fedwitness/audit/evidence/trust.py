"""Writes and reads the trust file, which a verifier gets from outside the bundle."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from fedwitness.audit.evidence.filings import subject_of
from fedwitness.audit.evidence.search import Search
from fl_core.base.clock import iso, milliseconds
from fl_core.base.errors import BadInput, TooNew
from fl_core.base.files import write_private
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import BadMessage, decode

FORMAT = 2
MAX_BYTES = 64 << 20


@dataclass(frozen=True)
class Trust:
    """What someone whom the verifier trusts saw: the genesis hash, a recent head, and what no block can show."""

    genesis: bytes
    block: int
    head: bytes  # that block's hash
    time_ms: int | None  # when it was the newest, if it ever was to whoever made the file
    filings: Sequence[bytes] = ()  # those that its maker held and the ledger did not
    search: Search = field(default_factory=Search)  # its maker's, for deleted files

    def save(self, path: Path) -> None:
        found = {
            "kept": sorted(digest.hex() for digest in self.search.kept),
            "alleged": sorted(digest.hex() for digest in self.search.alleged),
            "complete": not self.search.trouble,
        }
        # A reader of format 1 passes over the last two fields, which it may only while they hold no bad news.
        has_bad_news = self.filings or self.search.kept or self.search.alleged
        fields = {
            "format": FORMAT if has_bad_news else 1,
            "genesis": self.genesis.hex(),
            "block": self.block,
            "head": self.head.hex(),
            "time": iso(self.time_ms) if self.time_ms else None,
            "unrecorded": [{"request": _request_in(each), "filing": each.hex()} for each in self.filings],
            "deleted_files": found if self.search.by or self.search.trouble else None,
        }
        write_private(path, json.dumps(fields, indent=2).encode() + b"\n")

    @classmethod
    def load(cls, path: Path) -> "Trust":
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ValueError("it is too large")
            fields = json.loads(path.read_bytes())
            if fields["format"] > FORMAT:
                raise TooNew(
                    f"{path} has format {fields['format']}, and this release reads {FORMAT}; upgrade fedwitness"
                )
            if fields["format"] == 1:
                fields = {"unrecorded": [], "deleted_files": None} | fields
            genesis, head, block = bytes.fromhex(fields["genesis"]), bytes.fromhex(fields["head"]), fields["block"]
            moment = None if fields["time"] is None else datetime.fromisoformat(fields["time"])
            if len(genesis) != 32 or len(head) != 32 or type(block) is not int or not 0 <= block < 2**63:
                raise ValueError("it needs two hashes of 64 hexadecimal digits and a block number")
            if moment and (moment.tzinfo is None or not 1970 < moment.year < 9000):
                raise ValueError("its time needs a time zone and a year after 1970")
            time_ms = milliseconds(moment) if moment else None
            filings = [bytes.fromhex(each["filing"]) for each in fields["unrecorded"]]
            if [_request_in(each) for each in filings] != [each["request"] for each in fields["unrecorded"]]:
                raise ValueError("an unrecorded filing is not of the request that it is listed under")
            return cls(genesis, block, head, time_ms, filings, _search_in(fields["deleted_files"], block))
        except (ValueError, KeyError, TypeError, RecursionError, BadMessage) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise BadInput(f"{path} is not a trust file: {reason}. `audit trust -o FILE` writes one") from None


def _request_in(filing: bytes) -> str:
    return subject_of(decode(pb.Filing, filing)).hex()


def _search_in(found: dict[str, Any] | None, block: int) -> Search:
    if found is None:
        return Search()
    kept, alleged = (frozenset(map(bytes.fromhex, found[name])) for name in ("kept", "alleged"))
    trouble = "" if found["complete"] is True else "the trust file's maker could not look everywhere"
    return Search("the trust file's maker", kept, alleged, trouble, block)

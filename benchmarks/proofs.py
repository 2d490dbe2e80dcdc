"""The accumulator's proofs, beside those of the npm library that the MPFL authors used."""

import hashlib
import json
from pathlib import Path

from benchmarks.bench import Bench, Benchmark, Figures, timed
from benchmarks.peers import installing
from benchmarks.table import Row, Target
from chaincode.crypto.accumulator import accumulate, bucket_value, verify_absent, verify_member, witnesses

_DOCK = f"crypto-wasm-ts {installing.DOCK_VERSION}"


def _inputs(bench: Bench) -> tuple[list[bytes], int]:
    """The members, and how often to repeat."""
    return [hashlib.sha256(b"%d" % number).digest() for number in range(bench.size(1000, 40))], bench.size(5, 1)


def _ours(bench: Bench) -> Figures:
    members, repeats = _inputs(bench)
    member, outsider, values = members[0], bytes(32), accumulate(members)
    *present, absent = witnesses(members, [*members, outsider])
    for digest, witness in zip(members, present, strict=True):
        verify_member(bucket_value(values, digest), digest, witness)
    works = {
        "verify": (10 * repeats, lambda: verify_member(bucket_value(values, member), member, present[0])),
        "verify absent": (10 * repeats, lambda: verify_absent(bucket_value(values, outsider), outsider, absent)),
        "witnesses": (repeats, lambda: witnesses(members, members)),
    }
    return {name: min(timed(work) for _ in range(count)) for name, (count, work) in works.items()}


def _dock(bench: Bench) -> Figures:
    members, repeats = _inputs(bench)
    (bench.folder / "members").write_text("\n".join(digest.hex() for digest in members))
    script = Path(installing.__file__).with_name("dock.js")
    return json.loads(bench.run("node", script, "members", repeats, env=installing.dock(bench)))


PROOFS = Benchmark(
    [
        Row("verify one proof", "verify", Target("times", 8), _DOCK, "dock verify"),
        Row("the same", "verify", Target("under", 0.003)),
        Row("verify one proof of absence", "verify absent", Target("under", 0.003)),
        Row("all witnesses for 1,000 members", "witnesses", Target("within", 7), _DOCK, "dock witnesses"),
    ],
    {"ours": _ours, "npm": _dock},
)

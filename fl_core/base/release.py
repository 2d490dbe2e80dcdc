"""Says which release of fedwitness this is."""

import hashlib
from functools import cache
from pathlib import Path

RELEASE = "0.2.0"

_PACKAGES = ("fl_core", "chaincode", "fl_nodes", "gateway", "network", "fedwitness")


@cache
def code_digest() -> str:
    """Returns a digest of this release's source, which also tells apart two checkouts with one release number."""
    root, digest = Path(__file__).parents[2], hashlib.sha256()
    for path in sorted(path for package in _PACKAGES for path in (root / package).rglob("*.py")):
        digest.update(path.relative_to(root).as_posix().encode() + b"\0" + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()

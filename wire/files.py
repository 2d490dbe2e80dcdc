"""Writing a small file so that a crash leaves the old contents or the new, readable by its owner alone."""

import os
import tempfile
from pathlib import Path


def write_private(path: Path, contents: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
        draft.write(contents)
        draft.flush()
        os.fsync(draft.fileno())
    os.replace(draft.name, path)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

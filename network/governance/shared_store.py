"""Pointing an organisation's folder at the store that all of them use, which never moves a file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fl_core.base.errors import BadInput
from fl_core.base.files import write_private
from fl_core.store.api import configure_store, open_store
from fl_core.store.location import FILE
from fl_core.store.ownership import known_to


@contextmanager
def tried_store(folder: Path, url: str, expected: bytes | None = None) -> Iterator[Path]:
    """A passing folder that uses `url`, with this organisation's own credentials. The store must hold `expected`."""
    if not url.startswith("s3://"):
        raise BadInput("separate organisations need a store that all of them reach: give --store s3://BUCKET/PREFIX")
    with tempfile.TemporaryDirectory() as name:
        configure_store(Path(name), url, on_ledger=known_to(folder, lambda digest: digest == expected))
        if expected and not open_store(Path(name)).has(expected):
            raise BadInput(f"{url} lacks the federation's files; is AWS_ENDPOINT_URL the one that the operator uses?")
        yield Path(name)


def adopt_store(trial: Path, folder: Path) -> None:
    write_private(folder / FILE, (trial / FILE).read_bytes())

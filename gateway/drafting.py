"""Stores a new federation's definition and initial model for `fl-org join`, which does not load PyTorch itself."""

from pathlib import Path

import click

from gateway.initial_model import store_initial
from wire import federation
from wire.command import Command, existing_file, federation_dir, new_file
from wire.files import write_private
from wire.store import open_store


@click.command(cls=Command)
@federation_dir
@click.option("--config", type=existing_file)
@click.option("--output", type=new_file, required=True, help="Gets the two digests.")
def main(folder: Path, config: Path | None, output: Path) -> None:
    settings = federation.load(config) if config else federation.Settings()
    write_private(output, b"".join(store_initial(folder, open_store(folder), settings, None)))


if __name__ == "__main__":
    main()

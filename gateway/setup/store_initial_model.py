"""Stores a new federation's definition and initial model for `fl-org join`, which does not load PyTorch itself."""

from pathlib import Path

import click

from chaincode import federation_yaml
from fl_core.base.files import write_private
from fl_core.store.api import open_store
from fl_core.terminal.command import Command, existing_file, federation_dir, new_file
from gateway.setup.initial_model import store_initial


@click.command(cls=Command)
@federation_dir
@click.option("--config", type=existing_file)
@click.option("--output", type=new_file, required=True, help="Gets the two digests.")
def main(folder: Path, config: Path | None, output: Path) -> None:
    settings = federation_yaml.load(config) if config else federation_yaml.Settings()
    write_private(output, b"".join(store_initial(folder, open_store(folder), settings, None)))


if __name__ == "__main__":
    main()

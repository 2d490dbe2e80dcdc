"""python -m benchmarks."""

import os
import signal
from pathlib import Path

import click

from fedwitness.lab.data import sample
from fl_core.terminal.command import Command, new_file

# Before NumPy and PyTorch read it: every side gets all the cores, unless a benchmark says otherwise.
os.environ.pop("OMP_NUM_THREADS", None)
# An installed package has its bytecode, and commands are timed as they then start.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

from benchmarks import suite
from benchmarks.peers.installing import CACHE

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


@click.command(cls=Command, epilog=f"The benchmarks: {', '.join(suite.BENCHMARKS)}.")
@click.argument("names", metavar="[NAME]...", nargs=-1, type=click.Choice(list(suite.BENCHMARKS)))
@click.option("--json", "saved", type=new_file, help=f"Where results are kept.  [default: in {CACHE}]")
@click.option(
    "--data",
    type=click.Path(resolve_path=True, path_type=Path),
    help=f"Fashion-MNIST's four IDX files.  [default: {FASHION_MNIST}]",
)
@click.option("--quick", is_flag=True, help="At a reduced size, to see that it runs. No target is judged.")
@click.option("--write-docs", is_flag=True, help="Put the saved results in docs/speed.md. Runs only what is named.")
def main(names: tuple[str, ...], saved: Path | None, data: Path | None, quick: bool, write_docs: bool) -> None:
    """Time fedwitness beside its peers: the named benchmarks, or all."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as with Ctrl-C, what it started is stopped
    saved = saved or CACHE / ("quick.json" if quick else "results.json")
    data = data or (sample.FOLDER if quick else FASHION_MNIST)
    chosen = names or tuple(suite.BENCHMARKS)
    suite.run(names if write_docs else chosen, saved, data, quick, lambda line: click.echo(line, err=True))
    click.echo(suite.render(chosen, saved))
    if write_docs:
        suite.write_docs(saved)


if __name__ == "__main__":
    main()

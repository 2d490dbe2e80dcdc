"""Gives every command line its shared options, and exits without tracebacks.

Commands import their work inside the callback, so that `--help` loads little more than click.
"""

import json
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from fl_core.base.errors import Problem
from fl_core.base.release import RELEASE

_EXTRA_OF = {
    **dict.fromkeys(("torch", "torchvision", "PIL", "soundfile", "matplotlib"), "torch"),
    **dict.fromkeys(("docker", "testcontainers"), "docker"),
}
_version_option = click.version_option(RELEASE, message="fedwitness %(version)s")


class Command(click.Command):
    """A command that prints a Problem as one line and exits with its status."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _version_option(self)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (Problem, OSError) as problem:
            click.echo(f"error: {problem}", err=True)
            ctx.exit(problem.exit_status if isinstance(problem, Problem) else 3)
        except ModuleNotFoundError as missing:
            package = (missing.name or "").partition(".")[0]
            if package not in _EXTRA_OF:
                raise
            extra = _EXTRA_OF[package]
            click.echo(f"error: this needs {package}; install fedwitness with its extra, as '.[{extra}]'", err=True)
            ctx.exit(3)


class Group(click.Group):
    """A group whose commands are each a Command."""

    command_class = Command

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _version_option(self)


def dir_option(default: str, holds: str) -> Callable[[Any], Any]:
    folder = click.Path(file_okay=False, resolve_path=True, path_type=Path)
    return click.option("--dir", "folder", type=folder, default=default, show_default=True, help=holds)


federation_dir = dir_option("federation", "The federation's folder.")
pretrained_option = click.option(
    "--pretrained", is_flag=True, help="Write a new folder instead, by the model's own save_pretrained, as for PEFT."
)
force_option = click.option("--force", is_flag=True, help="Write it even if it is to be erased, or not yet retrained.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
log_format_option = click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    envvar="FEDWITNESS_LOG_FORMAT",
    show_default=True,
    show_envvar=True,
    help="With json, one object a line on standard output.",
)
store_option = click.option(
    "--store",
    metavar="s3://BUCKET/PREFIX|folder",
    help="Where to keep models and updates; any that exist are moved. S3 takes AWS_* variables. Remembered.",
)
existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)
new_file = click.Path(dir_okay=False, path_type=Path)
config_option = click.option(
    "--config",
    type=existing_file,
    default=lambda: "federation.yaml" if Path("federation.yaml").is_file() else None,
    help="The federation's settings.  [default: federation.yaml, if it is here]",
)


def _listener_option(name: str, does: str) -> Any:
    text = f"{does} A bare port means loopback."
    return click.option(
        f"--{name}", metavar="[ADDR:]PORT", envvar=f"FEDWITNESS_{name.upper()}", show_envvar=True, help=text
    )


health_option = _listener_option("health", "Answer gRPC health checks there, without TLS.")
metrics_option = _listener_option("metrics", "Serve Prometheus metrics there.")


def dir_option_for(folder: Path) -> str:
    """Returns the --dir that a suggested command needs: none for the default folder."""
    return "" if folder == Path("federation").resolve() else f" --dir {shlex.quote(str(folder))}"


def show(result: Any, text: str, as_json: bool) -> None:
    click.echo(json.dumps(result, indent=2) if as_json else text)

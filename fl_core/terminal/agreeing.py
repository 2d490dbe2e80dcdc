"""How a command shows what it agrees to, and asks or takes `--yes`."""

from collections.abc import Callable

import click

yes_option = click.option("--yes", is_flag=True, help="Show what is being agreed to, but do not ask.")


def asking(yes: bool, *, abort: bool) -> Callable[[str], bool]:
    def ask(question: str) -> bool:
        if yes:
            click.echo(f"{question} yes", err=True)
        return yes or click.confirm(question, abort=abort, err=True)

    return ask

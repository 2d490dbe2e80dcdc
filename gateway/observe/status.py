"""Renders `fl-gateway status`. The running gateway keeps a copy on disk, so the command needs no ledger."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from gateway.federation.folder import Home

_POLL_SECONDS = 0.5


def render(status: dict[str, Any]) -> str:
    return "\n".join(f"{label:<14}{text}" for label, text in _rows(status))


def follow(home: Home, as_json: bool) -> None:
    """Shows the status until Ctrl-C. Into a pipe it prints the whole status at each change."""
    with suppress(KeyboardInterrupt):
        if sys.stdout.isatty() and not as_json:
            _show_live(home)
        else:
            for status in _changes(home):
                print(json.dumps(status) if as_json else render(status) + "\n", flush=True)


def _rows(status: dict[str, Any]) -> list[tuple[str, str]]:
    running, extra = status["running"], max(status["trained"] - status["rounds"], 0)  # as when reopened for marking
    training = f"{status['trained'] - extra} of {status['rounds']} rounds"
    rows = [
        ("federation", f"{status['name']} ({status['ledger']} ledger)"),
        ("gateway", f"serving at {status['address']}" if running else "not running; this is how it last stood"),
        ("health", running and status.get("health")),
        ("metrics", running and status.get("metrics")),
        ("genesis", status["genesis"]),
        ("participants", f"{status['enrolled']} enrolled"),
        ("training", f"{training}, and {extra} more" if extra else training),
        ("model", f"{status['model']} (round {status['model_round']})"),
        ("waiting for", status["waiting_for"]),
        ("held up by", status["trouble"]),
    ]
    for each in status["requests"]:  # a status that an earlier release left has no headline
        rows.append(("request", f"{each['id']}  {each.get('headline', each['verdict'])}, due {each['deadline']}"))
    return [(label, text) for label, text in rows if text]


def _changes(home: Home) -> Iterator[dict[str, Any]]:
    shown = None
    while True:
        status = home.last_status()
        if status != shown:
            shown = status
            yield status
        time.sleep(_POLL_SECONDS)


def _show_live(home: Home) -> None:
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Column, Table
    from rich.text import Text

    with Live(auto_refresh=False) as live:
        for status in _changes(home):
            table = Table(Column(style="bold", no_wrap=True), Column(overflow="fold"), show_header=False)
            for label, text in _rows(status):
                table.add_row(label, Text(text, "red" if label == "held up by" else ""))  # as Text, never as markup
                if label == "training":
                    table.add_row("", ProgressBar(status["rounds"], status["trained"], width=40))
            live.update(table, refresh=True)

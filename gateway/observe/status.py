"""Renders `fl-gateway status`. The running gateway keeps a copy on disk, so the command needs no ledger."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fl_core.base.clock import DAY_MS, now_ms, stamp
from gateway.federation.folder import Home

_POLL_SECONDS = 0.5
_MOST_NAMED = 10


def render(status: dict[str, Any]) -> str:
    return table(_rows(status))


def table(rows: list[tuple[str, str]]) -> str:
    return "\n".join(f"{label:<14}{text}" for label, text in rows)


def follow(home: Home, as_json: bool) -> None:
    """Shows the status until Ctrl-C. Into a pipe it prints the whole status at each change."""
    with suppress(KeyboardInterrupt):
        if sys.stdout.isatty() and not as_json:
            _show_live(home)
        else:
            for status in _changes(home):
                print(json.dumps(status) if as_json else render(status) + "\n", flush=True)


def exit_status(status: dict[str, Any]) -> int:
    """Returns 3 while something holds the federation up, or its state cannot be told."""
    return 3 if status.get("trouble") else 0


def rows_of(status: dict[str, Any]) -> list[tuple[str, str]]:
    """Returns the rows that every organisation's status has. One that release 0.1.0 left lacks some of the facts."""
    troubled = [each for each in status.get("servers", ()) if each["trouble"]]
    rows = [("server", "{organisation}'s {server} {trouble}".format_map(each)) for each in troubled]
    if status.get("servers") and not troubled and status.get("running", True):
        rows.append(("servers", "all answer, their clocks agree, and the store can be read"))
    if releases := {name: release for name, release in status.get("releases", {}).items() if release}:
        which = ", ".join(f"{name} runs {release}" for name, release in releases.items())
        different = set(releases.values())
        rows.append(("releases", f"DIFFER: {which}" if len(different) > 1 else different.pop()))
    if "model" in status:
        rows += _ledger_rows(status)
    return [*rows, ("held up by", status["trouble"])] if status["trouble"] else rows


def _ledger_rows(status: dict[str, Any]) -> list[tuple[str, str]]:
    extra = max(status["trained"] - status["rounds"], 0)  # as when reopened for marking
    training = f"{status['trained'] - extra} of {status['rounds']} rounds"
    well = not status["trouble"]  # or the sites would be blamed for what they cannot help
    rows = [
        ("rules", f"version {status.get('rules_version', 1)}"),
        ("participants", f"{status['enrolled']} enrolled"),
        ("training", f"{training}, and {extra} more" if extra else training),
        ("model", f"{status['model']} (round {status['model_round']})"),
        ("waiting for", status["waiting_for"] if well else ""),
        ("missing", _some(list(map(_site, status.get("missing", ())))) if well else ""),
        ("left out", _some([f"{_site(s)} of its last {s['rounds']} rounds" for s in status.get("left_out", ())])),
        ("deadline", _time_left(status.get("next_deadline_ms"))),
    ]
    for each in status["requests"]:
        rows.append(("request", f"{each['id']}  {each.get('headline', each['verdict'])}, due {each['deadline']}"))
    return [(label, text) for label, text in rows if text]


def _rows(status: dict[str, Any]) -> list[tuple[str, str]]:
    running = status["running"]
    rows = [
        ("federation", f"{status['name']} ({status['ledger']} ledger)"),
        ("gateway", f"serving at {status['address']}" if running else "not running; this is how it last stood"),
        ("health", running and status.get("health")),
        ("metrics", running and status.get("metrics")),
        ("genesis", status["genesis"]),
    ]
    return [(label, text) for label, text in rows if text] + rows_of(status)


def _site(site: dict[str, Any]) -> str:
    return f"{site['label']} ({site['participant'][:8]})" if site["label"] else site["participant"][:8]


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _time_left(deadline_ms: int | None) -> str:
    if deadline_ms is None:
        return ""
    days = (deadline_ms - now_ms()) / DAY_MS
    left = f"{days:.1f} days left" if days >= 0 else f"OVERDUE by {-days:.1f} days"
    return f"{left} for the nearest request that is not met ({stamp(deadline_ms)})"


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
            shown = Table(Column(style="bold", no_wrap=True), Column(overflow="fold"), show_header=False)
            for label, text in _rows(status):
                shown.add_row(label, Text(text, "red" if label == "held up by" else ""))  # as Text, never as markup
                if label == "training":
                    shown.add_row("", ProgressBar(status["rounds"], status["trained"], width=40))
            live.update(shown, refresh=True)

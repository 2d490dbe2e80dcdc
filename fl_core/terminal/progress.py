"""Shows progress on long work: a bar on a terminal, an occasional line in a log, and nothing for quick work."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

Report = Callable[[int, int], None]  # how much is done, of how much

_QUIET_SECONDS = 1
_SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress(label: str) -> Iterator[Report]:
    terminal = sys.stderr.isatty()
    due = time.monotonic() + (_QUIET_SECONDS if terminal else _SECONDS_BETWEEN_LINES)
    bar: Report | None = None

    def report(done: int, total: int) -> None:
        nonlocal due, bar
        if time.monotonic() < due:
            return
        if terminal:
            bar = bar or _start_bar(label, stack)
            bar(done, total)
        else:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            print(f"{label}: {done / max(total, 1):.0%}", file=sys.stderr, flush=True)

    with ExitStack() as stack:
        yield report


def _start_bar(label: str, stack: ExitStack) -> Report:
    from rich.console import Console
    from rich.progress import Progress

    bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
    task = bar.add_task(label)
    return lambda done, total: bar.update(task, completed=done, total=total)

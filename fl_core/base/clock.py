"""Converts and prints time as the ledger counts it: milliseconds since 1970, UTC."""

import calendar
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

Clock = Callable[[], int]
DAY_MS = 86_400_000
_EPOCH = datetime.fromtimestamp(0, UTC)
_TICK = timedelta(milliseconds=1)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def one_month_after(time_ms: int) -> int:
    """Returns the same time on the same day of the next month, or on its last day if that month is shorter."""
    start = moment(time_ms)
    year, month = start.year + start.month // 12, start.month % 12 + 1
    day = min(start.day, calendar.monthrange(year, month)[1])
    return milliseconds(start.replace(year=year, month=month, day=day))


def stamp(time_ms: int) -> str:
    return f"{moment(time_ms):%Y-%m-%d %H:%M:%S} UTC"


def iso(time_ms: int) -> str:
    return moment(time_ms).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def moment(time_ms: int) -> datetime:
    return _EPOCH + time_ms * _TICK


def milliseconds(when: datetime) -> int:
    return (when - _EPOCH) // _TICK

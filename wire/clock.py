"""Time as the ledger counts it: milliseconds since 1970, UTC."""

import calendar
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

Clock = Callable[[], int]
_EPOCH = datetime.fromtimestamp(0, UTC)
_TICK = timedelta(milliseconds=1)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def one_month_after(time_ms: int) -> int:
    """The same time on the same day of the next month, or on its last day if it is shorter."""
    moment = _EPOCH + time_ms * _TICK
    year, month = moment.year + moment.month // 12, moment.month % 12 + 1
    day = min(moment.day, calendar.monthrange(year, month)[1])
    return (moment.replace(year=year, month=month, day=day) - _EPOCH) // _TICK


def stamp(time_ms: int) -> str:
    return f"{_EPOCH + time_ms * _TICK:%Y-%m-%d %H:%M:%S} UTC"


def iso(time_ms: int) -> str:
    return (_EPOCH + time_ms * _TICK).isoformat(timespec="milliseconds").replace("+00:00", "Z")

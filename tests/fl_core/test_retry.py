import threading
from unittest.mock import Mock

import pytest

from fl_core.base.errors import Failed, Unavailable
from fl_core.base.retry import TimedOut, attempts, retry


def test_a_call_is_repeated_only_while_it_is_unavailable():
    away, heard = Unavailable("away"), []
    assert retry(Mock(side_effect=[away, away, "back"]), 60, pause=0, failed=heard.append) == "back"
    assert heard == [away, away]
    with pytest.raises(Failed, match="wrong"):
        retry(Mock(side_effect=[away, Failed("wrong"), "never"]), 60, pause=0)


def test_with_no_time_there_is_one_attempt_and_its_reason_is_kept():
    with pytest.raises(TimedOut, match="away"):
        retry(Mock(side_effect=[Unavailable("away"), "never"]), 0)


def test_attempts_end_when_they_are_stopped():
    stop = threading.Event()
    tries = attempts(pause=lambda made: 0, stop=stop)
    assert [next(tries), next(tries)] == [1, 2]
    stop.set()
    assert list(tries) == []

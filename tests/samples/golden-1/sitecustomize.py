"""Puts every Python process that makes a sample into the past, and makes its certificates last a century.

So each deadline has passed for good, and no sample changes its meaning or expires while the tests are in use.
"""

import os
import time
from datetime import UTC, datetime, timedelta

from ledger import identity

from network import configuration

_real_ns, _real_draft = time.time_ns, identity._draft
# The month that follows has no such day, which is the calendar's hard case.
_START = datetime(2025, 1, 30, 9, tzinfo=UTC)
os.environ.setdefault("GOLDEN_BEHIND_NS", str(_real_ns() - int(_START.timestamp()) * 10**9))

time.time_ns = lambda: _real_ns() - int(os.environ["GOLDEN_BEHIND_NS"])
identity._BACKDATING = datetime.now(UTC) - _START + timedelta(days=30)


def _draft(subject, issuer, key, days):
    is_invited_auditor = "CN=auditor" in subject.rfc4514_string()  # whose invite may not last so long
    return _real_draft(subject, issuer, key, days if is_invited_auditor else days + 36_500)


identity._draft = _draft

# Fabric's servers keep the true time, so they are told to bear with clients that do not.
_real_peer, _real_orderer, _WINDOW = configuration._peer_settings, configuration._orderer_settings, "900000h"


def _peer_settings(*arguments):
    settings = _real_peer(*arguments)
    settings["peer"]["authentication"]["timewindow"] = _WINDOW
    return settings


def _orderer_settings(*arguments):
    settings = _real_orderer(*arguments)
    settings["General"]["Authentication"] = {"TimeWindow": _WINDOW}
    return settings


configuration._peer_settings, configuration._orderer_settings = _peer_settings, _orderer_settings

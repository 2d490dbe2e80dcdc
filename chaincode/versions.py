"""The versions of the rules, and how they differ.

There is one contract. Where versions differ it asks `state.in_force.some_difference`, so an old transaction replays
to the same bytes. A released version never changes; docs/upgrading.md says how to add a difference.
"""

from dataclasses import dataclass

from chaincode.charters import charters_since
from fl_core.base.errors import TooNew
from fl_core.messages.generated import records_pb2 as pb


@dataclass(frozen=True)
class Version:
    """One version of the rules. Each difference is a bool: False in version 1, and True since it was made."""

    number: int
    fields_below: int  # it knows the fields and enum values of records.proto whose numbers are below this
    commits_to_records: bool = False  # a partial request may commit to the list of its records
    # A verdict waits for the deletion and the retraining, takes no one party's word, and outlives later attempts.
    one_answer: bool = False
    # A recheck must be possible: within the number of probes, and of a model that is not retired.
    checks_rechecks: bool = False
    # A request keeps every organisation's countersignature, not just the earliest.
    keeps_receipts: bool = False
    # A round that was reopened for a mark adds no depth, so it is never retrained.
    marking_adds_no_depth: bool = False
    # A test shares α among the coins that the leaver could have named, and a borderline p is not "removed".
    counts_coins: bool = False
    # A read can ask for which requests the current model is tainted.
    shows_taint: bool = False
    # Two organisations can ask for a site, and a request covers every pseudonym that its site has had.
    erases_whole_sites: bool = False
    # A watermark's probes come from a seed and have no references, and every answer to a probe is yes or no.
    seeded_probes: bool = False


V1 = Version(1, fields_below=100)
V2 = Version(
    2,
    fields_below=1000,
    commits_to_records=True,
    one_answer=True,
    checks_rechecks=True,
    keeps_receipts=True,
    marking_adds_no_depth=True,
    counts_coins=True,
    shows_taint=True,
    erases_whole_sites=True,
    seeded_probes=True,
)
KNOWN = (V1, V2)
NEWEST = V2


def numbered(number: int) -> Version:
    """Returns the version that a record names. Version 1 had no such field, so it is written as 0."""
    if number > NEWEST.number:
        raise TooNew(
            f"this federation runs version {number} of the rules, and this release knows them up to version "
            f"{NEWEST.number}; upgrade fedwitness"
        )
    return KNOWN[max(number, 1) - 1]


def as_written(version: Version) -> int:
    """Returns the number that stands for a version in a record."""
    return 0 if version.number == 1 else version.number


def in_force_at(federation: pb.Federation, time_ms: int) -> Version:
    """Returns the version that was in force at a past time."""
    upgrades = sum(upgraded_ms <= time_ms for upgraded_ms in federation.upgraded_ms)
    return numbered(numbered(charters_since(federation)[0].version).number + upgrades)

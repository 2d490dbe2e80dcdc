"""Stands in for another release, by changing which version of the rules this process takes for the newest."""

from unittest.mock import patch

from chaincode import versions
from fl_core.messages.generated import records_pb2 as pb


def release_ending_at(version):
    """Inside this context a federation is founded at `version`, and a single party's is not upgraded past it."""
    return patch.object(versions, "NEWEST", version)


def upgrade(stage):
    """Has every organisation of a Stage agree to the next version."""
    wanted = pb.Upgrade(version=stage.state.in_force.number + 1)
    for organisation in stage.state.federation.charter.organisations:
        stage.submit("upgrade", wanted, organisation.name, "admin")

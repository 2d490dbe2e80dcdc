"""Turns away nodes of release 0.1.0 once the rules have moved on. Later ones look at the version for themselves."""

from chaincode.state import LedgerState
from fl_core.base.errors import TooNew
from fl_core.base.transport import USER_AGENT
from gateway.rpc.auth import Context


def require_aware_node(state: LedgerState, context: Context) -> None:
    """Refuses a node that would train, mark and judge by version 1 of the rules where a later one is in force."""
    version = state.in_force.number
    if version > 1 and USER_AGENT not in str(dict(context.invocation_metadata() or ()).get("user-agent")):
        raise TooNew(
            f"this federation runs version {version} of the rules, which this node's release does not know; upgrade "
            "fedwitness and run the same command. `fl-node leave --now` still files a request"
        )

"""Settings that the gateway and the nodes must agree on."""

import ipaddress
from contextlib import suppress

CHUNK_BYTES = 1 << 20
MAX_MESSAGE_BYTES = 64 << 20
QUERY_BYTES = 8 << 20  # of inputs in one query, unless a single input is larger
MAX_CONFIG_BYTES = 64 << 10  # of a task's `config`, which a node fetches for each turn
# A Watch that has no news returns after this long, so that proxies and firewalls see traffic.
HEARTBEAT_SECONDS = 25
USER_AGENT = "fedwitness"  # what a node calls itself, since the release after 0.1.0


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"

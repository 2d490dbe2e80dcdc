"""Picks ports that will still be free at a restart."""

import errno
import random
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from fl_core.base.endpoints import LOOPBACK
from fl_core.base.errors import BadInput

# Below the ports that systems give to outgoing connections, one of which could be in the way at a restart.
_PORTS = range(20_000, 32_000)


@contextmanager
def fresh_ports() -> Iterator[Iterator[int]]:
    """Yields free ports. No other network picks them while the block runs, since the same UDP ports are held."""
    with ExitStack() as claims:
        yield (port for port in random.sample(_PORTS, len(_PORTS)) if _claim(port, claims) and is_free(LOOPBACK, port))


def is_free(host: str, port: int) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
    except (OSError, TypeError, UnicodeError) as error:
        if getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES):
            return False
        raise BadInput(f"{host} is not one of this machine's addresses; give one that is with --listen") from None
    return True


def _claim(port: int, claims: ExitStack) -> bool:
    try:
        claims.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind((LOOPBACK, port))
    except OSError:
        return False
    return True

"""Turns the HTTP proxy that the environment names into gRPC options.

Left to itself gRPC overlooks HTTPS_PROXY in capitals, goes direct when the scheme is left out, and sends even loopback
to the proxy.
"""

from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from fl_core.base.endpoints import split_address
from fl_core.base.errors import BadInput
from fl_core.base.transport import is_loopback


def proxy_for(address: str) -> str:
    """Returns the proxy's URL, or nothing if `address`, a host and port, is reached directly."""
    proxy = getproxies_environment().get("https", "").strip()
    if not proxy or is_loopback(split_address(address)[0]) or proxy_bypass_environment(address):
        return ""
    scheme, _, rest = proxy.rpartition("://")
    if scheme.lower() not in ("", "http"):
        raise BadInput(f"https_proxy must name an http:// proxy, not {scheme}://; the connection inside it is TLS")
    try:
        parts = urlsplit(f"http://{rest}")
        return f"http://{parts.netloc}" if parts.port else f"http://{parts.netloc}:80"
    except ValueError:
        raise BadInput("https_proxy must be http://HOST:PORT or http://USER:PASSWORD@HOST:PORT") from None


def proxy_options(address: str) -> list[tuple[str, str | int]]:
    proxy = proxy_for(address)
    return [("grpc.http_proxy", proxy)] if proxy else [("grpc.enable_http_proxy", 0)]


def route_to(address: str) -> str:
    """Describes the way to `address` for a message, leaving out the proxy's password."""
    proxy = proxy_for(address).removeprefix("http://").rpartition("@")[2]
    return f"{address} (through the proxy {proxy})" if proxy else address

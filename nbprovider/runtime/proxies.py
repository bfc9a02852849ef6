"""Which proxy the system's settings give for an address."""

import contextlib
import functools
import ipaddress
import os
import time
import urllib.request

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_VARIABLES = [
    case(f"{kind}_proxy") for kind in ("http", "https", "all", "no") for case in (str.lower, str.upper)
]
_REREAD_SECONDS = 5


def proxy_for(scheme: str, host: str, port: int | None) -> str | None:
    # A prompt for a model on this machine must not leave it, unencrypted, through a proxy.
    if scheme == "http" and host in _LOOPBACK_HOSTS:
        return None
    return _look_up(
        scheme, host, port, (*map(os.environ.get, _VARIABLES), time.monotonic() // _REREAD_SECONDS)
    )


@functools.lru_cache(maxsize=64)
def _look_up(scheme: str, host: str, port: int | None, settings_version: object) -> str | None:
    """Too slow to do for every request."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(f"{host}:{port}" if port else host):
        return None
    if any(_is_in_network(host, entry) for entry in proxies.get("no", "").split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_in_network(host: str, entry: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False)
    return False

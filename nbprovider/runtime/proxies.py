"""Which proxy the system's settings give for an address."""

import contextlib
import fnmatch
import functools
import ipaddress
import os
import re
import socket
import time
import urllib.parse
import urllib.request

VARIABLES = [
    case(f"{kind}_proxy") for kind in ("http", "https", "all", "no") for case in (str.lower, str.upper)
]
_REREAD_SECONDS = 5


def proxy_for(scheme: str, host: str, port: int | None) -> str | None:
    # A prompt for a model on this machine must not leave it.
    if is_loopback(host):
        return None
    return _look_up(
        scheme, host, port, (*map(os.environ.get, VARIABLES), time.monotonic() // _REREAD_SECONDS)
    )


@functools.lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    """Also 0.0.0.0, which a server is told to listen on, and which as a destination is this machine."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


@functools.lru_cache(maxsize=64)
def _look_up(scheme: str, host: str, port: int | None, settings_version: object) -> str | None:
    """Too slow to do for every request."""
    proxies = urllib.request.getproxies()
    proxy = (proxies.get(scheme) or proxies.get("all") or "").strip()
    if not proxy or urllib.request.proxy_bypass(f"{host}:{port}" if port else host):
        return None
    exempt = re.findall(r"[^,;\s]+", proxies.get("no", "").lower())
    if host == socket.gethostname().lower() or any(_is_exempt(host, port, entry) for entry in exempt):
        return None
    return _with_escaped_login(proxy if "://" in proxy else f"http://{proxy}")


def _is_exempt(host: str, port: int | None, entry: str) -> bool:
    """Tools differ on what NO_PROXY may hold, and people write it for all of them."""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    pattern = entry.lstrip(".")
    names = (host, f"{host}:{port}")
    return any(fnmatch.fnmatchcase(name, each) for name in names for each in (pattern, f"*.{pattern}"))


def _with_escaped_login(proxy: str) -> str:
    """A `#` or `/` in a password would make the user's name the host."""
    scheme, _, rest = proxy.partition("://")
    login, at, place = rest.rpartition("@")
    return f"{scheme}://{urllib.parse.quote(login, safe='%:')}{at}{place}"

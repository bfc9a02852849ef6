"""Kept-alive connections, with the system's trust store and proxy settings."""

import asyncio
import weakref
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from nbprovider.errors import ConfigError
from nbprovider.runtime.loop import on_shutdown
from nbprovider.runtime.proxies import proxy_for
from nbprovider.runtime.transport import USER_AGENT
from nbprovider.runtime.trust import tls_context

# Long enough to span the thinking between two cells, short enough that routers remember the connection.
_IDLE_SECONDS = 120.0
_HEADERS = {"user-agent": USER_AGENT, "accept-encoding": "identity"}
_LONGEST_HEADER = 2**16
# While aiohttp holds less than this, it restarts its parser for each HTTP chunk that it hands over.
_READ_BYTES = 2**15

# By loop, proxy and trust store. A forked child has a loop of its own, and leaves its parent's alone.
_sessions: dict[tuple[object, ...], aiohttp.ClientSession] = {}


@dataclass(slots=True)
class Trip:
    """How far a request got."""

    connected: bool = False
    reused_connection: bool = False


_trip: ContextVar[Trip] = ContextVar("nbprovider_trip")
_used_before: weakref.WeakSet[object] = weakref.WeakSet()


def new_trip() -> Trip:
    """For this task's next request."""
    _trip.set(trip := Trip())
    return trip


class _Connector(aiohttp.TCPConnector):
    """Fills in the trip. aiohttp's tracing could, at the cost of a dozen signals for each request."""

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        connection, trip = await super().connect(*arguments, **options), _trip.get()
        trip.connected, trip.reused_connection = True, connection.protocol in _used_before
        _used_before.add(connection.protocol)
        return connection


def session_for(url: URL, ca_bundle: str, *, pooled: bool) -> aiohttp.ClientSession:
    """Unless `pooled`, each request has a new connection."""
    loop, proxy = asyncio.get_running_loop(), proxy_for(url.scheme, url.raw_host or "", url.port)
    authorities = tls_context(ca_bundle) if url.scheme == "https" or proxy else None
    if (key := (loop, proxy, authorities, pooled)) not in _sessions:
        reuse = {"keepalive_timeout": _IDLE_SECONDS} if pooled else {"force_close": True}
        _sessions[key] = _new_session(proxy, {"limit": 0, "ssl": authorities or True, **reuse})
    return _sessions[key]


async def close_all() -> None:
    loop = asyncio.get_running_loop()
    for key in [key for key in _sessions if key[0] is loop]:
        await _sessions.pop(key).close()


def _new_session(proxy: str | None, settings: dict[str, Any]) -> aiohttp.ClientSession:
    try:
        connector, http_proxy = _connector(proxy, settings)
    except (ValueError, ImportError):
        raise ConfigError(
            "The proxy in this machine's settings cannot be used.",
            "Set HTTPS_PROXY to an address like http://proxy:8080. "
            "A SOCKS proxy needs `pip install aiohttp-socks`.",
        ) from None
    return aiohttp.ClientSession(
        connector=connector,
        proxy=http_proxy,
        headers=_HEADERS,
        cookie_jar=aiohttp.DummyCookieJar(),
        max_field_size=_LONGEST_HEADER,
        read_bufsize=_READ_BYTES,
    )


def _connector(proxy: str | None, settings: dict[str, Any]) -> tuple[aiohttp.TCPConnector, URL | None]:
    """With the proxy, unless that is the connector's own business."""
    address = None if proxy is None else URL(proxy)
    if address is None or (address.scheme in ("http", "https") and address.host):
        return _Connector(resolver=aiohttp.ThreadedResolver(), **settings), address

    from aiohttp_socks import ProxyConnector

    class SocksConnector(_Connector, ProxyConnector):
        pass

    # `rdns` is what the last letter of socks4a and socks5h asks for.
    socks = address.with_scheme(address.scheme.rstrip("ah"))
    return SocksConnector.from_url(str(socks), rdns=True, **settings), None


on_shutdown(close_all)

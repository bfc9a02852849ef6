"""Kept-alive connections, with the system's trust store and proxy settings."""

import asyncio
import functools
import math
import os
import ssl
import sys
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import aiohttp
from yarl import URL

from nbprovider.errors import ConfigError
from nbprovider.runtime.loop import on_shutdown
from nbprovider.runtime.proxies import proxy_for
from nbprovider.version import __version__

# Long enough to span the thinking between two cells, short enough that routers remember the connection.
_IDLE_SECONDS = 120.0
_HEADERS = {"user-agent": f"nbprovider/{__version__}", "accept-encoding": "identity"}
_LONGEST_HEADER = 2**16

# By loop, proxy and trust store. Each session comes with a timer that never fires.
_sessions: dict[tuple[object, ...], tuple[aiohttp.ClientSession, asyncio.TimerHandle]] = {}


@dataclass(slots=True)
class Trip:
    """How far a request got. Give one to the session as `trace_request_ctx`."""

    connected: bool = False
    reused_connection: bool = False


def session_for(url: URL) -> aiohttp.ClientSession:
    loop, proxy = asyncio.get_running_loop(), proxy_for(url.scheme, url.raw_host or "")
    authorities = _trusted_authorities() if url.scheme == "https" or proxy else None
    if (key := (loop, proxy, authorities)) not in _sessions:
        session = _new_session(proxy, authorities)
        # A forked child never frees its parent's loop, and so never this session, which would shut
        # the parent's connections.
        _sessions[key] = session, loop.call_later(math.inf, repr, session)
    return _sessions[key][0]


async def close_all() -> None:
    loop = asyncio.get_running_loop()
    for key in [key for key in _sessions if key[0] is loop]:
        session, timer = _sessions.pop(key)
        timer.cancel()
        await session.close()


def _new_session(proxy: str | None, authorities: ssl.SSLContext | None) -> aiohttp.ClientSession:
    settings: dict[str, Any] = {"limit": 0, "keepalive_timeout": _IDLE_SECONDS, "ssl": authorities or True}
    try:
        address = URL(proxy) if proxy else None
        if address and address.scheme.startswith("socks"):
            from aiohttp_socks import ProxyConnector

            # Names are resolved by the proxy in any case.
            socks = str(address.with_scheme(address.scheme.rstrip("ah")))
            connector: aiohttp.TCPConnector = ProxyConnector.from_url(socks, rdns=True, **settings)
            address = None
        elif address and not (address.scheme in ("http", "https") and address.host):
            raise ValueError
        else:
            connector = aiohttp.TCPConnector(resolver=aiohttp.ThreadedResolver(), **settings)
    except (ValueError, ImportError):
        raise ConfigError(
            "The proxy in this machine's settings cannot be used.",
            "Set HTTPS_PROXY to an address like http://proxy:8080. "
            "A SOCKS proxy needs `pip install aiohttp-socks`.",
        ) from None
    tracing = aiohttp.TraceConfig()
    tracing.on_connection_create_end.append(_note_connection)
    tracing.on_connection_reuseconn.append(_note_connection)
    return aiohttp.ClientSession(
        connector=connector,
        proxy=address,
        headers=_HEADERS,
        cookie_jar=aiohttp.DummyCookieJar(),
        trace_configs=[tracing],
        max_field_size=_LONGEST_HEADER,
    )


async def _note_connection(session: object, context: SimpleNamespace, event: object) -> None:
    trip: Trip = context.trace_request_ctx
    trip.connected, trip.reused_connection = True, isinstance(event, aiohttp.TraceConnectionReuseconnParams)


def _trusted_authorities() -> ssl.SSLContext:
    return _tls_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@functools.cache
def _tls_context(cert_file: str | None, cert_folder: str | None) -> ssl.SSLContext:
    # On Linux OpenSSL's store is the system's, and truststore would reload it for each connection.
    if sys.platform == "linux" or cert_file or cert_folder:
        return ssl.create_default_context()

    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


on_shutdown(close_all)

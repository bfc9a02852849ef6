"""Kept-alive connections, with the system's trust store and proxy settings."""

import asyncio
import functools
import importlib
import os
import ssl
import sys
import urllib.request
from collections import defaultdict, deque

import httpcore
import httpx

from nbprovider.errors import ConfigError
from nbprovider.runtime.loop import on_shutdown
from nbprovider.runtime.sockets import AsyncioBackend

# Long enough to span the thinking between two cells, short enough that routers remember the connection.
_IDLE_SECONDS = 120.0
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")

Address = tuple[str, str, int]
Connection = httpcore.AsyncConnectionInterface


class Pool:
    """A stack of idle connections per address. httpx's own pool scans all of them on every request."""

    def __init__(self) -> None:
        self._idle: defaultdict[Address, deque[tuple[float, Connection]]] = defaultdict(deque)
        self._sweeper: asyncio.Task[None] | None = None

    def take_idle(self, address: Address) -> Connection | None:
        """The one used last. The server may have closed it since."""
        idle = self._idle[address]
        return idle.pop()[1] if idle else None

    def give_back(self, address: Address, connection: Connection) -> None:
        loop = asyncio.get_running_loop()
        self._idle[address].append((loop.time(), connection))
        if self._sweeper is None or self._sweeper.done():
            self._sweeper = loop.create_task(self._sweep())

    async def close_idle(self, unused_since: float = float("inf")) -> None:
        for idle in list(self._idle.values()):
            while idle and idle[0][0] <= unused_since:
                await idle.popleft()[1].aclose()

    def forget(self) -> None:
        """In a forked child, the sockets belong to the parent."""
        self._idle, self._sweeper = defaultdict(deque), None

    async def _sweep(self) -> None:
        while any(self._idle.values()):
            await asyncio.sleep(_IDLE_SECONDS / 4)
            await self.close_idle(asyncio.get_running_loop().time() - _IDLE_SECONDS)


def new_connection(address: Address) -> Connection:
    """It connects on its first request."""
    scheme, host, port = address
    proxy = proxy_for(scheme, host)
    settings = httpcore.AsyncConnectionPool(
        ssl_context=_trusted_authorities() if scheme == "https" else None,
        proxy=_proxy_settings(proxy) if proxy else None,
        network_backend=AsyncioBackend(),
    )
    return settings.create_connection(httpcore.Origin(scheme.encode(), host.encode(), port))


def _proxy_settings(address: str) -> httpcore.Proxy:
    try:
        proxy = httpx.Proxy(address)
        if proxy.url.scheme.startswith("socks"):
            importlib.import_module("socksio")
    except (ValueError, httpx.InvalidURL, ImportError):
        remedy = (
            "Set HTTPS_PROXY to an address like http://proxy:8080. A SOCKS proxy needs `pip install socksio`."
        )
        raise ConfigError("The proxy in this machine's settings cannot be used.", remedy) from None
    context = _trusted_authorities() if proxy.url.scheme == "https" else None
    return httpcore.Proxy(str(proxy.url), auth=proxy.raw_auth, ssl_context=context)


def proxy_for(scheme: str, host: str) -> str | None:
    # A prompt for a model on this machine must not leave it, unencrypted, through a proxy.
    if scheme == "http" and host in _LOOPBACK_HOSTS:
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _trusted_authorities() -> ssl.SSLContext:
    return _tls_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@functools.cache
def _tls_context(cert_file: str | None, cert_folder: str | None) -> ssl.SSLContext:
    # On Linux OpenSSL's store is the system's, and truststore would reload it for each connection.
    if sys.platform == "linux" or cert_file or cert_folder:
        return ssl.create_default_context()

    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


pool = Pool()
on_shutdown(pool.close_idle)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.forget)

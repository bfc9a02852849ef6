"""Kept-alive connections, with the system's trust store and proxy settings."""

import asyncio
import functools
import os
import ssl
import sys
import urllib.request
from collections import defaultdict, deque

import httpx

from nbprovider.runtime.loop import on_shutdown

# Long enough to span the thinking between two cells, short enough that routers remember the connection.
_IDLE_SECONDS = 120.0
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")

Address = tuple[str, str, int | None]


class Pool:
    """One transport per connection, because httpx's own pool scans all of them on every request."""

    def __init__(self) -> None:
        self._idle: defaultdict[Address, deque[tuple[float, httpx.AsyncHTTPTransport]]] = defaultdict(deque)
        self._sweeper: asyncio.Task[None] | None = None

    def take_idle(self, address: Address) -> httpx.AsyncHTTPTransport | None:
        idle = self._idle[address]
        return idle.pop()[1] if idle else None

    def give_back(self, address: Address, transport: httpx.AsyncHTTPTransport) -> None:
        loop = asyncio.get_running_loop()
        self._idle[address].append((loop.time(), transport))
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


def new_transport(address: Address) -> httpx.AsyncHTTPTransport:
    scheme, host, _ = address
    proxy = proxy_for(scheme, host)
    encrypted = scheme == "https" or (proxy or "").startswith("https:")
    trusted = (os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    context = _tls_context(*trusted) if encrypted else _unused_tls_context()
    return httpx.AsyncHTTPTransport(
        verify=context,
        proxy=proxy and httpx.Proxy(proxy, ssl_context=context if proxy.startswith("https:") else None),
        limits=httpx.Limits(keepalive_expiry=_IDLE_SECONDS),
    )


def proxy_for(scheme: str, host: str) -> str | None:
    # A prompt for a model on this machine must not leave it, unencrypted, through a proxy.
    if scheme == "http" and host in _LOOPBACK_HOSTS:
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@functools.cache
def _tls_context(cert_file: str | None, cert_folder: str | None) -> ssl.SSLContext:
    # On Linux OpenSSL's store is the system's, and truststore would reload it for each connection.
    if sys.platform == "linux" or cert_file or cert_folder:
        return ssl.create_default_context()

    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@functools.cache
def _unused_tls_context() -> ssl.SSLContext:
    """Spares plain HTTP the time that loading certificates takes."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


pool = Pool()
on_shutdown(pool.close_idle)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.forget)

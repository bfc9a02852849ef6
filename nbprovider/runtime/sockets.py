"""asyncio's sockets as a network backend for httpcore.

The default backend goes through anyio, whose cancel scopes are a third of a request's cost.
"""

import asyncio
import ssl
from collections import deque
from typing import Any, cast

import httpcore

_MOST_UNREAD_CHUNKS = 4
_NEXT_ADDRESS_SECONDS = 0.25


class _Socket(asyncio.Protocol, httpcore.AsyncNetworkStream):
    _transport: asyncio.Transport

    def __init__(self) -> None:
        self._unread: deque[bytes] = deque()
        self._changed = asyncio.Event()
        self._closed = False
        self._fault: Exception | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._unread.append(data)
        self._changed.set()
        if len(self._unread) >= _MOST_UNREAD_CHUNKS:
            self._transport.pause_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed, self._fault = True, exc
        self._changed.set()

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if not self._unread and not self._closed:
            self._changed.clear()
            self._transport.resume_reading()
            try:
                async with asyncio.timeout(timeout):
                    await self._changed.wait()
            except TimeoutError:
                raise httpcore.ReadTimeout from None
        if not self._unread:
            if self._fault:
                raise httpcore.ReadError
            return b""
        data = self._unread.popleft()
        if len(data) > max_bytes:
            self._unread.appendleft(data[max_bytes:])
        return data[:max_bytes]

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        """Never waits: the body is in memory already, and a failure shows in the read that follows."""
        if buffer and not self._transport.is_closing():
            self._transport.write(buffer)

    async def aclose(self) -> None:
        self._transport.abort()

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> "_Socket":
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(timeout):
                secured = await loop.start_tls(
                    self._transport, self, ssl_context, server_hostname=server_hostname
                )
        except OSError as fault:
            raise _not_connected(fault) from None
        self._transport = cast(asyncio.Transport, secured)
        return self

    def get_extra_info(self, info: str) -> Any:
        # For an idle connection, this means that the server has closed it or is about to.
        if info == "is_readable":
            return self._closed or bool(self._unread)
        return self._transport.get_extra_info(info)


class AsyncioBackend(httpcore.AsyncNetworkBackend):
    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Any = None,
    ) -> _Socket:
        loop = asyncio.get_running_loop()
        has_one_address = host.replace(".", "").isdigit()
        delay = None if has_one_address else _NEXT_ADDRESS_SECONDS
        try:
            async with asyncio.timeout(timeout):
                return (await loop.create_connection(_Socket, host, port, happy_eyeballs_delay=delay))[1]
        except (OSError, UnicodeError) as fault:
            raise _not_connected(fault) from None


def _not_connected(fault: Exception) -> httpcore.ConnectError:
    refused = isinstance(fault, ConnectionRefusedError) or "Connect call failed" in str(fault)
    return httpcore.ConnectError("no server answers there" if refused else str(fault) or "timed out")

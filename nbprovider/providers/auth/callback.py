"""The loopback listener that a browser is redirected to at the end of a sign-in."""

import asyncio
import contextlib
import errno
import html
import socket
from collections.abc import AsyncIterator, Callable
from http import HTTPStatus
from typing import cast

from nbprovider.errors import LoginFailed, NbProviderError

_MAX_HEAD_BYTES = 16 * 1024


class PortInUse(LoginFailed):
    """Another program listens on the port."""


@contextlib.asynccontextmanager
async def listen(port: int, path: str, deliver: Callable[[str], None]) -> AsyncIterator[str]:
    """Yield the redirect URI, and `deliver` the first request for it. Port 0 takes any free port.

    That request is answered when the block ends, so the page says how the sign-in really went.
    """
    listener = _Listener(path, deliver)
    bound = _bind(port)
    server = await asyncio.get_running_loop().create_server(
        lambda: _Connection(listener), sock=bound, start_serving=False
    )
    page = HTTPStatus.BAD_REQUEST, "The sign-in was stopped."
    try:
        await server.start_serving()
        yield f"http://localhost:{bound.getsockname()[1]}{path}"
        page = HTTPStatus.OK, "You are signed in. You can close this tab."
    except NbProviderError as error:
        page = HTTPStatus.BAD_REQUEST, str(error)
        raise
    finally:
        server.close()
        listener.close(*page)


def _bind(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        kind = PortInUse if error.errno == errno.EADDRINUSE else LoginFailed
        raise kind(
            f"Cannot listen on port {port} for the browser: {error.strerror}.", "Sign in with a code instead."
        ) from None


class _Listener:
    def __init__(self, path: str, deliver: Callable[[str], None]) -> None:
        self.connections: set[_Connection] = set()
        self.closed = False
        self._path, self._deliver = path, deliver
        self._browser: _Connection | None = None

    def handle(self, connection: "_Connection", head: bytes) -> None:
        try:
            method, target, _ = head.decode().partition("\r\n")[0].split(" ")
        except ValueError:
            method = target = ""
        if method != "GET":
            connection.answer(HTTPStatus.BAD_REQUEST, "This is not a sign-in request.")
        elif target.partition("?")[0] != self._path:
            connection.answer(HTTPStatus.NOT_FOUND, "There is nothing here.")
        elif self._browser:
            connection.answer(HTTPStatus.CONFLICT, "The sign-in is being finished. You can close this tab.")
        else:
            self._browser = connection
            self._deliver(target)

    def close(self, status: HTTPStatus, text: str) -> None:
        self.closed = True
        if self._browser:
            self._browser.answer(status, text)
        # A browser would send a later sign-in's redirect down a spare connection to this one.
        for connection in self.connections:
            connection.transport.close()


class _Connection(asyncio.Protocol):
    def __init__(self, listener: _Listener) -> None:
        self._listener = listener
        self._received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._listener.connections.add(self)
        if self._listener.closed:
            transport.close()

    def connection_lost(self, error: Exception | None) -> None:
        self._listener.connections.discard(self)

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, complete, _ = self._received.partition(b"\r\n\r\n")
        if len(head) > _MAX_HEAD_BYTES:
            self.answer(HTTPStatus.BAD_REQUEST, "The request is too large.")
        elif complete:
            self.transport.pause_reading()
            self._listener.handle(self, head)

    def eof_received(self) -> None:
        self.answer(HTTPStatus.BAD_REQUEST, "The request is incomplete.")

    def answer(self, status: HTTPStatus, text: str) -> None:
        body = (
            '<!doctype html><meta name="color-scheme" content="light dark"><title>nbprovider</title>'
            f'<p style="font: 1.2em system-ui; margin: 20vh auto; max-width: 32em">{html.escape(text)}</p>'
        ).encode(errors="replace")
        head = (
            f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: text/html; charset=utf-8\r\n"
            f"Content-Length: {len(body)}\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n"
        )
        self.transport.write(head.encode() + body)
        self.transport.close()

"""The loopback listener that a browser is redirected to at the end of a sign-in."""

import asyncio
import contextlib
import errno
import html
import logging
import socket
from collections.abc import AsyncIterator, Callable

from aiohttp import web

from nbprovider.errors import LoginFailed, NbProviderError

# The server would log the redirect, which holds the code.
_SILENT = logging.Logger(__name__, logging.CRITICAL)
_CLOSING_SECONDS = 2.0


class PortInUse(LoginFailed):
    """Another program listens on the port."""


@contextlib.asynccontextmanager
async def listen(port: int, path: str, deliver: Callable[[str], None]) -> AsyncIterator[str]:
    """Yield the redirect URI, and `deliver` each request for it. Port 0 takes any free port.

    Those requests are answered when the block ends, so the page says how the sign-in really went.
    """
    ended = asyncio.Event()
    outcome = 400, "The sign-in was stopped."

    async def handle(request: web.BaseRequest) -> web.Response:
        if (request.method, request.path) != ("GET", path):
            return _page(404, "There is nothing here.")
        deliver(request.raw_path)
        await ended.wait()
        return _page(*outcome)

    site, bound = web.Server(handle, access_log=None, logger=_SILENT), _bind(port)
    server = await asyncio.get_running_loop().create_server(site, sock=bound, start_serving=False)
    try:
        await server.start_serving()
        yield f"http://localhost:{bound.getsockname()[1]}{path}"
        outcome = 200, "You are signed in. You can close this tab."
    except NbProviderError as error:
        outcome = 400, str(error)
        raise
    finally:
        ended.set()
        server.close()
        # Idle connections too: a browser would send a later sign-in's redirect down one.
        site.pre_shutdown()
        await site.shutdown(_CLOSING_SECONDS)


def _bind(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        kind = PortInUse if error.errno == errno.EADDRINUSE else LoginFailed
        raise kind(
            f"Cannot listen on port {port} for the browser: {error.strerror}.", "Sign in with a code instead."
        ) from None


def _page(status: int, text: str) -> web.Response:
    page = (
        '<!doctype html><meta name="color-scheme" content="light dark"><title>nbprovider</title>'
        f'<p style="font: 1.2em system-ui; margin: 20vh auto; max-width: 32em">{html.escape(text)}</p>'
    )
    return web.Response(
        status=status, text=page, content_type="text/html", headers={"cache-control": "no-store"}
    )

"""One HTTP exchange, to be awaited on the background loop.

Redirects are never followed, so credentials reach only the host that they were meant for. Network
faults leave here as our own errors, with no link to the originals, which hold the request's headers.
"""

import asyncio
import contextlib
import functools
import io
import urllib.parse
from collections.abc import AsyncIterator, Mapping

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from nbprovider.errors import (
    BrokenStream,
    ConfigError,
    ProviderError,
    TimedOut,
    Unreachable,
    UnreadableResponse,
)
from nbprovider.runtime.connections import Trip, session_for
from nbprovider.runtime.http import HttpRequest

CONNECT_SECONDS = 10.0
MAX_BODY_BYTES = 64 * 2**20
_DRAIN_SECONDS = 0.25
# aiohttp wants a larger body as a file, which it sends in pieces.
_LARGE_BODY_BYTES = 2**20
_FAULTS = (aiohttp.ClientError, HttpProcessingError, TimeoutError)


class Exchange:
    """`async with Exchange(...) as exchange` sends the request and waits for the response's head.

    `peer` names the other side in errors. `timeout` is the longest silence, not a total.
    """

    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]

    def __init__(self, request: HttpRequest, peer: str, timeout: float) -> None:
        self._request, self._peer, self._timeout = request, peer, timeout
        self._url = _parse(request.url)

    async def __aenter__(self) -> "Exchange":
        self._response = response = await self._send(may_resend=True)
        self.status, self.chunks = response.status, response.content.iter_any()
        self.headers = {
            name.decode().lower(): value.decode("latin-1") for name, value in response.raw_headers
        }
        return self

    async def __aexit__(self, kind: object, fault: BaseException | None, traceback: object) -> None:
        # A response that was read to its end has gone back to the pool already.
        if (connection := self._response.connection) and connection.transport:
            connection.transport.abort()
        self._response.close()
        if isinstance(fault, _FAULTS):
            raise self._lost(fault) from None

    async def read(self) -> bytes:
        body = bytearray()
        async for chunk in self.chunks:
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise UnreadableResponse(self._peer, None, f"the response is over {MAX_BODY_BYTES >> 20} MiB")
        return bytes(body)

    async def drain(self) -> None:
        """Skip what follows a stream's terminal event, so that the connection can be reused."""
        if self._response.connection:
            with contextlib.suppress(*_FAULTS):
                async with asyncio.timeout(_DRAIN_SECONDS):
                    async for _ in self.chunks:
                        pass

    async def _send(self, *, may_resend: bool) -> aiohttp.ClientResponse:
        request, session, trip = self._request, session_for(self._url), Trip()
        body = io.BytesIO(request.body) if len(request.body) > _LARGE_BODY_BYTES else request.body
        try:
            # aiohttp's clock for silence starts only once the server has taken the whole body.
            async with asyncio.timeout(self._timeout + CONNECT_SECONDS):
                return await session.request(
                    request.method,
                    self._url,
                    headers=request.headers,
                    data=body or None,
                    allow_redirects=False,
                    timeout=_timeouts(self._timeout),
                    trace_request_ctx=trip,
                )
        except Exception as fault:
            error = self._lost(fault) if trip.connected else self._not_reached(fault)
        # A server may close a kept-alive connection just as it is reused.
        if may_resend and trip.reused_connection and isinstance(error, BrokenStream):
            return await self._send(may_resend=False)
        raise error

    def _not_reached(self, fault: Exception) -> ProviderError:
        where = self._url.origin()
        if "CERTIFICATE_VERIFY_FAILED" in str(fault):
            remedy = "Add its authority to the system's trust store, or name the file in SSL_CERT_FILE."
            return Unreachable(self._peer, None, f"the certificate of {where} is not trusted", remedy)
        remedy = "Check that the server is running, and check its address, your network and any proxy."
        return Unreachable(self._peer, None, f"cannot reach {where} ({_why_not(fault)})", remedy)

    def _lost(self, fault: BaseException) -> ProviderError:
        where = self._url.origin()
        if isinstance(fault, TimeoutError):
            remedy = "Run it again, or raise `timeout` in the provider's block of config.toml."
            return TimedOut(self._peer, None, f"{where} was silent for {self._timeout:g} s", remedy)
        remedy = "Run it again. If it stays so, check the server and any proxy."
        return BrokenStream(self._peer, None, f"the connection to {where} was lost", remedy)


def _why_not(fault: Exception) -> str:
    """Never the text of aiohttp's own fault, which can hold a proxy's password."""
    if isinstance(fault, TimeoutError):
        return "timed out"
    if isinstance(fault, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {fault.status}"
    if isinstance(fault, aiohttp.ClientProxyConnectionError):
        return "the proxy does not answer"
    if not isinstance(fault, aiohttp.ClientConnectorError):
        return type(fault).__name__
    cause = fault.os_error
    refused = isinstance(cause, ConnectionRefusedError) or "Connect call failed" in str(cause)
    return "no server answers there" if refused else str(cause) or type(cause).__name__


@functools.lru_cache(maxsize=16)
def _timeouts(silence: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(connect=min(CONNECT_SECONDS, silence), sock_read=silence)


@functools.lru_cache(maxsize=256)
def _parse(text: str) -> URL:
    """Escapes stay as they are, since a signature may cover them."""
    with contextlib.suppress(ValueError):
        parts = urllib.parse.urlsplit(text)
        if parts.scheme in ("http", "https") and (origin := URL(text).origin()).host:
            target = parts.path + (f"?{parts.query}" if parts.query else "")
            return URL(f"{origin}{urllib.parse.quote(target, safe='%/?:@!$&()*+,;=~')}", encoded=True)
    raise ConfigError("The address is not a valid http or https URL.", "Check `base_url`.")

"""One HTTP exchange, to be awaited on the background loop.

Redirects are never followed, so credentials reach only the host that they were meant for. Network
faults leave here as our own errors, with no link to the originals, which hold the request's headers.
"""

import asyncio
import contextlib
import functools
import os
import urllib.parse
from collections.abc import AsyncIterator, Mapping
from http import HTTPStatus

import nbprovider.runtime.aiohttp_import  # noqa: F401

# isort: split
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
from nbprovider.runtime.upload import PIECE_BYTES, Upload

CONNECT_SECONDS = 10.0
MAX_BODY_BYTES = 64 * 2**20
_DRAIN_SECONDS = 0.25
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
        self._response = response = await self._send(pooled=True)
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

    async def _send(self, *, pooled: bool) -> aiohttp.ClientResponse:
        """A server may give up on a kept-alive connection just as it is reused. Then a new one is tried."""
        session, trip = session_for(self._url, pooled=pooled), Trip()
        try:
            response = await self._request_on(session, trip)
        except Exception as fault:
            error = self._lost(fault) if trip.connected else self._not_reached(fault)
        else:
            if not (trip.reused_connection and response.status == HTTPStatus.REQUEST_TIMEOUT):
                return response
            response.close()
            return await self._send(pooled=False)
        if trip.reused_connection and isinstance(error, BrokenStream):
            return await self._send(pooled=False)
        raise error

    async def _request_on(self, session: aiohttp.ClientSession, trip: Trip) -> aiohttp.ClientResponse:
        request, body = self._request, self._request.body
        # aiohttp's clock for silence starts only once the server has taken the whole body.
        async with asyncio.timeout(self._timeout + CONNECT_SECONDS) as deadline:
            return await session.request(
                request.method,
                self._url,
                headers=request.headers,
                data=Upload(body, deadline, self._timeout) if len(body) > PIECE_BYTES else body or None,
                allow_redirects=False,
                timeout=_timeouts(self._timeout),
                trace_request_ctx=trip,
            )

    def _not_reached(self, fault: Exception) -> ProviderError:
        where = self._url.origin()
        if isinstance(fault, aiohttp.ClientConnectorCertificateError):
            reason = getattr(fault.certificate_error, "verify_message", "no reason given").rstrip(".")
            cause = f"the certificate of {where} is not trusted ({reason})"
            return Unreachable(self._peer, None, cause, _certificate_remedy(reason))
        remedy = "Check that the server is running, and check its address, your network and any proxy."
        return Unreachable(self._peer, None, f"cannot reach {where} ({_why_not(fault)})", remedy)

    def _lost(self, fault: BaseException) -> ProviderError:
        where = self._url.origin()
        if isinstance(fault, TimeoutError):
            remedy = "Run it again, or raise `timeout` in the provider's block of config.toml."
            return TimedOut(self._peer, None, f"{where} was silent for {self._timeout:g} s", remedy)
        remedy = "Run it again. If it stays so, check the server and any proxy."
        return BrokenStream(self._peer, None, f"the connection to {where} was lost", remedy)


def _certificate_remedy(reason: str) -> str:
    if any(word in reason for word in ("expired", "not yet valid", "mismatch")):
        return "Check the address and this machine's clock, or tell whoever runs the server."
    if file := os.environ.get("SSL_CERT_FILE"):
        return f"Check that {file}, which SSL_CERT_FILE names, is a PEM file that holds its authority."
    return "Add its authority to the system's trust store, or name the file in SSL_CERT_FILE."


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

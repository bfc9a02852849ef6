"""The transport that a request takes unless the user gave a client."""

import asyncio
import contextlib
import functools
import urllib.parse
from http import HTTPStatus

import nbprovider.runtime.aiohttp_import  # noqa: F401

# isort: split
import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from nbprovider.errors import BrokenStream, ConfigError, NbProviderError
from nbprovider.runtime import trust
from nbprovider.runtime.connections import Trip, new_trip, session_for
from nbprovider.runtime.http import DroppedConnection
from nbprovider.runtime.transport import CONNECT_SECONDS, Transport
from nbprovider.runtime.upload import PIECE_BYTES, Upload


class AiohttpTransport(Transport):
    faults = (aiohttp.ClientError, HttpProcessingError, TimeoutError)

    async def send(self) -> None:
        self._response = response = await self._send(
            _parse(self.request.url), pooled=not self.request.needs_new_connection
        )
        self.status, self.chunks = response.status, response.content.iter_any()
        self.headers = {
            name.decode().lower(): value.decode("latin-1") for name, value in response.raw_headers
        }

    async def close(self) -> None:
        # A response that was read to its end has gone back to the pool already.
        if (connection := self._response.connection) and connection.transport:
            connection.transport.abort()
        self._response.close()

    @property
    def is_open(self) -> bool:
        return self._response.connection is not None

    def is_timeout(self, fault: BaseException) -> bool:
        return isinstance(fault, TimeoutError)

    def if_untrusted(self) -> str:
        return trust.if_untrusted(self.request.ca_bundle)

    async def _send(self, url: URL, *, pooled: bool) -> aiohttp.ClientResponse:
        """A server may give up on a kept-alive connection just as it is reused. Then a new one is tried."""
        session, trip = session_for(url, self.request.ca_bundle, pooled=pooled), new_trip()
        try:
            response = await self._request_on(session, url)
        except Exception as fault:
            error = self.failed_handshake(fault) or self._explain(fault, trip)
        else:
            if not (trip.reused_connection and response.status == HTTPStatus.REQUEST_TIMEOUT):
                return response
            response.close()
            return await self._send(url, pooled=False)
        if trip.reused_connection and isinstance(error, BrokenStream):
            if self.request.is_metered:
                raise DroppedConnection(error.provider, None, error.message, error.remedy)
            return await self._send(url, pooled=False)
        raise error

    async def _request_on(self, session: aiohttp.ClientSession, url: URL) -> aiohttp.ClientResponse:
        request, body = self.request, self.request.body
        # aiohttp's clock for silence starts only once the server has taken the whole body.
        async with asyncio.timeout(self.timeout + CONNECT_SECONDS) as deadline:
            return await session.request(
                request.method,
                url,
                headers=request.headers,
                data=Upload(body, deadline, self.timeout) if len(body) > PIECE_BYTES else body or None,
                allow_redirects=False,
                timeout=_timeouts(self.timeout),
            )

    def _explain(self, fault: Exception, trip: Trip) -> NbProviderError:
        if trip.connected:
            return self.lost(fault)
        if isinstance(fault, aiohttp.ClientHttpProxyError):
            return self.refused_by_proxy(fault.status)
        return self.not_reached(_why_not(fault))


def _why_not(fault: Exception) -> str:
    """Never the text of aiohttp's own fault, which can hold a proxy's password."""
    if isinstance(fault, TimeoutError):
        return "timed out"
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

"""HTTP exchanges, to be awaited on the background loop.

Redirects are never followed, so credentials reach only the host that they were meant for. Network
faults leave here as our own errors, with no link to the originals, which hold the request's headers.
"""

import asyncio
import contextlib
import functools
import json
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import httpcore
import httpx

from nbprovider.errors import (
    BrokenStream,
    ConfigError,
    ProviderError,
    TimedOut,
    Unreachable,
    UnreadableResponse,
)
from nbprovider.runtime.connections import Address, Connection, new_connection, pool
from nbprovider.version import __version__

CONNECT_SECONDS = 10.0
MAX_BODY_BYTES = 64 * 2**20
_DRAIN_SECONDS = 0.25
_PORTS = {"http": 80, "https": 443}
_HEADERS = {"user-agent": f"nbprovider/{__version__}", "accept-encoding": "identity"}
_DROPPED = (httpcore.RemoteProtocolError, httpcore.ReadError, httpx.DecodingError)
_NOT_CONNECTED = (httpcore.ConnectError, httpcore.ProxyError)
_FAULTS = (*_DROPPED, *_NOT_CONNECTED, httpcore.ReadTimeout, httpcore.LocalProtocolError)


@dataclass(slots=True)
class HttpRequest:
    """Header names are in lower case."""

    method: str
    url: str
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    body: bytes = field(default=b"", repr=False)


class HttpResponse(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    def json(self) -> Any:
        """The parsed body, or None if it is not JSON."""
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return None

    def __repr__(self) -> str:
        return f"HttpResponse({self.status})"


class Exchange:
    """`async with Exchange(...) as exchange` sends the request and waits for the response's head.

    `peer` names the other side in errors. `timeout` is the longest silence, not a total.
    """

    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]

    def __init__(self, request: HttpRequest, peer: str, timeout: float) -> None:
        self._request, self._peer, self._timeout = request, peer, timeout

    async def __aenter__(self) -> "Exchange":
        url, host, self._address = _parse(self._request.url)
        method, body = self._request.method, self._request.body
        framing = {"host": host, "content-length": str(len(body))} if method != "GET" else {"host": host}
        request = httpcore.Request(
            method,
            url,
            headers=list((framing | _HEADERS | self._request.headers).items()),
            content=body or None,
            extensions={"timeout": {"connect": min(CONNECT_SECONDS, self._timeout), "read": self._timeout}},
        )
        idle = pool.take_idle(self._address)
        if idle and idle.has_expired():
            await idle.aclose()
            idle = None
        self._response = response = await self._send(request, idle)
        self.status = response.status
        self.headers = {name.decode().lower(): value.decode("latin-1") for name, value in response.headers}
        self.chunks = aiter(cast(AsyncIterable[bytes], response.stream))
        if "content-encoding" in self.headers:
            self.chunks = httpx.Response(self.status, headers=self.headers, content=self.chunks).aiter_bytes()
        return self

    async def __aexit__(self, kind: object, fault: BaseException | None, traceback: object) -> None:
        reusable = False
        try:
            # Stop can come while this waits, too.
            await self._response.aclose()
            reusable = fault is None and self._connection.is_available()
        finally:
            if reusable:
                pool.give_back(self._address, self._connection)
            else:
                await self._connection.aclose()
        if isinstance(fault, _FAULTS):
            raise self._explain(fault) from None

    async def _send(self, request: httpcore.Request, idle: Connection | None) -> httpcore.Response:
        self._connection = idle or new_connection(self._address)
        try:
            return await self._connection.handle_async_request(request)
        except BaseException as fault:
            await self._connection.aclose()
            if not isinstance(fault, _FAULTS):
                raise
            error = self._explain(fault)
        # A server may close a kept-alive connection just as it is reused.
        if idle and isinstance(error, BrokenStream):
            return await self._send(request, None)
        raise error

    async def read(self) -> bytes:
        body = bytearray()
        async for chunk in self.chunks:
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise UnreadableResponse(self._peer, None, f"the response is over {MAX_BODY_BYTES >> 20} MiB")
        return bytes(body)

    async def drain(self) -> None:
        """Skip what follows a stream's terminal event, so that the connection can be reused."""
        with contextlib.suppress(TimeoutError, *_FAULTS):
            async with asyncio.timeout(_DRAIN_SECONDS):
                async for _ in self.chunks:
                    pass

    def _explain(self, fault: Exception) -> ProviderError:
        scheme, host, port = self._address
        where = f"{scheme}://{host}" + ("" if port == _PORTS[scheme] else f":{port}")
        if isinstance(fault, _DROPPED):
            remedy = "Run it again. If it stays so, check the server and any proxy."
            return BrokenStream(self._peer, None, f"the connection to {where} was lost", remedy)
        if isinstance(fault, httpcore.ReadTimeout):
            remedy = "Run it again, or raise `timeout` in the provider's block of config.toml."
            return TimedOut(self._peer, None, f"{where} was silent for {self._timeout:g} s", remedy)
        if "CERTIFICATE_VERIFY_FAILED" in str(fault):
            remedy = "Add its authority to the system's trust store, or name the file in SSL_CERT_FILE."
            return Unreachable(self._peer, None, f"the certificate of {where} is not trusted", remedy)
        detail = str(fault) if isinstance(fault, _NOT_CONNECTED) else ""
        remedy = "Check that the server is running, and check its address, your network and any proxy."
        return Unreachable(
            self._peer, None, f"cannot reach {where} ({detail or type(fault).__name__})", remedy
        )


async def fetch(request: HttpRequest, peer: str, timeout: float = 30.0) -> HttpResponse:
    """A whole response, whatever its status. Here `timeout` is a total."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout), Exchange(request, peer, timeout) as exchange:
            return HttpResponse(exchange.status, exchange.headers, await exchange.read())
    raise Unreachable(peer, None, f"no answer within {timeout:g} s", "Check the address and your network.")


@functools.lru_cache(maxsize=256)
def _parse(text: str) -> tuple[httpcore.URL, str, Address]:
    """The URL, the value of its `Host` header, and where to connect."""
    try:
        url = httpx.URL(text)
        port = url.port or _PORTS[url.scheme]
    except (httpx.InvalidURL, KeyError, UnicodeError):
        raise ConfigError("The address is not a valid http or https URL.", "Check `base_url`.") from None
    target = httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=port, target=url.raw_path)
    return target, url.netloc.decode(), (url.scheme, url.raw_host.decode(), port)

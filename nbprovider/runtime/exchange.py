"""One HTTP exchange, to be awaited on the background loop.

Redirects are never followed, so credentials reach only the host that they were meant for. Network
faults leave here as our own errors, with no link to the originals, which hold the request's headers.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from http import HTTPStatus

from nbprovider.errors import UnreadableResponse
from nbprovider.runtime.aiohttp_transport import AiohttpTransport
from nbprovider.runtime.http import HttpRequest
from nbprovider.runtime.httpx_transport import HttpxTransport

MAX_BODY_BYTES = 64 * 2**20
_DRAIN_SECONDS = 0.25


class Exchange:
    """`async with Exchange(...) as exchange` sends the request and waits for the response's head.

    `peer` names the other side in errors. `timeout` is the longest silence, not a total.
    """

    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]

    def __init__(self, request: HttpRequest, peer: str, timeout: float) -> None:
        kind = AiohttpTransport if request.client is None else HttpxTransport
        self._peer, self._transport = peer, kind(request, peer, timeout)

    async def __aenter__(self) -> "Exchange":
        transport = self._transport
        await transport.send()
        if transport.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            await transport.close()
            raise transport.refused_by_proxy(transport.status)
        self.status, self.headers, self.chunks = transport.status, transport.headers, transport.chunks
        return self

    async def __aexit__(self, kind: object, fault: BaseException | None, traceback: object) -> None:
        await self._transport.close()
        if isinstance(fault, self._transport.faults):
            raise self._transport.lost(fault) from None

    async def read(self) -> bytes:
        body = bytearray()
        async for chunk in self.chunks:
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise UnreadableResponse(self._peer, None, f"the response is over {MAX_BODY_BYTES >> 20} MiB")
        return bytes(body)

    async def drain(self) -> None:
        """Skip what follows a stream's terminal event, so that the connection can be reused."""
        if self._transport.is_open:
            with contextlib.suppress(TimeoutError, *self._transport.faults):
                async with asyncio.timeout(_DRAIN_SECONDS):
                    async for _ in self.chunks:
                        pass

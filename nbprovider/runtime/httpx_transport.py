"""The transport through a user's own `httpx.AsyncClient`.

Such a client's kept-alive connections work only on the event loop that opened them, and its owner may use
it on another loop than ours at any time. So we leave none in its pool, and take none from it.
"""

import contextlib
import re
from collections.abc import AsyncGenerator
from typing import Any

from nbprovider.errors import ConfigError, NbProviderError
from nbprovider.runtime.http import HttpRequest, add_query
from nbprovider.runtime.http_clients import library_of
from nbprovider.runtime.transport import CONNECT_SECONDS, USER_AGENT, Transport, causes_of

# A pool of the usual size holds no more.
_MOST_IDLE_CONNECTIONS = 100


class _ForeignConnection(Exception):
    """Raised inside the client, which then closes the connection that it was about to write to."""


class HttpxTransport(Transport):
    chunks: AsyncGenerator[bytes, None]

    def __init__(self, request: HttpRequest, peer: str, timeout: float) -> None:
        super().__init__(request, peer, timeout)
        self._httpx = library_of(request.client)
        self.faults = (self._httpx.HTTPError, OSError)
        self._connected = False

    async def send(self) -> None:
        self._response = response = await self._send()
        self.status, self.chunks = response.status_code, self._read()
        self.headers = {
            name.decode().lower(): value.decode("latin-1") for name, value in response.headers.raw
        }

    async def close(self) -> None:
        await self._response.aclose()
        await self.chunks.aclose()

    @property
    def is_open(self) -> bool:
        return not self._response.is_closed

    def is_timeout(self, fault: BaseException) -> bool:
        return isinstance(fault, self._httpx.TimeoutException | TimeoutError)

    def if_untrusted(self) -> str:
        return (
            "Give your HTTP client an SSL context that holds its authority, as `verify`. If the authority is "
            "there, a company's certificate may need `context.verify_flags &= ~ssl.VERIFY_X509_STRICT`."
        )

    async def _send(self) -> Any:
        client = self.request.client
        for _ in range(_MOST_IDLE_CONNECTIONS + 1):
            try:
                return await client.send(self._build(), stream=True, follow_redirects=False)
            except Exception as fault:
                # A hook that calls `raise_for_status` must not turn a rate limit into something else.
                if isinstance(fault, self._httpx.HTTPStatusError) and self._is_ours(fault.request):
                    return fault.response
                error = self.failed_handshake(fault) or self._explain(fault)
                if not self._met_foreign_connection(fault):
                    break
        raise error

    def _build(self) -> Any:
        request, client = self.request, self.request.client
        headers = {"accept-encoding": "identity", "connection": "close"}
        if client.headers.get("user-agent", "").startswith("python-httpx"):
            headers["user-agent"] = USER_AGENT
        built = client.build_request(
            request.method,
            request.url,
            headers=headers | request.headers,
            content=request.body,
            timeout=self._httpx.Timeout(self.timeout, connect=min(CONNECT_SECONDS, self.timeout)),
            extensions={"trace": self._trace},
        )
        # The client's own `params` would replace the query.
        built.url = self._httpx.URL(add_query(request.url, str(client.params)))
        return built

    async def _trace(self, event: str, details: object) -> None:
        if ".connect_" in event:
            self._connected = True
        elif event == "http11.send_request_headers.started" and not self._connected:
            raise _ForeignConnection

    def _met_foreign_connection(self, fault: Exception) -> bool:
        """Closing one fails, if its loop has ended. Either way it has left the pool, and nothing was sent."""
        closed_loop = isinstance(fault, RuntimeError) and str(fault) == "Event loop is closed"
        return not self._connected and (closed_loop or isinstance(fault, _ForeignConnection))

    def _is_ours(self, request: Any) -> bool:
        """The client's `auth` may make requests of its own."""
        return bool(request.extensions.get("trace") == self._trace)

    async def _read(self) -> AsyncGenerator[bytes, None]:
        # A hook that raised has closed the response.
        with contextlib.suppress(self._httpx.StreamClosed):
            async with contextlib.aclosing(self._response.aiter_bytes()) as chunks:
                async for chunk in chunks:
                    yield chunk

    def _explain(self, fault: Exception) -> NbProviderError:
        httpx = self._httpx
        if isinstance(fault, httpx.ProxyError):
            status = re.match(r"\d{3}", str(fault))
            return self.refused_by_proxy(int(status[0])) if status else self.not_reached("the proxy failed")
        if isinstance(fault, httpx.ConnectTimeout | httpx.PoolTimeout):
            return self.not_reached("timed out")
        if isinstance(fault, httpx.ConnectError):
            refused = "All connection attempts failed" in str(fault) or any(
                isinstance(cause, ConnectionRefusedError) for cause in causes_of(fault)
            )
            return self.not_reached("no server answers there" if refused else str(fault))
        if isinstance(fault, httpx.RequestError):
            return self.lost(fault)
        return ConfigError(
            f"The HTTP client of `{self.peer}` failed: {type(fault).__name__}: {fault}",
            "Give `nbprovider.set_http_client` one that works, or None to do without.",
        )

"""One run of an MCP server, from its start to its end. Importing this imports the mcp package."""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, TextIO, cast

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from nbprovider.errors import ConfigError
from nbprovider.messages import Json
from nbprovider.redaction import mask
from nbprovider.request import ToolSpec
from nbprovider.runtime.proxies import proxy_for
from nbprovider.runtime.trust import tls_context
from nbprovider.tools.mcp_content import to_outcome
from nbprovider.tools.results import Outcome

_TAIL_BYTES = 16_384
_TAIL_CHARACTERS = 1_500


class Target(NamedTuple):
    name: str
    command: Sequence[str] | None
    url: str | None
    env: Mapping[str, str]
    folder: Path


class Connection:
    """One task owns the client, since it must be left by the task that entered it.

    Cancelling that task, as the loop's shutdown does, stops the server.
    """

    def __init__(self, target: Target, timeout: float, listed: Callable[[list[ToolSpec]], None]) -> None:
        self._target, self._timeout, self._listed = target, timeout, listed
        self._client: Client | None = None
        self._settled = asyncio.Event()
        self._failure = "it was stopped"
        self._stderr_tail = ""
        self._hung_up = asyncio.Event()
        self._task = asyncio.create_task(self._own())
        self._task.add_done_callback(lambda _: self._settled.set())

    @property
    def ended(self) -> bool:
        return self._task.done() or bool(self._task.cancelling()) or self._hung_up.is_set()

    async def ready(self) -> Client:
        await self._settled.wait()
        if self._client is None:
            cause = (
                f"MCP server {self._target.name} could not be started: {self._failure}.{self._stderr_tail}"
            )
            if self._target.url:
                raise ConfigError(cause, "Check that it is running, and that the URL is its MCP endpoint.")
            raise ConfigError(cause, "Check that its command works in a terminal.")
        return self._client

    async def call(self, tool: str, arguments: Json) -> Outcome | None:
        """None if the server has forgotten this connection."""
        client = await self.ready()
        try:
            return to_outcome(await client.call_tool(tool, arguments), tool)
        except SessionNotFoundError:
            await self.close()
            return None
        except ConnectionClosedError:
            await self.close()
            return Outcome(
                f"The connection to MCP server {self._target.name} was lost, so this call may or may not "
                f"have taken effect. The next call reconnects.{self._stderr_tail}",
                is_error=True,
            )

    async def close(self) -> None:
        # A second cancellation would interrupt the stopping of the process.
        if not self.ended:
            self._task.cancel()
        if not self._task.done():
            await asyncio.wait([self._task])

    async def _own(self) -> None:
        # A child process needs a real file, which a kernel's sys.stderr is not.
        with tempfile.TemporaryFile("a+b") as stderr:
            try:
                await self._serve(self._over_http() if self._target.url else self._over_stdio(stderr))
            except Exception as error:
                self._failure = self._explain(error)
            finally:
                self._stderr_tail = _tail(stderr)

    async def _serve(self, transport: Any) -> None:
        async with asyncio.timeout(self._timeout) as start, Client(transport) as client:
            self._listed(await _list_tools(client))
            start.reschedule(None)
            self._client = client
            self._settled.set()
            await self._hung_up.wait()

    @contextlib.asynccontextmanager
    async def _over_stdio(self, stderr: IO[bytes]) -> AsyncIterator[Any]:
        program, *arguments = self._target.command or ()
        parameters = StdioServerParameters(
            command=program, args=arguments, env=dict(self._target.env), cwd=self._target.folder
        )
        sender, receiver = anyio.create_memory_object_stream[Any]()

        # The client does not say when a server dies while idle, so its output is watched on the way in.
        async def relay(output: Any) -> None:
            with sender, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in output:
                    await sender.send(message)
            self._hung_up.set()

        with sender, receiver:
            async with stdio_client(parameters, cast(TextIO, stderr)) as (output, requests):
                relaying = asyncio.create_task(relay(output))
                try:
                    yield receiver, requests
                finally:
                    relaying.cancel()

    @contextlib.asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        url = httpx2.URL(self._target.url or "")
        proxy = proxy_for(url.scheme, url.host, url.port)
        transport = httpx2.AsyncHTTPTransport(proxy=proxy, verify=tls_context())
        async with (
            httpx2.AsyncClient(transport=transport, timeout=httpx2.Timeout(30, read=None)) as http,
            streamable_http_client(str(url), http_client=http, keep_open_on_network_error=True) as streams,
        ):
            yield streams

    def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"it did not answer within {self._timeout:g} s"
        if isinstance(error, ConnectionClosedError):
            return "it cannot be reached" if self._target.url else "it exited"
        reason = str(error).rstrip(".") or type(error).__name__
        # A URL may hold a token.
        return mask(reason.replace(self._target.url, "its URL") if self._target.url else reason)[:300]


async def _list_tools(client: Client) -> list[ToolSpec]:
    specs: list[ToolSpec] = []
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        specs += [ToolSpec(tool.name, tool.description or "", tool.input_schema) for tool in page.tools]
        if not (cursor := page.next_cursor):
            return specs


def _tail(stderr: IO[bytes]) -> str:
    stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - _TAIL_BYTES))
    text = mask(stderr.read().decode(errors="replace")).strip()[-_TAIL_CHARACTERS:]
    return text and f"\nIts last error output:\n{text}"

"""MCP servers as tools, and those that this process knows by name.

The coroutines here are awaited on the background loop.
"""

import functools
import os
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from nbprovider.errors import ConfigError, InputError
from nbprovider.messages import Json
from nbprovider.redaction import remember
from nbprovider.request import ToolSpec
from nbprovider.tools.results import Outcome
from nbprovider.tools.tool import valid_name
from nbprovider.typed.validation import Validator

if TYPE_CHECKING:
    from nbprovider.tools.mcp_connection import Connection

CONNECT_SECONDS = 60.0
_SECRET_VARIABLE = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)

_servers: dict[str, "McpServer"] = {}


class McpTool:
    def __init__(self, server: "McpServer", listed: ToolSpec, name: str) -> None:
        self._server, self._own_name = server, listed.name
        self.spec = listed._replace(name=name)

    @functools.cached_property
    def _validator(self) -> Validator | None:
        try:
            return Validator.for_schema(self.spec.parameters)
        except InputError:
            # The user cannot correct a server's schema, and the server checks its own arguments.
            return None

    def bind(self, arguments: Json) -> Callable[[], Awaitable[Outcome]]:
        """The call, ready to be made. Raises `Invalid`."""
        if self._validator:
            arguments = self._validator.validate(arguments)
        return functools.partial(self._server.call, self._own_name, arguments)


class McpServer:
    """A program that speaks MCP on its standard streams, or the URL of one that speaks it over HTTP.

    It starts on first use, and again if it has died. Of this process's environment, a program gets
    only basics such as PATH and HOME: put anything else in `env`. `timeout` limits the start.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str | os.PathLike[str]] | None = None,
        url: str | None = None,
        *,
        env: Mapping[str, str] | None = None,
        timeout: float = CONNECT_SECONDS,
    ) -> None:
        _check(name, command, url)
        self.name, self.url = name, url
        self.command = tuple(os.fspath(word) for word in command) if command else None
        self.tools: tuple[McpTool, ...] = ()
        self._env, self._timeout = dict(env or {}), timeout
        for variable, value in self._env.items():
            if _SECRET_VARIABLE.search(variable):
                remember(value)
        # A restart must find the same files, wherever the notebook has moved since.
        self._folder = Path.cwd()
        self._connection: Connection | None = None

    def __repr__(self) -> str:
        # A command or a URL may hold a token.
        return f"McpServer({self.name!r})"

    @property
    def tool_names(self) -> list[str]:
        """Empty until the server has started."""
        return [tool.spec.name for tool in self.tools]

    async def connect(self) -> "Connection":
        if self._connection is None or self._connection.ended:
            self._connection = self._open()
        connection = self._connection
        await connection.ready()
        return connection

    async def call(self, tool: str, arguments: Json) -> Outcome:
        # A server that has forgotten the session ran nothing, so the call is safe to repeat.
        for _ in range(2):
            if outcome := await (await self.connect()).call(tool, arguments):
                return outcome
        return Outcome(
            f"MCP server {self.name} keeps losing its session. The call was not run.", is_error=True
        )

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    def _open(self) -> "Connection":
        try:
            from nbprovider.tools.mcp_connection import Connection, Target
        except ImportError as error:
            cause = f"MCP servers need version 2 of the mcp package ({error})."
            remedy = 'Run `pip install ".[mcp]"` in the nbprovider checkout, with the Python of this kernel.'
            raise ConfigError(cause, remedy) from None
        target = Target(self.name, self.command, self.url, self._env, self._folder)
        return Connection(target, self._timeout, self._set_tools)

    def _set_tools(self, listed: Sequence[ToolSpec]) -> None:
        tools: dict[str, McpTool] = {}
        for spec in sorted(listed, key=lambda spec: spec.name):
            name, count = valid_name(spec.name), 1
            while name in tools:
                count += 1
                name = f"{valid_name(spec.name)[:58]}_{count}"
            tools[name] = McpTool(self, spec, name)
        self.tools = tuple(tools.values())


def servers() -> Mapping[str, McpServer]:
    return MappingProxyType(_servers)


async def add(
    name: str,
    command: Sequence[str] | None = None,
    url: str | None = None,
    *,
    env: Mapping[str, str] | None = None,
    timeout: float = CONNECT_SECONDS,
) -> McpServer:
    """Start a server and keep it under `name`. It replaces one of that name only once it works."""
    server = McpServer(name, command, url, env=env, timeout=timeout)
    try:
        await server.connect()
    except BaseException:
        await server.close()
        raise
    old, _servers[name] = _servers.get(name), server
    if old:
        await old.close()
    return server


async def remove(name: str) -> bool:
    """Stop the server. False if there is none of that name."""
    server = _servers.pop(name, None)
    if server:
        await server.close()
    return server is not None


def _check(name: object, command: object, url: object) -> None:
    if not isinstance(name, str) or name != valid_name(name) or name == "files":
        remedy = "Use ASCII letters, digits, _ and -, starting with a letter. The name files is taken."
        raise InputError(f"{name!r} cannot be the name of an MCP server.", remedy)
    if bool(command) == bool(url):
        raise InputError(f"MCP server {name} needs either a command or a URL.")
    if command and not (
        isinstance(command, list | tuple) and all(isinstance(word, str | os.PathLike) for word in command)
    ):
        remedy = 'Write it as ["python", "server.py"].'
        raise InputError(f"The command of MCP server {name} must be a list of strings.", remedy)
    if url and not (isinstance(url, str) and url.lower().startswith(("http://", "https://"))):
        raise InputError(f"The URL of MCP server {name} must start with http:// or https://.")

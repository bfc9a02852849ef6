"""The tools of one chat."""

import asyncio
import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence

from nbprovider.errors import InputError
from nbprovider.events import Emit, Notice
from nbprovider.messages import PYTHON_TOOL, ToolCall, ToolResult
from nbprovider.request import ToolSpec
from nbprovider.tools.mcp import McpServer, McpTool
from nbprovider.tools.running import Approve, Batch, read_arguments
from nbprovider.tools.tool import Tool, valid_name


class Toolbox:
    """`items` holds functions, `Tool`s, `McpServer`s, the names of built-in tools, and lists of these."""

    def __init__(self, items: object = ()) -> None:
        self._local: dict[str, Tool] = {}
        self._servers: list[McpServer] = []
        self._repaired: set[str] = set()
        # The provider runs its search itself, so that is no tool of ours.
        self.web = False
        # The same object twice, as from two overlapping lists, is one tool.
        for item in {id(item): item for item in flatten(items)}.values():
            if isinstance(item, str):
                self.web = True
            elif isinstance(item, McpServer):
                self._servers.append(item)
            else:
                tool = item if isinstance(item, Tool) else Tool(item)  # type: ignore[arg-type]
                if self._local.setdefault(tool.spec.name, tool) is not tool:
                    raise _name_clash(tool.spec.name)

    def __bool__(self) -> bool:
        return bool(self._local or self._servers)

    @property
    def names(self) -> tuple[str, ...]:
        """A server counts as one."""
        return (*self._local, *(server.name for server in self._servers), *["web"] * self.web)

    async def specs(self) -> tuple[ToolSpec, ...]:
        """Sorted by name. Starts the MCP servers that are not running."""
        if self._servers:
            await asyncio.gather(*(server.connect() for server in self._servers))
        return tuple(tool.spec._replace(name=name) for name, tool in self._tools().items())

    def mend(self, calls: Sequence[ToolCall]) -> list[ToolCall]:
        """Repairs malformed arguments where it can. `run` later tells the user of each repair."""
        return [call if call.arguments is not None else self._mend(call) for call in calls]

    async def run(
        self, calls: Sequence[ToolCall], emit: Emit, approve: Approve | None = None
    ) -> list[ToolResult]:
        """One result per call, in order. If any call is invalid, none runs. Await it in a bridge job."""
        calls = self.mend(calls)
        for call in calls:
            if call.id in self._repaired:
                self._repaired.remove(call.id)
                emit(Notice(f"The arguments for {call.name} were malformed JSON, and were repaired."))
        for server in self._servers:
            if not server.tools:
                await server.connect()
        return await Batch(calls, emit, approve).run(self._tools())

    def _mend(self, call: ToolCall) -> ToolCall:
        try:
            arguments = read_arguments(call)
        except ValueError:
            return call
        if call.malformed.strip():
            self._repaired.add(call.id)
        return dataclasses.replace(call, arguments=arguments, malformed="")

    def _tools(self) -> dict[str, Tool | McpTool]:
        """A user cannot rename a server's tools, so one whose name is taken gets the server's as a prefix."""
        tools: dict[str, Tool | McpTool] = dict(self._local)
        uses = Counter([*tools, *(name for server in self._servers for name in server.tool_names)])
        for server in self._servers:
            for tool in server.tools:
                name = tool.spec.name
                name = name if uses[name] == 1 else valid_name(f"{server.name}_{name}")
                if tools.setdefault(name, tool) is not tool:
                    raise _name_clash(name)
        return dict(sorted(tools.items()))


def flatten(item: object) -> Iterator[object]:
    if isinstance(item, list | tuple):
        for member in item:
            yield from flatten(member)
    elif isinstance(item, str) and item == PYTHON_TOOL:
        # It needs the caller's variables, so the caller has put the tool itself beside this word.
        return
    elif isinstance(item, str) and item == "files":
        from nbprovider.tools.files import TOOLS

        yield from TOOLS
    elif callable(item) or isinstance(item, McpServer) or (isinstance(item, str) and item == "web"):
        yield item
    else:
        raise InputError(
            f"A value of type {type(item).__name__} is not a tool.",
            'Give a function, a Tool, an McpServer, "python", "files", "web", or a list of these.',
        )


def _name_clash(name: str) -> InputError:
    return InputError(f"Two tools are named {name}.", 'Rename one, as in Tool(function, name="other").')

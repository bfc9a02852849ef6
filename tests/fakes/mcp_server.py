"""A real MCP server: on its standard streams, or with `--http` on a loopback port that it prints."""

import base64
import os
import socket
import sys

import anyio
from mcp.server.mcpserver import Audio, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

COMMAND = [sys.executable, __file__]
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)

server = MCPServer("shop", log_level="ERROR")


@server.tool()
def total(prices: dict[str, float]) -> str:
    """Add up prices by item."""
    return f"{len(prices)} items cost {sum(prices.values()):g}"


@server.tool(name="shop.logo")
def logo():
    return [Image(data=PNG, format="png"), Audio(data=b"RIFF", format="wav")]


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def refuse() -> str:
    raise ToolError("out of stock")


@server.tool()
async def wait() -> str:
    await anyio.sleep_forever()


@server.tool()
def crash() -> str:
    print("the shelf fell", file=sys.stderr, flush=True)
    os._exit(1)


def serve_http():
    import uvicorn

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])


if __name__ == "__main__":
    serve_http() if "--http" in sys.argv else server.run()

import time
from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel

ROOT = Path(__file__).parents[2]
SETUP = """
import asyncio, sys, time
from nbprovider.tools.mcp import McpServer
from tests.tools.calling import call, run

# Started now, so that it has to outlive the first async tool's patching of asyncio.
shop = McpServer("shop", [sys.executable, "tests/fakes/mcp_server.py"])
run(shop, call("pid"))

async def shout(reader, writer):
    while line := await reader.readline():
        writer.write(line.upper())

listener = await asyncio.start_server(shout, "127.0.0.1", 0)
reader, writer = await asyncio.open_connection(*listener.sockets[0].getsockname())
cleaned = []

async def echo(text: str, pause: float = 0):
    print("echoing", flush=True)
    async with asyncio.timeout(30):
        await asyncio.sleep(pause)
        writer.write(text.encode() + b"\\n")
        return (await reader.readline()).decode().strip()

async def hang(busy: bool = False):
    try:
        print("hanging", flush=True)
        while busy:
            time.sleep(0.01)
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0)
        cleaned.append(busy)
"""


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client, self.messages = manager, client, []

    def read_until(self, cell, wanted):
        """Everything that the cell has printed or raised by the time it sends a wanted message."""
        while not any(wanted(content) for parent, content in self.messages if parent == cell):
            message = self.client.get_iopub_msg(timeout=30)
            self.messages.append((message["parent_header"].get("msg_id"), message["content"]))
        return "".join(c.get("text", c.get("ename", "")) for parent, c in self.messages if parent == cell)

    def output(self, cell):
        return self.read_until(cell, lambda content: content.get("execution_state") == "idle")

    def start(self, code):
        return self.client.execute(code, stop_on_error=False)

    def run(self, code):
        return self.output(self.start(code))


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("NBPROVIDER_HOME", "IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("kernel")))
        manager, client = start_new_kernel(cwd=str(ROOT))
    kernel = Kernel(manager, client)
    try:
        assert kernel.run(SETUP) == ""
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel()


def test_an_async_tool_uses_an_object_made_by_top_level_await(kernel):
    assert kernel.run("print(run(echo, call('echo', text='hi'))[0].text.splitlines()[-1])") == "echoing\nHI\n"
    assert kernel.run("async with asyncio.timeout(30): print(await echo('after'))") == "echoing\nAFTER\n"


def test_a_cell_queued_behind_an_async_tool_waits_its_turn(kernel):
    first = kernel.start("answer = run(echo, call('echo', text='slow', pause=0.4))[0].text; print('first')")
    kernel.read_until(first, lambda content: "text" in content)
    second = kernel.start("print(answer)")
    assert kernel.output(first) == "echoing\nfirst\n"
    assert kernel.output(second) == "<printed>\nechoing\n</printed>\nSLOW\n"


@pytest.mark.parametrize("busy", [False, True])
def test_stop_ends_async_tools_within_their_cell(kernel, busy):
    cell = kernel.start(
        f"cleaned.clear(); run([hang, echo], call('echo', text='x', pause=20), call('hang', busy={busy}))"
    )
    kernel.read_until(cell, lambda content: "hanging" in content.get("text", ""))
    time.sleep(0.1)
    kernel.manager.interrupt_kernel()
    assert kernel.output(cell) == "echoing\nhanging\nKeyboardInterrupt"
    left = "[task for task in asyncio.all_tasks() if 'settle' in repr(task.get_coro())]"
    assert kernel.run(f"import gc; gc.collect(); print(cleaned, {left})") == f"[{busy}] []\n"
    assert kernel.run("print(run(echo, call('echo', text='on'))[0].text.splitlines()[-1])") == "echoing\nON\n"


def test_an_mcp_server_works_beside_an_async_tool(kernel):
    cell = """
for result in run([shop, echo], call("total", prices={"tea": 2, "jam": 3}), call("echo", text="ok")):
    print(result.text)
"""
    assert kernel.run(cell) == "echoing\n2 items cost 5\n<printed>\nechoing\n</printed>\nOK\n"

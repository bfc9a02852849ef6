import hashlib
import subprocess
import sys
import time

import psutil
import pytest

from nbprovider.errors import ConfigError, InputError
from nbprovider.events import ToolRunning
from nbprovider.runtime import bridge, loop
from nbprovider.tools import mcp
from nbprovider.tools.mcp import McpServer
from nbprovider.tools.toolbox import Toolbox
from tests.fakes.mcp_server import COMMAND, PNG
from tests.tools.calling import call, notices, run


@pytest.fixture(scope="module")
def shop():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", "sk-of-the-notebook")
        server = McpServer("shop", COMMAND, env={"SHOP_CITY": "Oslo", "SHOP_TOKEN": "token-of-the-shop"})
        bridge.run(server.connect)
    yield server
    bridge.run(server.close)


def pid_of(server):
    return int(run(server, call("pid"))[0].text)


def test_a_map_parameter_keeps_its_open_schema_and_is_validated(shop):
    specs = {spec.name: spec for spec in bridge.run(Toolbox(shop).specs)}
    assert specs["total"].parameters["properties"]["prices"]["additionalProperties"] == {"type": "number"}
    assert run(shop, call("total", prices={"tea": 2, "jam": 3.5}))[0].text == "2 items cost 5.5"
    assert "$.prices.tea" in run(shop, call("total", prices={"tea": "free"}))[0].text


def test_images_are_attached_and_what_cannot_be_is_reported(shop):
    events = []
    (result,) = run(shop, call("shop_logo"), events=events)
    assert [found.source for found in result.attachments] == [
        ("image/png", hashlib.sha256(PNG).hexdigest(), 0)
    ]
    assert "audio/wav" in result.text
    assert "audio/wav" in notices(events)[0]


def test_the_server_gets_only_the_variables_it_was_given(shop):
    # Secrets are forgotten between tests, and the module's server was made before this one.
    McpServer("twin", COMMAND, env={"SHOP_TOKEN": "token-of-the-shop"})
    results = run(shop, *(call("variable", name=n) for n in ("OPENAI_API_KEY", "SHOP_CITY", "SHOP_TOKEN")))
    assert [result.text for result in results] == ["unset", "Oslo", "[masked]"]


def test_a_servers_error_goes_to_the_model(shop):
    (result,) = run(shop, call("refuse"))
    assert result.is_error
    assert "out of stock" in result.text


def test_a_taken_name_gets_the_servers_prefix(shop):
    def total():
        return "mine"

    results = run([total, shop], call("total"), call("shop_total", prices={}))
    assert [result.text for result in results] == ["mine", "0 items cost 0"]


def test_stop_during_a_call_leaves_the_server_running(shop):
    def stop_once_running(events):
        seen.extend(events)
        if not events and any(isinstance(event, ToolRunning) for event in seen):
            raise KeyboardInterrupt

    seen, before = [], pid_of(shop)
    with pytest.raises(KeyboardInterrupt):
        bridge.follow(lambda emit: Toolbox(shop).run([call("wait")], emit), stop_once_running)
    assert pid_of(shop) == before


def test_a_crash_is_reported_and_a_dead_server_restarts(shop):
    (result,) = run(shop, call("crash"))
    assert result.is_error
    assert "the shelf fell" in result.text

    idle = pid_of(shop)
    psutil.Process(idle).kill()
    while not shop._connection.ended:
        time.sleep(0.01)
    assert pid_of(shop) != idle


def test_shutdown_stops_the_server(shop):
    process = psutil.Process(pid_of(shop))
    loop.shutdown()
    assert not psutil.wait_procs([process], timeout=20)[1]


def test_add_list_and_remove_a_server_at_a_url(monkeypatch):
    with subprocess.Popen([*COMMAND, "--http"], stdout=subprocess.PIPE) as process:
        try:
            address = f"http://127.0.0.1:{int(process.stdout.readline())}"
            server = bridge.run(lambda: mcp.add("web", url=f"{address}/mcp"))
            assert "total" in server.tool_names
            assert run(server, call("total", prices={"tea": 2}))[0].text == "1 items cost 2"
            with pytest.raises(ConfigError, match="MCP endpoint"):
                bridge.run(lambda: mcp.add("web", url=f"{address}/elsewhere"))
            assert dict(mcp.servers()) == {"web": server}
        finally:
            process.kill()
    assert "connection to MCP server web was lost" in run(server, call("pid"))[0].text
    with pytest.raises(ConfigError, match="cannot be reached") as caught:
        bridge.run(lambda: mcp.add("gone", url=f"{address}/mcp?token=hush"))
    assert "hush" not in str(caught.value)
    assert bridge.run(lambda: mcp.remove("web"))
    assert not bridge.run(lambda: mcp.remove("web"))


@pytest.mark.parametrize(
    ("command", "timeout", "expected"),
    [
        ([sys.executable, "-c", "import sys; sys.exit('no licence')"], 30, r"(?s)it exited.*no licence"),
        ([sys.executable, "-c", "import sys; sys.stdin.read()"], 0.3, "did not answer within 0.3 s"),
        (["./no-such-program"], 30, "could not be started"),
    ],
)
def test_a_server_that_cannot_start_fails_at_once_and_is_not_kept(command, timeout, expected):
    with pytest.raises(ConfigError, match=expected):
        bridge.run(lambda: mcp.add("broken", command, timeout=timeout))
    assert "broken" not in mcp.servers()


@pytest.mark.parametrize(
    "arguments",
    [("a",), ("a", ["x"], "http://127.0.0.1"), ("a", "python x.py"), ("a", None, "x.py"), ("a b", ["x"])],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(InputError):
        McpServer(*arguments)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, "nbprovider.tools.mcp_connection", raising=False)
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(ConfigError, match=r"\.\[mcp\].* checkout"):
        bridge.run(McpServer("shop", COMMAND).connect)

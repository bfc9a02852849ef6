"""Connections: reuse, event loops, clean exits, proxies and company certificates."""

import asyncio
import contextlib
import gc
import pickle
import socket
import ssl
import subprocess
import sys
import threading

import pytest
import trustme

from nbprovider import Client, ask, errors
from nbprovider.providers.discovery import list_models
from nbprovider.providers.loading import load_config
from nbprovider.runtime import bridge
from tests.fakes import Drop, Say
from tests.support.providers import eventually

pytestmark = pytest.mark.own_transport


def test_one_client_on_successive_loops_uses_one_connection(any_wire):
    client = Client()
    any_wire.default = Say("fine")
    assert [asyncio.run(client.complete("hi")).text for _ in range(3)] + [ask("hi").text] == ["fine"] * 4
    assert any_wire.connections == 1


async def test_many_at_once_each_get_their_own_answer(connect):
    connect(validate=False).default = lambda seen: Say(f"re {seen.prompt}", wait=0.05)
    async with Client() as client:
        replies = await asyncio.gather(*(client.complete(str(n)) for n in range(128)))
    assert [reply.text for reply in replies] == [f"re {n}" for n in range(128)]


async def test_only_many_calls_at_once_slow_the_garbage_collector_and_only_while_they_last(connect):
    usual, client = gc.get_threshold()[0], Client()
    connect(validate=False).default = lambda seen: Say(str(gc.get_threshold()[0]), wait=0.05)
    assert int((await client.complete("hi")).text) == usual
    replies = await asyncio.gather(*(client.complete("hi") for _ in range(64)))
    assert max(int(reply.text) for reply in replies) > usual == gc.get_threshold()[0]


async def test_leaving_a_stalled_stream_closes_its_socket(any_wire):
    any_wire.default = Say("one two three", stall_after=1)
    async with contextlib.aclosing(Client().stream("hi")) as events:
        await anext(events)
    assert eventually(lambda: any_wire.open_connections == 0)


def test_a_kept_alive_connection_that_the_server_drops_is_replaced(connect):
    server = connect()
    connect.configure(max_retries=0)
    server.queue(Say("one"), Drop(), Say("two"))
    assert (ask("hi").text, ask("hi").text) == ("one", "two")


def test_many_calls_then_exit_is_silent_and_leaks_nothing(connect):
    connect(validate=False)
    script = """
import asyncio, gc, threading, psutil, nbprovider
client = nbprovider.Client()
def resources():
    gc.collect()
    return threading.active_count(), len(psutil.Process().net_connections("tcp"))
nbprovider.ask("hi")
before = resources()
for n in range(200):
    asyncio.run(client.complete("hi")) if n % 2 else nbprovider.ask("hi")
# The caller's thread, the loop's and the ledger's.
print(resources() == before == (3, 1))
"""
    done = subprocess.run([sys.executable, "-W", "error", "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_importing_and_asking_load_nothing_heavy(connect):
    connect()
    script = """
import sys, nbprovider
assert "asyncio" not in sys.modules
nbprovider.ask("hi")
print(sorted({"boto3", "keyring", "pydantic", "genai_prices", "IPython", "tomlkit"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_loading_the_client_leaves_tls_as_it_was(tmp_path, monkeypatch):
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    script = """
import gc, ssl
import nbprovider.runtime.exchange

contexts = [each for each in gc.get_objects() if isinstance(each, ssl.SSLContext)]
print([len(context.get_ca_certs()) for context in contexts])
for context in contexts:
    context.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_hostname="localhost")
print(sorted((context.verify_mode.name, len(context.get_ca_certs())) for context in contexts))
later = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
later.set_default_verify_paths()
print(len(later.get_ca_certs()))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == "[0, 0]\n[('CERT_NONE', 1), ('CERT_REQUIRED', 1)]\n1\n"


def test_errors_cross_processes():
    error = pickle.loads(pickle.dumps(errors.RateLimited("p", 429, "slow", "wait", retry_after=2)))
    assert (type(error), error.status, str(error)) == (errors.RateLimited, 429, "p (429): slow\nwait")


@pytest.fixture
def company(connect, tmp_path, monkeypatch):
    """A provider that is reachable only through a proxy, with a certificate from a private authority."""
    server = connect(base_url="https://llm.company.test/v1")
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("llm.company.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    tunnels = []

    async def pipe(reader, writer):
        with contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def tunnel(reader, writer):
        tunnels.append((await reader.readuntil(b"\r\n\r\n")).split()[1])
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with contextlib.suppress(OSError):
            await writer.start_tls(context)
            upstream = await asyncio.open_connection("127.0.0.1", server.port)
            await asyncio.gather(pipe(reader, upstream[1]), pipe(upstream[0], writer))

    async def serve():
        async with await asyncio.start_server(tunnel, sock=listener) as proxy:
            await asyncio.to_thread(finished.wait)
            proxy.close()
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()

    listener, finished = socket.create_server(("127.0.0.1", 0)), threading.Event()
    monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{listener.getsockname()[1]}")
    monkeypatch.setenv("NO_PROXY", "")
    threading.Thread(target=asyncio.run, args=[serve()], daemon=True).start()
    yield tunnels
    finished.set()


def test_a_proxy_and_a_company_authority_are_honoured(company, tmp_path, monkeypatch):
    with pytest.raises(errors.Unreachable, match=r"(?s)not trusted.*SSL_CERT_FILE"):
        ask("hi")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    config = load_config()
    assert ask("hi").text and bridge.run(lambda: list_models(config, config.provider("gateway")))
    assert company == [b"llm.company.test:443"] * 2


def test_a_local_model_is_never_reached_through_a_proxy(connect, monkeypatch):
    local, proxy = connect(name="local"), connect(name="proxy")
    monkeypatch.setenv("HTTP_PROXY", proxy.root)
    ask("hi")
    assert (len(local.requests), proxy.connections) == (1, 0)

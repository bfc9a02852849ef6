"""What goes over the socket, against servers that send raw bytes."""

import asyncio
import contextlib
import gzip
import os
import re
import subprocess
import sys

import pytest

from nbprovider import errors
from nbprovider.runtime import bridge, exchange
from nbprovider.runtime.http import HttpRequest, fetch

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"


@pytest.fixture
async def serve():
    """Starts a server that handles each connection with the coroutine given, and returns its address."""
    servers, writers = [], []

    async def start(handle):
        async def converse(reader, writer):
            writers.append(writer)
            with contextlib.closing(writer), contextlib.suppress(EOFError, OSError, asyncio.CancelledError):
                await handle(reader, writer)

        servers.append(await asyncio.start_server(converse, "127.0.0.1", 0))
        return f"127.0.0.1:{servers[-1].sockets[0].getsockname()[1]}"

    yield start
    for closable in (*servers, *writers):
        closable.close()


def answering(response, seen=None):
    async def handle(reader, writer):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: (\d+)", head)
            body = await reader.readexactly(int(length[1]) if length else 0)
            if seen is not None:
                seen.append((head, body))
            writer.write(response)

    return handle


async def post(url, body=b"{}", **headers):
    request = HttpRequest("POST", url, headers, body)
    return await asyncio.to_thread(bridge.run, lambda: fetch(request, "peer"))


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("/model/us.claude-v1%3A0/converse", "/model/us.claude-v1%3A0/converse"),
        ("/arn%3Aaws%2Fprofile/x?api-version=1&b=%2B", "/arn%3Aaws%2Fprofile/x?api-version=1&b=%2B"),
        ("/two words/é", "/two%20words/%C3%A9"),
        ("", "/"),
    ],
)
async def test_escapes_in_an_address_go_as_they_are(serve, given, sent):
    seen = []
    await post(f"http://{await serve(answering(OK, seen))}{given}")
    assert seen[0][0].split()[1].decode() == sent


@pytest.mark.parametrize("url", ["ftp://127.0.0.1/", "http://", "http://127.0.0.1:99999", "http://[::1/", ""])
async def test_a_bad_address_is_a_config_error(url):
    with pytest.raises(errors.ConfigError, match="base_url"):
        await post(url)


async def test_a_large_body_arrives_whole(serve):
    seen, body = [], os.urandom(5 * 2**20)
    assert (await post(f"http://{await serve(answering(OK, seen))}", body)).body == b"ok"
    assert seen[0][1] == body


async def test_a_server_that_takes_no_body_times_out(serve, monkeypatch):
    async def deaf(reader, writer):
        await asyncio.sleep(60)

    async def send():
        async with exchange.Exchange(HttpRequest("POST", url, {}, bytes(32 * 2**20)), "peer", 0.2):
            pass

    monkeypatch.setattr(exchange, "CONNECT_SECONDS", 0.2)
    url = f"http://{await serve(deaf)}"
    with pytest.raises(errors.TimedOut, match="was silent"):
        await asyncio.to_thread(bridge.run, send)


async def test_compression_and_long_headers_are_read_and_no_cookie_is_kept(serve):
    seen, body = [], gzip.compress(b"packed")
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nSet-Cookie: a=b\r\nX-Policy: " + b"x" * 20_000
    address = await serve(answering(head + b"\r\nContent-Length: %d\r\n\r\n" % len(body) + body, seen))
    url = f"http://{address.replace('127.0.0.1', 'localhost')}"
    assert [(await post(url)).body for _ in range(2)] == [b"packed"] * 2
    assert b"cookie" not in seen[1][0].lower()


@pytest.mark.parametrize("response", [b"SSH-2.0-OpenSSH\r\n\r\n", b"HTTP/1.1 200 OK\r\nbad header\r\n\r\n"])
async def test_an_answer_that_is_not_http_leaves_no_trace_of_the_headers(serve, response):
    with pytest.raises(errors.BrokenStream) as caught:
        await post(f"http://{await serve(answering(response))}", authorization="Bearer canary")
    assert caught.value.__context__ is None and "canary" not in repr(caught.value)


async def test_a_proxy_gets_its_password_and_no_error_shows_it(serve, monkeypatch):
    seen = []
    proxy = await serve(answering(b"HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n", seen))
    monkeypatch.setenv("https_proxy", f"http://ada:canary@{proxy}")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(errors.Unreachable, match="the proxy answered 407") as caught:
        await post("https://llm.company.test/v1", authorization="Bearer key")
    assert caught.value.__context__ is None and "canary" not in str(caught.value)
    assert b"Proxy-Authorization: Basic YWRhOmNhbmFyeQ==" in seen[0][0] and b"Bearer" not in seen[0][0]


async def test_a_change_of_proxy_holds_from_the_next_request(serve, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    for name in (b"p1", b"p2"):
        monkeypatch.setenv("http_proxy", await serve(answering(OK.replace(b"ok", name))))
        assert (await post("http://llm.company.test/v1")).body == name


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
async def test_a_socks_proxy_is_given_the_name(serve, monkeypatch, scheme):
    names = []

    async def socks(reader, writer):
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\x05\x00")
        names.append((await reader.readexactly((await reader.readexactly(5))[4] + 2))[:-2])
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        await answering(OK)(reader, writer)

    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", f"{scheme}://{await serve(socks)}")
    assert (await post("http://llm.company.test/v1")).body == b"ok"
    assert names == [b"llm.company.test"]


@pytest.mark.parametrize("proxy", ["ftp://127.0.0.1:1", "http://", "http://127.0.0.1:port"])
async def test_an_unusable_proxy_is_never_bypassed(serve, monkeypatch, proxy):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("https_proxy", proxy)
    with pytest.raises(errors.ConfigError, match="proxy"):
        await post(f"https://{await serve(answering(OK))}")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_leaves_its_parents_connection_alone(connect):
    server = connect(timeout=5)
    connect.configure(max_retries=0)
    script = """
import os, sys, nbprovider
nbprovider.ask("parent")
if (child := os.fork()) == 0:
    nbprovider.ask("child")
    sys.exit()
assert os.waitpid(child, 0)[1] == 0
nbprovider.ask("parent again")
"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr, len(server.requests), server.connections) == (0, "", 3, 2)

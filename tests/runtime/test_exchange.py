"""What goes over the socket, against servers that send raw bytes."""

import asyncio
import base64
import contextlib
import datetime
import gzip
import os
import re
import socket
import ssl
import subprocess
import sys
import threading
import time

import psutil
import pytest
import trustme

from nbprovider import errors
from nbprovider.runtime import bridge, exchange
from nbprovider.runtime.fetch import fetch
from nbprovider.runtime.http import HttpRequest
from nbprovider.runtime.proxies import proxy_for
from tests.support.providers import eventually

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"


@pytest.fixture
async def serve():
    """Starts a server that handles each connection with the coroutine given, and returns its address."""
    servers, writers = [], []

    async def start(handle, **options):
        async def converse(reader, writer):
            writers.append(writer)
            with contextlib.closing(writer), contextlib.suppress(EOFError, OSError, asyncio.CancelledError):
                await handle(reader, writer)

        servers.append(await asyncio.start_server(converse, "127.0.0.1", 0, **options))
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
    return await bridge.finish(lambda _: fetch(request, "peer"))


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


async def upload(address, megabytes, timeout):
    async def send(_emit):
        request = HttpRequest("POST", f"http://{address}", {}, bytes(megabytes * 2**20))
        async with exchange.Exchange(request, "peer", timeout) as opened:
            return opened.status, await opened.read()

    return await bridge.finish(send)


async def test_a_stalled_upload_times_out_and_closes_its_socket(serve):
    async def deaf(reader, writer):
        await asyncio.sleep(60)

    address = await serve(deaf)
    with pytest.raises(errors.TimedOut, match="was silent"):
        await upload(address, 32, timeout=0.2)
    port = int(address.rpartition(":")[2])
    assert eventually(lambda: all(port not in c.raddr for c in psutil.Process().net_connections()))


async def test_a_steady_upload_may_outlast_the_timeout(serve, monkeypatch):
    async def steady(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        for _ in range(64):
            await reader.readexactly(2**20)
            await asyncio.sleep(0.05)
        writer.write(OK)

    monkeypatch.setattr("nbprovider.runtime.aiohttp_transport.CONNECT_SECONDS", 0.5)
    assert await upload(await serve(steady), 64, timeout=2) == (200, b"ok")


async def test_a_refusal_sent_before_the_body_is_read_arrives():
    def refuse():
        for _ in range(10):
            with listener.accept()[0] as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection.recv(1024)
                connection.sendall(OK.replace(b"200 OK", b"401 No\r\nconnection: close"))
                time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse, daemon=True).start()
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        assert [await upload(address, 8, timeout=10) for _ in range(10)] == [(401, b"ok")] * 10


async def test_a_408_on_a_kept_alive_connection_is_sent_again(serve):
    async def one_answer_each(reader, writer):
        for response in (OK, OK.replace(b"200 OK", b"408 Idle\r\nconnection: close")):
            await reader.readuntil(b"{}")
            writer.write(response)

    url = f"http://{await serve(one_answer_each)}"
    await asyncio.gather(*(post(url) for _ in range(4)))
    assert [(await post(url)).status for _ in range(3)] == [200] * 3


@pytest.mark.parametrize(
    ("name", "year", "trusted", "said"),
    [
        ("127.0.0.1", 2001, True, r"has expired\)\n.*clock"),
        ("other.test", 2999, True, r"mismatch.*\nCheck the address"),
        ("127.0.0.1", 2999, False, r"not trusted.*\n.*ca\.pem, which SSL_CERT_FILE names"),
    ],
)
async def test_a_bad_certificate_is_explained(serve, tmp_path, monkeypatch, name, year, trusted, said):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name, not_after=datetime.datetime(year, 1, 1)).configure_cert(context)
    if trusted:
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("no_proxy", "*")
    with pytest.raises(errors.Unreachable, match=said):
        await post(f"https://{await serve(answering(OK), ssl=context)}")


@pytest.mark.parametrize(
    ("exempt", "direct"),
    [
        ("10.1.2.3", True),
        ("a.test, 10.0.0.0/8", True),
        ("10.1.2.3:8000", True),
        ("a.test;10.1.*", True),
        ("a.test 10.1.2.3", True),
        ("a.test,,:8000, .,", False),
        ("10.1.2.3:1,11.0.0.0/8", False),
    ],
)
def test_no_proxy_takes_ports_and_networks(monkeypatch, exempt, direct):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", exempt)
    assert (proxy_for("https", "10.1.2.3", 8000) is None) == direct


@pytest.mark.parametrize(
    ("host", "direct"),
    [
        *((host, True) for host in ("0.0.0.0", "127.0.1.1", "::", "::ffff:127.0.0.1", "llm.localhost")),
        *((host, True) for host in (socket.gethostname().lower(), "llm.corp.test", "fd00::5")),
        *((host, False) for host in ("localhost.example.test", "127.example.test", "notcorp.test")),
    ],
)
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_this_machine_and_exempt_names_are_reached_directly(monkeypatch, scheme, host, direct):
    monkeypatch.setenv(f"{scheme}_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "*.Corp.test,[fd00::5]")
    assert (proxy_for(scheme, host, 8000) is None) == direct


@pytest.mark.parametrize("written", ["12#a/b@c?d", "12%23a%2Fb%40c%3Fd"])
async def test_a_proxys_password_may_hold_any_character(serve, monkeypatch, written):
    seen = []
    proxy = await serve(answering(b"HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n", seen))
    monkeypatch.setenv("http_proxy", f"http://CORP\\ada:{written}@{proxy}")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(errors.Unreachable, match="407.*\nThe proxy wants a sign-in"):  # noqa: RUF043
        await post("http://llm.company.test/v1")
    assert b"Basic " + base64.b64encode(b"CORP\\ada:12#a/b@c?d") in seen[0][0]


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
    error = caught.value
    while error:
        assert "canary" not in f"{error!r} {vars(error)}" and not hasattr(error, "request_info")
        error = error.__context__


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
async def test_an_unusable_proxy_is_never_bypassed(monkeypatch, proxy):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("https_proxy", proxy)
    with pytest.raises(errors.ConfigError, match="proxy"):
        await post("https://llm.company.test/v1")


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

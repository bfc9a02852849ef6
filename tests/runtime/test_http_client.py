"""`set_http_client`: the user's own client carries a provider's requests."""

import asyncio
import contextlib
import json
import os
import ssl
import subprocess
import sys

import httpx
import httpx2
import pytest

import nbprovider
from nbprovider import Client, ask, errors, set_http_client
from nbprovider.providers.discovery import list_models
from nbprovider.providers.loading import load_config
from nbprovider.providers.readiness import readiness
from nbprovider.runtime import bridge
from tests.fakes import Fail, Raw, Say
from tests.support.kernel import Kernel
from tests.support.providers import KEY, eventually

pytestmark = pytest.mark.own_transport


@pytest.fixture(params=[httpx, httpx2], ids=lambda library: library.__name__)
def library(request):
    return request.param


def given(library=httpx, provider=None, **options):
    quickly = {"verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "trust_env": False}
    set_http_client(client := library.AsyncClient(**quickly, **options), provider)
    return client


def usable(name):
    return readiness(load_config(), load_config().provider(name)).usable


def test_it_carries_prompts_and_model_lists_with_its_own_headers_and_query(any_wire, library):
    any_wire.default = Say("one two", wait=0.05)
    any_wire.aws_keys = None
    given(library, headers={"x-team": "data"}, params={"tenant": "7"}, timeout=0.001)
    config = load_config()
    assert ask("hi").text == "one two" and bridge.run(lambda: list_models(config, *config.blocks.values()))
    for seen in (*any_wire.requests, *any_wire.other_requests):
        assert (seen.headers["x-team"], seen.query["tenant"]) == ("data", "7")


def test_a_providers_own_client_comes_first_and_none_undoes_it(connect):
    first, second = connect(name="first"), connect(name="second")
    given(headers={"x-client": "every"})
    given(provider="second", headers={"x-client": "own"})
    for undone in ("second", None, None):
        ask("hi", model="first"), ask("hi", model="second")
        set_http_client(None, undone)
    assert [seen.headers.get("x-client") for seen in first.requests] == ["every", "every", None]
    assert [seen.headers.get("x-client") for seen in second.requests] == ["own", "every", None]


async def test_words_arrive_as_they_come_and_leaving_closes_the_socket(any_wire, library):
    any_wire.default = Say("one two three", stall_after=1)
    given(library)
    async with contextlib.aclosing(Client().stream("hi")) as events:
        assert (await anext(events)).text.startswith("one")
    assert eventually(lambda: any_wire.open_connections == 0)


async def test_more_requests_than_its_pool_holds(connect, library):
    server = connect(validate=False)
    server.default = lambda seen: Say(f"re {seen.prompt}", wait=0.01)
    given(library, limits=library.Limits(max_connections=3))
    replies = await asyncio.gather(*(Client().complete(str(n)) for n in range(24)))
    assert [reply.text for reply in replies] == [f"re {n}" for n in range(24)]
    assert len(server.requests) == 24


@pytest.mark.parametrize("expiry", [0, 60])
@pytest.mark.parametrize("same_loop", [True, False])
def test_its_owner_may_use_it_on_other_loops_before_and_after(connect, library, same_loop, expiry):
    server = connect(timeout=5)
    connect.configure(max_retries=0)
    client = given(library, limits=library.Limits(keepalive_expiry=expiry))

    async def own_calls():
        calls = (
            client.get(f"{server.url}/models", headers={"authorization": f"Bearer {KEY}"}) for _ in "abc"
        )
        assert [response.status_code for response in await asyncio.gather(*calls)] == [200] * 3

    with asyncio.Runner() as runner:
        for _ in range(3):
            (runner.run if same_loop else asyncio.run)(own_calls())
            assert ask("hi").text
    assert len(server.requests) == 3


@pytest.mark.parametrize("type", ["openai", "bedrock"])
@pytest.mark.parametrize("by_name", [True, False])
def test_its_auth_stands_in_for_a_key(connect, monkeypatch, type, by_name):
    def sign_in(request):
        request.headers["authorization"] = f"Bearer {KEY}"
        return request

    server = connect(type, api_key_env="")
    server.key = KEY
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    with pytest.raises(errors.ProviderNotConfigured):
        ask("hi")
    given(provider=type if by_name else None, auth=sign_in)
    assert ask("hi").text and usable(type)
    assert not usable("anthropic")


def test_a_redirect_is_not_followed_whatever_the_client_says(connect, library):
    server, elsewhere = connect(), connect(name="elsewhere")
    server.default = Raw(b"", status=307, headers={"location": f"{elsewhere.url}/chat/completions"})
    given(library, follow_redirects=True)
    with pytest.raises(errors.RequestRejected, match="Redirects are not followed"):
        ask("hi")
    assert elsewhere.connections == 0


def test_a_mock_answers_and_its_answers_serve_no_real_call(connect):
    def mock(request):
        message = {"role": "assistant", "content": f"mock {json.loads(request.content)['model']}"}
        return httpx.Response(200, json={"choices": [{"message": message, "finish_reason": "stop"}]})

    server = connect(stream=False)
    given(transport=httpx.MockTransport(mock))
    assert nbprovider.map("Say @row", ["a"]) == ["mock small"] and server.connections == 0
    set_http_client(None)
    assert nbprovider.map("Say @row", ["a"]) == ["ok"]


def made_up(library):
    choice = {"message": {"role": "assistant", "content": "made up"}, "finish_reason": "stop"}
    return library.MockTransport(lambda request: library.Response(200, json={"choices": [choice]}))


@pytest.mark.parametrize("mounted", [False, True])
def test_a_mock_neither_passes_for_a_real_client_nor_replaces_its_answers(connect, library, mounted):
    server = connect(stream=False)
    mock = {"mounts": {"http://": made_up(library)}} if mounted else {"transport": made_up(library)}
    given(library)
    assert nbprovider.map("Say @row", ["a"]) == ["ok"]
    given(library, **mock)
    assert nbprovider.map("Say @row", ["a", "b"]) == ["made up"] * 2
    given(library, transport=library.AsyncHTTPTransport(retries=1))
    assert nbprovider.map("Say @row", ["a", "b"]) == ["ok"] * 2 and len(server.requests) == 2


def test_a_mocks_answer_in_a_replay_folder_is_known_as_one(connect, tmp_path):
    connect(stream=False)
    given(transport=made_up(httpx))
    nbprovider.replay(tmp_path / "replay")
    assert ask("hi").text == "made up"
    given()
    nbprovider.replay(tmp_path / "replay", offline=True)
    assert "may be a mock" in ask("hi").notes[-1]
    nbprovider.replay(tmp_path / "replay")
    assert ask("hi").text == "ok"


def test_a_hook_that_raises_for_status_leaves_retries_working(connect, no_waiting):
    async def check(response):
        response.raise_for_status()

    connect().queue(Fail(429), Say("fine"))
    given(event_hooks={"response": [check]})
    assert ask("hi").text == "fine"


def test_a_client_that_cannot_send_is_named_and_never_bypassed(connect):
    def expired(request):
        raise PermissionError("the badge has expired")

    server = connect()
    given(auth=expired)
    with pytest.raises(errors.ConfigError, match="client of `gateway` failed: PermissionError: the badge"):
        ask("hi")
    asyncio.run(given().aclose())
    with pytest.raises(errors.ConfigError, match="has been closed"):
        ask("hi")
    given(base_url="https://gateway.company.test")
    with pytest.raises(errors.ConfigError, match=r"at gateway\.company\.test, and `gateway` is not"):
        ask("hi")
    assert server.connections == 0 and not nbprovider.usage().output_tokens.any()


def test_what_is_no_async_client_or_no_provider_is_refused():
    with (
        httpx.Client() as blocking,
        pytest.raises(errors.InputError, match=r"AsyncClient, not httpx\.Client"),
    ):
        set_http_client(blocking)
    with pytest.raises(errors.ConfigError, match="Did you mean `openai`"):
        given(provider="opnai")


def test_the_clients_log_holds_no_key(connect, library, caplog):
    server = connect()
    connect.document["provider"][0]["base_url"] += "?key=0f9a8b7c6d5e4f3a"
    connect.configure()
    given(library)
    caplog.set_level("INFO")
    ask("hi")
    assert f"{server.url}/chat/completions?key=[masked]" in caplog.text


@pytest.mark.parametrize("method", ["spawn", "fork"] if hasattr(os, "fork") else ["spawn"])
def test_a_worker_sends_nothing_until_it_has_a_client_of_its_own(connect, tmp_path, method):
    server = connect()
    script = f"""
import multiprocessing, httpx, nbprovider

def work():
    try:
        nbprovider.ask("without")
    except nbprovider.ConfigError as error:
        print(error.remedy, flush=True)
    nbprovider.set_http_client(httpx.AsyncClient(trust_env=False), "gateway")
    nbprovider.ask("with")

if __name__ == "__main__":
    nbprovider.set_http_client(httpx.AsyncClient(trust_env=False), "gateway")
    (worker := multiprocessing.get_context({method!r}).Process(target=work)).start()
    worker.join()
"""
    (tmp_path / "job.py").write_text(script)
    printed = subprocess.check_output([sys.executable, tmp_path / "job.py"], text=True)
    assert "set_http_client(client, provider='gateway')" in printed
    assert [seen.prompt for seen in server.requests] == ["with"]


def test_in_a_kernel_whose_own_loop_uses_it_too(connect, tmp_path):
    server = connect()
    connect.document["provider"][0]["base_url"] += "?v=2&key=short"
    connect.configure(max_retries=0)
    own_call = f"print((await client.get('{server.url}/models')).status_code)"
    with Kernel(cwd=tmp_path) as kernel:
        kernel.run("%load_ext nbprovider\nimport httpx, nbprovider")
        kernel.run("client = httpx.AsyncClient(headers={'x-team': 'data'}, trust_env=False)")
        assert kernel.run(f"nbprovider.set_http_client(client)\n{own_call}").text == "401\n"
        server.queue(Say("partial answer never ends", stall_after=2))
        kernel.start("%%llm\nhi")
        kernel.wait_for("partial answer")
        kernel.interrupt()
        assert "KeyboardInterrupt" in kernel.finish().error
        assert eventually(lambda: server.open_connections == 0)
        assert kernel.run("%%llm\nagain").status == "ok" and kernel.run(own_call).text == "401\n"
        shown = kernel.run("%%llm --dry-run\nhi").text
    assert "/chat/completions?v=2&key=secret:gateway.key.address" in shown
    assert [(seen.headers["x-team"], seen.query["key"]) for seen in server.requests] == [
        ("data", "short")
    ] * 2

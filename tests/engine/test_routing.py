"""Retry, fall back or stop, for each kind of failure."""

import asyncio
import json
import socket

import pytest
from PIL import Image

from nbprovider import Client, Done, Message, Notice, TextDelta, Waiting, ask, errors
from nbprovider.engine.policy import wait_before
from nbprovider.messages import Attachment
from nbprovider.providers.provider import Provider
from nbprovider.wire.failures import classify
from tests.fakes import Call, Drop, Fail, Raw, Say

pytestmark = pytest.mark.usefixtures("no_waiting")
RETRIED, ONCE = 3, 1
# As it was, without the optional fields, and not streamed.
PLAINER = 3


def json_error(status, body):
    return Raw(json.dumps(body).encode(), status, "application/json")


def opencode_error(status, kind, message="No."):
    return json_error(status, {"type": "error", "error": {"type": kind, "message": message}})


def with_spare(connect, type, **block):
    first, spare = connect(type, **block), connect(name="spare")
    spare.default = Say("from the spare")
    connect.configure(max_retries=2, fallback={"chain": ["spare/small"]})
    return first, spare


@pytest.mark.parametrize(
    ("type", "failure", "attempts"),
    [
        ("openrouter", Fail(402), ONCE),
        ("openrouter", Fail(429), RETRIED),
        ("openrouter", Fail(500), RETRIED),
        ("anthropic", Fail(529), RETRIED),
        ("openrouter", Fail(503, headers={"x-should-retry": "false"}), ONCE),
        ("openrouter", Fail(400), PLAINER),
        ("openrouter", Fail(404), ONCE),
        ("openrouter", Fail(409), RETRIED),
        ("openrouter", Fail(418), ONCE),
        ("openrouter", Raw(b"{not json", content_type="application/json"), ONCE),
        ("openrouter", json_error(200, {"choices": []}), RETRIED),
        ("openrouter", json_error(200, {"error": {"code": 502, "message": "Upstream"}}), RETRIED),
        ("openrouter", Drop(), RETRIED),
        ("openai", Fail(429, code="insufficient_quota"), ONCE),
        ("anthropic", Fail(400, "Your credit balance is too low"), ONCE),
        ("xai", Fail(429, "Your team has used all available credits"), ONCE),
        ("xai", Fail(500), RETRIED),
        ("ollama", Fail(500, "no user query found in messages"), ONCE),
        ("bedrock", Fail(429, code="ThrottlingException"), RETRIED),
        ("opencode", Fail(402), ONCE),
        ("opencode", opencode_error(429, "GoUsageLimitError"), ONCE),
        ("opencode", opencode_error(429, "Error", "Policy budget exceeded"), ONCE),
    ],
)
def test_failures_that_walk(connect, type, failure, attempts):
    first, spare = with_spare(connect, type)
    first.default = failure
    reply = ask("hi")
    assert (reply.text, reply.model) == ("from the spare", "spare/small")
    assert f"because {type}/" in reply.notes[0]
    assert (len(first.requests), len(spare.requests)) == (attempts, 1)


@pytest.mark.parametrize(
    ("type", "failure", "attempts", "error"),
    [
        ("openrouter", Fail(401), ONCE, errors.AuthenticationFailed),
        ("openrouter", Fail(403, "Provider returned error"), ONCE, errors.AuthenticationFailed),
        ("xai", Fail(400, "Incorrect API key provided"), ONCE, errors.AuthenticationFailed),
        ("gemini", Fail(400, "Please pass a valid API key"), ONCE, errors.AuthenticationFailed),
        ("xai", Fail(403, "You have used all available credits"), ONCE, errors.AuthenticationFailed),
        ("opencode", opencode_error(429, "RateLimitError"), RETRIED, errors.RateLimited),
        ("opencode", opencode_error(400, "MissingSessionID"), PLAINER, errors.RequestRejected),
        ("opencode", opencode_error(401, "CreditsError"), ONCE, errors.AuthenticationFailed),
        ("opencode", Fail(500), RETRIED, errors.Unavailable),
    ],
)
def test_failures_that_stop(connect, type, failure, attempts, error):
    first, spare = with_spare(connect, type, name="renamed")
    first.default = failure
    with pytest.raises(error) as raised:
        ask("hi")
    assert raised.value.provider == "renamed"
    assert (len(first.requests), spare.requests) == (attempts, [])


def test_a_dead_server_walks_at_once(connect):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with_spare(connect, "openrouter", base_url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
        assert ask("hi").model == "spare/small"
        with pytest.raises(errors.Unreachable, match="Check that the server is running"):
            ask("hi", model="openrouter")


def test_a_silent_server_walks_after_its_timeout(connect):
    first, _ = with_spare(connect, "openrouter", timeout=0.2)
    first.default = Say("late", stall_after=0)
    assert ask("hi").model == "spare/small"
    assert len(first.requests) == 1


@pytest.mark.parametrize(
    ("type", "message"),
    [
        ("openai", "OpenAI API key missing"),
        ("xai", "xAI is misconfigured"),
        ("opencode", "peer path not configured"),
    ],
)
def test_a_missing_key_goes_nowhere(connect, type, message):
    connect.block(name=type, type=type)
    spare = connect(name="spare")
    connect.configure(fallback={"chain": ["spare/small"]})
    for model in (None, type, f"{type}/any"):
        with pytest.raises(errors.ProviderNotConfigured, match=message):
            ask("hi", model=model, fallback=True)
    assert spare.requests == []


@pytest.mark.parametrize(
    ("default", "message"), [("nope", "'nope' not found"), ("xai", "xAI is misconfigured")]
)
def test_a_broken_default_refuses_every_request(connect, default, message):
    server = connect()
    connect.configure(default_provider=default)
    for model in (None, "gateway/small"):
        with pytest.raises(errors.ConfigError, match=message):
            ask("hi", model=model)
    assert server.requests == []


def test_a_named_model_falls_back_only_when_asked(connect):
    first, spare = with_spare(connect, "openrouter")
    first.default = Fail(402)
    with pytest.raises(errors.QuotaExhausted):
        ask("hi", model="openrouter")
    assert spare.requests == []
    assert ask("hi", model="openrouter", fallback=True).model == "spare/small"


@pytest.mark.parametrize("ending", [{"drop_after": 2}, {"end_after": 2}, {"error_after": (2, 502)}])
async def test_nothing_is_retried_or_rerouted_after_output(connect, ending):
    first, spare = with_spare(connect, "openrouter")
    first.default = Say("one two three four", **ending)
    shown = []
    with pytest.raises(errors.Unavailable):
        async for event in Client().stream("hi"):
            shown.append(event.text)
    assert "".join(shown).split() == ["one", "two"]
    assert (len(first.requests), spare.requests) == (1, [])


async def test_waits_and_hops_are_shown_and_the_active_model_stays(connect):
    first, _ = with_spare(connect, "openrouter")
    first.queue(Fail(429, headers={"retry-after-ms": "20"}), Fail(402))
    events = [event async for event in Client().stream("hi")]
    assert [type(event) for event in events[:3]] == [Waiting, Notice, TextDelta]
    assert 0.02 <= events[0].seconds <= 0.04
    assert "falling back to spare/small" in events[1].text
    assert isinstance(events[-1], Done)
    assert (await Client().complete("hi")).model.startswith("openrouter/")


async def test_a_wait_can_be_interrupted(connect):
    server = connect()
    server.queue(Fail(429, headers={"retry-after": "1"}))
    events = Client().stream("hi")
    assert isinstance(await anext(events), Waiting)
    await events.aclose()
    await asyncio.sleep(2.1)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("retry", "retry_after", "least"), [(1, None, 4), (3, None, 16), (9, None, 60), (1, 7, 7), (1, 900, 60)]
)
def test_length_of_a_wait(monkeypatch, retry, retry_after, least):
    monkeypatch.undo()
    assert least <= wait_before(retry, errors.RateLimited("p", 429, "", retry_after=retry_after)) <= least + 1


def test_the_chain_runs_in_order_and_raises_the_last_error(connect):
    servers = [connect(name=name) for name in "abc"]
    for server, status in zip(servers, (402, 404, 400), strict=True):
        server.default = Fail(status)
    connect.configure(fallback={"chain": ["a/small", "b/small", "c/small"]})
    with pytest.raises(errors.RequestRejected) as raised:
        ask("hi")
    assert raised.value.provider == "c"
    assert [len(server.requests) for server in servers] == [1, 1, PLAINER]


def test_a_rejected_key_ends_the_walk(connect):
    first, second, third = (connect(name=name) for name in "abc")
    first.default, second.default = Fail(402), Fail(401)
    connect.configure(fallback={"chain": ["b/small", "c/small"]})
    with pytest.raises(errors.AuthenticationFailed):
        ask("hi")
    assert third.requests == []


@pytest.mark.parametrize("entry", ["nowhere/model", "groq/model", "bare-model"])
def test_an_unusable_entry_is_named(connect, entry):
    connect().default = Fail(402)
    connect.configure(fallback={"chain": [entry]})
    with pytest.raises(errors.ConfigError, match=f"(?s)402.*`{entry}`"):
        ask("hi")


def test_only_five_entries_are_tried(connect):
    server = connect()
    server.default = Fail(402)
    connect.configure(fallback={"chain": [f"gateway/m{n}" for n in range(7)]})
    with pytest.raises(errors.QuotaExhausted):
        ask("hi")
    assert [seen.model for seen in server.requests] == ["small", "m0", "m1", "m2", "m3", "m4"]


def test_an_entry_that_cannot_see_is_skipped_and_the_image_kept(connect):
    first, blind, sighted = connect(name="a"), connect(name="b", supports_vision=False), connect(name="c")
    first.default = Fail(402)
    connect.configure(fallback={"chain": ["b/small", "c/small"]})
    ask(
        Message.user("What is this?", Attachment(b"\x89PNG\r\n\x1a\n1", "image/png", "plot")),
        system="Be brief.",
    )
    assert blind.requests == []
    assert (len(sighted.requests[0].attachments), sighted.requests[0].system) == (1, "Be brief.")


def test_a_refused_cache_key_is_dropped_once_and_remembered(connect):
    server = connect(host="groq")
    ask("one"), ask("two")
    assert ["prompt_cache_key" in seen.json for seen in server.requests] == [True, False, False]


@pytest.mark.parametrize(("type", "refusals"), [("mistral", 0), ("openai_compatible", 1)])
def test_a_tools_image_reaches_a_host_that_wants_an_answer_after_tool_results(connect, type, refusals):
    def plot() -> Image.Image:
        return Image.new("RGB", (2, 2))

    server = connect(type, host="mistral", quirks={"usage_opt_in": False, "tool_id_length": 9})
    server.queue(Say(calls=[Call("plot", {})]), Say("A square."))
    assert ask("Look", tools=[plot]).text == "A square."
    roles = [message["role"] for message in server.requests[-1].json["messages"]]
    assert (roles[-3:], len(server.rejections)) == (["tool", "assistant", "user"], refusals)


def test_a_redirect_is_shown_without_its_secrets():
    headers = {"location": "https://ada:canary@other.test/v2?token=canary"}
    assert (
        classify(Provider("p", "openai"), 307, headers, "").message == "redirected to https://other.test/v2"
    )


def test_a_key_in_the_models_place_is_neither_sent_nor_shown(connect):
    server, key = connect(), "sk-ant-api03-" + "x" * 40
    with pytest.raises(errors.ConfigError, match="looks like a key") as caught:
        ask("hi", model=key)
    assert key not in str(caught.value) and server.requests == []


def test_a_users_own_field_is_never_dropped(connect):
    server = connect(host="groq")
    with pytest.raises(errors.RequestRejected, match="prompt_cache_key"):
        ask("one", params={"prompt_cache_key": "mine"})
    assert all(seen.json["prompt_cache_key"] == "mine" for seen in server.requests)


def test_opencode_keeps_one_session_and_hints_at_filler(connect):
    server = connect("opencode")
    server.queue(Fail(500), Say("Output."))
    reply = ask("hi")
    assert (reply.text, "filler" in reply.notes[0]) == ("Output.", True)
    assert len({seen.headers["x-opencode-session"] for seen in server.requests}) == 1


@pytest.mark.parametrize("model", [None, "other"])
def test_a_kernel_keeps_the_active_model_of_its_first_request(connect, model):
    first, second = connect(name="a"), connect(name="b")
    ask("hi", model=model)
    connect.configure(default_provider="b")
    assert (ask("hi").model, ask("hi", model="other").model) == ("a/small", "a/other")
    assert (len(first.requests), second.requests) == (3, [])

"""Every row of the catalog, against a fake with that service's rules."""

import pytest

from nbprovider import Chat, Client, InputError, Message, ask, errors, replay, set_budget
from nbprovider.messages import Attachment
from nbprovider.providers.catalog import PROFILES
from nbprovider.providers.discovery import list_models
from nbprovider.providers.loading import load_config
from nbprovider.runtime import bridge
from tests.fakes import Call, Fail, Raw, Say
from tests.support.providers import KEY

KEYED = [name for name, profile in PROFILES.items() if profile.backend.takes_key]
IMAGE = Attachment(b"\x89PNG\r\n\x1a\n" + bytes(20), "image/png", "plot")
PDF = Attachment(b"%PDF-1.4 tiny", "application/pdf", "report v2.pdf")


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def discover(name):
    config = load_config()
    return bridge.run(lambda: list_models(config, config.provider(name)))


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("type", KEYED)
def test_a_chat_with_reasoning_and_tools(connect, type, stream):
    server = connect(type, stream=stream, **({"model": "deployment"} if type == "azure" else {}))
    calls = [Call("add", {"a": 1, "b": 2}), Call("add", {"a": 3, "b": 4})]
    server.queue(Say(reasoning="Two sums.", calls=calls), Say("3 and 7", reasoning="Done."), Say("Bye"))
    chat = Chat(system="Be brief.", tools=[add], max_tokens=2000)
    first = chat.ask("Add these.")
    assert (first.text, first.stop, chat.ask("Thanks").text) == ("3 and 7", "end", "Bye")
    assert first.usage.input_tokens == sum(seen.usage["input"] for seen in server.requests[:2])
    assert server.rejections == []
    assert (server.requests[-1].tool_results, server.requests[-1].system) == (["3", "7"], "Be brief.")
    assert {seen.stream for seen in server.requests} == {stream}


@pytest.mark.parametrize("type", KEYED)
def test_discovery(connect, type):
    server = connect(type, name="host")
    server.models, server.page_size = ["zeta", "alpha", "beta"], 2
    assert discover("host") == ["alpha", "beta", "zeta"]
    assert server.rejections == []


def test_bedrock_lists_profiles_and_survives_one_denial(connect):
    server = connect("bedrock")
    server.models = [
        "amazon.nova-pro-v1:0",
        "global.anthropic.claude-sonnet-5-6",
        "amazon.titan-embed-text-v2:0",
    ]
    assert discover("bedrock") == ["amazon.nova-pro-v1:0", "global.anthropic.claude-sonnet-5-6"]
    server.routes = {"/inference-profiles": Fail(403)}
    assert discover("bedrock") == ["amazon.nova-pro-v1:0"]
    server.routes["/foundation-models"] = Fail(403)
    with pytest.raises(errors.AuthenticationFailed):
        discover("bedrock")


def test_bedrock_follows_the_endpoint_override(connect, monkeypatch):
    server = connect("bedrock", base_url="")
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", server.root)
    monkeypatch.setenv("AWS_REGION", "eu-west-2")
    ask("hi", model="bedrock/us.amazon.nova-pro-v1:0")
    assert "/eu-west-2/bedrock/" in server.requests[0].headers["authorization"]


def test_a_model_list_that_is_a_web_page(connect):
    connect().routes = {"/models": Raw(b"<html><title>Sign in</title></html>", content_type="text/html")}
    with pytest.raises(errors.UnreadableResponse, match="not JSON: Sign in"):
        discover("gateway")


def test_the_wire_is_overridden_per_model(connect):
    server = connect(model_transports={"claude-like": "responses", "large": "anthropic_messages"})
    for model in ("small", "claude-sonnet-5-6", "claude-like", "large"):
        ask("hi", model=f"gateway/{model}")
    paths = ["/v1/chat/completions", "/v1/chat/completions", "/v1/responses", "/v1/messages"]
    assert [seen.path for seen in server.requests] == paths
    assert server.requests[-1].headers["x-api-key"] == KEY


def test_attachments_arrive(any_wire):
    any_wire.capabilities = ["completion", "vision"]
    ask(Message.user("Look", IMAGE))
    assert any_wire.requests[0].attachments == [("image/png", IMAGE.data)]


@pytest.mark.parametrize("type", ["openai", "openrouter", "anthropic", "bedrock"])
def test_pdf_files_arrive(connect, type):
    server = connect(type)
    ask(Message.user("Compare", PDF, PDF))
    assert (server.requests[0].attachments, server.rejections) == ([("application/pdf", PDF.data)] * 2, [])


def test_an_image_is_never_dropped_by_a_text_model(connect):
    server = connect("ollama")
    server.capabilities = ["completion"]
    for attachment, cause in ((IMAGE, "cannot take .*plot"), (PDF, "report v2.pdf is a damaged PDF")):
        with pytest.raises(InputError, match=cause):
            ask(Message.user("Look", attachment))
    assert server.requests == []


def test_nothing_is_invented(any_wire):
    ask("hi", model=None)
    sent = str(any_wire.requests[0].json)
    assert not any(
        field in sent for field in ("temperature", "effort", "service_tier", "speed", "num_predict")
    )


def test_a_zero_temperature_is_sent(connect):
    server = connect("anthropic", model="claude-haiku-4-5")
    ask("hi", temperature=0)
    assert (server.requests[0].json["temperature"], server.rejections) == (0, [])


@pytest.mark.parametrize(
    ("model", "options", "reason"),
    [
        ("anthropic/claude-sonnet-5-6", {"temperature": 0}, "takes no temperature"),
        ("anthropic/claude-sonnet-5-6", {"effort": "none"}, "has no effort `none`"),
        ("anthropic/claude-sonnet-4-6", {"effort": "xhigh"}, "has no effort `xhigh`"),
        ("anthropic/claude-opus-5-6", {"fast": True}, "has no fast mode"),
        ("anthropic/claude-haiku-4-5", {"effort": "low", "max_tokens": 500}, "above 1024"),
        ("openai/gpt-6-luna", {"temperature": 1}, "while it reasons"),
        ("openai/gpt-6.3-astra", {"effort": "none"}, "has no effort `none`"),
        ("openai/gpt-6-luna", {"effort": "adaptive"}, "has no effort `adaptive`"),
    ],
)
def test_an_option_that_the_model_lacks_is_refused_unsent(connect, model, options, reason):
    server = connect(model.partition("/")[0])
    with pytest.raises(InputError, match=reason):
        ask("hi", model=model, **options)
    assert server.requests == []


ADAPTIVE = {"type": "adaptive", "display": "summarized"}


@pytest.mark.parametrize(
    ("model", "effort", "expected"),
    [
        ("openai/gpt-6-luna", "high", {"reasoning": {"effort": "high", "summary": "auto"}}),
        ("openai/gpt-6-luna", "none", {"reasoning": {"effort": "none"}}),
        ("anthropic/claude-opus-5-6", "max", {"thinking": ADAPTIVE, "output_config": {"effort": "max"}}),
        ("anthropic/claude-sonnet-5-6", None, {"thinking": ADAPTIVE, "max_tokens": 128_000}),
        ("anthropic/claude-sonnet-5-5", "none", {"thinking": {"type": "between_tools"}}),
        ("anthropic/claude-haiku-5-5", "none", {"thinking": {"type": "disabled"}}),
        ("anthropic/claude-opus-4-8", None, {"thinking": None}),
        ("anthropic/claude-haiku-4-5", "low", {"thinking": {"type": "enabled", "budget_tokens": 10_240}}),
        ("anthropic/claude-haiku-4-5", None, {"max_tokens": 64_000}),
        ("anthropic/unheard-of", None, {"max_tokens": 16_384}),
        ("openrouter/moonshotai/kimi-k2.6", "low", {"reasoning": {"effort": "low"}}),
        ("deepseek/deepseek-flash", "max", {"thinking": {"type": "enabled"}, "reasoning_effort": "max"}),
        ("groq/openai/gpt-oss-20b", "low", {"reasoning_effort": "low"}),
        ("ollama/qwen3:8b", "none", {"think": False}),
        (
            "bedrock/global.anthropic.claude-opus-5-6",
            "low",
            {"additionalModelRequestFields": {"thinking": ADAPTIVE, "output_config": {"effort": "low"}}},
        ),
        (
            "bedrock/global.openai.gpt-6.2-sol",
            "low",
            {"additionalModelRequestFields": {"reasoning": {"effort": "low"}}},
        ),
    ],
)
def test_effort_on_the_wire(connect, model, effort, expected):
    server = connect(model.partition("/")[0])
    ask("hi", model=model, effort=effort)
    assert {field: server.requests[0].json.get(field) for field in expected} == expected
    assert server.rejections == []


def test_a_thinking_budget_never_raises_the_users_limit(connect):
    server = connect("anthropic", model="claude-haiku-4-5")
    ask("hi", effort="high", max_tokens=3000)
    assert (server.requests[0].json["max_tokens"], server.rejections) == (3000, [])


def test_fast_mode_leaves_effort_alone_and_reports_the_tier_served(connect):
    openai, claude = connect("openai", fast_mode=True), connect("anthropic", model="claude-opus-5-5")
    openai.queue(Say("a"), Say("a", tier="default"))
    priority, downgraded, _ = ask("hi"), ask("hi"), ask("hi", fast=False)
    assert [seen.json.get("service_tier") for seen in openai.requests] == ["priority", "priority", None]
    assert all("effort" not in seen.json["reasoning"] for seen in openai.requests)
    assert (priority.tier, downgraded.tier) == ("priority", "default")
    assert priority.cost == pytest.approx(2 * downgraded.cost)
    assert (ask("hi", model="anthropic", fast=True).tier, claude.rejections) == ("fast", [])


def test_params_add_to_what_is_there(connect):
    server = connect("openai")
    ask("hi", effort="low", params={"reasoning": {"summary": "detailed"}, "metadata": {"a": "b"}})
    assert server.requests[0].json["reasoning"] == {"effort": "low", "summary": "detailed"}
    assert server.requests[0].json["metadata"] == {"a": "b"}


def test_only_a_tool_that_strict_mode_would_reject_is_lax(connect):
    def tag(labels: dict[str, str]) -> None: ...
    def search(query: str, limit: int = 5) -> None: ...

    server = connect("openai")
    ask("hi", tools=[tag, search, add])
    sent = server.requests[0].json["tools"]
    assert [(tool["name"], tool["strict"]) for tool in sent] == [
        ("add", True),
        ("search", False),
        ("tag", False),
    ]
    assert sent[2]["parameters"]["properties"]["labels"]["additionalProperties"] == {"type": "string"}
    assert server.rejections == []


async def test_a_dry_run_shows_the_exact_body_and_sends_nothing(connect):
    server = connect("anthropic", headers={"x-team-token": "team-secret-0001"})
    preview = await Client().dry_run("hi", system="Be brief.", tools=[add], cache="long")
    assert server.requests == []
    assert preview.url == f"{server.url}/messages"
    assert set(preview.markers) == {"tools[0].cache_control", "system[0].cache_control", "cache_control"}
    assert "team-secret" not in repr(preview) and KEY not in repr(preview)
    assert preview.estimate.input_cost > 0
    await Client().complete("hi", system="Be brief.", tools=[add], cache="long")
    assert preview.body == server.requests[0].json


def test_a_prompt_far_past_a_stated_window_is_not_sent(connect):
    server = connect(context_window=1000)
    with pytest.raises(errors.ContextOverflow, match="nothing was sent"):
        ask("word " * 5000)
    assert server.requests == []


def test_ollama_gets_sampling_params_where_it_reads_them(connect):
    server = connect("ollama")
    ask("hi", params={"seed": 1, "num_ctx": 2048, "keep_alive": "1m", "options": {"top_k": 2}})
    assert server.requests[0].json["options"] == {"num_ctx": 2048, "seed": 1, "top_k": 2}
    assert server.requests[0].json["keep_alive"] == "1m"
    with pytest.raises(InputError, match=r"(?s)would ignore `topp`.*`top_p`"):
        ask("hi", params={"topp": 1})
    server.queue(Fail(404, "model 'llama3.1' not found"))
    with pytest.raises(errors.RequestRejected, match="ollama pull"):
        ask("hi")


async def test_a_dry_run_follows_the_budget_and_replay(connect, tmp_path):
    server, client = connect("anthropic"), Client()
    set_budget(0.03)
    replay(tmp_path)
    preview = await client.dry_run("hi")
    await client.complete("hi")
    assert (preview.body, preview.notes) == (server.requests[0].json, ())
    assert "is stored" in (await client.dry_run("hi")).notes[0]
    set_budget(0)
    assert "would refuse" in (await client.dry_run("new")).notes[0]


def test_a_known_cost_is_not_hidden_by_an_unknown_one(connect):
    connect().default = Raw(b"data: garbage\n\n")
    connect(name="priced", prices={"*": {"input": 1, "output": 0}}).default = Say(
        "a", usage={"input": 10**6, "output": 1}
    )
    connect.configure(fallback={"chain": ["priced/small"]})
    reply = ask("hi")
    assert (reply.cost, reply.notes[-1]) == (None, "2 calls: $1.00 + 1 unknown")

import anthropic
import pytest
from anthropic.types import Message, ModelInfo

from tests.fakes import Call, Fail, Say
from tests.referees.bodies import CLOSED, USER, assistant, user

TURN = Say("Let me look.", reasoning="It needs a tool.", calls=[Call("look", {"a": "é\u2028 and more"})])
OPTIONS = {"model": "claude-opus-5-5", "max_tokens": 1000}


def connect(server, key=None):
    return anthropic.Anthropic(base_url=server.root, api_key=key or server.key, max_retries=0)


def ask(client, stream, **options):
    if not stream:
        return client.messages.create(**OPTIONS | options)
    with client.messages.stream(**OPTIONS | options) as events:
        return events.get_final_message()


@pytest.mark.parametrize("stream", [True, False])
def test_tool_loop(serve, stream):
    server = serve("anthropic")
    server.queue(TURN, Say("Found."))
    options = {
        "system": "Help.",
        "tools": [{"name": "look", "input_schema": CLOSED, "strict": True}],
        "thinking": {"type": "adaptive", "display": "summarized"},
        "speed": "fast",
        "extra_headers": {"anthropic-beta": "fast-mode-2026-02-01"},
    }
    with connect(server) as client:
        first = ask(client, stream, messages=[USER], **options)
        thinking, text, call = Message.model_validate(first.to_dict()).content
        result = user({"type": "tool_result", "tool_use_id": call.id, "content": "42"})
        second = ask(client, stream, messages=[USER, assistant(*first.content), result], **options)
    assert (thinking.thinking, text.text, call.input) == (TURN.reasoning, TURN.text, TURN.calls[0].arguments)
    assert (first.stop_reason, first.usage.speed, first.usage.output_tokens) == ("tool_use", "fast", 15)
    assert second.content[0].text == "Found."
    seen = server.requests[1]
    assert (seen.system, seen.tool_results) == ("Help.", ["42"])
    assert seen.turns == [("user", "hi"), ("assistant", TURN.text)]


@pytest.mark.parametrize("stream", [True, False])
def test_thinking_is_hidden_unless_asked_for_and_counts_towards_the_limit(serve, stream):
    server = serve("anthropic")
    server.queue(Say("word " * 9, reasoning="12345678"))
    with connect(server) as client:
        message = ask(client, stream, messages=[USER], max_tokens=3)
    thinking, text = message.content
    assert thinking.signature
    assert (thinking.thinking, text.text, message.stop_reason) == ("", "word", "max_tokens")


def test_errors(serve):
    server = serve("anthropic")
    server.queue(Fail(429, code="ramp_limit_exceeded"), Say("a b", error_after=(1, "overloaded_error")))
    with connect(server, "wrong") as client, pytest.raises(anthropic.AuthenticationError):
        ask(client, False, messages=[USER])
    with connect(server) as client:
        with pytest.raises(anthropic.RateLimitError, match="ramp_limit_exceeded"):
            ask(client, False, messages=[USER])
        with pytest.raises(anthropic.APIError, match="overloaded_error"):
            ask(client, True, messages=[USER])


def test_model_list_is_paged(serve):
    server = serve("anthropic")
    server.models, server.page_size = ["claude-haiku-4-5", "claude-opus-5-6", "other"], 2
    with connect(server) as client:
        found = [ModelInfo.model_validate(model.to_dict()) for model in client.models.list()]
    assert [(model.id, model.max_tokens) for model in found] == list(
        zip(server.models, [64_000, 128_000, None], strict=True)
    )
    assert len(server.other_requests) == 2


@pytest.mark.parametrize("stream", [True, False])
def test_a_paused_search_goes_on(serve, stream):
    server = serve("anthropic")
    server.queue(Say("Rain.", searches=["weather"], sources=[("https://a.test/", "A")], stop="paused"))
    tools = [{"type": "web_search_20250305", "name": "web_search", "max_uses": 5}]
    with connect(server) as client:
        first = ask(client, stream, messages=[USER], tools=tools)
        second = ask(client, stream, messages=[USER, assistant(*first.content)], tools=tools)
    call, result, text, waiting = Message.model_validate(first.to_dict()).content
    assert (call.input, result.content[0].url) == ({"query": "weather"}, text.citations[0].url)
    assert (first.stop_reason, first.usage.server_tool_use.web_search_requests) == ("pause_turn", 1)
    assert second.content[0].tool_use_id == waiting.id

import pytest

from tests.fakes import Call, Say
from tests.referees.bodies import CHAT, CLOSED, MESSAGES, RESPONSES, USER, assistant, converse, user

TURN = Say("Looking.", reasoning="It needs a tool.", calls=[Call("f")])
THOUGHT = Say("Yes.", reasoning="Let me see.")
BOUND = "bound to a different conversation"


def verdict(server, post):
    post.send(server)
    return server.requests[-1].refusal or "accepted"


def without(mapping, key):
    return {name: value for name, value in mapping.items() if name != key}


def test_responses_items(serve):
    server = serve()
    server.default = TURN
    reasoning, message, call = RESPONSES.json(server)["output"]
    output = {"type": "function_call_output", "call_id": call["call_id"], "output": "1"}

    def replay(*items, to=server):
        return verdict(to, RESPONSES.but(input=[USER, *items, output]))

    assert reasoning["summary"] == []
    assert replay(reasoning, message, call) == "accepted"
    assert replay(without(call, "id")) == "accepted"
    assert "not found" in replay(without(reasoning, "encrypted_content"), message, call)
    assert "could not be verified" in replay(reasoning | {"encrypted_content": "partial"}, message, call)
    assert "could not be verified" in replay(reasoning, message, call, to=serve("compatible"))
    assert "'phase'" in replay(reasoning, without(message, "phase"), call)
    assert "required 'reasoning' item" in replay(call)
    assert "following item" in replay(reasoning, USER, call)


@pytest.mark.parametrize(
    ("host", "field", "altered"),
    [
        ("deepseek", "reasoning_content", "Something else."),
        ("openrouter", "reasoning_details", [{"type": "reasoning.text", "text": "a", "signature": "b"}]),
    ],
)
def test_chat_reasoning(serve, host, field, altered):
    server = serve(host)
    server.default = TURN
    message = CHAT.json(server)["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "1"}
    assert verdict(server, CHAT.but(messages=[USER, message, result])) == "accepted"
    assert field in verdict(server, CHAT.but(messages=[USER, without(message, field), result]))
    assert field in verdict(server, CHAT.but(messages=[USER, message | {field: altered}, result]))


def test_gemini_signature(serve):
    server = serve("gemini")
    server.default = TURN
    [call] = CHAT.json(server)["choices"][0]["message"]["tool_calls"]
    result = {"role": "tool", "tool_call_id": call["id"], "content": "1"}

    def replay(sent):
        return verdict(server, CHAT.but(messages=[USER, {"role": "assistant", "tool_calls": [sent]}, result]))

    assert replay(call) == "accepted"
    assert "missing a thought_signature" in replay(without(call, "extra_content"))
    assert "Corrupted" in replay(call | {"extra_content": {"google": {"thought_signature": "other"}}})


def chat_with_claude(server, post, turns):
    server.default = THOUGHT
    messages = [USER]
    for _ in range(turns):
        messages += [assistant(*post.but(messages=messages).json(server)["content"]), USER]
    return messages


def stripped(messages, *turns):
    return [assistant(*m["content"][1:]) if i // 2 in turns and i % 2 else m for i, m in enumerate(messages)]


def test_claude_thinking_is_bound_to_its_prefix(serve):
    server = serve("anthropic")
    messages = chat_with_claude(server, MESSAGES, 3)
    post = MESSAGES.but(messages=messages)
    marked = user({"type": "text", "text": "hi", "cache_control": {"type": "ephemeral"}})
    assert verdict(server, post.but(messages=[marked, *messages[1:]])) == "accepted"
    assert BOUND in verdict(server, post.but(system="New."))
    assert BOUND in verdict(server, post.but(tools=[{"name": "f", "input_schema": CLOSED}]))
    assert BOUND in verdict(server, post.but(messages=[USER | {"content": "edited"}, *messages[1:]]))
    assert BOUND in verdict(server, post.but(messages=stripped(messages, 1)))
    assert verdict(server, post.but(messages=stripped(messages, 1, 2))) == "accepted"
    assert verdict(server, post.but(messages=stripped(messages, 0, 1, 2), system="New.")) == "accepted"
    assert verdict(server, post.but(model="claude-sonnet-5", system="New.")) == "accepted"
    dropping = post.but(
        system="New.",
        thinking={"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}},
    )
    assert "block_binding needs" in verdict(server, dropping)
    beta = {"anthropic-beta": "thinking-binding-controls-2026-08-01"}
    assert verdict(server, dropping.with_headers(beta)) == "accepted"


def test_claude_refuses_altered_and_foreign_thinking(serve):
    server = serve("anthropic")
    messages = chat_with_claude(server, MESSAGES, 1)
    assert "Invalid `signature`" in verdict(serve("compatible"), MESSAGES.but(messages=messages))
    messages[1]["content"][0]["thinking"] = "Altered."
    assert "Invalid `signature`" in verdict(server, MESSAGES.but(messages=messages))


def test_manual_thinking_must_stay_in_a_tool_loop(serve):
    server = serve("anthropic")
    server.default = TURN
    post = MESSAGES.but(model="claude-haiku-4-5", thinking={"type": "enabled", "budget_tokens": 1024})
    thinking, text, call = post.json(server)["content"]
    result = user({"type": "tool_result", "tool_use_id": call["id"], "content": "1"})
    assert verdict(server, post.but(messages=[USER, assistant(thinking, text, call), result])) == "accepted"
    assert "Expected `thinking`" in verdict(server, post.but(messages=[USER, assistant(text, call), result]))


def test_binding_holds_on_bedrock(serve):
    server = serve("bedrock")
    server.default = THOUGHT
    hello = user({"text": "hi"})
    post = converse().but(messages=[hello, converse().json(server)["output"]["message"], hello])
    assert verdict(server, post) == "accepted"
    assert BOUND in verdict(server, post.but(system=[{"text": "New."}]))

"""A conversation goes on with any other vendor, whatever was edited in between."""

import itertools
import random
from dataclasses import replace

import pytest

from nbprovider import Chat, Message, Reasoning, Text, ToolCall, ToolResult, ask
from nbprovider.messages import Attachment
from tests.fakes import Call, Fail, Say

# Every wire, and the hosts whose rules about history are the oddest.
TYPES = ("openai", "anthropic", "bedrock", "ollama", "openrouter", "deepseek", "mistral", "gemini")
SEARCHERS = ("openai", "anthropic", "gemini", "xai", "openrouter", "perplexity")
IMAGE = Attachment(b"\x89PNG\r\n\x1a\n" + bytes(20), "image/png", "plot")


def look_up(term: str) -> str:
    """Look a term up."""
    return "" if term == "blank" else f"about {term}"


def draw() -> Attachment:
    """Draw a plot."""
    return IMAGE


def random_step(chance, *, may_call):
    reasoning = chance.choice(["", "Let me think."])
    if may_call and chance.random() < 0.6:
        calls = [
            Call("look_up", {"term": "x"}),
            Call("look_up", {"term": "blank"}),
            Call("draw"),
            Call("no_such"),
        ]
        return Say(
            chance.choice(["", " ", "Looking."]), reasoning, chance.choices(calls, k=chance.randint(1, 3))
        )
    return Say(f"Answer {chance.random()}", reasoning)


def edited(chance, history):
    """What deleting cells, Stop, or a history made by hand can leave behind."""
    history = list(history)
    if history and chance.random() < 0.4:
        del history[chance.randrange(len(history))]
    if chance.random() < 0.2:
        odd = Message.assistant(Reasoning("foreign"), Text(""), ToolCall("functions.x:0|é", "a.b", None))
        history.insert(chance.randint(0, len(history)), odd)
    if chance.random() < 0.2:
        history.append(Message.user(ToolResult("nobody", "x", "stray")))
    return history


@pytest.mark.parametrize(("first", "second"), list(itertools.product(TYPES, repeat=2)))
def test_random_conversations_cross_every_pair(connect, first, second):
    chance = random.Random(f"{first} {second}")
    servers = {"a": connect(first, name="a"), "b": connect(second, name="b")}
    for server in servers.values():
        server.capabilities = ["completion", "vision", "tools", "thinking"]
        server.default = lambda seen: random_step(chance, may_call=bool(seen.tool_names))
    history = []
    for turn in range(8):
        chat = Chat(system=chance.choice(["Be brief.", "Be brief.", "Be kind.", None]))
        prompt = Message.user(f"Question {turn}", *[IMAGE] * chance.randint(0, 1))
        tools = chance.choice([[look_up, draw], [look_up, draw], [look_up], None])
        name = chance.choice("ab")
        chat.ask([*edited(chance, history), prompt], model=name, tools=tools)
        history = chat.history
        assert any(f"Question {turn}" in text for _, text in servers[name].requests[-1].turns)
    assert [server.rejections for server in servers.values()] == [[], []]


@pytest.mark.parametrize(("first", "second"), list(itertools.combinations_with_replacement(SEARCHERS, 2)))
def test_random_conversations_with_searches_and_drawings(connect, first, second):
    chance = random.Random(f"{first} {second}")

    def step(seen):
        said = random_step(chance, may_call=bool(seen.tool_names))
        may_pause = seen.wire in ("anthropic_messages", "gemini_content") and not said.calls
        return replace(
            said,
            searches=chance.choice([[], ["one"], ["one", "two"]]),
            sources=[(f"https://a.test/{chance.random()}", "A page")],
            images=[IMAGE.data] * (chance.random() < 0.2),
            stop="paused" if may_pause and chance.random() < 0.2 else None,
        )

    servers = {"a": connect(first, name="a"), "b": connect(second, name="b")}
    for server in servers.values():
        server.default = step
    history = []
    for turn in range(10):
        chat = Chat(system=chance.choice(["Be brief.", "Be brief.", None]))
        tools = chance.choice([["web", look_up, draw], ["web", look_up, draw], ["web"], [look_up], None])
        prompt = [*edited(chance, history), Message.user(f"Question {turn}")]
        chat.ask(prompt, model=chance.choice("ab"), tools=tools, max_rounds=2)
        history = chat.history
    assert [server.rejections for server in servers.values()] == [[], []]


@pytest.mark.parametrize(("type", "payload"), [("anthropic", "signature"), ("openai", "encrypted_content")])
def test_reasoning_goes_back_to_its_own_model_only(connect, type, payload):
    own, other = connect(type), connect(type, name="other")
    own.default = Say("Yes", reasoning="Hm.")
    chat = Chat()
    reply = chat.ask("One")
    chat.ask("Two")
    chat.ask("Three", model="other")
    assert f'"{payload}":' in own.requests[1].body.decode()
    assert f'"{payload}":' not in other.requests[0].body.decode()
    assert reply.reasoning == "Hm."
    assert reply.message.parts[0].opaque[payload] not in repr(reply) + repr(chat.history)


def test_a_changed_system_prompt_strips_bound_thinking_for_good(connect):
    server = connect("anthropic")
    server.default = Say("Yes", reasoning="Hm.")
    chat = Chat(system="A")
    for prompt, options in (("One", {}), ("Two", {"system": "B"}), ("Three", {})):
        chat.ask(prompt, **options)
    assert [seen.body.count(b'"signature"') for seen in server.requests] == [0, 0, 1]
    assert ([seen.system for seen in server.requests], server.rejections) == (["A", "B", "B"], [])


def test_a_binding_refusal_is_sent_again_without_thinking(connect):
    server = connect("anthropic")
    server.queue(Say("Yes", reasoning="Hm."), Fail(400, "The block is bound to a different conversation"))
    chat = Chat()
    chat.ask("One"), chat.ask("Two")
    assert [seen.body.count(b'"signature"') for seen in server.requests] == [0, 1, 0]


def test_ollama_gets_tool_results_as_text_when_its_template_cannot_read_them(connect):
    server = connect("ollama")
    server.queue(Say(calls=[Call("look_up", {"term": "x"})]), Fail(500, "no user query found"), Say("Found"))
    assert ask("Find x", tools=[look_up]).text == "Found"
    assert (server.requests[-1].tool_names, "about x" in server.requests[-1].prompt) == ([], True)

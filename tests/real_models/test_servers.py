"""The whole path, to a real model behind real servers. The model is too small to be asked to be right."""

import contextlib
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

import nbprovider
from nbprovider import (
    Chat,
    ContextOverflow,
    MalformedOutput,
    Message,
    TextDelta,
    ToolFinished,
    ToolRunning,
    ask,
)
from nbprovider.costs.ledger import ledger
from nbprovider.providers.discovery import served_window
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import resolve
from nbprovider.runtime import bridge
from tests.support.local_models import OLLAMA_CONTEXT, TOOL_EXAMPLES, TOOL_QUESTION

LINE = "The quiet river runs past the old mill.\n"
TOKENS_PER_LINE = 10


@pytest.fixture(params=["llama.cpp", "ollama"])
def served(request):
    return (
        request.getfixturevalue("ollama") if request.param == "ollama" else request.getfixturevalue("llama")()
    )


@pytest.mark.parametrize("wire", ["responses", "chat_completions", "anthropic_messages"])
async def test_two_turns_on_each_wire(llama, wire):
    chat = Chat(model=llama(wire), system="Be brief.", max_tokens=24, temperature=0)
    first = await chat.send("What is the capital of France?")
    *events, done = [event async for event in chat.stream("And of Italy?")]
    pieces = [event.text for event in events if isinstance(event, TextDelta)]
    assert "Paris" in first.text
    assert "Rome" in done.reply.text
    assert len(pieces) > 1
    assert "".join(pieces) == done.reply.text
    assert done.reply.usage.input_tokens > first.usage.input_tokens + first.usage.output_tokens
    assert [message.origin.wire for message in chat.history[1::2]] == [wire, wire]


def assert_smoke_passes(model, *also):
    report = nbprovider.smoke(model)
    assert report.passed, report
    # The model is sampled, and now and then says too little for the other checks to tell.
    passed = {check.name for check in report.checks if check.outcome == "pass"}
    assert {"auth", "discovery", "usage", "two turns", *also} <= passed, report


def test_smoke_passes_on_llama_cpp(llama):
    assert_smoke_passes(llama(), "prompt cache")


def test_smoke_passes_on_the_embedded_model(smol_model):
    assert_smoke_passes(smol_model, "prompt cache")


def test_smoke_passes_on_ollama(ollama):
    assert_smoke_passes(ollama)


def test_ollama_reads_a_prompt_beyond_its_default_window_whole(ollama):
    lines = OLLAMA_CONTEXT // TOKENS_PER_LINE + 10
    reply = ask(LINE * lines + "What runs past the mill?", model=ollama, max_tokens=4)
    assert reply.usage.input_tokens > lines * TOKENS_PER_LINE > OLLAMA_CONTEXT


@pytest.mark.parametrize(
    "prompt",
    [LINE * 1000, [*[Message.user(LINE * 100), Message.assistant("Yes.")] * 10, Message.user("And?")]],
    ids=["one message", "a history"],
)
def test_ollama_refuses_a_prompt_beyond_the_models_window(ollama, prompt):
    with pytest.raises(ContextOverflow) as refusal:
        ask(prompt, model=ollama, max_tokens=4)
    assert refusal.value.status == 400


class Place(BaseModel):
    city: Literal["Paris", "Rome"]
    is_capital: bool


def test_a_typed_result(served):
    reply = ask(
        "The Louvre is in Paris. Where is it?", model=served, type=Place, max_tokens=64, temperature=0
    )
    assert isinstance(reply.value, Place)
    assert reply.notes == ()


async def test_a_tool_call_and_its_result(served):
    def get_weather(city: str) -> str:
        """The weather in a city."""
        return f"Sunny in {city}, and 21 degrees. " * 10

    examples = [getattr(Message, turn["role"])(turn["content"]) for turn in TOOL_EXAMPLES]
    chat = Chat(model=served, tools=[get_weather], max_tokens=48, temperature=0)
    results = []
    async with contextlib.aclosing(chat.stream([*examples, Message.user(TOOL_QUESTION)])) as events:
        async for event in events:
            if isinstance(event, ToolFinished):
                results.append(event.result)
            # Having seen only calls, the model may answer a result with another call, for ever.
            elif isinstance(event, ToolRunning) and results:
                break
    assert [result.text[:14] for result in results] == ["Sunny in Paris"]
    call, answer = [call for call in ledger.calls if call.outcome == "ok"][-2:]
    assert answer.usage.input_tokens > call.usage.input_tokens + 100


def test_a_plain_pattern_is_enforced(served):
    year = Annotated[str, Field(pattern=r"^\d{4}$")]
    reply = ask(
        "In which year was the first Moon landing?", model=served, type=year, max_tokens=32, temperature=0
    )
    assert (len(reply.value), reply.value.isdigit(), reply.notes) == (4, True, ())


def test_a_pattern_that_no_grammar_holds_crashes_nothing(served):
    before, year = len(ledger.calls), Annotated[str, Field(pattern="[0-9]{4}")]
    with contextlib.suppress(MalformedOutput):
        ask(
            "The Moon landing was in 1969. In which year?",
            model=served,
            type=year,
            max_tokens=32,
            temperature=0,
        )
    # A crash is a 500. A kept-alive connection that an unpriced server has closed counts as a broken call.
    outcomes = [call.outcome for call in ledger.calls[before:]]
    assert "rejected" not in outcomes and outcomes[-1] == "ok"


def test_a_type_does_not_shut_out_a_tool_call(served):
    asked = []

    def get_weather(city: str) -> int:
        """The weather in a city."""
        asked.append(city)
        return 21

    examples = [getattr(Message, turn["role"])(turn["content"]) for turn in TOOL_EXAMPLES]
    options = {"tools": [get_weather], "type": int, "max_rounds": 1, "max_tokens": 48, "temperature": 0}
    reply = ask([*examples, Message.user(TOOL_QUESTION)], model=served, **options)
    assert asked == ["Paris"] and isinstance(reply.value, int)


def test_a_chat_on_the_embedded_model_goes_on_past_its_window(smol_model, connect):
    connect.block(name="embedded", type="embedded", context_window=1024)
    chat = Chat(model=smol_model, max_tokens=8, temperature=0)
    replies = [chat.ask(f"Note {number}:\n{LINE * 20}Say OK.") for number in range(6)]
    assert all(reply.text and reply.window_share < 1 for reply in replies)
    assert "went as a summary" in replies[-1].notes[-1]


def test_a_server_tells_its_window(served):
    config = load_config()
    window = bridge.run(lambda: served_window(config, resolve(config, served)))
    with pytest.raises(ContextOverflow) as refusal:
        ask(LINE * (window // TOKENS_PER_LINE + 10), model=served)
    assert window >= 512 and refusal.value.window in (None, window)

"""Responses recorded from real providers, served to `Client` whole and cut at random bytes."""

import json
import random
from collections import defaultdict

import pytest

from nbprovider import Client, Done, OutputTruncated, ProviderError, ReasoningDelta, TextDelta
from tests.fakes import FakeServer, Raw
from tests.support.needs import SHARED, need

FOLDERS = (
    "responses",
    "chat_completions",
    "anthropic_messages",
    "bedrock_converse",
    "gemini_content",
    "web_search",
)
RECORDED = SHARED / "recorded"
CASES = sorted(path for folder in FOLDERS for path in (RECORDED / folder).glob("*.json"))


def test_the_recordings_are_present():
    need(CASES, "the recorded provider responses are not beside the checkout")
    assert {path.parent.name for path in CASES} == set(FOLDERS)


@pytest.fixture(scope="module")
def servers():
    with (
        FakeServer("compatible", None, validate=False) as gateway,
        FakeServer(
            "bedrock", None, validate=False, aws_keys=("AKIDEXAMPLE0001", "secret-0123456789")
        ) as bedrock,
        FakeServer("gemini", None, validate=False) as gemini,
    ):
        yield defaultdict(lambda: gateway, bedrock_converse=bedrock, gemini_content=gemini)


def cut_at_random(body, seed):
    chance = random.Random(seed)
    cuts = sorted({0, len(body), *(chance.randrange(len(body) + 1) for _ in range(40))})
    return [body[start:end] for start, end in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007


async def read():
    seen = {"text": "", "reasoning": "", "reply": None, "error": None}
    try:
        async for event in Client().stream("hi"):
            if isinstance(event, TextDelta | ReasoningDelta):
                seen["text" if isinstance(event, TextDelta) else "reasoning"] += event.text
            elif isinstance(event, Done):
                seen["reply"] = event.reply
    except (ProviderError, OutputTruncated) as error:
        seen["error"] = error
    return seen


def check(case, seen):
    expected, compare, reply, error = case["expected"], case["compare"], seen["reply"], seen["error"]
    if "text" in compare:
        assert seen["text"] == (expected["text"] or "")
    if "reasoning" in compare:
        assert "".join(seen["reasoning"].split()) == "".join((expected["reasoning"] or "").split())
    if expected["error"]:
        assert isinstance(error, ProviderError)
        assert error.status == expected["error"]["status"]
        # Only an echo of the rejected key may differ, and a reason that is stated elsewhere in the body.
        message = expected["error"]["message"] or error.message
        if "[masked]" in error.message:
            assert message.startswith(error.message.split("[masked]")[0])
        else:
            assert error.message == message or error.message.startswith(f"{message}: ")
        return
    if isinstance(error, OutputTruncated):
        assert "broken_arguments" in case["tags"]
        assert [name for _, name in error.calls] == [
            call["name"] for call in expected["tool_calls"] if call["arguments"] is None
        ]
        return
    assert error is None
    assert reply.text == seen["text"]
    assert "".join(reply.reasoning.split()) == "".join(seen["reasoning"].split())
    if "stop" in compare:
        assert reply.stop == expected["stop"]
    if "tool_calls" in compare:
        assert [{"name": c.name, "arguments": c.arguments} for c in reply.tool_calls] == expected[
            "tool_calls"
        ]
    if "usage" in compare:
        check_usage(case, reply.usage)
    if "citations" in compare:
        readings = [expected["citations"], *[expected["sources"]] * ("unmarked_sources" in case["tags"])]
        assert sorted({page.url for page in reply.citations}) in readings
    if "web_searches" in compare:
        assert reply.usage.web_searches == expected["web_searches"]


async def check_resumed(server, first, body, next_path):
    second, rest = json.loads(next_path.read_text()), next_path.with_suffix(".body").read_bytes()
    server.queue(*(Raw(cut_at_random(each, 0), content_type="application/json") for each in (body, rest)))
    sent = len(server.requests)
    seen, (one, two) = await read(), (case["expected"] for case in (first, second))
    joined = {name: one[name] + two[name] for name in ("text", "reasoning", "web_searches")}
    joined["citations"] = sorted({*one["citations"], *two["citations"]})
    joined["usage"] = {name: count + two["usage"][name] for name, count in one["usage"].items()}
    check(second | {"expected": two | joined}, seen)
    # The fake refuses this request for a signature that it did not issue, and answers the next.
    assert server.requests[sent + 1].json["messages"][-1] == {
        "role": "assistant",
        "content": json.loads(body)["content"],
    }


def check_usage(case, usage):
    expected = case["expected"]["usage"]
    if expected is None:
        assert usage is None
        return
    counts = {name: getattr(usage, name) for name in expected}
    counts_reasoning_apart = "total_exceeds_sum" in case["tags"] and case["provider"] in ("xai", "gemini")
    if counts_reasoning_apart:
        assert counts.pop("output_tokens") > expected["output_tokens"]
    assert counts == {name: expected[name] for name in counts}


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
async def test_recording(path, servers, connect, monkeypatch):
    case, body = json.loads(path.read_text()), path.with_suffix(".body").read_bytes()
    server = servers[case["wire"]]
    block = {"type": "openai_compatible", "transport": case["wire"], "base_url": server.url}
    if case["wire"] == "gemini_content":
        block |= {"type": "gemini", "api_key_env": "FAKE_KEY"}
        monkeypatch.setenv("FAKE_KEY", "key-0123456789")
    if case["wire"] == "bedrock_converse":
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE0001")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret-0123456789")
        block = {"type": "bedrock", "base_url": server.root}
    connect.configure(max_retries=0)
    connect.block(name="host", model="m", stream=case["stream"], **block)

    if "continued_by" in case:
        await check_resumed(server, case, body, path.with_stem(case["continued_by"]))
        return
    for pieces in (body, cut_at_random(body, path.stem)):
        server.default = Raw(pieces, case["status"], case["content_type"], case["headers"])
        check(case, await read())

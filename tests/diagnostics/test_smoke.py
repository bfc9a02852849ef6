import json
import socket
from dataclasses import replace
from functools import partial

import pytest

import nbprovider
from nbprovider.costs.ledger import ledger
from nbprovider.costs.money import dollars
from nbprovider.diagnostics.smoke.checks import CHECKS
from nbprovider.diagnostics.smoke.run import smoke
from tests.fakes import Fail, FakeServer, Raw, Say
from tests.notebooks.sound_model import KEY, configure, provider, sound
from tests.support.kernel import Kernel


def having(outcome, report):
    return {check.name for check in report.checks if check.outcome == outcome}


def detail(name, report):
    return next(check.detail for check in report.checks if check.name == name)


@pytest.mark.parametrize(
    ("kind", "keys", "not_applicable"),
    [
        ("openai", {}, set()),
        ("openai", {"model": "gpt-4.1", "transport": "chat_completions"}, {"web search"}),
        ("anthropic", {}, {"fast mode"}),
        ("anthropic", {"model": "claude-opus-5-5"}, set()),
        ("anthropic", {"model": "claude-haiku-4-5", "effort": "high"}, {"fast mode"}),
        ("chatgpt", {}, {"cut-off", "web search"}),
        ("bedrock", {}, {"fast mode", "web search"}),
        ("openrouter", {}, {"fast mode"}),
        ("opencode", {}, {"fast mode", "web search"}),
        ("xai", {}, {"fast mode"}),
        ("ollama", {}, {"fast mode", "prompt cache", "web search"}),
        ("gemini", {}, {"fast mode"}),
        ("perplexity", {}, {"fast mode", "prompt cache"}),
        (
            "openai",
            {"stream": False, "discover_models": False, "cache": "off", "supports_vision": False},
            {"streaming", "cancel", "discovery", "prompt cache", "image"},
        ),
    ],
)
def test_a_sound_provider_passes(home, kind, keys, not_applicable):
    told = []
    with provider(home, kind, **keys) as server:
        if "model" not in keys:
            server.default = partial(sound, reasoning="Let me think.")
        report = nbprovider.smoke(kind, told.append)
    assert report.passed, report
    assert having("not applicable", report) == not_applicable, report
    assert told == report.checks
    assert [check.name for check in told] == list(CHECKS)
    assert server.rejections == []
    report.raise_if_failed()


def with_usage(**usage):
    return lambda seen: replace(sound(seen), usage=usage)


def when(word, step):
    return lambda seen: step if word in seen.prompt else sound(seen)


def chat_stream(text, finish_reason):
    """With no usage, and no regard for the limit."""
    chunk = {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": finish_reason}]}
    return Raw(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())


def drops(what):
    """Answers and counts as if that part of the request had not been sent."""

    def answer(seen):
        return Say("Hm, no.", usage={"input": 1}) if what(seen) else sound(seen)

    return answer


def jams_after_a_stop():
    stories = []

    def answer(seen):
        if len(stories) == 2:
            stories.append(None)
            return Fail(503, "The only slot is busy.")
        if "story" in seen.prompt:
            stories.append(seen)
        return sound(seen)

    return answer


FAULTS = [
    ("streaming", when("two sentences", Say(pieces=["All at once. " * 20])), "one piece"),
    ("streaming", when("two sentences", Say("It ends too soon.", end_after=2)), "BrokenStream"),
    ("streaming", when("two sentences", Raw([chat_stream("x" * 30_000, None).body])), "was stopped"),
    ("usage", when("two sentences", chat_stream("Hi.", "stop")), "No token counts"),
    ("usage", when("two sentences", Say("Hi there.", usage={"input": 0})), "cannot be right"),
    ("two turns", drops(lambda seen: "boat's name" in seen.prompt), "dropped"),
    ("two turns", when("boat's name", Fail(400, "Roles must alternate.")), "must alternate"),
    ("cut-off", lambda s: chat_stream("On. " * 200, "stop") if s.limit == 16 else sound(s), "was ignored"),
    ("cut-off", lambda s: Say("On.", usage={"output": 16}) if s.limit == 16 else sound(s), "as complete"),
    ("cancel", jams_after_a_stop(), "slot is busy"),
    ("fast mode", lambda s: Fail(400, "Bad tier.") if "service_tier" in s.json else sound(s), "Bad tier"),
    ("tool loop", drops(lambda seen: seen.tool_results), "dropped"),
    ("tool loop", lambda s: Fail(400, "Bad role: tool.") if s.tool_results else sound(s), "Bad role"),
    ("tool loop", when("Use the tool", Fail(400, "Invalid schema for function.")), "Invalid schema"),
    ("image", drops(lambda seen: seen.attachments), "dropped"),
    ("image", when("colour", Fail(400, "Could not decode the image.")), "decode"),
    ("typed result", when("JSON Schema", Say("Certainly, it is.")), "not enforced"),
    ("prompt cache", with_usage(cached=0), "never read"),
    ("prompt cache", lambda s: with_usage(written=1100)(s) if s.system else sound(s), "were written"),
]


@pytest.mark.parametrize(("name", "fault", "cause"), FAULTS, ids=[f"{f[0]}: {f[2]}" for f in FAULTS])
def test_a_fault_fails_its_own_check(home, monkeypatch, name, fault, cause):
    monkeypatch.setattr("nbprovider.diagnostics.smoke.checks._CACHE_SETTLING_SECONDS", 0)
    with provider(home, "openai", model="gpt-4.1", transport="chat_completions") as server:
        server.default = fault
        report = smoke("openai")
    assert having("fail", report) == {name}, report
    assert cause in detail(name, report)
    with pytest.raises(nbprovider.SmokeFailed, match=f"openai/gpt-4.1 failed: {name}"):
        report.raise_if_failed()


@pytest.mark.parametrize("step", [Fail(401, "No listing."), Raw(b'{"data": []}'), Raw(b"<html>")])
def test_a_broken_model_list_fails_discovery_alone(home, step):
    with provider(home, "openai") as server:
        server.routes["/models"] = step
        report = smoke("openai")
    assert (having("fail", report), having("not run", report)) == ({"discovery"}, set())


def test_a_dim_model_fails_nothing(home):
    with provider(home, "openai_compatible", model="small", quirks={"schema_mode": "prompt"}) as server:
        server.default = Say("Bananas are nice.")
        report = smoke(None)
    assert report.passed, report
    assert {"two turns", "image"} <= having("pass", report)
    assert {"tool loop", "typed result", "cut-off"} <= having("not applicable", report)


def test_a_model_without_tools_or_vision_fails_nothing(home):
    def answer(seen):
        if seen.attachments:
            return Fail(500, "image input is not supported - hint: you may need to provide the mmproj")
        return Fail(400, "small does not support tools") if seen.tool_names else sound(seen)

    with provider(home, "openai_compatible", model="small") as server:
        server.default = answer
        report = smoke(None)
    assert report.passed, report
    assert {"tool loop", "image"} <= having("not applicable", report)


def test_a_rejected_key_ends_the_run_and_is_not_shown(home):
    with provider(home, "openai") as server:
        server.key = "another"
        report = smoke("openai")
    assert (having("fail", report), having("not run", report)) == ({"auth"}, set(CHECKS) - {"auth"})
    assert len(server.requests + server.other_requests) == 1
    assert "%llm login openai" in str(report)
    assert KEY not in str(report)


def test_a_dead_server_ends_the_run(home):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        configure(home, name="ollama", type="ollama", base_url=f"http://127.0.0.1:{unheard.getsockname()[1]}")
        report = smoke("ollama")
    assert "cannot reach http://127.0.0.1:" in detail("auth", report)
    assert len(having("not run", report)) == len(CHECKS) - 1
    assert "No call was billed" in str(report)


def test_spent_credit_ends_the_run_midway_and_nothing_falls_back(home):
    with (
        FakeServer("compatible", KEY) as spare,
        provider(home, "openai", '[fallback]\nchain = ["b/m"]') as first,
    ):
        configure(home, name="b", type="openai_compatible", base_url=spare.url, api_key=KEY)
        first.default = when("boat", Fail(402, "No credit."))
        report = smoke(None)
    assert having("fail", report) == {"two turns"}
    assert len(first.requests) == 3
    assert spare.requests == []


def test_it_is_live_under_replay_and_stores_nothing(home, tmp_path):
    nbprovider.replay(tmp_path, offline=True)
    try:
        with provider(home, "openai"):
            assert smoke("openai").passed
    finally:
        nbprovider.replay(None)
    assert list(tmp_path.iterdir()) == []


def test_it_is_cheap_whatever_is_saved_and_says_what_it_cost(home):
    with provider(home, "openai", effort="max", fast_mode=True, max_tokens=1000) as server:
        report = smoke("openai")
    assert len(server.requests) <= 16
    assert {seen.limit for seen in server.requests} == {16, 1000}
    assert {seen.json["reasoning"]["effort"] for seen in server.requests} == {"low"}
    assert sum(seen.json.get("service_tier") == "priority" for seen in server.requests) == 1
    assert ledger.calls[-len(server.requests) :] == report.calls
    assert {call.purpose for call in report.calls} == {"smoke"}
    assert f"at most {dollars(sum(call.most_cost for call in report.calls))}" in str(report)


def test_an_unknown_reasoning_model_gets_room_to_answer(home):
    with provider(home, "openai_compatible", model="small") as server:
        server.default = lambda seen: replace(sound(seen), reasoning="Hmm, let me see. " * 60, gap=0.001)
        report = smoke(None)
    assert {"streaming", "tool loop", "typed result", "cut-off"} <= having("pass", report), report


def test_the_table_grows_in_a_kernel_and_a_failure_fails_the_cell(home):
    with provider(home, "openai") as server, Kernel() as kernel:
        kernel.run("%load_ext nbprovider")
        passed = kernel.run("%llm smoke openai")
        assert (passed.status, len(passed.outputs)) == ("ok", 1), passed
        assert "prompt cache" in passed.html
        assert "Checking" not in passed.html

        server.default = when("boat", Say("Never ends.", stall_after=1))
        kernel.start("%llm smoke")
        assert "tokens in" in kernel.wait_for("Checking two turns").text
        kernel.interrupt()
        stopped = kernel.finish()
        assert "KeyboardInterrupt" in stopped.error
        assert "Stopped." in stopped.text

        server.default = Fail(404, "No <b>such</b> model.")
        failed = kernel.run("%llm smoke")
        assert failed.error.startswith("SmokeFailed: openai/gpt-6-luna failed: auth.")
        assert "not run" in failed.html
        assert "<b>such" not in failed.html

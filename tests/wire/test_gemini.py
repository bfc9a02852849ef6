"""Gemini's native wire, as a user meets it."""

import json

import pytest

import nbprovider
from nbprovider import Attachment, Chat, Message, ask, errors
from nbprovider.providers.discovery import list_models
from nbprovider.providers.loading import load_config
from tests.fakes import Call, Fail, Raw, Say

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
STOP = {"candidates": [{"finishReason": "STOP"}]}
PAGE = {"web": {"uri": "https://a.test/", "title": "a.test"}}
OTHER_PAGE = {"web": {"uri": "https://b.test/", "title": "b.test"}}


def look_up(term: str) -> str:
    """Look a term up."""
    return json.dumps({"$ref": term})


def said(*parts, **fields):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **fields}]}


def grounded(chunks, *indices):
    metadata = {"groundingChunks": chunks, "groundingSupports": [{"groundingChunkIndices": indices}]}
    return {"candidates": [{"groundingMetadata": metadata | {"webSearchQueries": ["q"]}}]}


def stream(*events, then=b""):
    return Raw(b"".join(b"data: %b\r\n\r\n" % json.dumps(event).encode() for event in events) + then)


@pytest.fixture
def gemini(connect):
    connect.configure(max_retries=0)
    server = connect("gemini")
    yield server
    assert server.rejections == []


@pytest.mark.parametrize("model", ["gemini-flash-latest", "gemini-2.5-flash", "models/gemini-helium"])
@pytest.mark.parametrize("streams", [True, False])
def test_parallel_calls_then_a_typed_answer(connect, model, streams):
    server = connect("gemini", model=model, stream=streams)
    calls = [Call("look_up", {"term": term}) for term in "ab"]
    server.queue(Say(reasoning="Two things.", calls=calls), Say('{"value": 7}', reasoning="So."))
    reply = ask("Count", tools=[look_up], type=int)
    assert (reply.value, reply.reasoning, server.rejections) == (7, "So.", [])
    assert [json.loads(result) for result in server.requests[1].tool_results] == [
        {"$ref": "a"},
        {"$ref": "b"},
    ]
    assert "skip_thought" not in server.requests[1].body.decode()


@pytest.mark.parametrize(
    ("model", "effort", "sent"),
    [
        ("gemini-3.8-flash", "high", {"thinkingLevel": "HIGH", "includeThoughts": True}),
        ("gemini-helium", "xhigh", {"thinkingLevel": "XHIGH", "includeThoughts": True}),
        ("gemini-2.5-flash", "low", {"thinkingBudget": 1024, "includeThoughts": True}),
        ("gemini-2.5-flash", "none", {"thinkingBudget": 0}),
        ("gemini-2.0-flash", None, None),
    ],
)
def test_effort(gemini, model, effort, sent):
    ask("Hi", model=f"gemini/{model}", effort=effort)
    assert gemini.requests[0].json.get("generationConfig", {}).get("thinkingConfig") == sent


def test_a_level_that_the_model_lacks_is_refused_unsent(gemini):
    with pytest.raises(errors.InputError, match="It takes: low, medium, high"):
        ask("Hi", model="gemini/gemini-4-argon", effort="minimal")
    assert gemini.requests == []


@pytest.mark.parametrize("media_type", ["application/pdf", "audio/mp3", "video/mp4"])
def test_files_go_inline(gemini, media_type):
    ask(Message.user("What is it?", Attachment(b"data", media_type, "file")))
    assert gemini.requests[0].attachments == [(media_type, b"data")]


def test_a_recording_is_attached_by_its_path(gemini, tmp_path):
    (tmp_path / "Talk.MOV").write_bytes(b"\0\0\0\x14ftypqt  ")
    ask("What is it?", attach=tmp_path / "Talk.MOV")
    assert gemini.requests[0].attachments == [("video/quicktime", b"\0\0\0\x14ftypqt  ")]


@pytest.mark.parametrize("type", ["openai", "ollama"])
def test_a_recording_is_refused_by_name_elsewhere(connect, type):
    server = connect(type)
    with pytest.raises(errors.InputError, match="cannot take audio or video files, and `talk"):
        ask(Message.user("What is it?", Attachment(b"data", "audio/mp3", "talk.mp3")))
    assert server.requests == []


def test_cached_tokens_are_part_of_the_input(gemini):
    gemini.queue(Say("Yes", usage={"input": 10_000, "cached": 8_000, "output": 100}))
    reply = ask("Hi", model="gemini/gemini-3.5-flash-lite")
    assert (reply.usage.input_tokens, reply.usage.cached_input_tokens) == (10_000, 8_000)
    assert reply.cost == pytest.approx((2_000 * 0.30 + 8_000 * 0.03 + 100 * 2.50) / 1e6)


@pytest.mark.parametrize(
    ("event", "stop", "note"),
    [
        ({"promptFeedback": {"blockReason": "JAILBREAK"}}, "refusal", "blocked: JAILBREAK"),
        (said({"text": "Once"}, finishReason="RECITATION"), "refusal", "RECITATION"),
        (said(finishReason="IMAGE_SAFETY", finishMessage="No such image."), "refusal", "No such image."),
        (said({"text": "12"}, finishReason="OTHER"), "incomplete", "OTHER"),
        (said({"text": "12"}, finishReason="NEW_REASON"), "incomplete", "NEW_REASON"),
        (said({"text": "See"}, {"hologram": {"a": 1}}, finishReason="STOP"), "end", "hologram"),
    ],
)
def test_every_ending_says_why(gemini, event, stop, note):
    for step in (stream(event), Raw(json.dumps(event).encode(), content_type="application/json")):
        gemini.queue(step)
        reply = ask("Hi")
        assert (reply.stop, note in " ".join(reply.notes)) == (stop, True)


def test_a_malformed_call_is_asked_for_again(connect, no_waiting):
    server = connect("gemini")
    server.queue(
        stream(said({"thoughtSignature": "c2ln"}, finishReason="MALFORMED_FUNCTION_CALL")), Say("Done")
    )
    assert ask("Hi", tools=[look_up]).text == "Done"


def test_a_stop_with_no_parts_is_no_answer(gemini):
    gemini.queue(stream(said(finishReason="STOP")), Say("Here"))
    assert ask("Hi").text == "Here"


def test_a_stream_that_just_ends_is_broken(gemini):
    gemini.queue(stream(said({"text": "The total is 12"})))
    with pytest.raises(errors.BrokenStream):
        ask("Hi")


def test_an_error_after_the_last_event_keeps_its_words(gemini):
    error = {"error": {"code": 503, "message": "The model is overloaded.", "status": "UNAVAILABLE"}}
    gemini.queue(stream(said({"text": "So"}), then=json.dumps(error, indent=2).encode()))
    with pytest.raises(errors.Unavailable, match="overloaded"):
        ask("Hi")


@pytest.mark.parametrize(
    ("quota", "kind"),
    [
        ("GenerateRequestsPerMinutePerProject", errors.RateLimited),
        ("GenerateRequestsPerDayPerProject", errors.UsageLimitReached),
    ],
)
def test_a_quota_by_the_minute_or_by_the_day(gemini, quota, kind):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "48s"}]
    error = {"error": {"code": 429, "message": "Check your plan and billing details.", "details": details}}
    gemini.queue(Raw(json.dumps(error).encode(), 429, "application/json"))
    with pytest.raises(kind) as caught:
        ask("Hi")
    assert caught.value.retry_after == 48


def test_a_continuation_is_asked_for_and_joined(gemini):
    gemini.queue(Say("One, ", stop="paused"), Say("two, ", stop="paused"), Say("three."))
    chat = Chat()
    reply = chat.ask("Count")
    first, second, third = (seen.json for seen in gemini.requests)
    assert second.pop("continuationToken") != third.pop("continuationToken")
    assert first == second == third
    assert (reply.text, reply.stop) == ("One, two, three.", "end")
    assert reply.usage.input_tokens == 3 * gemini.requests[0].usage["input"]
    chat.ask("Again")
    assert "continuationToken" not in gemini.requests[-1].body.decode()


@pytest.mark.parametrize(
    ("events", "urls"),
    [
        ([grounded([PAGE], 0), STOP, {"usageMetadata": {"promptTokenCount": 5}}], ["https://a.test/"]),
        ([STOP, grounded([PAGE, OTHER_PAGE], 1)], ["https://b.test/"]),
        ([grounded([PAGE], 0), grounded([OTHER_PAGE], 1), STOP], ["https://a.test/", "https://b.test/"]),
        ([grounded([], 0, 3), STOP], []),
        ([grounded([{"retrievedContext": {"uri": "https://c.test/"}}], 0), STOP], ["https://c.test/"]),
        ([grounded("none"), STOP], []),
    ],
)
def test_sources_are_read_from_any_event(gemini, events, urls):
    gemini.queue(stream(said({"text": "Rain."}) | {"usageMetadata": {"candidatesTokenCount": 2}}, *events))
    reply = ask("Weather?", tools=["web"])
    assert (reply.text, [page.url for page in reply.citations], reply.usage.web_searches) == (
        "Rain.",
        urls,
        1,
    )


def test_reports_of_searches_give_way_when_refused(gemini):
    gemini.queue(Fail(400, "Request contains an invalid argument."), Say("Rain.", searches=["weather"]))
    assert ask("Weather?", tools=["web"]).usage.web_searches == 1
    assert ["toolConfig" in seen.json for seen in gemini.requests][::-1][:1] == [False]


def test_its_own_image_goes_back_signed_and_is_priced_as_an_image(gemini):
    gemini.queue(Say("A cat.", images=[PNG]))
    chat = Chat(model="gemini/gemini-3-pro-image-preview")
    reply = chat.ask("Draw")
    chat.ask("Now in blue")
    assert reply.cost == pytest.approx(1120 * 120 / 1e6, abs=1e-3)
    assert [block.role for block in gemini.requests[1].blocks if block.kind == "attachment"] == ["assistant"]


async def test_the_model_list_is_paged_and_holds_only_models_that_answer(gemini):
    gemini.models = ["b", {"id": "embedding", "supportedGenerationMethods": ["embedContent"]}, "a"]
    gemini.page_size = 1
    config = load_config()
    assert await list_models(config, config.provider("gemini")) == ["a", "b"]


def test_google_api_key(connect, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "sk-test-0123456789")
    assert nbprovider.active_model().startswith("gemini")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-other-0123456789")
    assert nbprovider.active_model().startswith("openai")
    connect("gemini", api_key_env="")
    assert ask("Hi").text == "ok"


@pytest.mark.parametrize(
    ("path", "block", "sent_to"),
    [
        ("/v1beta/openai/", {}, "/v1beta/openai/chat/completions"),
        ("/v1beta", {"transport": "chat_completions"}, "/v1beta/openai/chat/completions"),
        ("/v1beta/openai", {"transport": "gemini_content"}, "/v1beta/models/m:streamGenerateContent"),
        ("", {}, "/v1beta/models/m:streamGenerateContent"),
    ],
)
def test_a_block_keeps_the_endpoint_that_it_names(connect, path, block, sent_to):
    server = connect("gemini", model="m", **block)
    connect.document["provider"][0]["base_url"] = server.root + path
    connect.configure()
    assert (ask("Hi").text, server.requests[0].path) == ("ok", sent_to)


@pytest.mark.parametrize("is_late", [False, True])
def test_a_malformed_call_costs_what_was_reported(connect, no_waiting, is_late):
    server = connect("gemini", prices={"*": {"input": 1, "output": 2}})
    end = said(finishReason="MALFORMED_FUNCTION_CALL")
    usage = {"usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 50}}
    server.queue(
        stream(end, usage) if is_late else stream(end | usage), Say("Done", usage={"input": 10, "output": 5})
    )
    reply = ask("Hi", tools=[look_up])
    assert (reply.text, reply.cost) == ("Done", pytest.approx(220 / 1e6))

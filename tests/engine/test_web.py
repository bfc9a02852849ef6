"""`tools=["web"]` on each provider that can search, and images in answers."""

import itertools
import json

import pytest

import nbprovider
from nbprovider import AttachmentReceived, Chat, Client, Done, Searching, ask, errors
from nbprovider.messages import numbered
from nbprovider.providers.provider import Provider
from nbprovider.providers.routes import route_for
from nbprovider.store.rows import StoredRows
from tests.fakes import Call, Fail, Raw, Say
from tests.support.kernel import Kernel

SEARCHERS = ("openai", "anthropic", "gemini", "xai", "openrouter", "perplexity")
SOURCES = [("https://a.test/rain", "Rain today"), ("https://b.test/", "Forecast")]
URLS = [url for url, _ in SOURCES]
FOUND = Say("It rains.", reasoning="Look.", searches=["weather", "forecast"], sources=SOURCES)
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(200, 256))


def umbrellas() -> int:
    """Count the umbrellas."""
    return 3


def urls(reply):
    return [page.url for page in reply.citations]


@pytest.fixture(params=SEARCHERS)
def searcher(request, connect):
    server = connect(request.param)
    yield server
    assert server.rejections == []


@pytest.mark.parametrize("streams", [True, False])
@pytest.mark.parametrize("type", SEARCHERS)
async def test_a_search_comes_with_its_sources(connect, type, streams):
    server = connect(type, stream=streams)
    server.default = FOUND
    events = [event async for event in Client().stream("Weather?", tools=["web"])]
    reply = events[-1].reply
    assert (reply.text, reply.stop, urls(reply), reply.usage.web_searches) == ("It rains.", "end", URLS, 2)
    assert [page.title for page in reply.citations] == (
        ["", ""] if type == "xai" else ["Rain today", "Forecast"]
    )
    # OpenRouter does not say what it searched for.
    queries = "; ".join(event.query for event in events if isinstance(event, Searching))
    assert (queries, reply.notes, server.rejections) == ("weather; forecast" * (type != "openrouter"), (), [])


def test_nothing_is_searched_unasked(searcher):
    chat = Chat()
    searcher.default = FOUND
    chat.ask("Weather?", tools="web")
    assert chat.ask("Thanks", tools=[]).citations == ask("Weather?").citations == []


def test_beside_the_users_own_tools(searcher):
    searcher.queue(Say("Rain.", "Hm.", [Call("umbrellas")], ["weather"], SOURCES), Say('{"value": 3}'))
    reply = ask("How many?", tools=[umbrellas, "web"], type=int)
    assert (reply.value, urls(reply), reply.usage.web_searches) == (3, URLS, 1)
    assert [(seen.may_search, seen.tool_results) for seen in searcher.requests] == [(True, []), (True, ["3"])]


@pytest.mark.parametrize("type", [type for type in SEARCHERS if type != "gemini"])
def test_searches_are_capped(connect, type):
    usual, thrifty = connect(type), connect(type, name="thrifty", quirks={"max_searches": 2})
    usual.default = thrifty.default = Say("Done.", searches=[*"abcdefghij"])
    assert [ask("All", tools=["web"], model=name).usage.web_searches for name in (type, "thrifty")] == [5, 2]


@pytest.mark.parametrize(
    ("type", "fee"),
    [("openai", 10), ("anthropic", 10), ("gemini", 14), ("xai", 5), ("perplexity", 2.5), ("openrouter", 10)],
)
def test_fees_are_in_the_cost_and_the_ledger(connect, type, fee):
    server = connect(type)
    server.default = Say("Yes", searches=["a", "b"], usage={"input": 100, "output": 10})
    plain, searched = ask("Hi"), ask("Hi", tools=["web"])
    assert searched.cost - plain.cost == pytest.approx(2 * fee / 1000)
    calls = nbprovider.usage()
    assert list(calls["web_searches"]) == [0, 2]
    assert calls["cost"].sum() == pytest.approx(plain.cost + searched.cost)


def test_the_budget_allows_for_what_searches_read(searcher):
    nbprovider.set_budget(0.02)
    ask("Hi", max_tokens=100)
    with pytest.raises(errors.BudgetExceeded):
        ask("Hi", max_tokens=100, tools=["web"])
    assert len(searcher.requests) == 1


@pytest.mark.parametrize(
    ("type", "block", "words"),
    [
        ("groq", {}, "groq/openai/gpt-oss-120b has no web search"),
        ("bedrock", {}, "has no web search"),
        ("ollama", {}, "openai, anthropic, openrouter, xai, perplexity, gemini"),
        ("openai", {"transport": "chat_completions"}, "transport=responses"),
        ("gemini", {"transport": "chat_completions"}, "transport=gemini_content"),
    ],
)
def test_a_provider_without_search_is_refused_by_name(connect, type, block, words):
    server = connect(type, **block)
    with pytest.raises(errors.InputError, match=words):
        ask("Weather?", tools=["web"])
    assert server.requests == []


@pytest.mark.parametrize(
    ("first", "second"), list(itertools.product(SEARCHERS, (*SEARCHERS, "bedrock", "mistral")))
)
def test_the_next_model_knows_the_sources(connect, first, second):
    one, other = connect(first, name="one"), connect(second, name="other")
    one.default = FOUND
    chat = Chat()
    chat.ask("Weather?", model="one", tools=["web"])
    chat.ask("And tomorrow?", model="one", tools=["web"])
    chat.ask("Which page said so?", model="other", tools=[])
    chat.ask("Sure?", model="one", tools=[])
    for seen in (*one.requests[1:], *other.requests):
        assert all(url in seen.body.decode() for url in URLS)
    assert (one.rejections, other.rejections) == ([], [])


def test_citations_survive_replay(searcher, tmp_path):
    searcher.default = FOUND
    nbprovider.replay(tmp_path)

    def converse():
        chat = Chat()
        return [chat.ask(prompt, tools=["web"]) for prompt in ("Weather?", "Tomorrow?")]

    bought, replayed = converse(), converse()
    assert [(r.replayed, r.message, r.usage.web_searches) for r in replayed] == [
        (True, r.message, 2) for r in bought
    ]
    assert not ask("Weather?").replayed


def test_rows_search_and_are_stored_apart_from_plain_ones(connect):
    server = connect("openai")
    server.default = FOUND
    for tools in (None, ["web"], ["web"]):
        assert list(nbprovider.map("Weather in @city?", [{"city": "Oslo"}], tools=tools)) == ["It rains."]
    assert [seen.may_search for seen in server.requests] == [False, True]


@pytest.mark.parametrize(
    ("type", "former"),
    [
        ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai"),
        ("perplexity", "https://api.perplexity.ai"),
    ],
)
async def test_rows_stored_at_a_former_address_are_found(type, former):
    route = route_for(Provider(type, type))
    await StoredRows(route._replace(base_url=former)).save("key", record := {"resolved": {}, "identity": ""})
    assert await StoredRows(route).load(["key"]) == {"key": [record]}


def test_a_paused_search_is_resumed_and_joined(connect):
    server = connect("anthropic")
    server.queue(Say("Looking. ", "Hm.", searches=["a"], sources=SOURCES[:1], stop="paused"), FOUND)
    chat = Chat()
    reply = chat.ask("Weather?", tools=["web"])
    chat.ask("More?", tools=["web"])
    assert (reply.text, urls(reply), reply.usage.web_searches) == ("Looking. It rains.", URLS, 3)
    assert server.requests[1].json["messages"][-1]["content"][-1]["type"] == "server_tool_use"
    assert server.rejections == []


def test_a_search_left_waiting_does_not_spoil_the_chat(connect):
    server = connect("anthropic")
    server.queue(Say("Looking.", searches=["a"], sources=SOURCES, stop="paused"), Say("Rain."))
    chat = Chat()
    chat.ask("Weather?", tools=["web"])
    answer = chat.history[1]
    cut = [n for n, part in enumerate(answer.parts) if getattr(part, "query", "") == "what is left"]
    unfinished = nbprovider.Message("assistant", answer.parts[: cut[0] + 1], answer.origin)
    ask([chat.history[0], unfinished, nbprovider.Message.user("Never mind")], tools=["web"])
    assert server.rejections == []


NOTES = [
    {"type": "url_citation", "url_citation": {"url": url, "title": title, "end_index": 0}}
    for url, title in SOURCES
]


@pytest.mark.parametrize(
    ("in_delta", "beside", "numbers"),
    [
        ({"annotations": NOTES}, {}, {1: URLS[0], 2: URLS[1]}),
        ({"annotations": [None, *NOTES, *NOTES]}, {}, {1: URLS[0], 2: URLS[1]}),
        ({"annotations": NOTES}, {"citations": URLS[::-1]}, {1: URLS[1], 2: URLS[0]}),
        ({}, {"citations": [URLS[0], *URLS]}, {1: URLS[0], 2: URLS[0], 3: URLS[1]}),
        ({"annotations": 7}, {"citations": 7}, {}),
    ],
)
def test_sources_keep_the_numbers_that_the_text_uses(connect, in_delta, beside, numbers):
    first = {"choices": [{"delta": {"content": "Rain[2]."} | in_delta}]} | beside
    last = {"choices": [{"delta": {}, "finish_reason": "stop"}]}
    connect("openrouter").queue(Raw(f"data: {json.dumps(first)}\n\ndata: {json.dumps(last)}\n\n".encode()))
    assert {number: page.url for number, page in numbered(ask("Weather?").citations)} == numbers


def test_a_failed_search_is_no_source_and_costs_no_answer(connect):
    server = connect("anthropic")
    failure = {"type": "web_search_tool_result_error", "error_code": "max_uses_exceeded"}
    content = [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "a"}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": failure},
        {"type": "text", "text": "I could not look."},
    ]
    server.queue(Raw(json.dumps({"content": content, "stop_reason": "end_turn"}).encode()))
    reply = ask("Weather?", tools=["web"])
    assert (reply.text, reply.citations) == ("I could not look.", [])
    assert reply.notes == ("a search failed: max_uses_exceeded",)


@pytest.mark.parametrize(
    ("model", "sent"),
    [
        ("perplexity", {"model": "perplexity/sonar"}),
        ("perplexity/sonar", {"model": "perplexity/sonar"}),
        ("perplexity/high", {"preset": "high"}),
        ("perplexity/anthropic/claude-sonnet-5-6", {"model": "anthropic/claude-sonnet-5-6"}),
    ],
)
def test_perplexity_ids(connect, model, sent):
    server = connect("perplexity")
    server.default = Say('{"value": 1}')
    assert ask("One", model=model, type=int, effort="low", system="Count.").value == 1
    assert (sent.items() <= server.requests[0].json.items(), server.rejections) == (True, [])
    assert server.requests[0].json["response_format"]["json_schema"]["schema"]["required"] == ["value"]


@pytest.mark.parametrize("streams", [True, False])
@pytest.mark.parametrize("type", ["gemini", "openrouter", "openai"])
async def test_an_image_is_an_answer(connect, type, streams, tmp_path):
    server, other = connect(type, stream=streams), connect("anthropic")
    server.default = Say(images=[PNG])
    nbprovider.replay(tmp_path)
    for _ in ("bought", "replayed"):
        chat = Chat()
        events = [event async for event in chat.stream("Draw")]
        [reply] = [event.reply for event in events if isinstance(event, Done)]
        assert [event.attachment for event in events if isinstance(event, AttachmentReceived)] == reply.images
        assert [(image.media_type, image.data) for image in reply.images] == [("image/png", PNG)]
    [_ async for _ in chat.stream("What is it?", model="anthropic")]
    assert (len(server.requests), other.requests[0].attachments) == (1, [("image/png", PNG)])
    assert other.rejections == []


def test_a_cell_binds_an_answer_that_is_only_an_image(connect):
    connect("gemini").queue(Say(images=[PNG]))
    with Kernel() as kernel:
        kernel.run("%load_ext nbprovider")
        kernel.run("%%llm -o drawn\nDraw")
        assert kernel.run("drawn.data").text == repr(PNG)


def test_gemini_keeps_the_field_that_lets_it_search_beside_functions(connect):
    server = connect("gemini")
    server.default = Fail(400, "The request failed.")
    with pytest.raises(errors.RequestRejected, match="The request failed"):
        ask("Weather?", tools=["web", umbrellas])
    assert server.rejections == []

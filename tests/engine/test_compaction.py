"""A chat never outgrows the window, and a value goes once."""

import itertools
import json
import random

import pytest

import nbprovider
from nbprovider import Attachment, Chat, ContextOverflow, MalformedOutput, Message, Notice
from nbprovider.engine import window
from nbprovider.store import summaries
from tests.fakes import Call, Fail, Raw, Say
from tests.released.session import PICTURE

DOC = "The cellar is dry. " * 200
WINDOW = 4000


def words(seed, tokens):
    """Prose that the fake counts as so many tokens."""
    choose = random.Random(seed).choice
    return " ".join(choose(["red", "sky", "old", "map", "sea", "two"]) for _ in range(tokens))


def is_summary(seen):
    return seen.prompt.startswith("<conversation>")


def summarising(server, answer=None):
    numbers = itertools.count(1)
    answer = answer or Say("Fine.")
    server.default = lambda seen: Say(f"SUMMARY {next(numbers)}") if is_summary(seen) else answer
    return server


def bought(server):
    return [seen for seen in server.requests if is_summary(seen) and not seen.refusal]


def text_of(seen):
    return "".join(text for _, text in seen.turns)


def long_history(turns=12, tokens=400):
    pairs = ((Message.user(f"Q{n} {words(n, tokens)}"), Message.assistant(f"A{n}")) for n in range(turns))
    return [message for pair in pairs for message in pair]


def restart():
    for memory in (window._stated, window._densities, window._ceilings, summaries._in_memory):
        memory.clear()


@pytest.fixture
def server(connect):
    server = summarising(connect(context_window=WINDOW))
    server.context_length = WINDOW
    return server


def test_a_value_goes_once_and_each_request_begins_as_the_last(any_wire):
    chat = Chat(let={"doc": DOC})
    for number in range(4):
        reply = chat.ask(f"Question {number} on @doc")
    assert reply.notes == ("not sent a second time: @doc",)
    *_, third, fourth = any_wire.requests
    assert text_of(fourth).count(DOC) == 1 and fourth.turns[:5] == third.turns
    assert "@doc, unchanged" in fourth.prompt and DOC in chat.history[6].text


def test_a_changed_value_goes_again_and_versions_are_told_apart(connect):
    server, chat = connect(), Chat()
    first, second = (f"{DOC}The rent is {rent}. {DOC}" for rent in (500, 900))
    for doc in (first, second, first, "short", "short"):
        chat.ask("Read @doc", let={"doc": doc})
    prompts = [seen.prompt for seen in server.requests]
    assert prompts[1] == f"Read {second}" and prompts[4] == "Read short"
    assert "The rent is 500" in prompts[2] and len(prompts[2]) < 300


def test_the_latest_of_many_drafts_goes_once_and_an_old_one_is_never_mistaken(connect):
    server, chat = connect(), Chat()
    for draft in (1, 2, 3, 4, 5, 5, 1, 1):
        chat.ask("Read @doc", let={"doc": f"{DOC}Draft {draft}"})
    assert [DOC in seen.prompt for seen in server.requests[4:]] == [True, False, True, False]
    assert "the last text given earlier" in server.requests[-1].prompt


def test_files_images_and_a_value_in_the_system_prompt_go_once(connect, tmp_path):
    (tmp_path / "notes.txt").write_text("Dry. " * 500)
    server, picture = connect(), Attachment(PICTURE, "image/png", "red.png")
    chat = Chat(system="Know @doc", let={"doc": DOC}, attach=[tmp_path / "notes.txt", picture])
    chat.ask("On @doc")
    chat.ask("Again")
    last = server.requests[-1]
    assert (text_of(last).count("Dry. " * 500), len(last.attachments)) == (1, 1)
    assert DOC in last.system and DOC not in text_of(last)


def test_a_long_chat_goes_on_with_tools_and_reasoning_on_every_wire(any_wire, connect):
    def look(page: int) -> str:
        """Reads a page."""
        return words(page, 400)

    def model(seen):
        if is_summary(seen):
            assert not seen.tool_names and "Hmm" not in seen.prompt and "[look returned" in seen.prompt
            return Say("SUMMARY")
        if seen.blocks[-1].kind == "result":
            return Say("Fine.", reasoning="Hmm.")
        return Say(reasoning="Hmm.", calls=[Call("look", {"page": len(any_wire.requests)})])

    connect.document["provider"][0]["context_window"] = any_wire.context_length = WINDOW
    connect.configure()
    any_wire.default = model
    chat = Chat(system="Terse", tools=[look], let={"doc": DOC})
    replies = [chat.ask(f"Question {number} on @doc") for number in range(12)]
    last = any_wire.requests[-1]
    assert 1 <= len(bought(any_wire)) <= 4 and "SUMMARY" in last.turns[0][1] and last.system == "Terse"
    assert text_of(last).count(DOC) == 1 and "Question 10" in text_of(last)
    assert "went as a summary" in replies[-1].notes[0] and len(chat.history) == 48
    assert not any(DOC in seen.prompt for seen in bought(any_wire))


def test_a_summary_is_announced_billed_and_bought_once(connect):
    server = summarising(connect(context_window=WINDOW, prices={"*": {"input": 1, "output": 2}}))
    *events, done = Chat(history=long_history(9)).stream_sync("Next")
    said = " ".join(event.text for event in events if isinstance(event, Notice))
    assert "Summarising the first" in said and "4,000 tokens" in said and done.reply.text == "Fine."
    assert done.reply.usage.input_tokens == sum(seen.input_tokens for seen in server.requests)
    assert done.reply.cost == pytest.approx(nbprovider.usage()["cost"].sum())
    before = server.requests[-1].turns
    restart()
    Chat(history=long_history(9)).ask("Next")
    assert len(bought(server)) == 1 and server.requests[-1].turns == before


def test_with_keep_turns_off_no_summary_reaches_the_disk(server, connect, home):
    connect.configure(keep_turns=False)
    for _ in range(2):
        Chat(history=long_history(9)).ask("Next")
    assert len(bought(server)) == 1
    assert not any(b"SUMMARY" in file.read_bytes() for file in home.glob("*.sqlite*"))


def test_a_reader_replays_a_long_chat_and_goes_on_from_its_summary(server, tmp_path, become_a_reader):
    nbprovider.replay(tmp_path / "answers")
    Chat(history=long_history(9)).ask("Next")
    become_a_reader()
    restart()
    chat, calls = Chat(history=long_history(9)), len(server.requests)
    assert chat.ask("Next").replayed and len(server.requests) == calls
    chat.ask("A new question")
    assert len(bought(server)) == 1 and "SUMMARY 1" in text_of(server.requests[-1])


def test_a_change_to_a_summarised_turn_is_never_hidden_by_the_old_summary(server):
    history = long_history(9)
    Chat(history=history).ask("Next")
    history[0] = Message.user(f"Changed {words(0, 400)}")
    Chat(history=history).ask("Next")
    assert "Changed" in bought(server)[1].prompt and "SUMMARY 1" not in text_of(server.requests[-1])


@pytest.mark.parametrize("provider", [{}, {"type": "anthropic"}, {"type": "openai", "model": "gpt-6-luna"}])
@pytest.mark.parametrize("turns", [11, 60])
def test_the_window_is_learnt_from_a_refusal_with_or_without_a_figure(connect, provider, turns):
    server = summarising(connect(**provider))
    server.context_length = WINDOW
    chat = Chat(history=long_history(turns))
    assert chat.ask("Next").text == "Fine."
    refusals, paid = len(server.rejections), len(bought(server))
    chat.ask("And then")
    assert len(server.rejections) == refusals and len(bought(server)) <= paid + 1
    paid = len(bought(server))
    restart()
    Chat(history=chat.history[:-2]).ask("And then")
    assert len(bought(server)) == paid


@pytest.mark.parametrize(
    "entry",
    [{"max_model_len": WINDOW}, {"context_length": WINDOW}, {"id": "a.gguf", "meta": {"n_ctx": WINDOW}}],
)
def test_the_listing_is_asked_once_and_never_for_a_first_answer(connect, entry):
    server = summarising(connect())
    listing = json.dumps({"data": [{"id": "small"} | entry]}).encode()
    server.routes["/models"] = Raw(listing, content_type="application/json")
    chat = Chat()
    chat.ask(words(0, 2500))
    assert server.other_requests == []
    assert 0.6 < chat.ask("Short").window_share < 0.7
    chat.ask(words(1, 1500))
    assert (len(server.other_requests), len(bought(server))) == (1, 1)


def test_ollama_tells_its_window_and_the_price_list_that_of_a_hosted_model(connect):
    ollama, hosted = summarising(connect("ollama")), connect("anthropic", model="claude-haiku-4-5")
    ollama.context_length = WINDOW
    Chat(history=long_history()).ask("Next")
    assert bought(ollama) and ollama.rejections == []
    hosted.queue(Say("Fine.", usage={"input": 149_000, "output": 1000}))
    assert nbprovider.ask("Hi", model="anthropic").window_share == 0.75 and hosted.other_requests == []


@pytest.mark.parametrize("history", [[], long_history(3)])
def test_a_prompt_that_can_never_fit_buys_nothing_and_gets_true_advice(server, history):
    chat = Chat(history=history)
    with pytest.raises(ContextOverflow, match="shorten the prompt") as raised:
        chat.ask(words(0, 9000))
    assert "reset" not in str(raised.value) and server.requests == []
    chat.ask("Short")
    assert bought(server) == []


def test_a_server_that_refuses_everything_as_too_long_is_not_asked_for_ever(connect):
    server = connect()
    server.default = Fail(400, "prompt is too long")
    with pytest.raises(ContextOverflow):
        Chat(history=long_history()).ask("Next")
    assert len(server.requests) <= 9
    summarising(server)
    Chat(history=long_history()).ask("Next")
    assert "Q0" in text_of(server.requests[-1]) and not is_summary(server.requests[-1])


@pytest.mark.parametrize("bad", [Say(reasoning="Hmm", stop="length"), Say("No.", stop="refusal"), Say("")])
def test_a_reply_that_is_no_summary_is_never_kept(server, bad, no_waiting):
    server.default, chat = bad, Chat(history=long_history(9))
    with pytest.raises((MalformedOutput, nbprovider.EmptyResponse)):
        chat.ask("Next")
    summarising(server)
    chat.ask("Next")
    assert "SUMMARY 1" in text_of(server.requests[-1])


def test_a_turn_longer_than_the_window_is_summarised_from_both_ends(server):
    history = [Message.user(f"START {words(0, 20_000)} END"), Message.assistant("VERDICT")]
    events = list(Chat(history=history).stream_sync("Next"))
    assert all(word in bought(server)[0].prompt for word in ("START", "END", "VERDICT"))
    assert "middle is left out" in events[0].text and server.rejections == []


def test_the_answers_type_and_limits_do_not_shape_the_summary(server):
    summarising(server, Say('{"value": 3}'))
    options = {"type": int, "max_tokens": 20, "temperature": 0, "params": {"stop": ["."], "top_p": 0.5}}
    assert Chat(history=long_history(9)).ask("Next", **options).value == 3
    body = bought(server)[0].json
    assert (body["max_tokens"], body["temperature"], body["top_p"]) == (1000, 0, 0.5)
    assert not body.keys() & {"stop", "response_format"}


def test_a_chat_is_shortened_before_it_falls_back_and_a_fallback_fits_its_own_window(connect, no_waiting):
    first, second = summarising(connect()), summarising(connect(name="spare", context_window=2500))
    connect.configure(fallback={"chain": ["spare/small"]})
    first.context_length, second.context_length = WINDOW, 2500
    chat = Chat(history=long_history())
    assert chat.ask("Next").model == "gateway/small" and second.requests == []
    first.default = Fail(402, "No credit")
    assert chat.ask("More").model == "spare/small" and bought(second) and second.rejections == []


def test_a_larger_model_is_sent_the_whole_chat_again(server, connect):
    large = connect(name="large")
    chat = Chat(history=long_history())
    chat.ask("Next")
    chat.ask("More", model="large")
    assert "Q0" in text_of(large.requests[0]) and "SUMMARY" not in text_of(large.requests[0])


def test_a_full_system_prompt_does_not_cost_a_summary_each_turn(server):
    chat = Chat(system=words(0, 3400))
    for number in range(20):
        chat.ask(f"Question {number}")
    assert len(bought(server)) <= 1


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 4000 tokens. However, you requested 0 output tokens",
        "You passed 5000 input tokens. However, the model's context length is only 4000 tokens",
        "However, the model is loaded with context length of only 4000 tokens, which is not enough",
        "request (5000 tokens) exceeds the available context size (4000 tokens), try increasing it",
    ],
)
def test_local_servers_words_for_an_overflow_give_the_window(connect, message):
    server = summarising(connect(), Say("Fine.", usage={"input": 1900, "output": 100}))
    server.queue(Fail(400, message))
    assert Chat(history=long_history()).ask("Next").window_share == 0.5 and bought(server)


def test_a_server_that_counts_the_output_limit_gets_a_shorter_chat(connect):
    def model(seen):
        if seen.input_tokens + seen.limit > WINDOW:
            return Fail(400, "input length and `max_tokens` exceed context limit")
        return Say("SUMMARY" if is_summary(seen) else "Fine.")

    connect(context_window=WINDOW).default = model
    assert Chat(history=long_history(6)).ask("Next", max_tokens=2500).text == "Fine."


def test_a_model_that_counts_more_than_we_do_keeps_room_to_answer(server):
    def model(seen):
        counted = int(seen.input_tokens * 1.4)
        assert counted < WINDOW * 0.9
        return Say("SUMMARY" if is_summary(seen) else "Fine.", usage={"input": counted, "output": 2})

    server.default, chat = model, Chat()
    for number in range(20):
        chat.ask(words(number, 200))
    assert bought(server)


def test_usage_that_a_host_counts_twice_costs_no_summary(server):
    chat = Chat(history=long_history(4))
    for counted in (3300, 9000, 1700):
        server.queue(Say("Fine.", usage={"input": counted, "output": 2, "cached": 1500}))
        chat.ask("Next")
    assert "SUMMARY" not in text_of(server.requests[-1]) and bought(server) == []


def test_a_tool_result_that_fills_the_window_is_met_in_mid_turn_and_run_once(server):
    def look() -> str:
        """Reads a page."""
        calls.append(1)
        return words(0, 2000)

    calls = []
    server.queue(Say(calls=[Call("look")]))
    assert Chat(history=long_history(6)).ask("Next", tools=[look]).text == "Fine."
    assert (len(calls), len(bought(server)), server.rejections) == (1, 1, [])


def test_a_summary_outlasts_the_failure_of_the_answer_that_it_was_for(server):
    chat = Chat(history=long_history(9))
    server.queue(Say("SUMMARY"), Fail(401))
    with pytest.raises(nbprovider.AuthenticationFailed):
        chat.ask("Next")
    assert chat.ask("Next").text == "Fine." and len(bought(server)) == 1


def test_what_a_refusal_taught_does_not_outlast_a_larger_window(server, connect):
    server.context_length = 3000
    chat = Chat(history=long_history(8))
    chat.ask("Next")
    connect.document["provider"][0]["context_window"] = server.context_length = 32_000
    connect.configure()
    assert chat.ask("More").notes == () and len(server.rejections) == 1


def test_the_cache_analysis_does_not_blame_the_user_for_a_summary(connect):
    summarising(connect("anthropic", context_window=8000))
    chat = Chat()
    for number in range(10):
        chat.ask(words(number, 1500))
    report = str(nbprovider.cache_why())
    assert "a new summary took the place" in report
    assert "leave earlier ones" not in report and "--cache auto" not in report

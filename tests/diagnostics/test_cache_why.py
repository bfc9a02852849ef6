import asyncio
from datetime import datetime

import pytest

from nbprovider import Chat, Client, Message, ask
from nbprovider.bulk.mapping import map
from nbprovider.costs.ledger import ledger
from nbprovider.diagnostics.cache.reports import cache_summary, cache_whatif, cache_why
from nbprovider.runtime.attribution import current_cell
from tests.costs.staging import document, pause
from tests.fakes import Call, Say

CONTEXT = document(5000)
CLAUDE = {"type": "anthropic", "model": "claude-opus-5-5"}
GPT = {"type": "openai", "model": "gpt-6-luna"}
BEDROCK = {"type": "bedrock"}
OLDER_GPT = {"type": "openai", "model": "gpt-4o"}
ROUTER = {"type": "openrouter", "model": "anthropic/claude-sonnet-4.6"}
MARKED = {"claude": CLAUDE, "gpt": GPT, "bedrock": BEDROCK, "router": ROUTER}
EVERY = MARKED | {"older gpt": OLDER_GPT}


def on(blocks):
    return pytest.mark.parametrize("block", blocks.values(), ids=blocks)


def weather(city: str) -> str:
    """The weather in a city."""
    return "rain"


def clock() -> str:
    """The time."""
    return "noon"


def only_miss(cause, basis="measured"):
    """The one miss, which must be the latest call."""
    why = cache_why()
    assert [miss.cause for miss in why.misses] == [cause]
    frame = why.frame()
    assert (frame.index[0], frame.basis.iloc[0]) == (len(ledger.calls), basis)
    assert frame.fix.iloc[0] in repr(why)
    return frame.iloc[0]


def warm_chat(**options):
    chat = Chat(**{"system": CONTEXT} | options)
    for question in ("Why?", "And then?"):
        chat.ask(question)
    return chat


@on(EVERY)
def test_a_clean_chat_has_no_fault(connect, block):
    server = connect(**block)
    server.queue(Say(document(300, seed=1)), Say(calls=[Call("weather", {"city": "Oslo"})]))
    chat = warm_chat(tools=[weather])
    pause(server, 200)
    chat.ask(document(2000, seed=2))
    pause(server, 200)
    chat.ask("Thanks.")
    Chat(name="unrelated", system=document(3000, seed=3)[::-1]).ask("Why?")
    for question in ("One?", "Two?"):
        ask(question, system=CONTEXT.upper())
    assert cache_why().misses == []
    assert "No cache faults in 8 calls" in repr(cache_why())


@on(EVERY)
def test_a_timestamp_in_the_system_prompt(connect, block):
    connect(**block)
    chat = Chat()
    for second in (1, 2):
        token = current_cell.set(f"In[{second}]")
        chat.ask("Why?", system=f"It is @now.\n{CONTEXT}", let={"now": f"12:00:0{second}"})
        current_cell.reset(token)
    miss = only_miss("prefix changed")
    assert (miss.source, miss.cell) == ("@now", "In[2]")
    assert "12:00:01" in miss.before
    assert "12:00:02" in miss.after
    assert miss.tokens_lost == pytest.approx(5000, rel=0.02)


def test_the_money_lost_is_the_write_price_less_the_read_price(connect):
    connect(**CLAUDE)
    for stamp in "12":
        ask("Why?", system=f"{CONTEXT}\n{stamp}")
    miss = only_miss("prefix changed")
    assert miss.cost == pytest.approx(miss.tokens_lost * (5 - 0.2) / 1e6, rel=0.001)


@on({"claude": CLAUDE, "gpt": GPT})
def test_the_providers_diagnostics_confirm_a_verdict(connect, block):
    connect(**block)
    warm_chat().ask("Why?", system=f"New. {CONTEXT}")
    assert only_miss("prefix changed").provider_reason in ("system_changed", "input_changed")
    assert "the provider agrees" in repr(cache_why())


def test_a_cause_that_only_the_provider_knows(connect):
    connect(**GPT)
    warm_chat().ask("Why?", params={"text": {"verbosity": "low"}})
    assert "verbosity_changed" in only_miss("settings changed").detail


@on({"claude": CLAUDE, "gpt": GPT})
async def test_an_edited_earlier_turn(connect, block):
    connect(**block)
    for opening in ("Hello.", "Hi."):
        history = [Message.user(opening), Message.assistant(document(3000, seed=1)), Message.user("Why?")]
        await Client().complete(history, system=CONTEXT)
    miss = only_miss("prefix changed")
    assert (miss.before, miss.after) == ("Hello.", "Hi.")
    assert miss.tokens_lost == pytest.approx(3000, rel=0.02)


@pytest.mark.parametrize("template", ["{} {}", "{1} {0}"])
def test_a_context_repeated_inside_the_question(connect, template):
    connect(**CLAUDE)
    for question in ("Why?", "When?"):
        ask(template.format(question, CONTEXT))
    assert "--system" in only_miss("prefix changed").fix


@on({"claude": CLAUDE, "gpt": GPT, "bedrock": BEDROCK})
@pytest.mark.parametrize(
    ("tools", "detail"), [([weather, clock], "clock was added"), ([], "weather was removed")]
)
def test_the_tools_changed(connect, block, tools, detail):
    connect(**block)
    warm_chat(tools=[weather]).ask("Why?", tools=tools)
    assert detail in only_miss("tools changed").detail


def test_the_answers_type_changed(connect):
    server = connect(**GPT)
    chat = warm_chat()
    server.queue(Say('{"city": "Oslo"}'))
    chat.ask("Where?", type={"type": "object", "properties": {"city": {"type": "string"}}})
    only_miss("schema changed")


@pytest.mark.parametrize(("block", "other"), [(CLAUDE, "claude-sonnet-5-6"), (GPT, "gpt-5.6-sol")])
def test_the_model_changed(connect, block, other):
    connect(**block)
    warm_chat().ask("Why?", model=other)
    assert other in only_miss("model changed").detail


@on({"claude": CLAUDE, "gpt": GPT})
def test_the_tier_changed(connect, block):
    connect(**block)
    warm_chat().ask("Why?", fast=True)
    assert only_miss("tier changed").detail.startswith("standard, then")


@on({"claude": CLAUDE, "gpt": GPT})
def test_the_effort_changed(connect, block):
    connect(**block).queue(Say(document(1000, seed=1)))
    warm_chat(effort="low").ask("Why?", effort="high")
    assert only_miss("effort changed").detail == "low, then high"


def test_another_chat_has_another_cache_key(connect):
    connect(**GPT)
    warm_chat(name="first")
    Chat(name="second", system=CONTEXT).ask("How?")
    assert only_miss("chat changed").detail == "first, then second"


@pytest.mark.parametrize(
    ("block", "policy", "lifetime", "fix"),
    [
        (CLAUDE, "auto", 300, "--cache long"),
        (CLAUDE, "long", 3600, "closer together"),
        (GPT, "auto", 1800, "12 h"),
        (BEDROCK, "auto", 300, "--cache long"),
        (OLDER_GPT, "auto", 300, "closer together"),
    ],
)
def test_the_entry_expired(connect, block, policy, lifetime, fix):
    server = connect(**block)
    chat = warm_chat(cache=policy)
    for seconds in (lifetime - 30, lifetime - 30, lifetime + 30):
        pause(server, seconds)
        chat.ask("Still there?")
    assert fix in only_miss("expired", "inferred").fix


@on(EVERY)
def test_a_prompt_below_the_minimum(connect, block):
    connect(**block)
    warm_chat(system=document(300))
    only_miss("below minimum", "inferred")


def test_a_model_with_a_high_minimum(connect):
    connect("anthropic", model="claude-haiku-4-5")
    warm_chat(system=document(3000))
    assert "4,096" in only_miss("below minimum", "inferred").detail


@on(MARKED)
def test_caching_was_off(connect, block):
    connect(**block)
    warm_chat(cache="off")
    assert only_miss("not marked").detail.endswith("off")


def test_the_system_policy_leaves_history_out(connect):
    connect(**CLAUDE).queue(Say(document(3000, seed=1)))
    warm_chat(cache="system").ask("Why?")
    assert only_miss("not marked").tokens_lost == pytest.approx(3000, rel=0.02)


def test_a_context_in_the_first_question_is_marked_late(connect):
    connect(**GPT)
    chat = Chat()
    for question in (CONTEXT, "Why?"):
        chat.ask(question)
    assert "--system" in only_miss("not marked").fix


async def test_calls_sent_together(connect):
    connect(**CLAUDE).default = Say("ok", wait=0.3)
    await asyncio.gather(*(Client().complete(question, system=CONTEXT) for question in ("One?", "Two?")))
    only_miss("concurrent", "inferred")


def test_the_provider_reports_nothing(connect):
    connect("ollama")
    warm_chat()
    only_miss("not reported")
    assert cache_why().frame()[["tokens_lost", "cost"]].isna().all(axis=None)


@on({"claude": CLAUDE, "gpt": GPT})
def test_an_entry_that_the_provider_dropped(connect, block):
    server = connect(**block)
    chat = warm_chat()
    server.now += 100_000
    chat.ask("Why?")
    only_miss("unknown", "inferred")


def test_on_a_real_model_a_timestamp_is_found_and_a_clean_chat_passes(smol_model):
    chat = Chat(model=smol_model, system=document(400), max_tokens=8, temperature=0)
    for question in ("Why?", "When?", "Where?"):
        chat.ask(question)
    assert ledger.calls[-1].usage.cached_input_tokens > 300
    assert cache_why().misses == []

    ledger.clear()
    chat.reset()
    for _ in range(2):
        chat.ask("Why?", system=f"It is @now.\n{document(400)}", let={"now": datetime.now().isoformat()})
    miss = only_miss("prefix changed")
    assert miss.source == "@now"
    assert miss.tokens_lost > 300


def test_whatif_points_to_why_when_no_policy_would_help(connect):
    connect(**CLAUDE)
    for minute in range(3):
        ask("Why?", system=f"It is 12:0{minute}.\n{CONTEXT}")
    said = repr(cache_whatif())
    assert "2 avoidable misses" in said
    assert "%llm cache why" in said
    assert "Keep what you have" not in said


def test_the_like_misses_of_a_job_take_one_line(connect):
    connect(**CLAUDE)
    map("@row", range(20), system=CONTEXT, cache="off")
    why = cache_why()
    assert len(why.misses) == 19
    assert [row[0][-5:] for row in why.report()[0].rows] == ["(×19)"]


async def test_bars_of_one_cell_name_their_models(connect):
    connect(**CLAUDE)
    for cell, model in (("In[1]", "opus"), ("In[2]", "opus"), ("In[2]", "sonnet")):
        current_cell.set(cell)
        await Client().complete("Hi", model=f"anthropic/{model}")
    labels = [bar.label for bar in cache_summary().bars()]
    assert labels == ["In[1]", "In[2] anthropic/opus", "In[2] anthropic/sonnet"]

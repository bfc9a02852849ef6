import asyncio

import pytest

from nbprovider import BrokenStream, BudgetExceeded, Chat, Client, InputError, Message, TextDelta, Usage, ask
from nbprovider.costs.budget import budget
from nbprovider.costs.ledger import ledger
from nbprovider.costs.metering import start_call
from nbprovider.providers.provider import Provider
from nbprovider.providers.routes import route_for
from nbprovider.request import Request
from tests.costs.staging import document
from tests.fakes import Drop, Fail, Say

# A thousandth of a dollar for each output token, and next to nothing for input.
PRICES = {"*": {"input": 0.001, "output": 1000}}
ENDLESS = Say(pieces=["word " * 20] * 100)
ROUTE = route_for(Provider("gateway", "openai_compatible", prices=PRICES), "small")


def request(**options):
    return Request((Message.user("Hi"),), **options)


def test_the_limit_is_lowered_to_fit_and_then_calls_are_refused(connect):
    server = connect(prices=PRICES)
    server.default = ENDLESS
    budget.set(0.5)
    reply = ask("Hi")
    assert (reply.stop, server.requests[0].limit) == ("length", 499)
    with pytest.raises(BudgetExceeded, match="%llm budget"):
        ask("Hi")
    assert len(server.requests) == 1
    assert 0.45 < budget.spent <= 0.5


def test_every_wire_accepts_a_lowered_limit(any_wire, connect):
    connect.document["provider"][0]["prices"] = PRICES
    connect.configure()
    budget.set(3)
    assert ask("Hi").text == "ok"
    assert any_wire.requests[0].limit == 2999


@pytest.mark.parametrize(
    ("block", "max_tokens", "sent"),
    [
        ({"type": "anthropic"}, 50, 50),
        ({"type": "anthropic", "model": "claude-haiku-4-5"}, None, 64_000),
        ({"type": "openai", "model": "gpt-4o"}, None, 4096),
        ({"type": "ollama"}, None, None),
    ],
)
def test_a_roomy_budget_raises_no_limit(connect, block, max_tokens, sent):
    server = connect(**block)
    budget.set(1000)
    ask("Hi", max_tokens=max_tokens)
    assert server.requests[0].limit == sent


async def test_concurrent_calls_cannot_pass_the_cap(connect):
    server = connect(prices=PRICES)
    server.default = Say(pieces=["word " * 20] * 100, wait=0.02)
    budget.set(2)
    calls = (Client().complete("Hi", max_tokens=300) for _ in range(30))
    results = await asyncio.gather(*calls, return_exceptions=True)
    refused = [result for result in results if isinstance(result, BudgetExceeded)]
    assert len(refused) == 30 - len(server.requests) == 24
    assert 1.7 < sum(seen.usage["output"] for seen in server.requests) / 1000 <= 2


async def test_a_reservation_makes_others_wait_and_neither_refuses_nor_shortens_them(connect):
    server = connect(prices=PRICES)
    budget.set(1)
    await asyncio.gather(*(Client().complete("Hi", max_tokens=900) for _ in range(10)))
    assert [seen.limit for seen in server.requests] == [900] * 10


@pytest.mark.parametrize("limit", [None, 10])
async def test_lifting_the_budget_frees_a_waiting_call(limit):
    budget.set(1)
    first = await start_call(request(max_tokens=900), ROUTE)
    abandoned, second = (asyncio.ensure_future(start_call(request(max_tokens=900), ROUTE)) for _ in range(2))
    await asyncio.sleep(0)
    assert not second.done()
    abandoned.cancel()
    await asyncio.to_thread(budget.set, limit)
    assert (await second).max_tokens == 900
    for meter in (first, second.result()):
        meter.end("ok", Usage(1, 1))


def test_earlier_spending_counts_so_setting_it_again_grants_nothing(connect):
    connect(prices=PRICES).default = Say("ok", usage={"input": 1, "output": 900})
    ask("Hi")
    for _ in range(2):
        budget.set(1)
        with pytest.raises(BudgetExceeded):
            ask("Hi")


def test_input_that_does_not_fit_is_refused(connect):
    server = connect("anthropic")
    budget.set(0.05)
    with pytest.raises(BudgetExceeded, match="not sent"):
        ask(document(30_000))
    assert server.requests == []


def test_a_refusal_costs_nothing_and_a_broken_stream_counts_a_bound(connect, no_waiting):
    server = connect(prices=PRICES)
    server.queue(Fail(503), Say(pieces=["word "] * 100, drop_after=50))
    budget.set(1)
    with pytest.raises(BrokenStream):
        ask("Hi", max_tokens=400)
    assert [(call.outcome, call.cost) for call in ledger.calls] == [("rejected", 0), ("broken", None)]
    assert budget.spent == pytest.approx(0.4, abs=0.001)


def test_a_resend_after_a_dropped_connection_is_a_call_of_its_own(connect):
    server = connect(prices=PRICES)
    answer = Say("ok", usage={"input": 1, "output": 100})
    server.queue(answer, Drop(), answer, answer, Drop())
    budget.set(0.95)
    assert [ask("Hi", max_tokens=300).text for _ in range(3)] == ["ok"] * 3
    with pytest.raises(BudgetExceeded):
        ask("Hi", max_tokens=300)
    assert [call.outcome for call in ledger.calls] == ["ok", "broken", "ok", "ok", "broken"]
    assert len(server.requests) == 5


async def test_a_stopped_call_counts_but_does_not_use_up_its_reservation(connect):
    server = connect("anthropic")
    server.queue(Say(pieces=["word "] * 10, stall_after=2))
    budget.set(1)
    events = Chat().stream("Hi")
    while not isinstance(await anext(events), TextDelta):
        pass
    await events.aclose()
    assert (await Chat().send("Hi")).text == "ok"
    assert (ledger.calls[0].outcome, ledger.calls[0].cost) == ("stopped", None)
    assert 0.01 < budget.spent < 0.5


@pytest.mark.parametrize(
    ("type", "model", "params", "reason"),
    [
        ("openai_compatible", "small", {}, "no known price"),
        ("ollama", "kimi-k2:cloud", {}, "no known price"),
        ("chatgpt", "gpt-6-luna", {}, "takes no output limit"),
        ("openai", "gpt-6-luna", {"service_tier": "scale"}, "`scale` tier"),
        ("openai", "gpt-6-luna", {"max_output_tokens": None}, "no known bound"),
        ("openai", "gpt-6-luna", {"tools": [{"type": "web_search"}]}, "no known bound"),
        ("openai", "gpt-4o", {"max_completion_tokens": 500_000}, "needs room"),
        ("gemini", "gemini-2.5-pro", {"generationConfig": {"maxOutputTokens": 500_000}}, "needs room"),
        ("bedrock", "", {"inferenceConfig": {"maxTokens": 120_000}}, "needs room"),
    ],
)
async def test_what_cannot_be_priced_or_capped_is_refused(type, model, params, reason):
    budget.set(1)
    with pytest.raises(BudgetExceeded, match=reason) as refusal:
        await start_call(request(params=params), route_for(Provider(type, type), model))
    assert "%llm budget off" in refusal.value.remedy


async def test_several_answers_and_a_dearer_tier_shrink_the_limit():
    async def limit(**options):
        meter = await start_call(
            request(max_tokens=100_000, **options), route_for(Provider("openai", "openai"), "gpt-6-luna")
        )
        meter.end("rejected")
        return meter.max_tokens

    budget.set(0.01)
    plain = await limit()
    for options in ({"params": {"n": 2}}, {"fast": True}, {"params": {"service_tier": "priority"}}):
        assert await limit(**options) == pytest.approx(plain / 2, rel=0.01)


async def test_ordinary_calls_run_together_under_a_small_budget():
    budget.set(1)
    route = route_for(Provider("anthropic", "anthropic"), "claude-sonnet-5-6")
    meters = [await asyncio.wait_for(start_call(request(), route), 5) for _ in range(5)]
    for meter in meters:
        meter.end("rejected")
    assert {meter.max_tokens for meter in meters} <= {4096, 16_384}
    raised = await start_call(request(max_tokens=50_000), route)
    raised.end("rejected")
    assert raised.max_tokens == 50_000


async def test_a_near_miss_names_the_difference():
    budget.set(0.256)
    with pytest.raises(BudgetExceeded, match=r"\$0.26, which is \$0.0000\d+ more than the \$0.26"):
        await start_call(request(), ROUTE)


def test_a_budget_in_quotes_is_called_a_string():
    with pytest.raises(InputError, match="cannot be a str"):
        budget.set("5")

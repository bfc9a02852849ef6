import subprocess
import sys
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbprovider import Message, Usage, ask
from nbprovider.costs.prices import estimate
from nbprovider.costs.rates import rates_for
from nbprovider.providers.provider import Provider
from nbprovider.providers.routes import route_for
from nbprovider.request import Request
from tests.fakes import Say

MILLION_IN = Usage(1_000_000)


def route(type, model="", **block):
    return route_for(Provider(type, type, **block), model)


def price(route, usage):
    rates = rates_for(route, None, usage.input_tokens, time.time())
    return rates.cost(usage) if rates else None


def test_each_token_is_priced_once(connect):
    server = connect("anthropic", model="claude-sonnet-4-6")
    server.default = Say("ok", usage={"input": 12_307, "written": 12_304, "output": 550})
    expected = (3 * 3 + 12_304 * 3.75 + 550 * 15) / 1e6
    assert ask("Hi").cost == pytest.approx(expected)
    connect.document["provider"][0]["stream"] = False
    connect.configure()
    assert ask("Hi").cost == pytest.approx(expected)


def test_an_hour_long_write_costs_more():
    usage = Usage(3000, 0, 0, 3000, long_cache_creation_input_tokens=1000)
    assert price(route("anthropic", "claude-sonnet-4-6"), usage) == pytest.approx(
        (2000 * 3.75 + 1000 * 6) / 1e6
    )


@pytest.mark.parametrize("prices", [{}, {"*": {"input": 0.1, "output": 0, "cache_write": 0.125}}])
def test_a_twelve_hour_write_costs_twice_the_input_rate(connect, prices):
    connect("openai", model="gpt-6-luna", prices=prices)
    reply = ask("Hi", system="word " * 80_000, cache="long")
    assert reply.usage.cache_creation_input_tokens > 90_000
    assert reply.cost == pytest.approx(reply.usage.input_tokens * 0.2 / 1e6, rel=0.001)


def test_a_reported_cost_wins_over_config_which_wins_over_the_table(connect):
    server = connect("openrouter", prices={"*": {"input": 1000, "output": 2000}})
    usage = {"input": 10, "output": 5}
    server.queue(Say("ok", usage=usage, cost=0.5), Say("ok", usage=usage))
    assert ask("Hi").cost == 0.5
    assert ask("Hi").cost == pytest.approx(0.02)


def test_the_price_follows_the_tier_served(connect):
    server = connect("openai", model="gpt-6-luna")
    usage = {"input": 1000, "output": 100}
    server.queue(*(Say("ok", usage=usage, tier=tier) for tier in ("priority", "default", "scale")))
    fast, demoted, unlisted = (ask("Hi", fast=True).cost for _ in range(3))
    assert demoted == pytest.approx((1000 * 0.1 + 100 * 0.5) / 1e6)
    assert fast == pytest.approx(2 * demoted)
    assert unlisted is None


@pytest.mark.parametrize(
    ("type", "model", "known"),
    [
        ("anthropic", "claude-haiku-4-5-20251001", True),
        ("anthropic", "claude-haiku-4-5-turbo", False),
        ("gemini", "gemini-2.5-pro-preview-06-05", True),
        ("gemini", "gemini-2.5-pro-deepthink", False),
        ("bedrock", "us.amazon.nova-pro-v1:0", True),
        ("openai", "gpt-99", False),
        ("openai_compatible", "gpt-4o", False),
        ("chatgpt", "gpt-6-luna", False),
    ],
)
def test_a_model_is_not_priced_as_its_namesake(type, model, known):
    cost = price(route(type, model), MILLION_IN)
    assert cost > 0 if known else cost is None


@pytest.mark.parametrize(
    ("base_url", "model", "cost"),
    [
        ("", "llama3.1", 0.0),
        ("http://192.168.1.20:11434", "llama3.1", 0.0),
        ("http://[::1]:11434", "llama3.1", 0.0),
        ("http://gpu-box:11434", "llama3.1", 0.0),
        ("https://ollama.com", "llama3.1", None),
        ("http://8.8.8.8:11434", "llama3.1", None),
        ("", "gpt-oss:120b-cloud", None),
        ("", "kimi-k2:cloud", None),
    ],
)
def test_only_a_nearby_model_is_free(base_url, model, cost):
    assert price(route("ollama", model, base_url=base_url), MILLION_IN) == cost


@settings(derandomize=True)
@given(
    st.sampled_from([("openai", "gpt-6-luna"), ("anthropic", "claude-opus-5-5"), ("openai", "gpt-4o")]),
    st.lists(st.integers(0, 200_000), min_size=4, max_size=4),
)
def test_prices_agree_with_the_library(model, counts):
    import genai_prices

    plain, read, written, output = counts
    total = plain + read + written
    theirs = genai_prices.Usage(
        input_tokens=total, cache_read_tokens=read, cache_write_tokens=written, output_tokens=output
    )
    expected = genai_prices.calc_price(theirs, model[1], provider_id=model[0]).total_price
    assert price(route(*model), Usage(total, output, read, written)) == pytest.approx(float(expected))


def test_an_estimate_bounds_the_output_only_where_there_is_a_limit():
    request = Request((Message.user("word " * 1000),))
    unlimited = estimate(request, route("openai", "gpt-4o"))
    assert unlimited.input_cost == pytest.approx(unlimited.input_tokens * 2.5 / 1e6)
    assert (unlimited.max_output_tokens, unlimited.max_cost) == (None, None)
    request = Request(request.messages, max_tokens=100, params={"n": 3})
    limited = estimate(request, route("openai", "gpt-4o"))
    assert limited.max_cost == pytest.approx(limited.input_cost + 300 * 10 / 1e6)
    assert estimate(request, route("openai_compatible", "small")).input_cost is None
    assert estimate(Request(request.messages), route("ollama")).max_cost == 0


FIRST_CALL = """
import sys
from nbprovider import ask

print(ask("Hi").cost, *{"genai_prices", "pydantic", "httpx2"} & sys.modules.keys())
"""


@pytest.mark.parametrize(
    ("type", "model", "cost"), [("openai", "gpt-4o", 2.5), ("anthropic", "claude-haiku-4-5", 1)]
)
def test_the_first_reply_has_its_cost_and_the_package_is_not_imported(connect, type, model, cost):
    connect(type, model=model, validate=False).default = Say("ok", usage={"input": 10**6, "output": 0})
    run = subprocess.run([sys.executable, "-c", FIRST_CALL], capture_output=True, text=True)
    assert run.stdout.split() == [str(float(cost))], run.stderr

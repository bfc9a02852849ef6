"""The $5 guard on measured cost, and typed jobs that could only waste money."""

import pytest

from nbprovider import BudgetExceeded, MalformedOutput, cache_probe, failed_rows, map, set_budget
from nbprovider.costs.rates import HIGH_PRICE, assumed_rates
from nbprovider.providers.provider import Provider
from nbprovider.providers.routes import route_for
from tests.fakes import Call, Say

# A cent for each thousand output tokens.
PRICES = {"*": {"input": 0.0, "output": 10.0}}


def long_answer(tokens, **more):
    return Say("long", usage={"input": 10, "output": tokens}, **more)


def billed(server):
    return sum(seen.usage["output"] for seen in server.requests) / 100_000


@pytest.mark.parametrize("concurrency", [1, 16, 200])
def test_long_answers_stop_near_the_guard_and_the_job_can_go_on(connect, concurrency):
    server = connect(prices=PRICES)
    server.default = long_answer(12_000)
    with pytest.raises(BudgetExceeded, match=r"has spent \$4.92.*\n.*%llm budget") as stop:
        map("@row", range(60), concurrency=concurrency)
    assert billed(server) == pytest.approx(4.92)
    assert stop.value.partial.count("long") == 41
    set_budget(100)
    assert map("@row", range(60)) == ["long"] * 60
    assert len(server.requests) == 60


def test_one_quick_short_answer_does_not_let_every_row_go(connect):
    server = connect(prices=PRICES)
    server.queue(long_answer(1))
    server.default = long_answer(32_000, wait=0.05)
    with pytest.raises(BudgetExceeded):
        map("@row", range(100), concurrency=100)
    assert billed(server) < 10


def test_a_reported_cost_is_guarded_and_a_sample_of_it_refuses_the_rest(connect):
    server = connect("openrouter", model="nobody/unlisted")
    server.default = Say("ok", usage={"input": 10, "output": 5}, cost=0.5)
    map("@row", range(100), sample=2)
    with pytest.raises(BudgetExceeded, match=r"about \$49.00"):
        map("@row", range(100))
    assert len(server.requests) == 2
    with pytest.raises(BudgetExceeded, match="has spent"):
        map("Again: @row", range(100), concurrency=1)
    assert len(server.requests) == 12


def test_a_gateways_model_is_guarded_at_its_price_elsewhere(connect):
    server = connect(model="anthropic/claude-haiku-4-5")
    with pytest.raises(BudgetExceeded, match=r"its list price elsewhere, \$1 and \$5"):
        map("@row", range(1000), max_estimate=0.5)
    server.default = long_answer(30_000)
    with pytest.raises(BudgetExceeded, match="assumed price"):
        map("@row", range(100))
    assert len(server.requests) == 33
    with pytest.raises(BudgetExceeded, match="assumed"):
        cache_probe(sizes=[100_000])


@pytest.mark.parametrize(("host", "rates"), [("llm.example.com", HIGH_PRICE), ("10.0.0.5", None)])
def test_a_model_listed_nowhere_is_dear_unless_it_is_nearby(host, rates):
    provider = Provider("gateway", "openai_compatible", base_url=f"https://{host}/v1")
    assert assumed_rates(route_for(provider, "small"), 0, 1.8e9) == rates


def test_the_probe_stops_at_its_measured_cost_and_keeps_its_readings(connect):
    server = connect("openrouter", model="nobody/unlisted")
    server.default = Say("yes", usage={"input": 10, "output": 1}, cost=0.1)
    probe = cache_probe()
    assert len(probe.readings) == len(server.requests) == 2
    assert "has stopped" in repr(probe)


def test_with_nothing_allowed_a_tool_job_is_replayed_but_not_bought_again(connect):
    server = connect(prices=PRICES)
    server.default = lambda seen: Say("done") if "stock is" in str(seen.json) else Say(calls=[Call("stock")])
    level = [1]

    def stock() -> str:
        """The stock."""
        return f"stock is {level[0]}"

    for allowed in (5, 0):
        assert map("@row", range(3), tools=[stock], max_estimate=allowed) == ["done"] * 3
    level[0] = 2
    with pytest.raises(BudgetExceeded, match="spent nothing"):
        map("@row", range(3), tools=[stock], max_estimate=0)
    assert len(server.requests) == 6


def test_a_type_that_no_row_fits_stops_the_job(connect):
    server = connect()
    server.default = Say("no idea")
    with pytest.raises(MalformedOutput, match=r"stopped early.*does not fit the type"):
        map("@row", range(500), type=int, concurrency=4)
    assert len(server.requests) <= 5 * 16


def test_rows_that_never_fit_are_given_up_on_every_run_and_the_others_kept(connect):
    server = connect()
    server.queue(Say('{"value": 1}'))
    server.default = Say("no idea")
    for most_rows in (37, 13):
        server.requests.clear()
        with pytest.warns(UserWarning, match="499 rows failed"):
            assert map("@row", range(500), type=int, concurrency=1)[0] == 1
        assert len(server.requests) <= 5 * most_rows + 1
        assert failed_rows()[100].reason.startswith("Not sent, since no answer fitted the type")

"""Failures, rate limits and money."""

import asyncio
import re
import threading

import pytest

from nbprovider import errors
from nbprovider.bulk.failures import failed_rows
from nbprovider.bulk.mapping import amap, map
from nbprovider.costs.budget import budget
from nbprovider.costs.ledger import ledger
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import keep_active
from tests.bulk.echo import PRICES, echo, echoing, prompts
from tests.fakes import Drop, Fail, FakeServer, Say

ROWS = list(range(1000))
NOW = {"retry-after-ms": "1"}


@pytest.fixture
def server(connect):
    return echoing(connect, prices=PRICES)


def test_bad_rows_have_reasons_and_only_they_are_bought_again(server):
    bad = {
        "1": Say("No.", stop="refusal"),
        "2": Fail(400, "maximum context length"),
        "3": Say("cu", stop="length"),
    }
    server.default = lambda seen: bad.get(seen.prompt) or echo(seen)
    with pytest.warns() as warned:
        assert map("@row", [0, 1, 2, 3, 1]) == ["<0>", None, None, "cu", None]
    assert [str(warning.message)[:22] for warning in warned] == [
        "3 rows failed. `import",
        "1 answer hit the outpu",
    ]
    assert [(row.position, "refused" in row.reason) for row in failed_rows()] == [
        (1, True),
        (2, False),
        (4, True),
    ]
    server.default = echo
    server.requests.clear()
    with pytest.warns(match="output limit"):
        assert map("@row", [0, 1, 2, 3]) == ["<0>", "<1>", "<2>", "cu"]
    assert (prompts(server), failed_rows()) == (["1", "2"], [])


def test_passing_faults_are_retried_even_after_partial_output(server):
    server.queue(Fail(429, headers=NOW), Fail(500, headers=NOW), Drop(), Say("half an answer", drop_after=1))
    assert map("@row", ["a"]) == ["<a>"]


@pytest.mark.parametrize(
    ("failure", "kind"),
    [(Fail(401), errors.AuthenticationFailed), (Fail(429, code="insufficient_quota"), errors.QuotaExhausted)],
)
def test_a_rejected_key_or_spent_credit_stops_at_once(server, failure, kind):
    server.queue(echo, echo, failure)
    with pytest.raises(kind) as stop:
        map("@row", ROWS, concurrency=1)
    assert stop.value.partial == ["<0>", "<1>", *[None] * 998]
    assert len(server.requests) == 3


def test_requests_in_flight_at_a_stop_are_kept(server):
    both = threading.Barrier(2, timeout=30)
    server.default = lambda seen: [both.wait(), Fail(401) if seen.prompt == "1" else Say("paid", wait=0.2)][1]
    with pytest.raises(errors.AuthenticationFailed) as stop:
        map("@row", [0, 1], concurrency=2)
    assert stop.value.partial == ["paid", None]


@pytest.mark.parametrize(
    ("failure", "kind", "most"),
    [
        (Fail(404, "No such model."), errors.RequestRejected, 4),
        # The first four rows are each tried in two plainer forms.
        (Fail(400, "Unknown field."), errors.RequestRejected, 16 + 4 * 2),
        (Say("No.", stop="refusal"), errors.MalformedOutput, 16),
        (Fail(500, headers=NOW), errors.Unavailable, 16 * 9),
    ],
)
def test_an_error_that_every_row_would_share_stops_early(server, failure, kind, most):
    server.default = failure
    with pytest.raises(kind):
        map("@row", ROWS, concurrency=4)
    assert len(server.requests) <= most


def test_a_rate_limit_that_never_lifts_stops_the_job(server, monkeypatch):
    monkeypatch.setattr("nbprovider.bulk.pacing.LONGEST_LIMITED_SECONDS", 0)
    server.default = Fail(429, headers={"retry-after-ms": "20"})
    with pytest.raises(errors.RateLimited):
        map("@row", ROWS, concurrency=1)
    assert len(server.requests) == 2


def test_a_small_job_that_the_provider_wholly_rejects_fails(server):
    server.default = Fail(400, "Unknown field.")
    with pytest.raises(errors.RequestRejected):
        map("@row", [1, 2])


def test_a_dead_server_stops_the_job(connect):
    with FakeServer() as gone:
        connect.block(name="gone", type="openai_compatible", base_url=gone.url, model="small")
    with pytest.raises(errors.Unreachable):
        map("@row", ROWS, concurrency=4)
    assert len(ledger.calls) <= 4


def test_a_run_of_bad_rows_does_not_stop_the_job(server):
    server.default = lambda seen: Fail(400, "Filtered.") if int(seen.prompt) < 30 else echo(seen)
    for _ in range(2):
        with pytest.warns(match="30 rows failed"):
            assert map("@row", ROWS[:60], concurrency=2) == [None] * 30 + [f"<{n}>" for n in range(30, 60)]


def test_the_budget_holds(server):
    server.default = Say("ok", usage={"input": 10, "output": 100})
    budget.set(0.005)
    with pytest.raises(errors.BudgetExceeded) as stop:
        map("@row", ROWS, max_tokens=100)
    assert 0 < stop.value.partial.count("ok") == len(server.requests)
    assert budget.spent <= 0.005


@pytest.mark.parametrize("wanted", [None, list[str]])
def test_a_row_cut_by_the_budget_stops_the_job_and_is_not_kept(server, wanted):
    server.default = Say('{"value": ["cu', stop="length")
    budget.set(0.01)
    with pytest.raises(errors.BudgetExceeded) as stop:
        map("@row", ["a", "b"], type=wanted, concurrency=1)
    assert (stop.value.partial, len(server.requests)) == ([None, None], 1)
    server.default = Say('{"value": ["whole"]}')
    assert "whole" in map("@row", ["a"], type=wanted)[0]


def test_the_guard_names_a_budget_that_suffices_and_counts_only_unstored_rows(connect, capsys):
    server = echoing(connect, prices={"*": {"input": 0.0, "output": 10_000.0}})
    server.default = Say("ok", usage={"input": 5, "output": 50})
    with pytest.raises(errors.BudgetExceeded, match=r"20 requests, about \$10.00") as refusal:
        map("@row", ROWS[:20], max_tokens=50)
    assert not server.requests
    assert map("@row", ROWS[:20], max_tokens=50, sample=2) == ["ok", "ok"]
    assert (
        "18 requests, about $9.00 (measured on 2 rows). With the sample, that is about $10.00"
        in capsys.readouterr().out
    )
    budget.set(float(re.search(r"%llm budget (\d+)", refusal.value.remedy)[1]))
    map("@row", ROWS[:20], max_tokens=50)
    budget.set(None)
    assert map("@row", ROWS[:22], max_tokens=50) == ["ok"] * 22
    assert map("@row", ROWS[:40], max_tokens=50, max_estimate=10) == ["ok"] * 40
    assert len(server.requests) == 40


@pytest.mark.parametrize(
    ("system", "writes"), [("Follow the long guide. " * 1200, 1), ("Short.", 0)], ids=["long", "short"]
)
def test_one_request_warms_a_cacheable_prefix(connect, system, writes):
    server = connect("anthropic")
    together = threading.Barrier(4 - writes, timeout=30)
    server.queue(*[Say("ok", wait=0.1)] * writes)
    server.default = lambda seen: [together.wait(), Say("ok")][1]
    map("@row", ROWS[:4], system=system)
    assert sum(seen.usage["written"] > 0 for seen in server.requests) == writes
    assert sum(seen.usage["cached"] > 0 for seen in server.requests) == 3 * writes


def test_one_job_uses_one_model_unless_it_may_fall_back(connect):
    first, second = echoing(connect), echoing(connect, name="spare")
    connect.configure(fallback={"chain": ["spare/small"]})
    first.default = Fail(402)
    with pytest.raises(errors.QuotaExhausted):
        map("@row", ["a"])
    assert not second.requests
    assert map("@row", ["a"], fallback=True) == ["<a>"]
    with pytest.warns(match="fallback, because gateway/small failed"):
        assert map("@row", ["a"], fallback=True) == ["<a>"]
    assert len(second.requests) == 1
    first.default = Say("its own")
    assert map("@row", ["a"]) == ["its own"]


def test_a_change_of_the_active_model_does_not_reroute_a_job(connect):
    first, second = echoing(connect), echoing(connect, name="spare")
    first.queue(lambda seen: keep_active(load_config(), "spare/small", chosen=True) or echo(seen))
    map("@row", ROWS[:3], concurrency=1)
    assert (len(first.requests), len(second.requests)) == (3, 0)


async def test_cancelling_lets_the_rows_in_flight_finish(server):
    server.default = lambda seen: Say(f"<{seen.prompt}>", wait=0.5)
    job = asyncio.create_task(amap("@row", ROWS[:20], concurrency=16))
    while len(server.requests) < 16:
        await asyncio.sleep(0.01)
    job.cancel()
    await asyncio.wait([job])
    assert await amap("@row", ROWS[:20]) == [f"<{n}>" for n in range(20)]
    assert len(server.requests) == 20


async def test_a_row_that_waits_for_the_budget_is_not_sent_after_a_stop(server):
    budget.set(0.02)
    server.default = lambda seen: Fail(401) if seen.prompt == "0" else echo(seen)
    with pytest.raises(errors.AuthenticationFailed):
        await amap("@row", ROWS[:16], max_tokens=4000)
    assert len(server.requests) <= 2


async def test_cancelling_cuts_a_row_that_does_not_finish(server, monkeypatch):
    monkeypatch.setattr("nbprovider.bulk.sending.GRACE_SECONDS", 0.05)
    server.queue(echo, Say("never ends", stall_after=1))
    job = asyncio.create_task(amap("@row", ["a", "b", "c"], concurrency=1))
    while len(server.requests) < 2:
        await asyncio.sleep(0.01)
    job.cancel()
    await asyncio.wait([job])
    assert await amap("@row", ["a", "b", "c"]) == ["<a>", "<b>", "<c>"]
    assert prompts(server) == ["a", "b", "b", "c"]

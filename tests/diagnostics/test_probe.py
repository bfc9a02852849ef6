import pytest

from nbprovider import BudgetExceeded, InputError, Notice
from nbprovider.costs.budget import budget
from nbprovider.costs.ledger import ledger
from nbprovider.diagnostics.cache.probe import cache_probe, probe_job
from nbprovider.diagnostics.cache.reports import cache_why
from nbprovider.runtime import bridge


def steps_that_hit(result):
    frame = result.frame()
    hits = frame[frame.cached_input_tokens > frame.input_tokens / 2]
    return list(zip(hits["size"], hits.step, strict=True))


@pytest.mark.parametrize(
    ("block", "sizes"),
    [
        ({"type": "anthropic", "model": "claude-haiku-4-5", "effort": "high"}, [6000]),
        ({"type": "openai"}, [2000, 6000]),
    ],
)
def test_a_probe_finds_the_minimum_and_is_cold_each_time(connect, block, sizes):
    server = connect(**block)
    for _ in range(2):
        result = cache_probe(block["type"])
        assert steps_that_hit(result) == [(n, step) for n in sizes for step in ("warm", "changed suffix")]
    assert f"about {sizes[0]:,} tokens" in repr(result)
    assert server.rejections == []
    assert {call.purpose for call in ledger.calls} == {"probe"}
    assert cache_why().misses == []


def test_the_price_comes_before_any_request_and_covers_the_bill(connect):
    server = connect("anthropic")
    notices = []

    def note(event):
        if isinstance(event, Notice):
            notices.append((event.text, len(server.requests)))

    result = bridge.run(lambda: probe_job("anthropic", note))
    ((text, sent),) = notices
    assert sent == 0
    assert 0 < result.frame().cost.sum() < float(text.partition("$")[2].rstrip("."))


def test_an_expensive_probe_needs_a_budget_that_allows_it(connect):
    server = connect(prices={"*": {"input": 30, "output": 100}})
    for limit in (None, 0.5):
        budget.set(limit)
        with pytest.raises(BudgetExceeded, match="%llm budget"):
            cache_probe("gateway")
    assert server.requests == []
    budget.set(5)
    assert len(cache_probe("gateway").readings) == 12


def test_a_provider_with_no_cache_counts(connect):
    connect("ollama")
    result = cache_probe()
    assert result.frame().cached_input_tokens.isna().all()
    assert "no cache counts" in repr(result)


@pytest.mark.parametrize("sizes", [[], [0], [10**9], ["1000"], [100] * 11])
def test_bad_sizes(connect, sizes):
    connect()
    with pytest.raises(InputError, match="sizes"):
        cache_probe("gateway", sizes)


def test_a_real_model_reads_its_cache(smol_model):
    assert steps_that_hit(cache_probe(smol_model, [200])) == [(200, "warm"), (200, "changed suffix")]

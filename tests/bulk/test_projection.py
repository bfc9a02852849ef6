import re

import pandas as pd
import polars as pl
import pytest

from nbprovider import AuthenticationFailed, BudgetExceeded, failed_rows, map
from nbprovider.context import values
from nbprovider.costs.budget import budget
from nbprovider.costs.ledger import ledger
from tests.costs.staging import document
from tests.fakes import Fail, Say

SHARED = {"doc": document(13_500)}


@pytest.mark.parametrize("sample", [1, 10])
def test_a_sample_projects_the_cost_with_the_cache_warm(connect, capsys, sample):
    connect("anthropic")
    options = {"system": "@doc", "let": SHARED}
    map("@row", range(100), sample=sample, **options)
    projected = float(re.search(r"requests, about \$([\d.]+)", capsys.readouterr().out)[1])
    before = ledger.most_spent()
    map("@row", range(100), **options)
    real = ledger.most_spent() - before
    # The projection allows for the cache to have gone cold.
    assert 0.9 * real < projected < 1.1 * (real + ledger.calls[0].cost)


def test_only_a_shared_system_prompt_is_estimated_as_cached(connect):
    connect("anthropic")

    def refusal(body, **options):
        with pytest.raises(BudgetExceeded) as raised:
            map(body, range(600), let=SHARED, max_estimate=0, max_tokens=10, **options)
        said = str(raised.value)
        return float(re.search(r"about \$([\d.]+)", said)[1]), "to -s" in said

    cached, hinted = refusal("@row", system="@doc")
    assert not hinted
    in_body, hinted = refusal("@doc @row")
    assert hinted
    others = refusal("@row", system="@doc", cache="off"), refusal("Go", system="@row @doc")
    assert all(cost > 5 * cached for cost in (in_body, *(cost for cost, _ in others)))


def test_one_endless_answer_under_a_budget_fails_only_its_row(connect):
    server = connect("anthropic", model="claude-haiku-4-5")
    server.queue(Say("and on", stop="length", usage={"input": 10, "output": 4096}))
    budget.set(1)
    with pytest.warns(UserWarning, match="1 row failed"):
        assert map("@row", ["a", "b"], concurrency=1) == [None, "ok"]
    assert "--max-tokens" in failed_rows()[0].reason


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, lambda table: table["text"]])
@pytest.mark.parametrize("distinct", [7, 3000, 60_000])
def test_a_large_table_is_estimated_from_a_sample_and_its_repeats_count_once(connect, library, distinct):
    connect("anthropic")
    table = library({"text": [f"ticket {n % distinct}" for n in range(60_000)]})
    with pytest.raises(BudgetExceeded, match="scaled up from 1,000 rows") as refusal:
        map("@row", table, max_estimate=0)
    requests = int(re.search(r"([\d,]+) requests", refusal.value.cause)[1].replace(",", ""))
    assert requests == pytest.approx(distinct, rel=0.05)


def test_rows_are_read_as_they_are_needed(connect, monkeypatch):
    class Ticket:
        pass

    described = []
    monkeypatch.setitem(
        values._converters, Ticket, lambda ticket: described.append(ticket) or str(id(ticket))
    )
    connect().default = Fail(401)
    with pytest.raises(AuthenticationFailed):
        map("@row", [Ticket() for _ in range(50_000)])
    assert len(described) < 1500

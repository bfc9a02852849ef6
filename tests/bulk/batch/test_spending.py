"""A batch is billed at its own rate, and every limit holds while it runs."""

import subprocess
import sys

import pytest

from nbprovider import BudgetExceeded, ask, map, set_budget, usage
from nbprovider.costs import reports
from nbprovider.report import report_text
from tests.bulk.batch.support import leave_running, listing
from tests.fakes import Say

# A cent for each thousand output tokens.
PRICES = {"*": {"input": 0.0, "output": 10.0}}


def paid(server):
    return sum(seen.usage["output"] for seen in server.batches.billed) / 100_000


def saying(tokens):
    """As much of so many tokens as the request allows."""

    def say(seen):
        written = min(tokens, seen.limit or tokens)
        return Say(
            "text", usage={"input": 10, "output": written}, stop="length" if written < tokens else None
        )

    return say


@pytest.fixture
def priced(connect):
    return connect(prices=PRICES, validate=False)


def test_a_row_costs_half_whatever_tier_its_result_names(any_api):
    any_api.default = Say("ok", usage={"input": 1000, "output": 100})
    map("@row", ["a"])
    map("@row", ["b"], batch=True)
    live, batched = usage()["cost"]
    assert batched == pytest.approx(live / 2)


def test_a_live_estimate_says_what_a_batch_would_cost(any_api):
    with pytest.raises(BudgetExceeded, match=r"or about \$\S+ with --batch") as live:
        map("@row", range(900), max_estimate=0)
    with pytest.raises(BudgetExceeded) as batched:
        map("@row", range(900), max_estimate=0, batch=True)
    promised = str(live.value).partition("or about ")[2].split()[0]
    assert f"900 requests, about {promised} (" in str(batched.value)
    assert any_api.batches.all == []


def test_the_guard_holds_on_measured_cost(priced):
    priced.default = saying(12_000)
    with pytest.raises(BudgetExceeded, match=r"has spent \$4.92"):
        map("@row", range(60), batch=True)
    assert paid(priced) == pytest.approx(4.92)


def test_the_guard_counts_a_batch_from_before_a_restart(priced):
    priced.default = saying(12_000)
    leave_running(priced, range(60))
    with pytest.raises(BudgetExceeded):
        map("@row", range(60), batch=True)
    assert paid(priced) == pytest.approx(4.92)


def test_what_is_paid_for_is_collected_even_if_the_rest_is_refused(priced):
    leave_running(priced, range(3))
    with pytest.raises(BudgetExceeded, match="2 requests") as refusal:
        map("@row", range(5), batch=True, max_estimate=0)
    assert refusal.value.partial == ["ok"] * 3 + [None] * 2


@pytest.mark.parametrize("per", [None, "day"])
def test_a_budget_is_never_passed(priced, per):
    priced.default = saying(3000)
    set_budget(1, per=per)
    with pytest.raises(BudgetExceeded, match="needs room"):
        map("@row", range(100), batch=True)
    assert 0.9 < paid(priced) <= 1


def test_short_answers_let_more_rows_go_at_once_and_a_long_one_is_not_lost(priced):
    priced.default = lambda seen: saying(1000 if seen.prompt == "150" else 5)(seen)
    set_budget(1)
    assert map("@row", range(300), batch=True) == ["text"] * 300
    assert [len(batch.lines) for batch in priced.batches.all] == [24, 276, 1]


@pytest.mark.parametrize("budget", [None, 0.2])
def test_passes_share_the_limit_and_wait_for_each_others_room(priced, budget):
    set_budget(budget)
    assert map("@row", range(20), repeat=3, batch=True) == ["ok"] * 20
    assert len(priced.batches.billed) == 60


def test_a_running_batch_counts_against_a_saved_cap_in_every_process(priced):
    set_budget(1, per="month")
    leave_running(priced, range(10), max_tokens=10_000 - 1)
    asks = [sys.executable, "-c", "import nbprovider; nbprovider.ask('Hi')"]
    assert "until it is collected" in subprocess.run(asks, capture_output=True, text=True).stderr
    listing()
    assert ask("Hi").text == "ok"


def test_a_new_kernels_budget_counts_the_batch_that_it_waits_for(priced, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("nbprovider.costs.holds.kernel_id", lambda: "an earlier kernel")
        leave_running(priced, range(8), max_tokens=10_000)
    priced.default, priced.batches.polls_needed = saying(10_000), 10
    set_budget(1.001)
    with pytest.raises(BudgetExceeded):
        map("@row", range(20), max_tokens=10_000, batch=True)
    assert paid(priced) == pytest.approx(1)


def test_the_reports_tell_what_a_batch_holds_from_what_is_spent(priced):
    leave_running(priced, ["a"], max_tokens=50_000)
    held = "Batches are billed when they are collected, and count as up to $0.50 until then."
    assert report_text(*reports.usage_report()).startswith(held)
    budget = report_text(*reports.set_budget(""))
    assert "has spent at most $0.50" in budget
    assert held in budget
    listing()
    assert "Batches" not in report_text(*reports.usage_report(), *reports.set_budget(""))

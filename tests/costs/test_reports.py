import sys

import pytest

from nbprovider import BrokenStream, ConfigError, InputError, ask
from nbprovider.costs.budget import budget
from nbprovider.costs.reports import set_budget, usage, usage_report
from nbprovider.report import report_text
from tests.fakes import Fail, Say


@pytest.fixture
def mixed_calls(connect, no_waiting):
    """Refused, answered for $0.03 and broken on a priced model; then one unpriced and one free."""
    connect("anthropic").queue(
        Fail(529), Say("ok", usage={"input": 10_000, "output": 1000}), Say(pieces=["a", "b"], drop_after=1)
    )
    connect()
    connect("ollama")
    ask("Hi")
    with pytest.raises(BrokenStream):
        ask("Hi")
    ask("Hi", model="gateway")
    ask("Hi", model="ollama")


def test_the_frame_has_every_call_and_leaves_unknowns_missing(mixed_calls):
    frame = usage()
    assert list(frame.outcome) == ["rejected", "ok", "broken", "ok", "ok"]
    assert frame.cost.fillna(-1).tolist() == pytest.approx([0, 0.03, -1, -1, 0])
    assert frame.cached_input_tokens.isna().tolist() == [True, False, False, False, True]
    assert frame.started.is_monotonic_increasing


def test_the_report_needs_no_pandas_and_never_shows_unknown_as_zero(mixed_calls, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    text = report_text(*usage_report())
    lines = {line.split()[0]: line for line in text.splitlines() if line}
    assert lines["anthropic/claude-sonnet-5-6"].endswith("at most $0.05")
    assert lines["gateway/small"].endswith("  unknown")
    assert lines["ollama/llama3.1"].endswith("free")
    assert lines["Total"].endswith("$0.03 + 2 unknown")
    assert "The exact cost of 1 call is not known" in text
    assert "No price is known for `gateway/small`." in text
    assert "leaves out calls to `gateway/small`" in report_text(*set_budget("5"))
    with pytest.raises(ConfigError, match="pip install pandas"):
        usage()


def test_before_any_call():
    assert usage().empty
    assert "has spent $0.00" in report_text(*set_budget(""))
    assert "No model" in report_text(*usage_report())


@pytest.mark.parametrize(
    ("text", "limit"),
    [("5", 5), ("$5", 5), ("0.50", 0.5), (" .5 ", 0.5), ("$1,000", 1000), ("0", 0), ("OFF", None), ("", 2)],
)
def test_setting_a_budget(text, limit):
    budget.set(2)
    shown = report_text(*set_budget(text))
    assert budget.limit == limit
    assert ("No budget" if limit is None else f"${limit:,.2f}") in shown


@pytest.mark.parametrize("text", ["-1", "nan", "inf", "1e999", "five", "0,50", "5 6", "€5", "9" * 400])
def test_a_bad_amount_leaves_the_budget_alone(text):
    budget.set(2)
    with pytest.raises(InputError, match="unchanged"):
        set_budget(text)
    assert budget.limit == 2


def test_a_bound_is_not_reported_as_spent(mixed_calls):
    assert "has spent at most $" in report_text(*set_budget(""))
    assert usage().columns[0] == "cost"

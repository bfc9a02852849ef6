import pytest

from nbprovider import BudgetExceeded, details, evaluate
from nbprovider.costs.ledger import ledger

GOLD = [{"text": "a", "label": "<a>"}, {"text": "b", "label": "<other>"}]
PROMPTS = ["@text", "So? @text"]


def test_an_evaluation_in_batches_costs_what_they_did(any_api):
    first = evaluate(PROMPTS, GOLD, truth="label", repeat=2, batch=True)
    spent = sum(call.cost for call in ledger.calls)
    live = evaluate(PROMPTS, GOLD, truth="label", repeat=2)
    assert details(live).reused.all()
    for scores in (first, live):
        assert scores.frame().accuracy.tolist() == [0.5, 0]
        assert scores.frame().cost_per_1000.sum() == pytest.approx(1000 * spent / 2)


def test_the_estimate_is_of_all_the_batches(openai):
    with pytest.raises(BudgetExceeded, match="8 requests"):
        evaluate(PROMPTS, GOLD, truth="label", repeat=2, batch=True, max_estimate=0.00001)
    assert not ledger.calls

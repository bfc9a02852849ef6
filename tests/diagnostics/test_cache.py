import pytest

from nbprovider import Chat, ask
from nbprovider.costs.ledger import ledger
from nbprovider.diagnostics.cache.reports import cache_summary, cache_whatif, cache_why
from nbprovider.request import CACHE_POLICIES
from tests.costs.staging import document, pause
from tests.fakes import Say

VENDORS = pytest.mark.parametrize("type", ["anthropic", "openai", "bedrock"])


def input_bill():
    return sum(call.rates.input_cost(call.usage) for call in ledger.calls)


def converse(server, policy, pauses, tokens=20_000):
    """A chat that starts with a cold cache and an empty ledger."""
    pause(server, 10**6)
    ledger.clear()
    server.default = Say(document(150, seed=1))
    chat = Chat(system=document(tokens), cache=policy)
    for turn, seconds in enumerate(pauses):
        pause(server, seconds)
        chat.ask(f"Question {turn}: what does the report say about that month?")


@VENDORS
def test_a_long_chat_is_mostly_read_from_the_cache(connect, type):
    server = connect(type)
    converse(server, "off", [30] * 20)
    uncached = input_bill()
    assert cache_summary().hit_rate == 0

    converse(server, None, [30] * 20)
    summary = cache_summary()
    assert summary.hit_rate >= 0.9
    assert uncached / input_bill() >= 4
    assert summary.saved == pytest.approx(uncached - input_bill())
    assert summary.frame().saved.sum() == pytest.approx(summary.saved)
    assert cache_why().misses == []
    assert server.rejections == []


@VENDORS
def test_whatif_predicts_the_bill_of_each_policy(connect, type):
    server = connect(type)
    pauses = [0, 20, 400, 20, 2000, 20, 5000, 20]
    bills, predictions = {}, []
    for policy in CACHE_POLICIES:
        converse(server, policy, pauses, tokens=5000)
        bills[policy] = input_bill()
        predictions.append(cache_whatif().frame().input_cost)
        assert predictions[-1]["actual"] == pytest.approx(bills[policy])
    for predicted in predictions:
        assert predicted.drop("actual").to_dict() == pytest.approx(bills, rel=0.01)


@pytest.mark.parametrize(
    ("pauses", "best", "advice"),
    [
        ([30] * 10, "auto", "Keep what you have"),
        ([600] * 6, "long", "`--cache long` would have saved"),
        ([5000] * 3, "off", "`--cache off` would have saved"),
    ],
)
def test_the_recommendation_follows_the_pauses(connect, pauses, best, advice):
    converse(connect("anthropic"), "auto", pauses, tokens=5000)
    assert cache_whatif().recommended == best
    assert advice in repr(cache_whatif())


def test_whatif_finds_an_entry_from_before_a_change_of_model(connect):
    connect("anthropic").default = Say(document(500, seed=1))
    chat = Chat(system=document(2000))
    for model in (None, None, None, "claude-opus-5-5", None):
        chat.ask("Why?", model=model)
    policies = cache_whatif().policies
    assert policies["auto"].cost == pytest.approx(policies["actual"].cost, rel=0.001)


def test_a_write_that_nothing_read_is_a_loss(connect):
    connect("anthropic")
    ask("Why?", system=document(5000))
    assert cache_summary().saved == pytest.approx(-5000 * 0.5 / 1e6)
    assert "more than reads saved" in repr(cache_summary())


def test_missing_counts_and_prices_are_not_shown_as_zero(connect):
    connect("ollama")
    connect()
    ask("Why?")
    assert cache_summary().hit_rate is None
    assert "no cache counts" in repr(cache_summary())
    ask("Why?", model="gateway")
    assert cache_summary().saved is None
    assert "unknown" in repr(cache_summary())
    assert "No call can be repriced" in repr(cache_whatif())


@pytest.mark.parametrize("command", [cache_summary, cache_why, cache_whatif])
def test_before_any_call(command):
    assert "No model has been called" in repr(command())
    assert command().frame().empty

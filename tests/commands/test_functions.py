import pytest

import nbprovider
from nbprovider.commands import choices


def test_a_model_for_this_process_only(connect):
    connect(name="a"), connect(name="b")
    saved = connect.path.read_text()
    assert nbprovider.active_model() == "a/small"
    nbprovider.use("b/large", save=False)
    assert (nbprovider.ask("hi").model, connect.path.read_text()) == ("b/large", saved)


def test_a_model_without_its_key_is_a_warning():
    assert nbprovider.active_model() is None
    with pytest.warns(UserWarning, match="OPENAI_API_KEY"):
        nbprovider.use("openai")


def test_a_budget_from_python(connect):
    connect("openai")
    nbprovider.set_budget(0)
    with pytest.raises(nbprovider.BudgetExceeded):
        nbprovider.ask("hi")
    with pytest.raises(nbprovider.InputError):
        nbprovider.set_budget("5")


def test_a_fallback_that_cannot_work_is_named_when_it_is_set(connect):
    connect()
    report = choices.fallback("groq,", "gateway/large")
    assert "would stop at `groq/" in report[1] and len(report) == 2

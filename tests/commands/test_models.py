import socket
import threading

import pytest

from nbprovider.commands.models import discovered, find_models, models_report
from nbprovider.errors import ConfigError
from nbprovider.report import report_text
from tests.fakes import Fail


@pytest.fixture
def gateway(connect):
    """With the local servers' addresses moved to a port that refuses."""
    server = connect()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in ("ollama", "lmstudio"):
            connect.block(name=name, base_url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        yield server


def test_only_providers_that_are_set_up_are_asked_and_a_failure_is_a_row(gateway, connect):
    connect(name="broken").routes["/models"] = Fail(500, "out of order")
    found = find_models()
    text = " ".join(report_text(*models_report(found)).split())
    asked = {listing.provider for listing in found.listings}
    assert asked - {"embedded"} == {"gateway", "broken", "ollama", "lmstudio"}
    assert "gateway/large gateway/small Active" in text
    assert "broken failed broken (500): out of order" in text
    assert "ollama not reached" in text
    assert discovered["gateway"] == ["large", "small"]


def test_providers_are_asked_at_once(gateway, connect):
    both_asked = threading.Barrier(2, timeout=20)
    for server in (gateway, connect(name="second")):
        server.routes["/models"] = lambda seen: (both_asked.wait(), Fail(404, "met the other"))[1]
    errors = [str(listing.error) for listing in find_models().listings]
    assert sum("met the other" in error for error in errors) == 2


def test_a_filter_works_with_or_without_a_provider(gateway):
    assert find_models("LARG").ids == find_models("gateway", "larg").ids == ["gateway/large"]
    assert "No model matches `huge`" in report_text(*models_report(find_models("gateway", "huge")))
    with pytest.raises(ConfigError, match="Did you mean `gateway`"):
        find_models("gatway", "large")


def test_a_shortened_table_says_how_many_are_left_out(gateway):
    assert "And 1 more" in report_text(*models_report(find_models("gateway"), most=1))


def test_a_mistyped_provider_is_suggested(gateway):
    assert "`%llm models anthropic`" in report_text(*models_report(find_models("antropic")))


def test_ollama_with_nothing_pulled_says_how_to_get_a_model(connect):
    connect("ollama").models = []
    assert "ollama pull" in report_text(*models_report(find_models("ollama")))

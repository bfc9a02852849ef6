"""What setting a provider up claims, against what a request then meets."""

import pytest

from nbprovider import ask
from nbprovider.commands import login
from nbprovider.errors import AuthenticationFailed, InputError
from nbprovider.runtime import bridge
from tests.fakes import Fail


def test_a_saved_effort_applies_where_it_can(connect):
    server = connect("anthropic", effort="xhigh")
    ask("Hi", model="anthropic/claude-sonnet-5-6")
    ask("Hi", model="anthropic/claude-sonnet-4-6")
    assert [b"xhigh" in seen.body for seen in server.requests] == [True, False]
    with pytest.raises(InputError, match="has no effort"):
        ask("Hi", model="anthropic/claude-sonnet-4-6", effort="xhigh")


def test_a_fallback_without_the_saved_effort_still_answers(connect):
    server = connect("anthropic", effort="xhigh", model="claude-sonnet-5-6")
    connect.configure(fallback={"chain": ["anthropic/claude-sonnet-4-6"]})
    server.queue(Fail(402, "Your credit balance is too low"))
    ask("Hi")
    assert server.requests[-1].model == "claude-sonnet-4-6"


def test_the_aws_check_connects(connect, monkeypatch):
    def check():
        return bridge.run(lambda: login.describe("bedrock"))[0]

    server = connect("bedrock")
    assert check().startswith("Connected")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-secret-0123")
    with pytest.raises(AuthenticationFailed, match="signature"):
        check()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", server.aws_keys[1])
    denial = "User: ada is not authorized to perform: bedrock:ListFoundationModels"
    server.routes["/foundation-models"] = Fail(403, denial)
    assert "may not list models" in check()

"""A key goes only to the provider that it was given for, and is never shown."""

import traceback

import pytest

from nbprovider import ConfigError, NbProviderError, ask
from nbprovider.providers import secrets
from tests.fakes import Fail, Raw
from tests.support.providers import KEY

CANARY = "canary-7f3a9c1e5b7d"


def sent_key(server):
    return server.requests[-1].headers.get("authorization", "").removeprefix("Bearer ")


def open_server(connect, *arguments, **block):
    server = connect(*arguments, **{"api_key_env": ""} | block)
    server.key = None
    return server


def test_a_stored_key_wins_over_the_environment(connect, monkeypatch):
    server = open_server(connect, "openai")
    monkeypatch.setenv("OPENAI_API_KEY", f" {KEY}\n")
    ask("hi")
    assert sent_key(server) == KEY
    secrets.write("openai.api_key", CANARY)
    ask("hi")
    assert sent_key(server) == CANARY


@pytest.mark.parametrize("name", ["gateway", "openai"])
def test_a_custom_endpoint_never_gets_a_built_ins_key(connect, monkeypatch, name):
    server = open_server(connect, name=name)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    secrets.write(f"{name}.api_key", CANARY)
    ask("hi")
    assert "authorization" not in server.requests[0].headers


def test_the_custom_variable_serves_a_lone_endpoint_only(connect, monkeypatch):
    monkeypatch.setenv("OPENAI_COMPATIBLE_API_KEY", KEY)
    first = open_server(connect, name="a")
    ask("hi")
    second = open_server(connect, name="b")
    ask("hi", model="b")
    assert (sent_key(first), sent_key(second)) == (KEY, "")


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"api_key": "secret:absent.key"}, "`absent.key`, which is not stored"),
        ({"headers": {"x-token": "secret:absent.key"}}, "`absent.key`, which is not stored"),
        ({"api_key_env": "ABSENT"}, "ABSENT, which is not set"),
    ],
)
def test_a_missing_secret_is_named_and_nothing_is_sent(connect, block, message):
    server = open_server(connect, **block)
    with pytest.raises(ConfigError, match=message):
        ask("hi")
    assert server.requests == []


def test_a_header_can_hold_a_secret(connect):
    server = open_server(connect, headers={"Authorization": "Bearer secret:team"})
    secrets.write("team", CANARY)
    ask("hi")
    assert sent_key(server) == CANARY


def test_a_redirect_is_not_followed(connect):
    first, elsewhere = connect(name="a"), connect(name="b")
    first.default = Raw(b"", 307, headers={"location": f"{elsewhere.url}/chat/completions"})
    with pytest.raises(NbProviderError, match="Redirects are not followed"):
        ask("hi")
    assert elsewhere.requests == []


@pytest.mark.parametrize(
    ("key", "step"),
    [
        (CANARY, Fail(401, f"Incorrect API key provided: {CANARY}")),
        (CANARY, Fail(401, f"Incorrect API key provided: {CANARY[:8]}******{CANARY[-4:]}")),
        (CANARY, Raw(f"<html>{'x' * 290}{CANARY}</html>".encode(), 400, "text/html")),
        (CANARY, Raw(f'data: {{"error": "bad {CANARY}"}}\n\n'.encode())),
        (CANARY, Raw(f"data: {CANARY}\n\n".encode())),
        (f"{CANARY}\r\nx: y", None),
        (f"{CANARY}…", None),
    ],
)
def test_no_failure_shows_the_key(connect, monkeypatch, key, step):
    open_server(connect, api_key_env="CANARY").default = step
    connect.configure(max_retries=0)
    monkeypatch.setenv("CANARY", key)
    with pytest.raises(NbProviderError) as raised:
        ask("hi")
    shown = "".join(traceback.format_exception(raised.value)) + repr(raised.value) + repr(vars(raised.value))
    assert CANARY[:8] not in shown and CANARY[-4:] not in shown


def test_known_keys_are_masked_in_references(connect, monkeypatch):
    server = connect()
    monkeypatch.setenv("GROQ_API_KEY", "gsk_unused_0123456789")
    secrets.write("other.api_key", CANARY)
    ask("Explain @settings", let={"settings": {"a": "gsk_unused_0123456789", "b": CANARY}})
    assert server.requests[0].prompt.count("[masked]") == 2

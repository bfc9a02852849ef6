import asyncio
import errno
import os
import subprocess
import sys
import time

import pytest

from nbprovider.errors import AuthenticationFailed, ConfigError, ProviderNotConfigured, Unavailable
from nbprovider.providers import secrets
from nbprovider.providers.auth import chatgpt, chatgpt_tokens
from nbprovider.providers.auth.oauth import Answer
from nbprovider.runtime import bridge
from nbprovider.runtime.http import HttpRequest
from tests.fakes.issuer import FakeIssuer, jwt

TOKEN = "/oauth/token"
KERNEL = """
import sys
from nbprovider.providers.auth.chatgpt import ChatGptCredential
from nbprovider.runtime import bridge
from nbprovider.runtime.http import HttpRequest
credential, request = ChatGptCredential("chatgpt", sys.argv[1]), HttpRequest("POST", sys.argv[1])
bridge.run(credential.check)
print("ready", flush=True)
input()
authorized = bridge.spawn(credential.authorize(request))
if input() == "stop":
    authorized.cancel()
    sys.exit()
authorized.result()
print(request.headers["authorization"].removeprefix("Bearer "))
"""


@pytest.fixture
def issuer():
    with FakeIssuer() as issuer:
        yield issuer


async def authorize(issuer):
    request = HttpRequest("POST", issuer.url)
    await chatgpt.ChatGptCredential("chatgpt", issuer.url).authorize(request)
    return request


def token_of(request):
    return request.headers["authorization"].removeprefix("Bearer ")


def token(issuer):
    return token_of(bridge.run(lambda: authorize(issuer)))


def kernel(issuer):
    command = [sys.executable, "-c", KERNEL, issuer.url]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)


def disk_full(_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("record", [None, "{", "[]", '{"access_token": 5}', "{}"])
def test_a_missing_or_damaged_sign_in_names_the_command(issuer, record):
    if record:
        secrets.write("chatgpt.login", record)
    with pytest.raises(ProviderNotConfigured, match="%llm login chatgpt"):
        bridge.run(chatgpt.ChatGptCredential("chatgpt", issuer.url).check)
    assert chatgpt_tokens.signed_in_as("chatgpt") is None
    assert bridge.run(lambda: chatgpt.logout("chatgpt", issuer.url)) is bool(record)


@pytest.mark.parametrize(("expires_in", "refreshes"), [(360, 0), (290, 1), (-10, 1)])
def test_refresh_is_within_five_minutes_of_expiry_and_saved(issuer, expires_in, refreshes):
    issuer.sign_in(expires_in=expires_in)
    request = bridge.run(lambda: authorize(issuer))
    assert issuer.accepts(token_of(request))
    assert request.headers["chatgpt-account-id"] == issuer.account_id
    assert chatgpt_tokens.load("chatgpt").access_token == token_of(request) == token(issuer)
    assert issuer.refreshes == refreshes


def test_many_tasks_cause_one_refresh(issuer):
    issuer.sign_in(expires_in=-10)
    requests = bridge.run(lambda: asyncio.gather(*(authorize(issuer) for _ in range(64))))
    assert all(issuer.accepts(token_of(request)) for request in requests)
    assert issuer.refreshes == 1


def test_eight_processes_cause_one_refresh(issuer):
    issuer.sign_in(expires_in=-10)
    kernels = [kernel(issuer) for _ in range(8)]
    assert [each.stdout.readline() for each in kernels] == ["ready\n"] * 8
    with issuer.holding(TOKEN) as arrived:
        for each in kernels:
            each.stdin.write("go\n")
        assert arrived.wait(60)
        time.sleep(0.5)
    assert all(issuer.accepts(each.communicate("finish\n")[0].strip()) for each in kernels)
    assert issuer.refreshes == 1


def test_a_refresh_is_saved_despite_stop_and_exit(issuer):
    issuer.sign_in(expires_in=-10)
    with kernel(issuer) as process, issuer.holding(TOKEN) as arrived:
        process.stdin.write("go\n")
        assert arrived.wait(60)
        process.stdin.write("stop\n")
        time.sleep(0.3)
    assert issuer.accepts(chatgpt_tokens.load("chatgpt").access_token)


def test_after_a_401_only_the_rejected_token_is_refreshed(issuer):
    issuer.sign_in()
    rejected = bridge.run(lambda: authorize(issuer))
    issuer.revoke_access_tokens()
    for _ in range(2):
        assert bridge.run(lambda: chatgpt.ChatGptCredential("chatgpt", issuer.url).renew(rejected))
    assert issuer.accepts(token(issuer))
    assert issuer.refreshes == 1


@pytest.mark.parametrize(
    ("status", "body", "error"),
    [
        (401, {"error": {"code": "refresh_token_expired"}}, AuthenticationFailed),
        (409, {"error": "Refresh_Token_Reused"}, AuthenticationFailed),
        (400, {"error": "invalid_grant"}, AuthenticationFailed),
        (429, {}, Unavailable),
        (502, "<html>", Unavailable),
        (200, "<html>", Unavailable),
    ],
)
def test_a_failed_refresh_keeps_the_record(issuer, status, body, error):
    issuer.sign_in(expires_in=-10)
    issuer.script(TOKEN, status, body)
    with pytest.raises(error, match="%llm login" if error is AuthenticationFailed else "again"):
        token(issuer)
    assert (chatgpt_tokens.signed_in_as("chatgpt") is None) == (error is AuthenticationFailed)
    assert issuer.accepts(token(issuer))
    assert chatgpt_tokens.signed_in_as("chatgpt") == "a…@example.com"


def test_a_token_that_still_works_outlasts_a_passing_fault(issuer):
    record = issuer.sign_in(expires_in=200)
    issuer.script(TOKEN, 503, {})
    assert token(issuer) == record["access_token"]


def test_fields_missing_from_a_refresh_keep_their_values(issuer):
    record = issuer.sign_in(expires_in=-10)
    issuer.script(TOKEN, 200, {"access_token": jwt({"exp": 4_000_000_000})})
    token(issuer)
    tokens = chatgpt_tokens.load("chatgpt")
    assert (tokens.refresh_token, tokens.email) == (record["refresh_token"], record["email"])
    assert tokens.expires_at == 4_000_000_000
    assert record["refresh_token"] not in repr(tokens)


def test_flat_claims_in_the_access_token():
    claims = {
        "https://api.openai.com/auth.chatgpt_account_id": "flat",
        "https://api.openai.com/profile.email": "é@example.com",
    }
    body = {"access_token": jwt(claims), "id_token": jwt({"exp": 99}), "refresh_token": "r"}
    tokens = chatgpt_tokens.Tokens().updated(Answer(200, body))
    assert (tokens.account_id, tokens.email, tokens.expires_at) == ("flat", "é@example.com", 99)


@pytest.mark.parametrize("fills", ["before", "during"])
def test_a_full_disk_does_not_lose_the_sign_in(issuer, monkeypatch, fills):
    issuer.sign_in(expires_in=-10)
    with monkeypatch.context() as patch:
        with issuer.holding(TOKEN) as arrived:
            if fills == "before":
                patch.setattr(os, "fsync", disk_full)
            attempt = bridge.spawn(authorize(issuer))
            assert fills == "before" or arrived.wait(30)
            patch.setattr(os, "fsync", disk_full)
        with pytest.raises(ConfigError, match="Cannot write"):
            attempt.result()
    assert issuer.refreshes == (fills == "during")
    assert issuer.accepts(token(issuer))
    assert issuer.refreshes == 1


@pytest.mark.parametrize("status", [200, 500])
def test_logout_deletes_and_revokes(issuer, status):
    record = issuer.sign_in()
    if status != 200:
        issuer.script("/oauth/revoke", status, {})
    assert bridge.run(lambda: chatgpt.logout("chatgpt", issuer.url))
    assert secrets.names() == []
    assert [(path, sent["token"]) for path, sent in issuer.requests] == [
        ("/oauth/revoke", record["refresh_token"])
    ]

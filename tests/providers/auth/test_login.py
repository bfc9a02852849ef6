import queue
import socket
import time
from urllib.parse import urlencode, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbprovider import redaction
from nbprovider.errors import LoginFailed
from nbprovider.providers import secrets
from nbprovider.providers.auth import chatgpt_login, chatgpt_tokens, oauth
from nbprovider.providers.auth.login import Login
from nbprovider.providers.provider import Provider
from tests.fakes.issuer import PORT, FakeIssuer, callback_port, port_is_free, visit
from tests.support.providers import eventually

USER_CODE, POLL = "/api/accounts/deviceauth/usercode", "/api/accounts/deviceauth/token"


def new_login(name, issuer, on_change, device):
    provider = Provider(name, name, login_url=issuer.url)
    return Login(provider.backend.login(provider, name, device), on_change)


@pytest.fixture
def issuer():
    with FakeIssuer() as issuer:
        yield issuer


@pytest.fixture
def begin(issuer, monkeypatch):
    """Starts a login and waits for its first state after `starting`. Afterwards, checks for leaks."""
    monkeypatch.setattr(chatgpt_login, "_POLL_SECONDS", 0.01)
    logins, shown = [], []

    def begin(service="chatgpt", device=False, wait=True):
        changes = queue.Queue()

        def on_change(state):
            shown.append(state)
            changes.put(state)

        login = new_login(service, issuer, on_change, device)
        logins.append(login)
        login.start()
        assert changes.get(timeout=30).phase == "starting"
        if wait:
            changes.get(timeout=30)
        return login

    with callback_port():
        yield begin
        for login in logins:
            login.cancel()
            assert login.wait(30)
        assert port_is_free(PORT)
    assert not [secret for secret in (*issuer.issued, issuer.account_id) if secret in repr(shown)]


def ended(login):
    assert login.wait(30)
    return login.state


def test_browser_sign_in(issuer, begin, home, caplog):
    caplog.set_level("DEBUG", "aiohttp")
    login = begin()
    assert login.state.phase == "awaiting_browser"
    assert login.state.expires_at > time.time()
    page = visit(issuer.approve(login.state.url))
    assert (page.status_code, "signed in" in page.text) == (200, True)
    state = ended(login)
    assert (state.phase, state.email) == ("connected", "a…@example.com")
    assert "Signed in as a…@example.com" in state.message and "ada@" not in repr(state)
    assert str(home / "secrets.json") in state.message
    assert issuer.accepts(chatgpt_tokens.load("chatgpt").access_token)
    assert {redaction.mask(secret) for secret in issuer.issued} == {redaction.MASK}
    assert not [record for record in caplog.records if record.name.startswith("aiohttp")]


@pytest.mark.parametrize(
    "as_pasted",
    [
        lambda url: f"  {url}\n",
        lambda url: f"{url[:60]}\n{url[60:]}",
        lambda url: url.removeprefix("http://"),
        lambda url: urlsplit(url).query,
        lambda url: url.split("code=")[1].split("&")[0],
    ],
)
def test_a_remote_kernel_takes_the_pasted_redirect(issuer, begin, as_pasted):
    login = begin()
    login.paste(" \n")
    login.paste(as_pasted(issuer.approve(login.state.url)))
    assert ended(login).phase == "connected"


@pytest.mark.parametrize("fault", ["state does not match", "access_denied", "expired"])
def test_a_failed_sign_in_says_why_and_keeps_the_old_one(issuer, begin, fault):
    old = issuer.sign_in()
    login = begin()
    redirect = issuer.approve(login.state.url, "deny" if fault == "access_denied" else "approve")
    if fault == "expired":
        issuer.expire_codes()
    page = visit(redirect + "x" if "state" in fault else redirect)
    assert (page.status_code, fault in page.text) == (400, True)
    assert (ended(login).phase, fault in login.state.message) == ("failed", True)
    assert chatgpt_tokens.load("chatgpt").refresh_token == old["refresh_token"]


def test_the_issuers_words_stay_text_in_the_browser(issuer, begin):
    login = begin()
    page = visit(issuer.approve(login.state.url, "deny") + "&error_description=<b>no</b>")
    assert "&lt;b&gt;no" in page.text


def test_stray_requests_are_refused_and_the_wait_goes_on(issuer, begin):
    login = begin()
    with socket.create_connection(("127.0.0.1", PORT), timeout=30) as spare:
        for sent, status in [
            (b"GET /favicon.ico HTTP/1.1\r\nHost: localhost\r\n\r\n", b"404"),
            (b"POST /auth/callback HTTP/1.1\r\nHost: localhost\r\n\r\n", b"404"),
            (b"GET /" + b"a" * 16_380, b"400"),
        ]:
            with socket.create_connection(("127.0.0.1", PORT), timeout=30) as connection:
                connection.sendall(sent)
                assert connection.recv(100).split()[1] == status
        visit(issuer.approve(login.state.url))
        assert ended(login).phase == "connected"
        assert spare.recv(1) == b""


def test_the_listener_is_on_loopback_only(begin):
    import psutil

    begin()
    listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    assert [address.ip for address in listening if address.port == PORT] == ["127.0.0.1"]


def test_a_busy_port_starts_the_device_flow(issuer, begin):
    issuer.script(POLL, 404, {})
    with socket.create_server(("127.0.0.1", PORT)):
        login = begin()
    state = login.state
    assert (state.phase, state.url) == ("awaiting_device", f"{issuer.url}/codex/device")
    assert "1455 is in use" in state.message
    issuer.approve_device(state.code)
    assert ended(login).phase == "connected"
    assert chatgpt_tokens.signed_in_as("chatgpt") == "a…@example.com"


def test_polling_goes_on_through_every_pending_answer_until_a_denial(issuer, begin):
    issuer.script(USER_CODE, 200, {"device_auth_id": "device-id", "usercode": "AB-CD"})
    issuer.script(POLL, 403, "")
    issuer.script(POLL, 502, "<html>Bad gateway</html>")
    issuer.script(POLL, 400, {"error": "deviceauth_authorization_pending"})
    issuer.script(POLL, 429, {"error": {"code": "SLOW_DOWN"}})
    issuer.script(POLL, 400, {"error": "access_denied"})
    assert "access_denied" in ended(begin(device=True)).message


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (404, "", "Enable device code"),
        (503, "<html>", "503"),
        (200, [], "holds no code"),
        (200, {"device_auth_id": "d", "user_code": "c", "interval": 5, "expires_in": "0.01"}, "expired"),
    ],
)
def test_device_failures(issuer, begin, status, body, words):
    issuer.script(USER_CODE, status, body)
    state = ended(begin(device=True))
    assert (state.phase, words in state.message) == ("failed", True)


def test_a_token_reply_without_an_account_saves_nothing(issuer, begin):
    issuer.script("/oauth/token", 200, {"access_token": "a", "refresh_token": "r", "id_token": "i.!.x"})
    login = begin()
    login.paste("code")
    assert "lacks" in ended(login).message
    assert secrets.names() == []


def test_a_store_that_cannot_be_written_fails_the_login_and_the_page(issuer, begin, home):
    (home / "secrets.json").write_text("{")
    login = begin()
    assert visit(issuer.approve(login.state.url)).status_code == 400
    assert "damaged" in ended(login).message


@pytest.mark.parametrize("stage", ["starting", "browser", "exchange", "lock", "user code", "device"])
def test_cancel_at_any_stage_frees_the_port_and_saves_nothing(issuer, begin, stage):
    held = {"exchange": "/oauth/token", "user code": USER_CODE}.get(stage, "/nothing")
    with issuer.holding(held) as arrived, chatgpt_tokens.locked("chatgpt"):
        login = begin(device=stage in ("user code", "device"), wait=stage not in ("starting", "user code"))
        if stage in ("exchange", "lock"):
            login.paste(issuer.approve(login.state.url))
        if stage == "lock":
            while len(issuer.issued) == 1:
                time.sleep(0.01)
            assert not login.wait(0.1)
        assert held == "/nothing" or arrived.wait(30)
        login.cancel()
        assert ended(login).phase == "cancelled"
        assert port_is_free(PORT)
    time.sleep(0.2 if stage == "lock" else 0)
    assert secrets.names() == []


def test_cancel_before_start(issuer):
    login = new_login("chatgpt", issuer, lambda _: None, device=True)
    login.cancel()
    login.start()
    assert (ended(login).phase, issuer.requests) == ("cancelled", [])


def test_a_new_login_cancels_earlier_ones_and_gets_the_port(issuer, begin):
    first, second, third = begin(), begin(wait=False), begin()
    assert [ended(first).phase, ended(second).phase] == ["cancelled", "cancelled"]
    visit(issuer.approve(third.state.url))
    assert ended(third).phase == "connected"
    third.cancel()
    assert third.state.phase == "connected"


@pytest.mark.parametrize("device", [False, True])
def test_openrouter_stores_an_ordinary_key(issuer, begin, device):
    login = begin("openrouter", device)
    answer = issuer.approve(login.state.url)
    if device:
        login.paste(answer)
    else:
        assert visit(f"http://{urlsplit(answer).netloc}/callback?code=other").status_code == 404
        assert visit(answer).status_code == 200
    assert ended(login).phase == "connected"
    assert issuer.accepts(secrets.read("openrouter.api_key").value)


def test_openrouter_with_a_wrong_code_keeps_the_old_key(begin):
    secrets.write("openrouter.api_key", "old")
    login = begin("openrouter", device=True)
    login.paste("mistyped-code-123")
    assert eventually(lambda: "403" in login.state.message)
    login.cancel()
    assert ended(login).phase == "cancelled"
    assert secrets.read("openrouter.api_key").value == "old"


@settings(derandomize=True)
@given(st.from_regex(r"[!-~]{1,7}", fullmatch=True), st.text(min_size=1))
def test_a_redirect_gives_its_code_only_with_the_exact_state(code, state):
    redirect = f"/auth/callback?{urlencode({'code': code, 'state': state})}"
    assert oauth.read_code(redirect, state) == code
    with pytest.raises(LoginFailed, match="state"):
        oauth.read_code(redirect, state + "x")


@pytest.mark.parametrize("text", ["…", "/auth/callback?state=s", "http://[", "/auth/callback"])
def test_text_with_no_code_is_refused(text):
    with pytest.raises(LoginFailed):
        oauth.read_code(text, "s")


@pytest.mark.parametrize("service", ["chatgpt", "openrouter"])
@pytest.mark.parametrize("junk", ["hello there", "https://example.com/?q=1", "é"])
def test_a_wrong_paste_is_asked_for_again(issuer, begin, service, junk):
    login = begin(service)
    login.paste(junk)
    assert eventually(lambda: "Try again" in login.state.message)
    login.paste(issuer.approve(login.state.url))
    assert ended(login).phase == "connected"

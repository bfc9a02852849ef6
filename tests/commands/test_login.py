import queue

import pytest

from nbprovider import ask
from nbprovider.commands import choices, login
from nbprovider.errors import AuthenticationFailed, ConfigError, InputError, ProviderNotConfigured
from nbprovider.providers import secrets
from nbprovider.providers.loading import load_config
from nbprovider.report import report_text
from tests.fakes import FakeServer
from tests.fakes.issuer import FakeIssuer, callback_port, visit
from tests.support.providers import KEY

NEW_KEY = "sk-new-9876543210-abcdefgh"


def key_of(name):
    config = load_config()
    provider = config.provider(name)
    key = provider.backend.key(config, provider)
    return key and key.value


def sign_in(issuer, name):
    states = queue.SimpleQueue()
    attempt = login.start_sign_in(name, states.put)
    while not (state := states.get(timeout=30)).url:
        assert state.phase == "starting", state
    visit(issuer.approve(state.url))
    assert attempt.wait(30)
    return report_text(*login.finish_sign_in(name, attempt.state))


def test_the_first_login_becomes_active_and_a_later_one_does_not(home):
    first = report_text(*login.store_key("groq", f"  {NEW_KEY}\n"))
    second = report_text(*login.store_key("openai", KEY))
    assert "Nothing was Active, so it is now" in first
    assert "`%llm use openai` switches" in second
    assert load_config().default_provider == "groq"
    assert (key_of("groq"), key_of("openai")) == (NEW_KEY, KEY)
    assert "api_key" not in (home / "config.toml").read_text()


@pytest.mark.parametrize("shadow", [{"api_key_env": "FAKE_KEY"}, {"api_key": "secret:old"}, {"api_key": KEY}])
@pytest.mark.parametrize("kind", ["openai_compatible", "openai"])
def test_the_new_key_is_the_one_sent_whatever_the_block_named(connect, kind, shadow):
    server = connect(kind, **shadow)
    server.key = NEW_KEY
    login.store_key(connect.document["provider"][0]["name"], NEW_KEY)
    assert ask("Hi").text == "ok"
    assert NEW_KEY not in connect.path.read_text()


def test_a_key_is_never_stored_where_another_provider_would_send_it(connect):
    secrets.write("gateway.api_key", KEY)
    connect(name="renamed", api_key="secret:gateway.api_key")
    connect(name="gateway")
    login.store_key("gateway", NEW_KEY)
    assert (key_of("renamed"), key_of("gateway")) == (KEY, NEW_KEY)
    login.logout("gateway")
    assert secrets.names() == ["gateway.api_key"]


def test_a_key_with_a_stray_character_is_refused_unseen_and_the_old_one_stays():
    login.store_key("openai", KEY)
    with pytest.raises(ConfigError, match="stray character") as refusal:
        login.store_key("openai", "sk-half\u200bof-a-key")
    assert "sk-half" not in str(refusal.value)
    assert key_of("openai") == KEY


def test_nothing_is_stored_if_the_reference_cannot_be_written(connect):
    connect()
    connect.path.chmod(0o400)
    with pytest.raises(ConfigError, match="read-only"):
        login.store_key("gateway", NEW_KEY)
    assert secrets.names() == []


@pytest.mark.parametrize("words", [("openai", "sk-typed-01"), ("sk-typed-0123456789-0123456789",)])
def test_a_key_on_the_line_is_refused_unseen(words):
    with pytest.raises(InputError, match="cannot go on this line") as refusal:
        login.login_provider(*words)
    assert "sk-typed" not in str(refusal.value)
    assert secrets.names() == []


def test_logout_removes_the_secret_and_its_reference_and_names_what_is_left(connect):
    connect()
    login.store_key("gateway", NEW_KEY)
    assert "FAKE_KEY still supplies a key" in report_text(*login.logout("gateway"))
    assert secrets.names() == []
    assert "secret:" not in connect.path.read_text()
    assert "has no stored key" in report_text(*login.logout("gateway"))


def test_logout_leaves_a_built_in_the_key_that_a_block_borrowed(connect):
    login.store_key("openai", KEY)
    connect("openai", name="work", api_key="secret:openai.api_key")
    login.logout("work")
    assert key_of("openai") == KEY


@pytest.mark.parametrize("name", ["openrouter", "work", "openai"])
def test_a_browser_sign_in_gives_its_key_to_that_block_alone(connect, name):
    with FakeIssuer() as issuer:
        server = connect("openrouter", name=name, login_url=issuer.url)
        server.key = issuer.accepts
        assert "Signed in" in sign_in(issuer, name)
        assert ask("Hi").text == "ok"
    assert "openai.api_key" not in secrets.names()


@pytest.fixture
def chatgpt(connect):
    with FakeIssuer() as issuer, FakeServer("chatgpt", issuer.accepts) as server:
        connect.block(name="chatgpt", base_url=server.url, login_url=issuer.url)
        with callback_port():
            assert "Signed in as a…@example.com" in sign_in(issuer, "chatgpt")
        yield issuer, server
        assert server.rejections == []


def test_chatgpt_answers_by_the_backends_rules(chatgpt):
    issuer, server = chatgpt
    assert ask("Hi", system="Be brief.").text == "ok"
    (seen,) = server.requests
    assert seen.headers["originator"] == "nbprovider"
    assert seen.headers["chatgpt-account-id"] == issuer.account_id
    assert (seen.json["stream"], seen.json["store"], seen.json["instructions"]) == (True, False, "Be brief.")
    assert not seen.json.keys() & {"max_output_tokens", "temperature", "service_tier"}


def test_chatgpt_fast_mode_is_the_priority_tier_and_leaves_effort_alone(chatgpt):
    _, server = chatgpt
    choices.effort("high")
    for on in (True, False):
        choices.fast("on" if on else "off")
        ask("Hi")
    assert [seen.json.get("service_tier") for seen in server.requests] == ["priority", None]
    assert [seen.json["reasoning"]["effort"] for seen in server.requests] == ["high", "high"]


def test_chatgpt_retries_a_401_once(chatgpt):
    issuer, server = chatgpt
    issuer.revoke_access_tokens()
    assert ask("Hi").text == "ok"
    assert (len(server.requests), issuer.refreshes) == (2, 1)

    server.key = "never-issued"
    with pytest.raises(AuthenticationFailed) as refusal:
        ask("Hi")
    assert (len(server.requests), issuer.refreshes) == (4, 2)
    assert not any(token in str(refusal.value) for token in issuer.issued)


def test_after_chatgpt_logout_nothing_is_sent(chatgpt):
    issuer, server = chatgpt
    assert "Signed out" in report_text(*login.logout("chatgpt"))
    with pytest.raises(ProviderNotConfigured):
        ask("Hi")
    assert issuer.requests[-1][0] == "/oauth/revoke"
    assert server.requests == []

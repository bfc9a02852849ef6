import pytest

from nbprovider import ask
from nbprovider.commands import choices, login
from nbprovider.commands.providers import endpoint, set_keys
from nbprovider.errors import InputError
from nbprovider.providers import secrets
from nbprovider.providers.loading import load_config
from nbprovider.report import report_text
from tests.fakes import FakeServer
from tests.support.providers import KEY

URL = "https://llm.example.com/v1"


def gateway():
    return load_config().blocks["gateway"]


def test_an_endpoint_answers_on_its_default_wire_and_a_models_own():
    with FakeServer("compatible") as server:
        endpoint("gateway", f"{server.url}/chat/completions", "responses")
        login.store_key("gateway", KEY)
        for wire in ("anthropic_messages", ""):
            set_keys("gateway", f"model_transports.large-1.5={wire}")
            ask("Hi", model="gateway/large-1.5")
    assert [seen.wire for seen in server.requests] == ["anthropic_messages", "responses"]


def test_values_get_their_types_and_comments_stay(home):
    endpoint("gateway", URL)
    with (home / "config.toml").open("a") as file:
        file.write("# mine\n")
    set_keys("gateway", "timeout=2.5", "stream=False", "max_tokens=99", "model=70", 'headers.X-Team="a b"')
    block = gateway()
    assert (block.timeout, block.stream, block.max_tokens, block.model) == (2.5, False, 99, "70")
    assert block.headers == {"x-team": "a b"}
    set_keys("gateway", "timeout=", "headers.x-team=")
    assert (gateway().timeout, gateway().headers) == (300, {})
    assert "# mine" in (home / "config.toml").read_text()


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("api_key=hunter2", "cannot go on this line"),
        ("headers.Authorization=hunter2", "cannot go on this line"),
        ("headers.x-other=Bearer hunter2", "cannot go on this line"),
        ("api_key_env=sk-hunter2-0123456789", "cannot go on this line"),
        ("base_url=https://ann:hunter2@example.com", "holds a password"),
        ("hunter2", "KEY=VALUE"),
        ("hunter2=", "no such setting"),
        ("timout=3", "Did you mean `timeout`"),
        ("timeout=soon", "must be a number"),
        ("model_transports.large=respones", "did you mean responses"),
        ("type=openai", "config.toml only"),
    ],
)
def test_a_bad_setting_changes_nothing_and_is_not_repeated(home, assignment, cause):
    endpoint("gateway", URL)
    before = (home / "config.toml").read_text()
    with pytest.raises(InputError, match=cause) as refusal:
        set_keys("gateway", "model=small", assignment)
    assert "hunter2" not in str(refusal.value)
    assert (home / "config.toml").read_text() == before


@pytest.mark.parametrize("move", [endpoint, lambda name, url: set_keys(name, f"base_url={url}")])
def test_credentials_stay_with_their_host(connect, move):
    old = connect(headers={"x-token": "secret:gateway.api_key", "x-team": "data"})
    login.store_key("gateway", KEY)
    move("gateway", f"{old.root}/other/v1")
    assert gateway().api_key
    with FakeServer("compatible", key=None) as new:
        assert "for the old host" in report_text(*move("gateway", new.url))
        ask("Hi")
    assert KEY not in str(new.requests[0].headers)
    assert new.requests[0].headers["x-team"] == "data"
    assert secrets.names() == []


def test_a_move_that_would_take_the_shared_variable_along_is_refused(monkeypatch):
    monkeypatch.setenv("OPENAI_COMPATIBLE_API_KEY", KEY)
    endpoint("gateway", URL)
    with pytest.raises(InputError, match="OPENAI_COMPATIBLE_API_KEY would go to the new host"):
        endpoint("gateway", "https://other.example.com/v1")
    assert gateway().base_url == URL


def test_a_move_drops_a_sealed_header_and_keeps_one_that_routes(connect):
    connect(name="gateway", headers={"x-token": KEY})
    set_keys("gateway", "headers.x-portkey-provider=deepseek")
    assert len(secrets.names()) == 1
    endpoint("gateway", URL)
    assert (gateway().headers, secrets.names()) == ({"x-portkey-provider": "deepseek"}, [])


def test_a_built_ins_name_is_no_endpoint():
    with pytest.raises(InputError, match="not a custom endpoint"):
        endpoint("openai", URL)


def test_removing_an_endpoint_takes_its_key_and_never_reroutes():
    for name in ("gateway", "second"):
        endpoint(name, URL)
    login.store_key("gateway", KEY)
    with pytest.raises(InputError, match="another would take over"):
        endpoint("gateway", "off")
    choices.use("second/small")
    endpoint("gateway", "off")
    assert (list(load_config().blocks), secrets.names()) == (["second"], [])
    endpoint("second", "off")
    assert choices.active_route() is None


def test_a_setting_says_when_it_made_its_provider_active():
    assert "so `groq` is now" in report_text(*set_keys("groq", "timeout=9"))
    assert "Active" not in report_text(*set_keys("openai", "timeout=9"))

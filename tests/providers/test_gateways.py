"""Company gateways: the variables that name them, and addresses that hold a query or a password."""

import base64
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbprovider import ask, errors, redaction
from nbprovider.commands import providers, status
from nbprovider.providers import secrets
from nbprovider.providers.access import model_identity
from nbprovider.providers.address import parse_address
from nbprovider.providers.auth.keys import remember_known_keys
from nbprovider.providers.catalog import PROFILES
from nbprovider.providers.discovery import list_models
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import resolve
from nbprovider.runtime import bridge
from tests.fakes import Fail, FakeServer
from tests.support.providers import KEY

PASSWORD, SUBSCRIPTION = "c4n/ary@pw", "0f9a8b7c6d5e4f3a"
LOGIN = "ada:c4n%2Fary%40pw"
BASIC = "Basic " + base64.b64encode(f"ada:{PASSWORD}".encode()).decode()


def models(name):
    config = load_config()
    return bridge.run(lambda: list_models(config, config.provider(name)))


def address_of(model):
    return resolve(load_config(), model).base_url


def move(connect, base_url):
    connect.document["provider"][0]["base_url"] = base_url
    connect.configure()


@pytest.mark.parametrize(
    ("name", "variable"), [(row.id, name) for row in PROFILES.values() for name in row.address_variables]
)
def test_each_variable_moves_its_provider(monkeypatch, name, variable):
    monkeypatch.setenv(variable, "https://gateway.company.test/llm")
    assert address_of(f"{name}/model").startswith("https://gateway.company.test/llm")


@pytest.mark.parametrize(
    ("name", "variable", "value", "address"),
    [
        ("openai", "OPENAI_API_BASE", '"https://gw.test/v1/"', "https://gw.test/v1"),
        ("openai", "OPENAI_BASE_URL", " ", "https://api.openai.com/v1"),
        ("groq", "GROQ_BASE_URL", "https://gw.test/groq", "https://gw.test/groq/openai/v1"),
        ("groq", "GROQ_BASE_URL", "https://gw.test/openai/v1", "https://gw.test/openai/v1"),
        ("azure", "AZURE_OPENAI_ENDPOINT", "https://r.test/", "https://r.test/openai/v1"),
        ("azure", "AZURE_OPENAI_ENDPOINT", "https://r.test/openai/v1/", "https://r.test/openai/v1"),
        ("ollama", "OLLAMA_HOST", "ada:123@box", "http://box:11434"),
        ("ollama", "OLLAMA_HOST", "box/ollama/", "http://box:11434/ollama"),
        ("ollama", "OLLAMA_HOST", ":9000", "http://localhost:9000"),
        ("ollama", "OLLAMA_HOST", "[::1]", "http://[::1]:11434"),
        ("ollama", "OLLAMA_HOST", "::", "http://[::]:11434"),
    ],
)
def test_a_variable_is_read_as_its_own_tools_read_it(monkeypatch, name, variable, value, address):
    monkeypatch.setenv(variable, value)
    assert address_of(f"{name}/model") == address


def test_a_gateway_that_cannot_be_read_or_is_contradicted_is_never_bypassed(connect, monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", "gateway.company.test/v1")
    with pytest.raises(errors.ConfigError, match="OPENAI_API_BASE must be an address"):
        address_of("openai")
    monkeypatch.setenv("OPENAI_API_BASE", "https://gateway.company.test/v1")
    connect.block(name="openai", base_url="https://api.openai.com/v1")
    with pytest.raises(errors.ConfigError, match="OPENAI_API_BASE names a gateway"):
        address_of("openai")
    providers.set_values("openai", [("base_url", "")])
    assert address_of("openai") == "https://gateway.company.test/v1"


@pytest.mark.parametrize(
    ("name", "address", "variables", "header"),
    [
        ("openai", "OPENAI_API_BASE", ["OPENAI_API_KEY"], "authorization"),
        ("anthropic", "ANTHROPIC_BASE_URL", ["ANTHROPIC_AUTH_TOKEN"], "authorization"),
        ("anthropic", "ANTHROPIC_BASE_URL", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"], "x-api-key"),
        ("azure", "AZURE_OPENAI_ENDPOINT", ["AZURE_OPENAI_API_KEY"], "api-key"),
        (
            "azure",
            "AZURE_OPENAI_ENDPOINT",
            ["AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY"],
            "authorization",
        ),
    ],
)
def test_the_environment_alone_is_enough(monkeypatch, name, address, variables, header):
    with FakeServer(name, KEY) as server:
        monkeypatch.setenv(address, server.url if name == "openai" else server.root)
        for variable, value in zip(variables, (KEY, "sk-shadowed-0123456789"), strict=False):
            monkeypatch.setenv(variable, value)
        assert ask("hi", model="azure/deployment" if name == "azure" else name).text and models(name)
    for seen in (*server.requests, *server.other_requests):
        assert seen.headers.keys() & {"authorization", "x-api-key", "api-key"} == {header}
        assert seen.path.startswith("/openai/v1/" if name == "azure" else "/v1/")


def test_addresses_as_azures_portal_shows_them(connect, monkeypatch):
    connect.block(name="root", type="azure", base_url="https://resource.openai.azure.com/")
    assert address_of("root/mine") == "https://resource.openai.azure.com/openai/v1"
    with FakeServer("azure", KEY) as server:
        path = "/openai/deployments/mine/chat/completions"
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{server.root}{path}?api-version=2025-01-01-preview")
        monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
        assert ask("hi", model="azure/mine").text
    assert [(seen.path, seen.query) for seen in server.requests] == [
        (path, {"api-version": "2025-01-01-preview"})
    ]


def test_the_environments_headers_go_only_to_the_environments_address(connect, monkeypatch):
    own = connect("anthropic", name="own")
    with FakeServer("anthropic", None) as gateway:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", gateway.root)
        monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", f"X-Team: data\nX-Gateway-Key: {SUBSCRIPTION}\n")
        assert ask("hi", model="anthropic").text and models("anthropic") and ask("hi", model="own").text
        monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", SUBSCRIPTION)
        with pytest.raises(errors.ConfigError, match="ANTHROPIC_CUSTOM_HEADERS must hold lines"):
            ask("hi", model="anthropic")
    for seen in (*gateway.requests, *gateway.other_requests):
        assert (seen.headers["x-team"], seen.headers["x-gateway-key"]) == ("data", SUBSCRIPTION)
    assert "x-gateway-key" not in own.requests[0].headers


def test_a_query_goes_with_every_request(any_wire, connect):
    block = connect.document["provider"][0]
    move(connect, f"{block['base_url']}/?api-version=2026-10-01&subscription-key={SUBSCRIPTION}")
    assert ask("hi").text and models(block["name"])
    expected = {"api-version": "2026-10-01", "subscription-key": SUBSCRIPTION}
    assert all(
        expected.items() <= seen.query.items() for seen in (*any_wire.requests, *any_wire.other_requests)
    )


def test_a_password_in_a_variable_is_sent_and_never_shown(monkeypatch):
    with FakeServer("ollama", None) as server:
        monkeypatch.setenv("OLLAMA_HOST", f"{LOGIN}@127.0.0.1:{server.port}")
        assert ask("hi", model="ollama").text and models("ollama")
        server.queue(Fail(401, f"{BASIC}, which is {PASSWORD}, was refused"))
        with pytest.raises(errors.AuthenticationFailed) as refused:
            ask("hi", model="ollama")
    assert {seen.headers["authorization"] for seen in (*server.requests, *server.other_requests)} == {BASIC}
    shown = f"{refused.value} {status.status()} {redaction.mask(os.environ['OLLAMA_HOST'])}"
    assert server.root in shown and "c4n" not in shown and BASIC[6:] not in shown


def test_passwords_in_addresses_are_masked_before_any_use(monkeypatch):
    values = {
        "HTTPS_PROXY": "http://ada:hunter2@proxy:8080",
        "XAI_BASE_URL": f"https://g/?key={SUBSCRIPTION}",
    }
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    remember_known_keys(load_config())
    assert redaction.mask(" ".join(values.values())) == "http://[masked]@proxy:8080 https://g/?key=[masked]"


def test_secrets_in_base_url_are_sealed_and_leave_with_their_endpoint(connect, home):
    server = connect(api_key_env="")
    server.key = None
    move(connect, f"http://{LOGIN}@127.0.0.1:{server.port}/v1?v=2&code={SUBSCRIPTION}")
    assert ask("hi").text
    (seen,) = server.requests
    assert (seen.headers["authorization"], seen.query) == (BASIC, {"v": "2", "code": SUBSCRIPTION})
    files = [file for file in home.rglob("*") if file.is_file() and file.name != "secrets.json"]
    written = b"".join(file.read_bytes() for file in files) + str(status.status()).encode()
    assert b"ada:secret:gateway.password.address@" in written
    assert b"c4n" not in written and SUBSCRIPTION.encode() not in written
    providers.endpoint("gateway", "off")
    assert secrets.names() == []


def test_a_command_takes_a_query_and_refuses_a_secret():
    providers.endpoint("gateway", "https://gw.test/v1/chat/completions?api-version=1")
    assert load_config().blocks["gateway"].base_url == "https://gw.test/v1?api-version=1"
    for address in (f"https://{LOGIN}@gw.test/v1", "https://gw.test/v1?api_key=abc"):
        with pytest.raises(errors.InputError, match=r"config\.toml"):
            providers.endpoint("gateway", address)


def test_a_query_says_who_answers_and_a_key_in_it_does_not(monkeypatch):
    def identity(query):
        monkeypatch.setenv("OPENAI_BASE_URL", f"https://gw.test/v1?{query}")
        return model_identity(load_config(), resolve(load_config(), "openai"))

    assert identity("deployment=a&key=1") == identity("deployment=a&key=2") != identity("deployment=b&key=1")


@given(
    st.sampled_from(["ada:{}@gw.test", "{}@gw.test", "{}:@gw.test", ":{}@gw.test", "gw.test?a=1&sig={}&b"]),
    st.text("ab1:@/?#%=", max_size=6),
)
def test_no_password_is_ever_part_of_what_is_shown(form, ending):
    secret = "CANARY" + (ending if form.startswith(("ada", ":")) else "")
    try:
        address = parse_address("https://" + form.format(secret))
    except ValueError as problem:
        assert "CANARY" not in str(problem)
    else:
        assert "CANARY" not in f"{address!r} {address.shown.text} {address.plain_query}"
        assert parse_address(address.text).login == address.login

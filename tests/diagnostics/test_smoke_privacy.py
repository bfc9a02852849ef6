import pytest

from nbprovider.diagnostics.smoke.privacy import public_model, public_text
from nbprovider.diagnostics.smoke.run import smoke
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import resolve
from tests.fakes import Fail
from tests.notebooks.sound_model import KEY, configure, provider


@pytest.fixture
def public(home):
    configure(
        home,
        name="acme-llm",
        type="openai_compatible",
        base_url="https://acmebox:8443/acme/v1",
        model="qwen2.5-7b",
        headers={"x-team": "acme research"},
    )
    config = load_config()
    return lambda text: public_text(text, config, resolve(config, None))


@pytest.mark.parametrize(
    "text",
    [
        "acme-llm (401): run `%llm login acme-llm`.",
        "acme-llm/qwen2.5-7b has no effort",
        "cannot reach https://acmebox:8443 (refused)",
        "no route to acmebox.",
        "redirected to https://sso.acme.example/login/acme",
        "redirected to https://acme:1234@localhost/",
        "upstream gpu7.acme.internal is down",
        "acme.user@example.com has no seat",
        "User: arn:aws:sts::123456789012:assumed-role/acme/ada is not authorized",
        "Rate limit reached in organization org-acme12AB34 on tokens",
        "Run `aws sso login --profile acme-dev`.",
        "Cannot load /srv/acme/models/a.gguf: no memory",
        r"Cannot load C:\Users\acme\a.gguf: no memory",
        "Team acme research is over its budget",
    ],
)
def test_private_names_are_taken_out(public, text):
    assert "acme" not in public(text)


@pytest.mark.parametrize(
    "text",
    [
        "cannot reach http://localhost:11434 (refused)",
        "Set `timeout` in config.toml; input/output was 0.25 s.",
        "No route for qwen2.5-7b or global.anthropic.claude-sonnet-5-6 in user_message.",
    ],
)
def test_what_helps_to_find_a_fault_stays(public, text):
    assert public(text) == text


def test_addresses_and_the_settings_folder_are_taken_out(public, home):
    assert public(f"10.1.2.3 failed; see {home / 'config.toml'}.") == "[host] failed; see config.toml."


@pytest.mark.parametrize(
    ("model", "shown"),
    [
        ("embedded//home/ada/my models/small.gguf", "embedded/small.gguf"),
        (r"embedded/C:\Users\ada\small.gguf", "embedded/small.gguf"),
        ("bedrock/arn:aws:bedrock:us-east-1:123456789012:inference-profile/x", "bedrock/inference-profile/x"),
        ("openai/ft:gpt-4.1:acme::a1B2", "openai/ft:gpt-4.1:[account]::a1B2"),
        ("bedrock/us.amazon.nova-pro-v1:0", "bedrock/us.amazon.nova-pro-v1:0"),
        ("embedded", "embedded"),
    ],
)
def test_a_model_is_named_without_its_owner(model, shown):
    assert public_model(resolve(load_config(), model)) == shown


def test_the_report_of_a_talkative_failure_is_safe(home):
    with provider(home, "openai_compatible", name="acme", model="small") as server:
        server.default = Fail(400, f"{KEY} of ada@acme.com is barred from https://llm.acme.com/v1.")
        text = str(smoke("acme"))
    assert "openai_compatible/small over chat_completions" in text
    assert "is barred" in text
    assert "Python 3." in text
    assert KEY not in text
    assert "acme" not in text

import pytest

from nbprovider import replay
from nbprovider.commands import choices, login
from nbprovider.commands.status import status
from nbprovider.costs.budget import budget
from nbprovider.report import report_text
from tests.support.providers import KEY


@pytest.fixture(autouse=True)
def no_opencode(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))


def shown():
    return " ".join(report_text(*status()).split())


def test_with_nothing_set_up_it_says_how_to_start():
    text = shown()
    assert "Active model none" in text
    assert "%llm setup" in text
    assert "The OpenCode program was not found" in text


def test_it_says_where_each_key_came_from_and_never_the_key(connect, home, monkeypatch):
    server = connect(effort="high")
    monkeypatch.setenv("GROQ_API_KEY", "gsk-from-the-environment")
    monkeypatch.setenv("HOME", str(home.parent))
    login.store_key("anthropic", "sk-ant-stored-0123")
    text = shown()
    assert f"gateway ready key from FAKE_KEY {server.url}" in text
    assert "groq ready key from GROQ_API_KEY https://api.groq.com" in text
    assert f"anthropic ready key from ~/{home.name}/secrets.json" in text
    assert "It is the first provider" in text
    assert "Effort high" in text
    assert not any(hidden in text for hidden in (KEY, "gsk-from", "sk-ant", "[masked]", str(home)))
    assert server.connections == 0


def test_it_says_when_this_kernel_keeps_another_model_than_the_file(connect):
    connect()
    choices.use("gateway/large")
    assert "A new kernel" not in shown()
    connect.configure(default_provider="ollama")
    assert "`gateway/large` Why It was chosen in this kernel. A new kernel would use `ollama/" in shown()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('default_provider = "opnai"', "Did you mean `openai`?"),
        ('default_provider = "openai"', "`openai` cannot answer yet (needs a key)"),
        ('default_provider = "lmstudio"', "has no default model"),
        ("default_provider = “openai”", "curly quotes"),
        ('[[provider]]\nname = "openai"\napi_key = "secret:gone"', "the secret `gone`, which is not stored"),
    ],
)
def test_a_fault_in_the_settings_is_named(home, settings, cause):
    (home / "config.toml").write_text(settings, encoding="utf-8")
    assert cause in shown()


def test_a_damaged_secret_store_is_a_row(home):
    (home / "secrets.json").write_text("{")
    assert "openai cannot be used" in shown()


def test_a_plaintext_key_in_a_read_only_file_is_said(home):
    (home / "config.toml").write_text(f'[[provider]]\nname = "openai"\napi_key = "{KEY}"')
    (home / "config.toml").chmod(0o400)
    assert "in plain text: the file is read-only" in shown()


def test_chain_aliases_budget_and_replay_are_shown_when_on(connect, tmp_path):
    connect()
    assert not any(word in shown() for word in ("Aliases", "Budget", "Replay"))
    choices.alias("quick", "gateway/small")
    choices.fallback("ollama/a", "quick")
    budget.set(5)
    replay(tmp_path, offline=True)
    text = shown()
    assert "`ollama/a`, then `gateway/small`" in text
    assert "`quick` is `gateway/small`" in text
    assert "spent of $5" in text
    assert "Replay on, and offline" in text


def test_a_fallback_that_cannot_answer_is_flagged(connect):
    connect()
    connect.configure(fallback={"chain": ["groq/a", "nowhere/b"]})
    assert "`groq/a` cannot answer yet (needs a key)" in shown()
    assert "`nowhere/b` cannot be used" in shown()


def test_a_damaged_store_is_named_as_the_cause(connect, home):
    connect.block(name="openai")
    (home / "secrets.json").write_text("{")
    assert "No stored key or sign-in can be used" in shown()
    assert "%llm login openai" not in shown()

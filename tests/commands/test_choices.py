import pytest

from nbprovider.commands import choices
from nbprovider.errors import ConfigError, InputError, ProviderNotConfigured
from nbprovider.providers.loading import load_config
from nbprovider.report import report_text


def test_use_mends_an_unknown_default_and_keeps_comments(home):
    (home / "config.toml").write_text('# mine\ndefault_provider = "gone"\n')
    assert "%llm login groq" in report_text(*choices.use("groq/some/model"))
    assert load_config().blocks["groq"].model == "some/model"
    assert (home / "config.toml").read_text().startswith('# mine\ndefault_provider = "groq"')


def test_use_holds_for_this_process_when_the_file_is_read_only(connect):
    connect()
    connect.path.chmod(0o400)
    assert "Not saved" in report_text(*choices.use("gateway/large"))
    assert choices.active_route().id == "gateway/large"


@pytest.mark.parametrize("name", ["opencode", "xai"])
def test_a_reserved_provider_cannot_be_active_until_it_is_set_up(name):
    with pytest.raises(ProviderNotConfigured, match="cannot be Active"):
        choices.use(name)
    assert choices.active_route() is None


def test_aliases_and_the_chain_are_set_and_removed(connect):
    connect()
    choices.alias("quick", "ollama/tiny")
    choices.fallback("quick", "gateway")
    assert load_config().chain == ("ollama/tiny", "gateway/small")
    choices.alias("quick", "off")
    choices.fallback("off")
    assert (load_config().aliases, load_config().chain) == ({}, ())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda: choices.fallback("small"), "names no provider"),
        (lambda: choices.fallback("gateway", "gateway/small"), "twice"),
        (lambda: choices.alias("openai", "gateway"), "is a provider"),
        (lambda: choices.fast("on"), "has no fast mode"),
        (lambda: choices.effort("huge"), "has no effort"),
    ],
)
def test_a_bad_choice_saves_nothing(connect, change, cause):
    connect()
    before = connect.path.read_text()
    with pytest.raises((InputError, ConfigError), match=cause):
        change()
    assert connect.path.read_text() == before

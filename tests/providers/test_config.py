"""config.toml as people really write it."""

import subprocess
import sys

import pytest

from nbprovider import ConfigError, ask
from nbprovider.providers import secrets
from nbprovider.providers.backends.aws import region
from nbprovider.providers.editing import editing
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import resolve
from nbprovider.runtime import paths

BLOCK = (
    '[[provider]]\nname = "gateway"\ntype = "openai_compatible"\nbase_url = "https://llm.example.com/v1"\n'
)
KEY = "sk-plain-0123456789"


@pytest.fixture
def load(home):
    def write_and_load(text):
        (home / "config.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config()

    return write_and_load


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + BLOCK,
        BLOCK.replace("\n", "\r\n"),
        BLOCK.replace("/v1", "/v1/"),
        BLOCK.replace("/v1", "/v1/chat/completions"),
        BLOCK.replace("/v1", "/v1/responses/ "),
        BLOCK + "[openrouter]\n",
    ],
)
def test_variants_mean_the_same(load, text):
    assert load(text) == load(BLOCK)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BLOCK + "model = “small”\n", "line 5.*curly quotes"),
        (BLOCK + "model = small\n", "line 5"),
        (BLOCK + 'model = "C:\\models\\a.gguf"\n', "single quotes"),
        (BLOCK + 'default_provider = "gateway"\n', "below a table header.*top of the file"),
        ('[general]\ndefault_provider = "openai"\n', "below a table header"),
        (BLOCK + BLOCK, "two providers are named `gateway`"),
        (BLOCK + 'modle = "x"\n', "gateway.*unknown key `modle`.*`model`"),
        ("max_retrys = 1\n", "`max_retries`"),
        (BLOCK.replace("[[provider]]", "[provider]"), "double brackets"),
        (BLOCK.replace("provider]]", "providers]]"), "Did you mean `provider`"),
        (BLOCK.replace("openai_compatible", "openai-compatible"), "did you mean openai_compatible"),
        (BLOCK.replace("https://", ""), "`base_url` must be an address"),
        (BLOCK.replace("https://", f"https://me:1/{KEY}@"), "%2F"),
        (BLOCK + 'stream = "false"\n', "`stream` must be true or false"),
        (BLOCK + "max_tokens = 0\n", "`max_tokens` must be a whole number"),
        (BLOCK + f'api_key_env = "{KEY}"\n', "not the key itself"),
        (BLOCK + 'model_transports = { gpt-5.4 = "responses" }\n', "needs quotes"),
        (BLOCK + "quirks = { imagse = false }\n", "Did you mean `images`"),
        (BLOCK + "prices = { small = { input = 1 } }\n", "needs `input` and `output`"),
        (BLOCK.replace("gateway", "xai"), "reserved for xAI"),
        ('[aliases]\nopenai = "ollama/x"\n', "would hide a provider"),
        (BLOCK.encode("utf-16"), "not UTF-8"),
        ("a = " + "[" * 50_000, "not valid TOML"),
        ("#" * 2**20 + "\n", "over 1 MiB"),
    ],
    ids=range(24),
)
def test_a_broken_file_is_named_with_its_cause(load, text, message):
    with pytest.raises(ConfigError, match=f"(?s)config.toml.*{message}") as raised:
        load(text)
    assert KEY not in str(raised.value)


def test_the_legacy_table_comes_last_and_a_block_wins(load):
    legacy = '[openrouter]\nmodel = "a/b"\n'
    assert resolve(load(legacy), None).id == "openrouter/a/b"
    assert list(load(legacy + BLOCK).blocks) == ["gateway", "openrouter"]
    assert (
        load(legacy + '[[provider]]\nname = "openrouter"\nmodel = "c/d"\n').blocks["openrouter"].model
        == "c/d"
    )


@pytest.mark.parametrize("written", ["eu-west-1", "https://bedrock-runtime.eu-west-1.amazonaws.com"])
def test_a_region_in_base_url_is_moved(load, written):
    block = load(f'[[provider]]\nname = "bedrock"\nbase_url = "{written}"\n').blocks["bedrock"]
    assert (block.base_url, region(block)) == ("", "eu-west-1")


@pytest.mark.parametrize(
    ("model_id", "route"),
    [
        (None, "gateway/org/small"),
        ("large", "gateway/large"),
        ("llama3", "gateway/llama3"),
        ("llama3.1:8b", "gateway/llama3.1:8b"),
        ("openrouter/deepseek/deepseek-chat", "openrouter/deepseek/deepseek-chat"),
        ("ollama/qwen3:8b", "ollama/qwen3:8b"),
        ("xai", "grok/grok-4.7"),
        ("opencode-go/kimi-k3", "opencode/kimi-k3"),
        ("quick", "ollama/llama3.1"),
    ],
)
def test_model_ids(load, model_id, route):
    text = f'{BLOCK}model = "org/small"\n[[provider]]\nname = "grok"\ntype = "xai"\n'
    text += '[aliases]\nquick = "ollama"\n'
    assert resolve(load(text), model_id).id == route


@pytest.mark.parametrize(
    ("model_id", "message"),
    [
        ("olama/llama3.1", "`ollama/llama3.1`.*`openrouter/olama/llama3.1`"),
        ("moonshotai/kimi-k2.6", "`openrouter/moonshotai/kimi-k2.6`"),
        ("olama", "`ollama`"),
        ("openai-chat:gpt-6-luna", "`openai/gpt-6-luna`"),
        ("ollama\\llama3.1", "`ollama/llama3.1`"),
        ("grok", "`xai`"),
        ("OpenAI", "`openai`"),
        ("xia", "`xai`"),
        ("embeded", "`embedded`"),
        ("locl", "`local`"),
        ("", "not a model id"),
    ],
)
def test_a_typo_goes_nowhere(load, model_id, message):
    with pytest.raises(ConfigError, match=f"(?s){message}"):
        resolve(load(BLOCK + '[aliases]\nlocal = "ollama"\n'), model_id)


def test_the_one_key_in_the_environment_is_active(monkeypatch):
    with pytest.raises(ConfigError, match="No LLM providers configured"):
        resolve(load_config(), None)
    monkeypatch.setenv("GROQ_API_KEY", KEY)
    assert resolve(load_config(), None).provider.name == "groq"
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with pytest.raises(ConfigError, match="use openai.*use groq"):  # noqa: RUF043
        resolve(load_config(), None)


@pytest.mark.parametrize(
    ("variable", "value", "address"),
    [
        ("OLLAMA_HOST", "box", "http://box:11434"),
        ("OLLAMA_HOST", "0.0.0.0:9000", "http://0.0.0.0:9000"),
        ("OPENAI_BASE_URL", "https://proxy.example.com/v1/", "https://proxy.example.com/v1"),
        ("ANTHROPIC_BASE_URL", "https://proxy.example.com", "https://proxy.example.com"),
    ],
)
def test_addresses_from_the_environment(monkeypatch, variable, value, address):
    monkeypatch.setenv(variable, value)
    assert resolve(load_config(), variable.split("_")[0].lower()).base_url == address


def test_with_no_home_set_the_users_folders_are_used(monkeypatch):
    monkeypatch.delenv("NBPROVIDER_HOME")
    assert all(
        "nbprovider" in folder().parts
        for folder in (paths.config_folder, paths.data_folder, paths.cache_folder)
    )


@pytest.mark.parametrize(
    "table", [BLOCK, "[openrouter]\n", '[[provider]]\nname = "openrouter"\n[openrouter]\n']
)
def test_a_plaintext_key_is_sealed(load, home, table):
    load(f'# mine\n{table}api_key = "{KEY}"  # was {KEY}\n'.replace("\n", "\r\n"))
    text = (home / "config.toml").read_bytes().decode()
    (name,) = secrets.names()
    assert text.startswith("# mine\r\n") and f'api_key = "secret:{name}"  # was' in text
    assert secrets.read(name).value == KEY
    assert [path.name for path in home.iterdir() if KEY.encode() in path.read_bytes()] == ["secrets.json"]


def test_a_placeholder_is_no_key(load):
    load('[openrouter]\napi_key = "YOUR_OPENROUTER_API_KEY"\n')
    assert secrets.names() == []
    with pytest.raises(ConfigError, match="API key missing"):
        ask("hi")


def test_a_read_only_config_works_unsealed(connect):
    server = connect(api_key_env="", api_key=KEY)
    server.key = KEY
    connect.path.chmod(0o444)
    assert ask("hi").text
    assert (KEY in connect.path.read_text(), secrets.names()) == (True, [])


def test_adding_the_first_block_does_not_change_the_active_provider(monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", KEY)
    config = load_config()
    with editing(config.path) as draft:
        draft.set_provider(config.provider("openai"), fast_mode=True)
    assert resolve(load_config(), None).provider.name == "groq"


def test_processes_that_save_at_once_lose_nothing(load):
    config = load("# keep me\n" + BLOCK)
    script = "import sys; from nbprovider.commands.choices import alias\n"
    script += "for n in range(8): alias(f'{sys.argv[1]}{n}', 'openai')"
    processes = [subprocess.Popen([sys.executable, "-c", script, name]) for name in "abc"]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert len(load_config().aliases) == 24
    assert config.path.read_text().startswith("# keep me\n")


def test_a_tag_is_no_provider_on_ollama(load):
    assert resolve(load('default_provider = "ollama"'), "mistral:7b").id == "ollama/mistral:7b"


@pytest.mark.parametrize("written", ["${MY_KEY}", "$MY_KEY", "%MY_KEY%", "os.environ/MY_KEY"])
def test_a_variable_written_as_a_key_is_not_sealed(load, written):
    with pytest.raises(ConfigError, match="api_key_env"):
        load(f'{BLOCK}api_key = "{written}"\n')
    assert secrets.names() == []


def test_an_aws_profile_brings_its_region(load, home, monkeypatch):
    (home / "aws-config").write_text("[default]\nregion = ap-south-1\n[profile work]\nregion = eu-west-1\n")
    config = load('[[provider]]\nname = "work"\ntype = "bedrock"\naws_profile = "work"\n')
    assert [region(config.provider(name)) for name in ("work", "bedrock")] == ["eu-west-1", "ap-south-1"]
    monkeypatch.setenv("AWS_REGION", "us-west-2")
    assert region(config.provider("work")) == "us-west-2"
